//! `profile`: the cookies that effects keep between runs.

use sendonce_core::Result;
use sendonce_core::capability::parse_url;

use super::Context;
use crate::output::tell;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Opens a window in which you log in by hand. Effects that name the profile then use that login.
    Login { name: String, url: String },
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let Self::Login { name, url } = self;
        let (host, url) = (context.host()?, parse_url(&url)?);
        tell(["Log in in the window that opens. Then close it, or press Ctrl-C here."]);
        host.web.log_in_by_hand(&host.ledger, &name, &url, context.catch_interrupts()).await?;
        let saved = format!("Saved. Use it in an effect with `profile: {name}`.");
        Ok(context.output.print_as(&serde_json::json!({ "profile": name }), || vec![saved]))
    }
}
