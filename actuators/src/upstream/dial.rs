//! From a URL to a connection: the name, the address check, TCP and TLS.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hyper::client::conn::http1;
use rustls::pki_types::ServerName;
use sendonce_core::address::{Reach, is_private, is_public};
use sendonce_core::{Error, Result};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use url::{Host, Url};

use super::{message, trust};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long one address is tried alone before the next joins it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_HEADERS: usize = 256;

pub(super) type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

#[derive(Clone, Copy)]
pub(super) enum Offer {
    Http1,
    Http1AndH2,
}

pub(super) struct Dialer {
    http1: TlsConnector,
    http1_and_h2: TlsConnector,
}

impl Dialer {
    pub fn new(extra_ca_pems: &[String]) -> Result<Self> {
        let config = trust::client_config(extra_ca_pems)?;
        let offering = |protocols: &[&str]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
            TlsConnector::from(Arc::new(config))
        };
        Ok(Self { http1: offering(&["http/1.1"]), http1_and_h2: offering(&["h2", "http/1.1"]) })
    }

    pub async fn dial(&self, url: &Url, reach: Reach, offer: Offer) -> Result<Stream> {
        // A URL that cannot be written must fail here, while the outcome can still be "not sent".
        message::uri(url)?;
        let dialing = async {
            let tcp = first_to_accept(resolve(url, reach).await?).await.map_err(|cause| unreachable(url, cause))?;
            tcp.set_nodelay(true).map_err(|cause| unreachable(url, cause))?;
            match url.scheme() {
                "https" | "wss" => Ok(Either::Right(Box::new(self.secure(url, tcp, offer).await?))),
                _ => Ok(Either::Left(tcp)),
            }
        };
        let late = |_| unreachable(url, format!("no connection within {CONNECT_TIMEOUT:?}"));
        timeout(CONNECT_TIMEOUT, dialing).await.map_err(late)?
    }

    async fn secure(&self, url: &Url, tcp: TcpStream, offer: Offer) -> Result<TlsStream<TcpStream>> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(message::bad_url)?;
        let connector = match offer {
            Offer::Http1 => &self.http1,
            Offer::Http1AndH2 => &self.http1_and_h2,
        };
        connector.connect(name, tcp).await.map_err(|error| {
            match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(cause)) => Error {
                    hint: "Check the certificate's name and dates. To trust a private authority, add it with --ca."
                        .into(),
                    ..unreachable(url, format!("its certificate is not trusted: {cause}"))
                },
                _ => unreachable(url, format!("TLS failed: {error}")),
            }
        })
    }
}

pub(super) fn speaks_h2(stream: &Stream) -> bool {
    matches!(stream, Either::Right(tls) if tls.get_ref().1.alpn_protocol() == Some(b"h2"))
}

/// HTTP/1.1 as a browser speaks it, since servers are tested against browsers.
pub(super) fn http1() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .title_case_headers(true)
        .max_headers(MAX_HEADERS)
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .ignore_invalid_headers_in_responses(true);
    builder
}

/// The caller connects to these very addresses, so a name cannot change its answer after the check.
async fn resolve(url: &Url, reach: Reach) -> Result<Vec<SocketAddr>> {
    let port = url.port_or_known_default().ok_or_else(|| message::bad_url("it has no port"))?;
    let addresses: Vec<IpAddr> = match url.host().ok_or_else(|| message::bad_url("it has no host"))? {
        Host::Ipv4(address) => vec![address.into()],
        Host::Ipv6(address) => vec![address.into()],
        Host::Domain(_) if is_private(url) => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        Host::Domain(name) => match tokio::net::lookup_host((name, port)).await {
            Ok(found) => found.map(|address| address.ip()).collect(),
            Err(cause) => return Err(unreachable(url, format!("DNS has no address for it: {cause}"))),
        },
    };
    if reach == Reach::PublicOnly
        && let Some(private) = addresses.iter().find(|&&address| !is_public(address))
    {
        return Err(Error::new(
            "private_address",
            format!("{} leads to the private address {private}", url.origin().ascii_serialization()),
            "If that is intended, name it with --origin.",
        ));
    }
    Ok(addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect())
}

async fn first_to_accept(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    if let [only] = addresses[..] {
        return TcpStream::connect(only).await;
    }
    let mut untried = addresses.into_iter();
    let mut trying = FuturesUnordered::new();
    let mut first_failure = None;
    loop {
        trying.extend(untried.next().map(TcpStream::connect));
        match timeout(HEAD_START, trying.next()).await {
            Ok(Some(Ok(tcp))) => return Ok(tcp),
            Ok(Some(Err(failure))) => first_failure = first_failure.or(Some(failure)),
            Ok(None) => return Err(first_failure.unwrap_or_else(|| io::Error::other("DNS has no address for it"))),
            Err(_still_trying) => {}
        }
    }
}

fn unreachable(url: &Url, cause: impl std::fmt::Display) -> Error {
    let message = format!("cannot reach {}: {cause}", url.origin().ascii_serialization());
    Error::new("unreachable", message, "Check the address and that the server is up, then try again.").retryable()
}
