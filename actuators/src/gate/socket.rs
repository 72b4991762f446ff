//! WebSockets. The gate is the server of one socket and the client of another, and copies only messages.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, select};
use futures::{SinkExt, StreamExt};
use http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use hyper::upgrade::OnUpgrade;
use sendonce_core::Error;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};
use tokio_tungstenite::tungstenite::{self, Message};
use url::Url;

use super::request::{Refused, malformed};
use super::response::{for_client, refusal};
use super::{Judge, Proxy};
use crate::upstream::{Body, Outgoing, Socket, framed};

const MAX_MESSAGE: usize = 64 << 20;
/// How long the other side has to answer a close.
const CLOSING: Duration = Duration::from_secs(2);

pub(super) async fn open(
    proxy: &Proxy,
    head: &Parts,
    mut handshake: Outgoing,
    client: OnUpgrade,
) -> Result<Response<Body>, Refused> {
    let accept = accept_key(head, &handshake)?;
    let scheme = if handshake.url.scheme() == "https" { "wss" } else { "ws" };
    handshake.url.set_scheme(scheme).map_err(|()| malformed("its URL cannot be a WebSocket's"))?;
    let Some(reach) = proxy.judge.socket(&handshake) else {
        let error = Error::new("denied", "the policy does not let this WebSocket open", "Add a rule that allows it.");
        return Ok(refusal(StatusCode::FORBIDDEN, &error));
    };

    let url = handshake.url.clone();
    let opened = proxy.upstream.socket(handshake, reach, MAX_MESSAGE).await;
    let (response, server) = opened.map_err(|error| Refused { status: StatusCode::BAD_GATEWAY, error })?;
    let Some(server) = server else { return Ok(for_client(response)) };
    let judge = proxy.judge.clone();
    proxy.spawn(async move {
        if let Ok(client) = framed(client, Role::Server, MAX_MESSAGE).await {
            relay(client, server, judge, url).await;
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
    let is_known = head.headers.get(SEC_WEBSOCKET_VERSION).is_some_and(|version| version == "13");
    match head.headers.get(SEC_WEBSOCKET_KEY) {
        Some(key) if head.method == Method::GET && handshake.body.is_empty() && is_known => {
            HeaderValue::from_str(&derive_accept_key(key.as_bytes())).map_err(malformed)
        }
        _ => Err(malformed("a WebSocket handshake is a GET with a key, version 13 and no body")),
    }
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
