//! From what a client sent to the request that the judge sees.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, COOKIE, EXPECT, HOST};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use sendonce_core::Error;
use url::{Position, Url};

use crate::upstream::{Outgoing, strip_hop_by_hop, tokens};

const MAX_BODY: usize = 128 << 20;
/// How much of an oversized body is read and thrown away, so that its sender gets to hear the 413.
const MAX_DRAINED: usize = 1 << 30;

/// The gate's own no.
pub(super) struct Refused {
    pub status: StatusCode,
    pub error: Error,
}

impl Refused {
    pub fn new(status: StatusCode, code: &str, message: impl Into<String>, hint: &str) -> Self {
        Self { status, error: Error::new(code, message, hint) }
    }
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Refused {
    let message = format!("the gate cannot read this request: {cause}");
    Refused::new(StatusCode::BAD_REQUEST, "malformed_request", message, "Use the gate as a proxy for HTTP or HTTPS.")
}

/// Gives `None` for an upload that its client gave up on.
pub(super) async fn whole_body(mut frames: Incoming) -> Result<Option<Bytes>, Refused> {
    let mut body = Vec::new();
    let mut length = 0;
    while length <= MAX_DRAINED
        && let Some(frame) = frames.frame().await
    {
        let Ok(frame) = frame else { return Ok(None) };
        let Some(data) = frame.data_ref() else { continue };
        length += data.len();
        if length <= MAX_BODY {
            body.extend_from_slice(data);
        }
    }
    if length > MAX_BODY {
        let message = format!("the request's body is over {} MiB", MAX_BODY >> 20);
        return Err(Refused::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message, "Send a smaller body."));
    }
    Ok(Some(body.into()))
}

pub(super) fn outgoing(head: &Parts, body: Bytes, tunnel: Option<&Url>) -> Result<Outgoing, Refused> {
    let url = destination(head, tunnel)?;
    // hyper undoes only `chunked`, so any other coding would reach the server unlabelled (RFC 9112, 6.1).
    if tokens(&head.headers, "transfer-encoding").iter().any(|coding| coding != "chunked") {
        let (message, hint) = ("the gate takes no transfer coding but chunked", "Use Content-Encoding instead.");
        return Err(Refused::new(StatusCode::NOT_IMPLEMENTED, "coding_refused", message, hint));
    }
    let mut headers = head.headers.clone();
    strip_hop_by_hop(&mut headers);
    for name in [HOST, CONTENT_LENGTH, EXPECT] {
        headers.remove(name);
    }
    // h2 sends each cookie apart, and HTTP/1.1 servers read only one such header.
    let cookies: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1 {
        let joined = HeaderValue::from_bytes(&cookies.join(&b"; "[..])).map_err(malformed)?;
        headers.insert(COOKIE, joined);
    }
    Ok(Outgoing { method: head.method.clone(), url, headers, body })
}

/// The tunnel or the absolute URL says where a request goes, and whatever else names a host must agree.
fn destination(head: &Parts, tunnel: Option<&Url>) -> Result<Url, Refused> {
    let absolute = match (head.uri.scheme_str(), head.uri.authority()) {
        (Some(scheme @ ("http" | "https")), Some(authority)) => Some(origin(scheme, authority.as_str())?),
        (None, None) => None,
        _ => return Err(malformed("its URL is neither http nor https")),
    };
    let target = tunnel.or(absolute.as_ref()).ok_or_else(|| malformed("it names no server to pass it to"))?;
    let agrees = |named: &Url| {
        if named == target {
            return Ok(());
        }
        let message = format!("a request to {target} names another host, {named}");
        Err(Refused::new(StatusCode::BAD_REQUEST, "host_mismatch", message, "Let the URL alone name the host."))
    };
    absolute.iter().try_for_each(agrees)?;
    for host in head.headers.get_all(HOST) {
        agrees(&origin(target.scheme(), host.to_str().map_err(malformed)?)?)?;
    }
    let path = head.uri.path();
    if !path.starts_with('/') {
        return Err(malformed("its path does not start with a slash"));
    }
    let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Url::parse(&format!("{}{path}{query}", &target[..Position::AfterPort])).map_err(malformed)
}

pub(super) fn origin(scheme: &str, authority: &str) -> Result<Url, Refused> {
    if authority.contains('@') || authority.parse::<Authority>().is_err() {
        return Err(malformed("its host is not a name or an address with a port"));
    }
    Url::parse(&format!("{scheme}://{authority}/")).map_err(malformed)
}
