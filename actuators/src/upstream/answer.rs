//! A server's whole answer, and how long to wait for it.

use std::io::Read;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use parking_lot::Mutex;
use sendonce_core::{Error, Result};
use tokio::time::{Instant, timeout, timeout_at};

use super::message::{Body, explain, full, tokens};

const MAX_BODY: usize = 64 << 20;
static SILENCE: LazyLock<Duration> = LazyLock::new(|| {
    let setting = std::env::var("SENDONCE_ANSWER_TIMEOUT_MS").ok().and_then(|ms| ms.parse().ok());
    Duration::from_millis(setting.unwrap_or(30_000))
});
const OVERALL: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: StatusCode,
    /// `Content-Encoding` remains only if the server used a coding other than gzip or deflate.
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The body went on past 64 MiB, and this is its beginning.
    pub truncated: bool,
}

impl Answer {
    pub fn new(status: StatusCode, body: impl Into<Bytes>) -> Self {
        Self { status, headers: HeaderMap::new(), body: body.into(), truncated: false }
    }

    /// The gate's own answer: `{"error": …}`, which no browser takes for a page or keeps.
    pub fn refusal(status: StatusCode, error: &Error) -> Self {
        let headers =
            [(CONTENT_TYPE, "application/json"), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
        let headers = headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect();
        Self { headers, ..Self::new(status, serde_json::json!({ "error": error }).to_string()) }
    }

    /// Reads and decodes a response. A body that is cut off, damaged or stalled is `answer_lost`.
    pub async fn collect(response: Response<Body>) -> Result<Self> {
        let patience = Patience::new();
        patience.wait(Self::read(response, &patience)).await?.decoded().await
    }

    /// A truncated body breaks off where it ends, so that no client takes it for the whole.
    pub fn into_response(self) -> Response<Body> {
        let mut response = Response::new(if self.truncated {
            let frames = [Ok(Frame::data(self.body)), Err(lost("it is over 64 MiB"))];
            StreamBody::new(futures::stream::iter(frames)).boxed()
        } else {
            full(self.body)
        });
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        response
    }

    pub(super) async fn read(response: Response<Body>, patience: &Patience) -> Result<Self> {
        let (mut head, mut frames) = response.into_parts();
        let mut body = Vec::new();
        while body.len() <= MAX_BODY
            && let Some(frame) = frames.frame().await
        {
            patience.progress();
            if let Some(data) = frame?.data_ref() {
                body.extend_from_slice(data);
            }
        }
        head.headers.remove(CONTENT_LENGTH);
        Ok(Self { headers: head.headers, ..Self::new(head.status, "") }.with_body(body))
    }

    pub(super) async fn decoded(mut self) -> Result<Self> {
        let inflate = match tokens(&self.headers, CONTENT_ENCODING.as_str()).join(",").as_str() {
            "gzip" | "x-gzip" => gzip,
            "deflate" => deflate,
            _ => return Ok(self),
        };
        self.headers.remove(CONTENT_ENCODING);
        if self.body.is_empty() {
            return Ok(self);
        }
        let decoding = tokio::task::spawn_blocking(move || {
            let mut plain = Vec::new();
            let decoded = inflate(&self.body).take(MAX_BODY as u64 + 1).read_to_end(&mut plain);
            match decoded {
                Err(cause) if !self.truncated => Err(lost(format!("its compressed body is damaged: {cause}"))),
                _ => Ok(self.with_body(plain)),
            }
        });
        decoding.await.map_err(lost)?
    }

    fn with_body(self, mut body: Vec<u8>) -> Self {
        let truncated = self.truncated || body.len() > MAX_BODY;
        body.truncate(MAX_BODY);
        Self { body: body.into(), truncated, ..self }
    }
}

fn gzip(bytes: &[u8]) -> Box<dyn Read + '_> {
    Box::new(MultiGzDecoder::new(bytes))
}

/// The standard puts a zlib header first. Some servers leave it out, and browsers accept both.
fn deflate(bytes: &[u8]) -> Box<dyn Read + '_> {
    match *bytes {
        [method, flags, ..] if method & 0x0f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31) => {
            Box::new(ZlibDecoder::new(bytes))
        }
        _ => Box::new(DeflateDecoder::new(bytes)),
    }
}

/// The limits on waiting for an answer: one for silence, and one overall.
#[derive(Clone)]
pub(super) struct Patience {
    pub silence: Duration,
    heard: Arc<Mutex<Instant>>,
}

impl Patience {
    pub fn new() -> Self {
        Self { silence: *SILENCE, heard: Arc::new(Instant::now().into()) }
    }

    pub fn progress(&self) {
        *self.heard.lock() = Instant::now();
    }

    /// Progress wakes nothing: the one timer is only set again if it fires.
    pub async fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.progress();
        let (mut work, end) = (std::pin::pin!(work), Instant::now() + OVERALL);
        loop {
            let heard = *self.heard.lock();
            match timeout_at(end.min(heard + self.silence.min(OVERALL)), &mut work).await {
                Ok(result) => return result,
                Err(_) if Instant::now() >= end => return Err(too_long()),
                Err(_) if *self.heard.lock() > heard => {}
                Err(_) => return Err(lost(format!("the server sent nothing for {:?}", self.silence))),
            }
        }
    }

    pub async fn overall<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
        timeout(OVERALL, work).await.map_err(|_| too_long())?
    }
}

fn too_long() -> Error {
    lost(format!("it took more than {OVERALL:?}"))
}

pub(super) fn broken(error: hyper::Error) -> Error {
    lost(explain(&error))
}

pub(super) fn lost(cause: impl std::fmt::Display) -> Error {
    Error::new(
        "answer_lost",
        format!("no complete answer came: {cause}"),
        "The server may have acted on the request. Check there before you send it again.",
    )
}
