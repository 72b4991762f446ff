//! A server's whole answer, and how long to wait for it.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;
use sendonce_core::{Error, Result};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::message::{Body, explain, full, tokens};

const MAX_BODY: usize = 64 << 20;
const SILENCE: Duration = Duration::from_secs(30);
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
    /// Reads and decodes a response. A body that is cut off, damaged or stalled is `answer_lost`.
    pub async fn collect(response: Response<Body>) -> Result<Self> {
        let patience = Patience::new();
        patience.wait(Self::read(response, &patience)).await?.decoded().await
    }

    pub fn into_response(self) -> Response<Body> {
        let mut response = Response::new(full(self.body));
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
        Ok(Self { status: head.status, headers: head.headers, body: Bytes::new(), truncated: false }.with_body(body))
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
    progress: Arc<Notify>,
}

impl Patience {
    pub fn new() -> Self {
        let setting = std::env::var("SENDONCE_ANSWER_TIMEOUT_MS").ok().and_then(|ms| ms.parse().ok());
        Self { silence: setting.map_or(SILENCE, Duration::from_millis), progress: Arc::default() }
    }

    pub fn progress(&self) {
        self.progress.notify_one();
    }

    pub async fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let silence = async { while timeout(self.silence, self.progress.notified()).await.is_ok() {} };
        tokio::select! {
            biased;
            result = Self::overall(work) => result,
            () = silence => Err(lost(format!("the server sent nothing for {:?}", self.silence))),
        }
    }

    pub async fn overall<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
        timeout(OVERALL, work).await.map_err(|_| lost(format!("it took more than {OVERALL:?}")))?
    }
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
