//! `world.*`.

super::entries!();

#[derive(Default)]
pub struct Worlds;

impl Worlds {
    pub async fn close(&self) {}
}
