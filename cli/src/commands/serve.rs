//! `serve` and `mcp`: the host, for agents.

use std::path::PathBuf;

use nix::unistd::{Gid, Group};
use sendonce_core::{Error, Result};

use super::Context;
use crate::doors::remote::Remote;
use crate::doors::resident::{Options, socket_of};
use crate::doors::route::Route;
use crate::doors::{mcp, rpc, stdio};
use crate::host::Call;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Answers JSON-RPC on the socket DIR/host.sock, until it is stopped.
    Serve(Serve),
    /// Serves the Model Context Protocol on standard input and output.
    Mcp(Options),
}

#[derive(clap::Args)]
pub struct Serve {
    /// Answer on standard input and output, until the input ends.
    #[arg(long)]
    stdio: bool,
    /// For an approver's program: also answer approval.statement and approval.grant on standard input.
    #[arg(long, requires = "stdio", conflicts_with = "socket")]
    approvals: bool,
    /// Listen on this socket too. With --stdio, pass the requests to the host that listens there.
    #[arg(long, env = "SENDONCE_SOCKET", value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Let this group's users connect to --socket.
    #[arg(long, value_parser = group, requires = "socket", conflicts_with = "stdio")]
    group: Option<Gid>,
    #[command(flatten)]
    options: Options,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Mcp(options) => {
                let route = route(context, "mcp", context.socket.clone(), options).await?;
                mcp::converse(route, stdio::input(), stdio::output()).await?;
            }
            Self::Serve(Serve { stdio: true, approvals, socket, options, .. }) => {
                let route = if approvals {
                    Route::here(Call { takes_approvals: true, ..context.reside("stdio", options).await? })
                } else {
                    route(context, "stdio", socket, options).await?
                };
                // On a worker, a request can start on the thread that read it.
                let _ = tokio::spawn(rpc::converse(route, stdio::input(), stdio::output())).await;
            }
            Self::Serve(Serve { socket, group, options, .. }) => {
                let call = context.reside("socket", options).await?;
                let own = socket_of(&context.dir);
                let absolute = |path| std::path::absolute(path).ok();
                let other = socket.as_ref().filter(|path| absolute(*path) != absolute(&own));
                if group.is_some() && other.is_none() {
                    let hint = "Give --socket a path outside the ledger's folder.";
                    return Err(Error::new("bad_usage", "the folder's own socket stays private", hint));
                }
                if let Some((resident, path)) = context.resident.lock().await.as_mut().zip(other) {
                    resident.listen(path, group).await?;
                }
                let socket = other.unwrap_or(&own);
                let ready = serde_json::json!({ "socket": socket.to_string_lossy() });
                context.output.print_as(&ready, || vec![format!("Serving {}", socket.display())]);
                call.cancel.cancelled().await;
            }
        }
        Ok(0)
    }
}

async fn route(context: &Context, door: &str, socket: Option<PathBuf>, options: Options) -> Result<Route> {
    Ok(match socket {
        Some(socket) => Route::there(Remote::new(&socket), context.catch_interrupts().child_token()),
        None => Route::here(context.reside(door, options).await?),
    })
}

fn group(name: &str) -> Result<Gid, &'static str> {
    let named = Group::from_name(name).ok().flatten().map(|group| group.gid);
    named.or_else(|| name.parse().ok().map(Gid::from_raw)).ok_or("there is no such group")
}
