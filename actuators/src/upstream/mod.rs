//! The way to servers: reads on pooled connections, and each write once on a connection of its own.

mod answer;
mod dial;
mod fresh;
mod message;
mod pool;
mod socket;
#[cfg(test)]
pub(crate) mod test_server;
#[cfg(test)]
mod tests;
mod trust;

use std::sync::Arc;

use http::Response;
use sendonce_core::Result;
use sendonce_core::address::Reach;
use url::Url;

pub use answer::Answer;
pub use fresh::Fresh;
pub use message::{Body, Outgoing, full};
pub(crate) use message::{explain, strip_hop_by_hop, tokens};
pub use socket::Socket;
pub(crate) use socket::framed;
pub use tokio_tungstenite::tungstenite::Message;
pub(crate) use trust::crypto;

use answer::{Patience, lost};
use dial::Dialer;
use pool::Pool;

#[derive(Clone)]
pub struct Upstream {
    dialer: Arc<Dialer>,
    pool: Arc<Pool>,
}

impl Upstream {
    /// Trusts the certificates in `extra_ca_pems` beside the system's.
    pub fn new(extra_ca_pems: &[String]) -> Result<Self> {
        Ok(Self { dialer: Arc::new(Dialer::new(extra_ca_pems)?), pool: Arc::default() })
    }

    /// Passes on a request that is no effect, and streams its response. Redirects are not followed.
    ///
    /// A page's long poll is silent on purpose, so only the overall limit applies to the wait.
    pub async fn read(&self, request: Outgoing, reach: Reach) -> Result<Response<Body>> {
        let response = async {
            if request.is_repeatable()
                && let Some(response) = self.pool.read(&self.dialer, &request, reach).await?
            {
                return Ok(response);
            }
            self.connect(&request.url, reach).await?.stream(&request).await
        };
        Patience::overall(response).await.map(message::streamed)
    }

    /// A read for a caller that wants the whole answer, within the time limits of a write.
    pub async fn fetch(&self, mut request: Outgoing, reach: Reach) -> Result<Answer> {
        request.accept_decodable();
        let limit = Patience::new().silence + dial::CONNECT_TIMEOUT;
        let response = tokio::time::timeout(limit, self.read(request, reach)).await;
        Answer::collect(response.map_err(|_| lost(format!("the server sent nothing for {limit:?}")))??).await
    }

    /// Opens a new connection and finishes TLS. No byte of a request has left when this returns or fails.
    pub async fn connect(&self, url: &Url, reach: Reach) -> Result<Fresh> {
        Fresh::open(&self.dialer, url, reach).await
    }
}
