//! `serve`.

use sendonce_core::Result;

use super::Context;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _context: &Context) -> Result<u8> {
        match self {}
    }
}
