//! A connection that carries one request, once.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, Request, Response, Version};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use sendonce_core::Result;
use sendonce_core::address::Reach;
use sendonce_ledger::Dispatch;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::JoinSet;
use url::Url;

use super::answer::{Answer, Patience, broken, lost};
use super::dial::{self, Dialer, Offer, Stream};
use super::message::{Body, Outgoing, streamed};

/// A new connection on which nothing has been asked.
pub struct Fresh {
    origin: url::Origin,
    stream: Stream,
    pub(super) patience: Patience,
}

impl Fresh {
    pub(super) async fn open(dialer: &Dialer, url: &Url, reach: Reach) -> Result<Self> {
        let stream = dialer.dial(url, reach, Offer::Http1).await?;
        Ok(Self { origin: url.origin(), stream, patience: Patience::new() })
    }

    /// Writes the request once and reads the answer. Every failure is `answer_lost`.
    pub async fn send(self, _dispatch: Dispatch, request: Outgoing) -> Result<Answer> {
        self.write_once(request).await
    }

    pub(super) async fn write_once(self, mut request: Outgoing) -> Result<Answer> {
        request.accept_decodable();
        let patience = self.patience.clone();
        let request = self.wire(&request).map_err(|error| lost(error.message))?;
        // Dropping the set closes the socket, so a request that was given up on does not go on leaving.
        let mut connection = JoinSet::new();
        let exchange = async { Answer::read(streamed(self.start(request, &mut connection).await?), &patience).await };
        let answer = patience.wait(exchange).await?;
        // A server that accepts before it has read everything still needs the rest.
        if answer.status.as_u16() < 400 && !answer.truncated {
            patience.wait(async { Ok(connection.join_next().await) }).await.ok();
        }
        drop(connection);
        answer.decoded().await
    }

    /// Asks for a read, whose response keeps the connection for as long as it is read.
    pub(super) async fn stream(self, request: &Outgoing) -> Result<Response<Incoming>> {
        let request = self.wire(request)?;
        self.start_detached(request).await
    }

    /// Asks to switch to WebSocket. After a 101, `hyper::upgrade::on` gives the connection.
    pub async fn upgrade(self, handshake: &Outgoing) -> Result<Response<Body>> {
        let mut request = self.wire(handshake)?;
        request.headers_mut().insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        request.headers_mut().insert(UPGRADE, HeaderValue::from_static("websocket"));
        self.patience.clone().wait(self.start_detached(request)).await.map(streamed)
    }

    fn wire(&self, request: &Outgoing) -> Result<Request<Full<Bytes>>> {
        if request.url.origin() != self.origin {
            return Err(super::message::bad_url("the connection leads to another origin"));
        }
        request.to_wire(Version::HTTP_11)
    }

    async fn start_detached(self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>> {
        let mut connection = JoinSet::new();
        let response = self.start(request, &mut connection).await?;
        connection.detach_all();
        Ok(response)
    }

    async fn start(
        self,
        request: Request<Full<Bytes>>,
        tasks: &mut JoinSet<hyper::Result<()>>,
    ) -> Result<Response<Incoming>> {
        let io = TokioIo::new(Watched { stream: self.stream, patience: self.patience, deaf: false });
        let (mut sender, connection) = dial::http1().handshake(io).await.map_err(broken)?;
        let response = sender.send_request(request);
        tasks.spawn(connection.with_upgrades());
        response.await.map_err(broken)
    }
}

/// Reports progress, and hides failed writes: a server that refuses a large upload stops listening,
/// and hyper would give up without reading the refusal. The read side still ends the exchange.
struct Watched {
    stream: Stream,
    patience: Patience,
    deaf: bool,
}

impl AsyncRead for Watched {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.patience.progress();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if !self.deaf
            && let Ok(written) = ready!(Pin::new(&mut self.stream).poll_write(cx, bytes))
        {
            self.patience.progress();
            return Poll::Ready(Ok(written));
        }
        self.deaf = true;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.deaf = self.deaf || ready!(Pin::new(&mut self.stream).poll_flush(cx)).is_err();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
