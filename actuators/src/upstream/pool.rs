//! Connections kept for reads.
//!
//! hyper-util's pool does not say whether a failed socket was reused, and it opens a connection for
//! every waiting request: a page with 100 scripts would overflow a small server's accept queue.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Response, Version};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use sendonce_core::Result;
use sendonce_core::address::Reach;
use tokio::sync::Semaphore;

use super::Outgoing;
use super::answer::broken;
use super::dial::{self, Dialer, Offer};

/// As many HTTP/1.1 requests as a browser has open to one origin.
const TURNS: usize = 6;
/// After this a request gives up its turn, so that long polls cannot block an origin.
const TURN: Duration = Duration::from_millis(500);
const MAX_IDLE: usize = 16;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_H2_HEADER_BYTES: u32 = 256 << 10;

type Key = (url::Origin, Reach);

#[derive(Default)]
pub(super) struct Pool {
    origins: Mutex<HashMap<Key, (Instant, Arc<Connections>)>>,
}

impl Pool {
    /// Gives `None` when a reused connection failed, or the server wants HTTP/1.1: ask again on a fresh one.
    pub async fn read(&self, dialer: &Dialer, request: &Outgoing, reach: Reach) -> Result<Option<Response<Incoming>>> {
        let connections = self.connections((request.url.origin(), reach));
        let turn = connections.turns.acquire().await;
        if let Some(shared) = connections.shared() {
            drop(turn);
            return Ok(connections.ask(Sender::H2(shared), request).await.ok());
        }
        let mut exchange = pin!(async {
            if let Some(idle) = connections.take_idle() {
                return Ok(connections.ask(Sender::Http1(idle), request).await.ok());
            }
            let sender = connections.open(dialer.dial(&request.url, reach, Offer::Http1AndH2).await?).await?;
            match connections.ask(sender, request).await {
                // The h2 crate's words for HTTP_1_1_REQUIRED.
                Err(error) if error.message.contains("endpoint requires HTTP/1.1") => Ok(None),
                response => response.map(Some),
            }
        });
        if let Ok(response) = tokio::time::timeout(TURN, &mut exchange).await {
            return response;
        }
        drop(turn);
        exchange.await
    }

    fn connections(&self, key: Key) -> Arc<Connections> {
        let mut origins = self.origins.lock();
        let now = Instant::now();
        origins.retain(|_, (used, _)| now - *used < IDLE_TIMEOUT);
        let (used, connections) = origins.entry(key).or_insert_with(|| (now, Arc::new(Connections::new())));
        *used = now;
        connections.clone()
    }
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    H2(http2::SendRequest<Full<Bytes>>),
}

/// What is open to one origin.
struct Connections {
    turns: Semaphore,
    idle: Mutex<Vec<(Instant, http1::SendRequest<Full<Bytes>>)>>,
    shared: Mutex<Option<http2::SendRequest<Full<Bytes>>>>,
}

impl Connections {
    fn new() -> Self {
        Self { turns: Semaphore::new(TURNS), idle: Mutex::default(), shared: Mutex::default() }
    }

    fn shared(&self) -> Option<http2::SendRequest<Full<Bytes>>> {
        self.shared.lock().clone().filter(|sender| !sender.is_closed())
    }

    fn take_idle(&self) -> Option<http1::SendRequest<Full<Bytes>>> {
        let mut idle = self.idle.lock();
        idle.retain(|(since, sender)| since.elapsed() < IDLE_TIMEOUT && !sender.is_closed());
        idle.pop().map(|(_, sender)| sender)
    }

    async fn open(&self, stream: dial::Stream) -> Result<Sender> {
        if !dial::speaks_h2(&stream) {
            let (sender, connection) = dial::http1().handshake(TokioIo::new(stream)).await.map_err(broken)?;
            tokio::spawn(connection);
            return Ok(Sender::Http1(sender));
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.max_header_list_size(MAX_H2_HEADER_BYTES);
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await.map_err(broken)?;
        tokio::spawn(connection);
        *self.shared.lock() = Some(sender.clone());
        Ok(Sender::H2(sender))
    }

    async fn ask(self: &Arc<Self>, sender: Sender, request: &Outgoing) -> Result<Response<Incoming>> {
        match sender {
            Sender::H2(mut sender) => {
                let response = sender.send_request(request.to_wire(Version::HTTP_2)?).await;
                // A connection that is winding down refuses new streams long before it reads as closed.
                response.inspect_err(|_| *self.shared.lock() = None).map_err(broken)
            }
            Sender::Http1(mut sender) => {
                let response = sender.send_request(request.to_wire(Version::HTTP_11)?).await.map_err(broken)?;
                tokio::spawn(self.clone().keep(sender));
                Ok(response)
            }
        }
    }

    /// Takes the connection back once its response has been read to the end.
    async fn keep(self: Arc<Self>, mut sender: http1::SendRequest<Full<Bytes>>) {
        if sender.ready().await.is_ok() {
            let mut idle = self.idle.lock();
            if idle.len() < MAX_IDLE {
                idle.push((Instant::now(), sender));
            }
        }
    }
}
