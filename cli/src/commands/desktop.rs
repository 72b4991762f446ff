//! `desktop`.

use sendonce_core::Result;

use super::Context;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _context: &Context) -> Result<u8> {
        match self {}
    }
}

/// `run PROCEDURE`. `None` if the name is an effect file's.
pub async fn run_procedure(_context: &Context, _run: &super::effect::RunOptions) -> Option<Result<u8>> {
    None
}

#[derive(clap::Args)]
pub struct ProcedureOptions {}
