//! `inbox`, the approvers' web page, and `approver`, which lets people into it.

mod address;
mod api;
mod invite;
mod notify;
mod review;
mod server;
mod sessions;
mod waiting;

use std::net::SocketAddr;
use std::sync::Arc;

use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;
use serde::Serialize;
use tokio::net::TcpListener;

use self::address::Address;
use self::sessions::Sessions;
use self::waiting::Waiting;
use super::Context;
use crate::doors::resident::Options;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serves the page on which approvers read what waits, and sign with a passkey.
    Inbox(Serve),
    /// Gives approvers passkeys, and takes them away.
    #[command(subcommand)]
    Approver(invite::Action),
}

#[derive(clap::Args)]
pub struct Serve {
    /// Port 0 picks a free one.
    #[arg(long, value_name = "ADDR", default_value_t = address::USUAL)]
    listen: SocketAddr,
    /// Where approvers open the page, such as https://inbox.example. Passkeys work only there. [default: localhost]
    #[arg(long, value_name = "URL")]
    url: Option<Address>,
    #[command(flatten)]
    notify: notify::Notify,
    #[command(flatten)]
    options: Options,
}

struct Inbox {
    ledger: Ledger,
    address: Address,
    waiting: Waiting,
    sessions: Sessions,
}

#[derive(Serialize)]
struct Listening {
    address: SocketAddr,
    url: String,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Inbox(serve) => serve.run(context).await,
            Self::Approver(action) => action.run(context).await,
        }
    }
}

impl Serve {
    async fn run(self, context: &Context) -> Result<u8> {
        let Self { listen, url, notify, options } = self;
        if !listen.ip().is_loopback() && url.is_none() {
            let hint = "Put a proxy with TLS in front of it, and pass that proxy's address as --url.";
            return Err(Error::new("bad_address", format!("other machines could reach {listen} without TLS"), hint));
        }
        let call = context.reside("inbox", options).await?;
        let channels = notify.channels(&call.host.ledger.shared()?.policy)?;
        let refused = |why| Error::new("cannot_listen", format!("{listen}: {why}"), "Choose another with --listen.");
        let listener = TcpListener::bind(listen).await.map_err(refused)?;
        let bound = listener.local_addr().map_err(refused)?;
        let (ledger, address) = (call.host.ledger.clone(), url.unwrap_or_else(|| Address::local(bound.port())));
        address.remember(ledger.dir())?;
        let url = address.to_string();
        let inbox =
            Arc::new(Inbox { waiting: Waiting::new(ledger.clone()), sessions: Sessions::new(), ledger, address });
        context.output.print_as(&Listening { address: bound, url: url.clone() }, || {
            vec![format!("The inbox is at {url}. To let someone in: sendonce approver invite NAME --key PRIVATE_KEY")]
        });
        tokio::select! {
            () = call.cancel.cancelled() => Ok(0),
            never = server::serve(inbox.clone(), listener) => match never {},
            failed = inbox.keep_current() => failed.map(|never| match never {}),
            never = notify.run(&inbox, &channels) => match never {},
        }
    }
}

impl Inbox {
    /// Runs work that reads the disk or checks many signatures, where it holds up no other request.
    async fn apart<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let inbox = self.clone();
        let stopped = |_| Error::new("cancelled", "the inbox is stopping", "Start it again.");
        tokio::task::spawn_blocking(move || work(&inbox)).await.map_err(stopped)?
    }
}
