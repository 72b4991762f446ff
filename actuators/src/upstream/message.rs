//! Requests and bodies, and how they go on the wire.

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, Version};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use sendonce_core::{Error, Result};
use url::{Position, Url};

use super::answer::broken;

const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub type Body = BoxBody<Bytes, Error>;

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed()
}

/// A whole request on its way out. It has no `Debug`, since it may hold secrets.
#[derive(Clone)]
pub struct Outgoing {
    pub method: Method,
    pub url: Url,
    /// End-to-end headers only: `Host` and the framing come from `url` and `body`.
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Outgoing {
    pub(super) fn is_repeatable(&self) -> bool {
        matches!(self.method, Method::GET | Method::HEAD | Method::OPTIONS)
    }

    /// Browsers send `Sec-Fetch-*` only to secure origins, but ask to upgrade every navigation.
    pub(crate) fn is_navigation(&self) -> bool {
        self.headers.contains_key("upgrade-insecure-requests")
            || self.headers.get("sec-fetch-mode").is_some_and(|mode| mode == "navigate")
    }

    /// Whether a page is loading a part of itself.
    pub(crate) fn is_subresource(&self) -> bool {
        match self.headers.get("sec-fetch-dest") {
            Some(destination) => destination != "document",
            None => !self.is_navigation() && ["referer", "origin"].iter().any(|name| self.headers.contains_key(*name)),
        }
    }

    /// Narrows `Accept-Encoding` to what `Answer` decodes.
    pub fn accept_decodable(&mut self) {
        if self.headers.contains_key(ACCEPT_ENCODING) {
            let offered = tokens(&self.headers, ACCEPT_ENCODING.as_str());
            let coding = ["gzip", "deflate"].into_iter().find(|known| offered.iter().any(|token| token == known));
            self.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(coding.unwrap_or("identity")));
        }
    }

    pub(super) fn to_wire(&self, version: Version) -> Result<Request<Full<Bytes>>> {
        let uri = uri(&self.url)?;
        let mut request = Request::new(Full::new(self.body.clone()));
        let headers = request.headers_mut();
        if version != Version::HTTP_2 {
            let host = &self.url[Position::BeforeHost..Position::AfterPort];
            headers.insert(HOST, HeaderValue::from_str(host).map_err(bad_url)?);
        }
        for (name, value) in &self.headers {
            if !HOP_BY_HOP.contains(&name.as_str()) && ![HOST, CONTENT_LENGTH, EXPECT].contains(name) {
                // HTTP/2 takes white space around a value for a malformed request.
                headers.append(
                    name,
                    HeaderValue::from_bytes(value.as_bytes().trim_ascii()).unwrap_or_else(|_| value.clone()),
                );
            }
        }
        // Servers answer 411 to an empty POST that does not say so.
        if !self.body.is_empty() || matches!(self.method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(CONTENT_LENGTH, self.body.len().into());
        }
        *request.uri_mut() = match uri.path_and_query() {
            Some(path) if version != Version::HTTP_2 => path.clone().into(),
            _ => uri,
        };
        *request.method_mut() = self.method.clone();
        *request.version_mut() = version;
        Ok(request)
    }
}

/// The URL without the parts that never go on the wire: a user name, a password and a fragment.
pub(super) fn uri(url: &Url) -> Result<Uri> {
    if !matches!(url.scheme(), "http" | "https" | "ws" | "wss") {
        return Err(bad_url(format!("its scheme is {}", url.scheme())));
    }
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]).parse().map_err(bad_url)
}

pub(super) fn bad_url(cause: impl std::fmt::Display) -> Error {
    Error::new("bad_url", format!("the URL cannot be requested: {cause}"), "Use an http or https URL under 64 KiB.")
}

pub(super) fn streamed(response: Response<Incoming>) -> Response<Body> {
    let (mut head, body) = response.into_parts();
    strip_hop_by_hop(&mut head.headers);
    Response::from_parts(head, body.map_err(broken).boxed())
}

/// Removes the headers that describe one connection, those that `Connection` names included.
pub(crate) fn strip_hop_by_hop(headers: &mut HeaderMap) {
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    for name in tokens(headers, CONNECTION.as_str()).iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// The items of a comma-separated header, in lower case.
pub(crate) fn tokens(headers: &HeaderMap, name: &str) -> Vec<String> {
    let items = headers.get_all(name).iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    items.map(|item| String::from_utf8_lossy(item.trim_ascii()).to_ascii_lowercase()).collect()
}

/// An error with its causes, which hyper leaves out of its own text.
pub(crate) fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
