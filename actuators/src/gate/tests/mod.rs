mod requests;
mod sockets;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use parking_lot::Mutex;
use sendonce_core::Error;
use sendonce_core::address::Reach;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::sync::CancellationToken;
use url::{Position, Url};

use super::{Authority, Gate, Judge, refusal};
use crate::upstream::test_server::{Kind, Server};
use crate::upstream::{Body, Outgoing, Upstream};

/// Passes requests to one server and keeps notes. `/held` waits until its client has gone.
struct Clerk {
    upstream: Upstream,
    port: Option<u16>,
    asked: Mutex<Vec<Outgoing>>,
    refused: Mutex<Vec<String>>,
    held: AtomicUsize,
}

impl Judge for Clerk {
    fn request(self: Arc<Self>, request: Outgoing, gone: CancellationToken) -> BoxFuture<'static, Response<Body>> {
        self.asked.lock().push(request.clone());
        assert_eq!(request.url.port(), self.port);
        async move {
            match request.url.path() {
                "/held" => {
                    self.held.fetch_add(1, Ordering::SeqCst);
                    gone.cancelled().await;
                }
                "/panic" => panic!("a fault in the judge"),
                "/fails-at-once" => {
                    let failure = futures::stream::iter([Err(Error::new("answer_lost", "", ""))]);
                    return Response::new(StreamBody::new(failure).boxed());
                }
                _ => {}
            }
            let response = self.upstream.read(request, Reach::Anywhere).await;
            response.unwrap_or_else(|error| refusal(StatusCode::BAD_GATEWAY, &error))
        }
        .boxed()
    }

    fn socket(&self, handshake: &Outgoing) -> Option<Reach> {
        self.asked.lock().push(handshake.clone());
        (handshake.url.path() != "/forbidden").then_some(Reach::Anywhere)
    }

    fn message(&self, _: &Url, message: &[u8]) -> bool {
        !message.starts_with(b"pay")
    }

    fn refused(&self, error: Error) {
        self.refused.lock().push(error.code);
    }
}

struct Rig {
    server: Server,
    clerk: Arc<Clerk>,
    gate: Gate,
    trusted: tempfile::NamedTempFile,
}

impl Rig {
    async fn start(kind: Kind) -> Self {
        let server = Server::start(kind).await;
        let clerk = Arc::new(Clerk {
            upstream: server.upstream(),
            port: server.base.port(),
            asked: Mutex::default(),
            refused: Mutex::default(),
            held: AtomicUsize::new(0),
        });
        // Clients trust the first authority, and the gate runs on one that was read back from its file.
        let first = Authority::ephemeral().unwrap();
        let trusted = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&trusted, first.certificate_pem()).unwrap();
        let authority = Arc::new(Authority::from_pem(&first.to_pem()).unwrap());
        let gate = Gate::listen("127.0.0.1:0".parse().unwrap(), authority, server.upstream(), clerk.clone()).await;
        Self { server, clerk, gate: gate.unwrap(), trusted }
    }

    fn host(&self) -> &str {
        &self.server.base[Position::BeforeHost..Position::AfterPort]
    }

    fn curl_command(&self, path: &str, options: &[&str]) -> tokio::process::Command {
        let mut curl = tokio::process::Command::new("curl");
        curl.args(["-q", "-si", "--suppress-connect-headers", "--max-time", "60", "--noproxy", "", "--cacert"]);
        curl.arg(self.trusted.path()).arg("--proxy").arg(format!("http://{}", self.gate.address()));
        curl.args(options).arg(self.server.url(path).as_str()).kill_on_drop(true);
        curl
    }

    /// The response's head and body, in lower case.
    async fn curl(&self, path: &str, options: &[&str]) -> String {
        let output = self.curl_command(path, options).output().await.expect("these tests need curl");
        String::from_utf8(output.stdout).unwrap().to_lowercase()
    }

    async fn tunnel(&self) -> TcpStream {
        let mut tcp = TcpStream::connect(self.gate.address()).await.unwrap();
        tcp.write_all(format!("CONNECT {} HTTP/1.1\r\n\r\n", self.host()).as_bytes()).await.unwrap();
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(tcp.read_u8().await.unwrap());
        }
        assert!(head.starts_with(b"HTTP/1.1 200"));
        tcp
    }

    async fn tls_tunnel(&self, protocol: &str) -> TlsStream<TcpStream> {
        use rustls::pki_types::pem::PemObject;
        let mut roots = rustls::RootCertStore::empty();
        roots.add(rustls::pki_types::CertificateDer::from_pem_file(&self.trusted).unwrap()).unwrap();
        let builder = rustls::ClientConfig::builder_with_provider(crate::upstream::crypto());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![protocol.into()];
        let connector = TlsConnector::from(Arc::new(config));
        connector.connect("127.0.0.1".try_into().unwrap(), self.tunnel().await).await.unwrap()
    }
}

#[test]
fn an_authority_file_must_hold_a_key_and_its_own_certificate() {
    let (one, other) = (Authority::ephemeral().unwrap(), Authority::ephemeral().unwrap());
    assert_eq!(Authority::from_pem(&one.to_pem()).unwrap().spki(), one.spki());
    assert_ne!(one.spki(), other.spki());
    for pem in [String::new(), one.certificate_pem(), other.certificate_pem() + &one.to_pem()] {
        assert_eq!(Authority::from_pem(&pem).err().unwrap().code, "bad_authority");
    }
}
