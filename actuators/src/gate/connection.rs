//! A client's connection: proxy requests, tunnels, and the way from a request to the judge.

use std::convert::Infallible;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioExecutor, TokioIo};
use sendonce_core::Error;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio_rustls::TlsAcceptor;
use url::Url;

use super::request::{self, Refused, malformed};
use super::response::{for_client, refusal};
use super::{Proxy, socket};
use crate::upstream::{Body, Outgoing, explain, full, tokens};

const TLS_HANDSHAKE: u8 = 0x16;
const MAX_HEADERS: usize = 256;
const MAX_HEADER_BYTES: u32 = 256 << 10;
/// Held writes stay open, and a page that navigates away cancels all of its requests at once.
const MAX_STREAMS: u32 = 1024;

/// The origin that a CONNECT named, or `None` outside a tunnel.
type Tunnel = Option<Arc<Url>>;

impl Proxy {
    /// There is no idle timeout: Chromium sends a request again if its socket closes under it.
    pub(super) async fn serve_http1(
        self: Arc<Self>,
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        tunnel: Tunnel,
    ) {
        let service = service_fn(|request| self.clone().respond(request, tunnel.clone()));
        let mut builder = http1::Builder::new();
        builder.header_read_timeout(None).max_headers(MAX_HEADERS).title_case_headers(true);
        if let Err(error) = builder.serve_connection(TokioIo::new(io), service).with_upgrades().await
            && error.is_parse()
        {
            self.judge.refused(malformed(explain(&error)).error);
        }
    }

    async fn serve_h2(self: Arc<Self>, io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, tunnel: Tunnel) {
        let service = service_fn(|request| self.clone().respond(request, tunnel.clone()));
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .max_header_list_size(MAX_HEADER_BYTES)
            .max_concurrent_streams(MAX_STREAMS)
            .max_pending_accept_reset_streams(MAX_STREAMS as usize);
        if let Err(error) = builder.serve_connection(TokioIo::new(io), service).await {
            tracing::debug!(%error, "a client's h2 connection ended");
        }
    }

    /// What comes through a tunnel is served as HTTP, with or without TLS, and never copied blindly.
    async fn serve_tunnel(self: Arc<Self>, upgrade: OnUpgrade, plain: Url, secure: Url) {
        let Ok(io) = upgrade.await else { return };
        let mut io = BufReader::new(TokioIo::new(io));
        match io.fill_buf().await {
            Ok([TLS_HANDSHAKE, ..]) => {}
            Ok([_, ..]) => return self.serve_http1(io, Some(plain.into())).await,
            _ => return,
        }
        let config = match self.authority.server_config(secure.host_str().unwrap_or_default()) {
            Ok(config) => config,
            Err(error) => return self.judge.refused(error),
        };
        match TlsAcceptor::from(config).accept(io).await {
            Ok(tls) if tls.get_ref().1.alpn_protocol() == Some(b"h2") => self.serve_h2(tls, Some(secure.into())).await,
            Ok(tls) => self.serve_http1(tls, Some(secure.into())).await,
            Err(error) => tracing::debug!(%error, "a client did not finish TLS with the gate"),
        }
    }

    /// Never fails, since hyper would close the socket. Boxed, since a tunnel leads back here.
    fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
        tunnel: Tunnel,
    ) -> BoxFuture<'static, Result<Response<Body>, Infallible>> {
        async move {
            Ok(self.route(request, tunnel).await.unwrap_or_else(|Refused { status, error }| {
                let response = refusal(status, &error);
                self.judge.refused(error);
                response
            }))
        }
        .boxed()
    }

    async fn route(
        self: &Arc<Self>,
        mut request: Request<Incoming>,
        tunnel: Tunnel,
    ) -> Result<Response<Body>, Refused> {
        let upgrade = hyper::upgrade::on(&mut request);
        let (head, body) = request.into_parts();
        if head.method == Method::CONNECT {
            let (None, Some(authority)) = (tunnel, head.uri.authority()) else {
                return Err(malformed("CONNECT needs a host and a port, and cannot be nested"));
            };
            let origin = |scheme| request::origin(scheme, authority.as_str());
            self.spawn(self.clone().serve_tunnel(upgrade, origin("http")?, origin("https")?));
            return Ok(Response::new(full("")));
        }
        // The body comes first: a refusal that left it unread would close the socket.
        let Some(body) = request::whole_body(body).await? else {
            return Ok(refusal(StatusCode::BAD_REQUEST, &malformed("its body was cut off").error));
        };
        let outgoing = request::outgoing(&head, body, tunnel.as_deref())?;
        // An offer of any other protocol, such as h2c, is ignored (RFC 9110, 7.8).
        if tokens(&head.headers, "upgrade").iter().any(|protocol| protocol == "websocket") {
            return socket::open(self, &head, outgoing, upgrade).await;
        }
        Ok(for_client(self.ask_judge(outgoing).await))
    }

    /// hyper drops this future when the client leaves, so the judge works in a task of its own.
    async fn ask_judge(&self, request: Outgoing) -> Response<Body> {
        let gone = self.closed.child_token();
        let waiting = gone.clone().drop_guard();
        let judge = self.judge.clone();
        let judged = tokio::spawn(async move { judge.request(request, gone).await }).await;
        waiting.disarm();
        judged.unwrap_or_else(|_| {
            let hint = "Check whether the request was sent with `sendonce list`, and report this fault.";
            refusal(StatusCode::BAD_GATEWAY, &Error::new("gate_failed", "the gate failed on this request", hint))
        })
    }
}
