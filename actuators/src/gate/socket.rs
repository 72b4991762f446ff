//! WebSockets. The gate is the server of one socket and the client of another, and copies only messages.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, select};
use futures::{SinkExt, StreamExt};
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_EXTENSIONS, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use sendonce_core::Error;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};
use url::Url;

use super::request::{Refused, malformed};
use super::response::{for_client, refusal};
use super::{Judge, Proxy};
use crate::upstream::{Body, Outgoing};

const MAX_MESSAGE: usize = 64 << 20;
/// How long the other side has to answer a close.
const CLOSING: Duration = Duration::from_secs(2);

type Socket = WebSocketStream<TokioIo<Upgraded>>;

pub(super) async fn open(
    proxy: &Proxy,
    head: &Parts,
    mut handshake: Outgoing,
    client: OnUpgrade,
) -> Result<Response<Body>, Refused> {
    let accept = accept_key(head, &handshake)?;
    let scheme = if handshake.url.scheme() == "https" { "wss" } else { "ws" };
    handshake.url.set_scheme(scheme).map_err(|()| malformed("its URL cannot be a WebSocket's"))?;
    // With no extension agreed, no message is compressed, and the judge reads what the server will.
    for name in [SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_EXTENSIONS] {
        handshake.headers.remove(name);
    }
    let Some(reach) = proxy.judge.socket(&handshake) else {
        let error = Error::new("denied", "the policy does not let this WebSocket open", "Add a rule that allows it.");
        return Ok(refusal(StatusCode::FORBIDDEN, &error));
    };

    let key = generate_key();
    handshake.headers.insert(SEC_WEBSOCKET_KEY, HeaderValue::from_str(&key).map_err(malformed)?);
    let asking = async { proxy.upstream.connect(&handshake.url, reach).await?.upgrade(&handshake).await };
    let mut response = asking.await.map_err(|error| Refused { status: StatusCode::BAD_GATEWAY, error })?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Ok(for_client(response));
    }
    let proof = response.headers().get(SEC_WEBSOCKET_ACCEPT);
    if proof.is_none_or(|proof| *proof != derive_accept_key(key.as_bytes()))
        || response.headers().contains_key(SEC_WEBSOCKET_EXTENSIONS)
    {
        let message = "the server's WebSocket handshake does not fit the request";
        return Err(Refused::new(StatusCode::BAD_GATEWAY, "socket_failed", message, "Check the WebSocket's URL."));
    }

    let server = hyper::upgrade::on(&mut response);
    let judge = proxy.judge.clone();
    proxy.spawn(async move {
        if let Ok((client, server)) = tokio::try_join!(framed(client, Role::Server), framed(server, Role::Client)) {
            relay(client, server, judge, handshake.url).await;
        }
    });
    let mut response = for_client(response);
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    response.headers_mut().insert(UPGRADE, HeaderValue::from_static("websocket"));
    response.headers_mut().insert(SEC_WEBSOCKET_ACCEPT, accept);
    Ok(response)
}

fn accept_key(head: &Parts, handshake: &Outgoing) -> Result<HeaderValue, Refused> {
    let says =
        |name, wanted: &[u8]| head.headers.get(name).is_some_and(|is| is.as_bytes().eq_ignore_ascii_case(wanted));
    if !says(UPGRADE, b"websocket") {
        let message = "the gate switches to no protocol but WebSocket";
        let hint = "Send the request without an Upgrade header.";
        return Err(Refused::new(StatusCode::NOT_IMPLEMENTED, "upgrade_refused", message, hint));
    }
    match head.headers.get(SEC_WEBSOCKET_KEY) {
        Some(key) if head.method == Method::GET && handshake.body.is_empty() && says(SEC_WEBSOCKET_VERSION, b"13") => {
            HeaderValue::from_str(&derive_accept_key(key.as_bytes())).map_err(malformed)
        }
        _ => Err(malformed("a WebSocket handshake is a GET with a key, version 13 and no body")),
    }
}

async fn framed(upgrade: OnUpgrade, role: Role) -> hyper::Result<Socket> {
    let config = WebSocketConfig::default().max_message_size(Some(MAX_MESSAGE)).max_frame_size(Some(MAX_MESSAGE));
    Ok(WebSocketStream::from_raw_socket(TokioIo::new(upgrade.await?), role, Some(config)).await)
}

/// Each side's pings are answered by its own socket, so their payloads never cross.
async fn relay(client: Socket, server: Socket, judge: Arc<dyn Judge>, url: Url) {
    let (mut to_client, mut from_client) = client.split();
    let (mut to_server, mut from_server) = server.split();
    // A failed send needs no handling: the reading half of that socket ends too.
    let outgoing = pin!(async {
        while let Some(message) = from_client.next().await {
            let message = match message.inspect_err(|error| report(&*judge, error))? {
                Message::Text(text) if judge.message(&url, text.as_bytes()) => Message::Text(text),
                Message::Binary(bytes) if judge.message(&url, &bytes) => Message::Binary(bytes),
                // The client chooses the code and the reason, so either could carry data.
                Message::Close(_) => Message::Close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() })),
                _ => continue,
            };
            to_server.send(message).await.ok();
        }
        Ok::<_, tungstenite::Error>(())
    });
    let incoming = pin!(async {
        while let Some(message) = from_server.next().await {
            if let message @ (Message::Text(_) | Message::Binary(_) | Message::Close(_)) = message? {
                to_client.send(message).await.ok();
            }
        }
        Ok::<_, tungstenite::Error>(())
    });
    match select(outgoing, incoming).await {
        Either::Left((Ok(()), rest)) => drop(tokio::time::timeout(CLOSING, rest).await),
        Either::Right((Ok(()), rest)) => drop(tokio::time::timeout(CLOSING, rest).await),
        _broken => {}
    }
}

fn report(judge: &dyn Judge, error: &tungstenite::Error) {
    if matches!(error, tungstenite::Error::Capacity(_)) {
        let message = format!("a WebSocket message is over {} MiB", MAX_MESSAGE >> 20);
        judge.refused(Error::new("message_too_large", message, "Send smaller messages."));
    }
}
