//! A TLS-terminating proxy that shows every request to a judge and passes nothing on by itself.

mod authority;
mod connection;
mod request;
mod response;
mod socket;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use http::Response;
use sendonce_core::address::Reach;
use sendonce_core::{Error, Result};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

pub use authority::Authority;
pub use response::refusal;

use crate::upstream::{Body, Outgoing, Upstream};

/// Accepting fails while the process is out of descriptors, and trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Decides what leaves.
pub trait Judge: Send + Sync + 'static {
    /// Answers a request that has arrived whole. The future runs to its end whatever the client does,
    /// and may take any time. `gone` is cancelled if the client stops waiting or the gate is dropped.
    fn request(self: Arc<Self>, request: Outgoing, gone: CancellationToken) -> BoxFuture<'static, Response<Body>>;

    /// Whether this WebSocket may open. Its URL has the scheme `ws` or `wss`.
    fn socket(&self, handshake: &Outgoing) -> Option<Reach>;

    /// Whether this outgoing message may pass. If not, it is dropped and the socket stays open.
    fn message(&self, url: &Url, message: &[u8]) -> bool;

    /// Hears of what the gate refused by itself.
    fn refused(&self, error: Error);
}

/// Dropping it stops the listener and ends every connection.
pub struct Gate {
    address: SocketAddr,
    _closer: DropGuard,
}

impl Gate {
    pub async fn listen(
        address: SocketAddr,
        authority: Arc<Authority>,
        upstream: Upstream,
        judge: Arc<dyn Judge>,
    ) -> Result<Self> {
        let failed = |cause| {
            Error::new("cannot_listen", format!("the gate cannot listen on {address}: {cause}"), "Choose another port.")
        };
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let closed = CancellationToken::new();
        let proxy = Arc::new(Proxy { authority, upstream, judge, closed: closed.clone() });
        proxy.spawn(proxy.clone().accept(listener));
        Ok(Self { address, _closer: closed.drop_guard() })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// What every connection of one gate shares.
struct Proxy {
    authority: Arc<Authority>,
    upstream: Upstream,
    judge: Arc<dyn Judge>,
    closed: CancellationToken,
}

impl Proxy {
    /// Runs a task that ends with the gate.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let closed = self.closed.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = closed.cancelled() => {}
                () = task => {}
            }
        });
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((tcp, _)) => {
                    tcp.set_nodelay(true).ok();
                    self.spawn(self.clone().serve_http1(tcp, None));
                }
                Err(error) => {
                    tracing::warn!(%error, "the gate could not accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}
