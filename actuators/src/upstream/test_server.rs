//! A loopback server that keeps what it receives, and misbehaves as the path says.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::either::Either;
use url::Url;

use super::{Body, Outgoing, Upstream, crypto, full};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    Tls,
    TlsWithH2,
}

pub const KINDS: [Kind; 3] = [Kind::Plain, Kind::Tls, Kind::TlsWithH2];

#[derive(Default)]
pub struct Seen {
    pub connections: AtomicUsize,
    pub requests: Mutex<Vec<Request<Bytes>>>,
    pub messages: Mutex<Vec<Message>>,
}

pub struct Server {
    pub base: Url,
    pub pem: String,
    pub seen: Arc<Seen>,
}

impl Server {
    pub async fn start(kind: Kind) -> Self {
        Self::with_certificate(kind, |_| {}).await
    }

    /// The certificate is self-signed and marked as a CA, as `openssl req -x509` makes it.
    pub async fn with_certificate(kind: Kind, change: impl FnOnce(&mut CertificateParams)) -> Self {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new(["127.0.0.1".into(), "shop.localhost".into()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        change(&mut params);
        let certificate = params.self_signed(&key).unwrap();
        let mut config = ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
            .unwrap();
        if kind == Kind::TlsWithH2 {
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        }
        let tls = (kind != Kind::Plain).then(|| TlsAcceptor::from(Arc::new(config)));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let base = format!("{scheme}://{}", listener.local_addr().unwrap()).parse().unwrap();
        let server = Self { base, pem: certificate.pem(), seen: Arc::default() };
        let seen = server.seen.clone();
        tokio::spawn(async move {
            while let Ok((tcp, _)) = listener.accept().await {
                seen.connections.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(serve(tcp, tls.clone(), seen.clone()));
            }
        });
        server
    }

    pub fn upstream(&self) -> Upstream {
        Upstream::new(std::slice::from_ref(&self.pem)).unwrap()
    }

    pub fn url(&self, path: &str) -> Url {
        self.base.join(path).unwrap()
    }

    pub fn request(&self, method: &str, path: &str, body: impl Into<Bytes>) -> Outgoing {
        Outgoing { method: method.parse().unwrap(), url: self.url(path), headers: HeaderMap::new(), body: body.into() }
    }

    pub fn count(&self, path: &str) -> usize {
        self.seen.requests.lock().iter().filter(|request| request.uri().path() == path).count()
    }

    pub fn last(&self) -> Request<Bytes> {
        self.seen.requests.lock().last().unwrap().clone()
    }

    pub fn connections(&self) -> usize {
        self.seen.connections.load(Ordering::SeqCst)
    }
}

pub async fn until(condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting).await.expect("the condition never held");
}

async fn serve(tcp: TcpStream, tls: Option<TlsAcceptor>, seen: Arc<Seen>) -> io::Result<()> {
    tcp.set_nodelay(true)?;
    let io = match tls {
        Some(tls) => Either::Left(tls.accept(tcp).await?),
        None => Either::Right(tcp),
    };
    let earlier = AtomicUsize::new(0);
    let service = service_fn(|request| respond(request, earlier.fetch_add(1, Ordering::SeqCst) > 0, seen.clone()));
    let builder = auto::Builder::new(TokioExecutor::new());
    builder.serve_connection_with_upgrades(TokioIo::new(io), service).await.map_err(io::Error::other)
}

async fn respond(mut request: Request<Incoming>, reused: bool, seen: Arc<Seen>) -> io::Result<Response<Body>> {
    let response = Response::builder();
    if request.uri().path() == "/refuse-early" {
        return Ok(response.status(413).body(full("too much")).unwrap());
    }
    let upgrade = hyper::upgrade::on(&mut request);
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    seen.requests.lock().push(Request::from_parts(head.clone(), body.clone()));
    let response = match head.uri.path().split('/').collect::<Vec<_>>()[1..] {
        ["drop"] => return Err(io::Error::other("dropped")),
        ["drop-if-reused"] if reused => return Err(io::Error::other("dropped")),
        ["hang"] => std::future::pending().await,
        ["cut"] => {
            let first = stream::iter([Ok(Frame::data(Bytes::from("half")))]);
            let failure = stream::once(async {
                tokio::task::yield_now().await;
                Err(super::lost("cut"))
            });
            response.body(BodyExt::boxed(StreamBody::new(first.chain(failure))))
        }
        ["status", status] => {
            response.status(status).header("location", "/").header("alt-svc", "h3=\":443\"").body(full("said"))
        }
        ["coded", coding] => response.header("content-encoding", coding).body(full(body)),
        ["socket"] => {
            tokio::spawn(echo(upgrade, seen));
            response
                .status(101)
                .header("connection", "upgrade")
                .header("upgrade", "websocket")
                .header("sec-websocket-protocol", "chat")
                .header("sec-websocket-accept", derive_accept_key(head.headers["sec-websocket-key"].as_bytes()))
                .body(full(""))
        }
        _ => response.body(full("ok")),
    };
    Ok(response.unwrap())
}

async fn echo(upgrade: OnUpgrade, seen: Arc<Seen>) {
    let mut socket = WebSocketStream::from_raw_socket(TokioIo::new(upgrade.await.unwrap()), Role::Server, None).await;
    while let Some(Ok(message)) = socket.next().await {
        seen.messages.lock().push(message.clone());
        if message.is_text() || message.is_binary() {
            socket.send(message).await.unwrap();
        }
    }
}
