//! A WebSocket to a server.

use http::header::{SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_EXTENSIONS, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION};
use http::{HeaderValue, Response, StatusCode};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use sendonce_core::address::Reach;
use sendonce_core::{Error, Result};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::answer::broken;
use super::{Body, Outgoing, Upstream};

pub type Socket = WebSocketStream<TokioIo<Upgraded>>;

impl Upstream {
    /// The server's response and, if that agrees, a socket for messages of up to `largest` bytes.
    ///
    /// No extension is offered, so no message is compressed.
    pub async fn socket(
        &self,
        mut handshake: Outgoing,
        reach: Reach,
        largest: usize,
    ) -> Result<(Response<Body>, Option<Socket>)> {
        let key = generate_key();
        handshake.headers.remove(SEC_WEBSOCKET_EXTENSIONS);
        handshake.headers.insert(SEC_WEBSOCKET_VERSION, HeaderValue::from_static("13"));
        handshake.headers.insert(SEC_WEBSOCKET_KEY, key.parse().expect("base64 fits a header"));
        let mut response = self.connect(&handshake.url, reach).await?.upgrade(&handshake).await?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Ok((response, None));
        }
        let proof = response.headers().get(SEC_WEBSOCKET_ACCEPT);
        if proof.is_none_or(|proof| *proof != derive_accept_key(key.as_bytes()))
            || response.headers().contains_key(SEC_WEBSOCKET_EXTENSIONS)
        {
            let message = "the server's WebSocket handshake does not fit the request";
            return Err(Error::new("socket_failed", message, "Check the WebSocket's URL."));
        }
        let socket = framed(hyper::upgrade::on(&mut response), Role::Client, largest).await?;
        Ok((response, Some(socket)))
    }
}

pub(crate) async fn framed(upgrade: OnUpgrade, role: Role, largest: usize) -> Result<Socket> {
    let config = WebSocketConfig::default().max_message_size(Some(largest)).max_frame_size(Some(largest));
    Ok(WebSocketStream::from_raw_socket(TokioIo::new(upgrade.await.map_err(broken)?), role, Some(config)).await)
}
