//! `world`.

use sendonce_core::Result;

use super::Context;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _context: &Context) -> Result<u8> {
        match self {}
    }
}

/// `run FILE --world NAME`.
pub async fn replay(_context: &Context, _run: crate::ops::effect::Run, _world: String) -> Result<u8> {
    Err(sendonce_core::Error::new("bad_usage", "there are no worlds", "Leave out --world."))
}
