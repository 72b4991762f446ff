//! A write that is held at the gate. This is the only place from which one is sent.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use sendonce_core::capability::Capability;
use sendonce_core::capture::Author;
use sendonce_core::evidence::{Fate, Response};
use sendonce_core::policy::Ruling;
use sendonce_core::request::Request;
use sendonce_core::{Error, Result};
use sendonce_ledger::{Dispatch, cancelled};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Filter;
use crate::secrets::Secrets;
use crate::upstream::{Answer, Outgoing};

/// How long a cancelled send may still wait for its answer.
const GRACE: Duration = Duration::from_secs(2);
/// A shorter cookie is more likely a setting than a credential, and would be found in ordinary text.
const SHORTEST_CREDENTIAL: usize = 16;

/// Dropping it stops it.
pub struct Write {
    pub request: Request,
    pub ruling: Ruling,
    pub author: Author,
    /// Cancelled when the client stops waiting.
    pub gone: CancellationToken,
    pub(super) outgoing: Outgoing,
    pub(super) reply: oneshot::Sender<Result<Answer>>,
    pub(super) filter: Arc<Filter>,
}

/// A write that was seen, for choosing among several.
pub struct Captured {
    pub request: Request,
    pub capability: Capability,
}

/// A write that left.
pub struct Sent {
    /// What came back, as it may be recorded.
    pub response: Result<Response>,
    /// The answer itself, where the client had gone before it came.
    pub undelivered: Option<Answer>,
}

/// Keeps a client's answer back until it is dropped.
pub struct Withheld {
    given: oneshot::Receiver<Result<Answer>>,
    reply: Option<oneshot::Sender<Result<Answer>>>,
}

impl Drop for Withheld {
    fn drop(&mut self) {
        if let Some((answer, reply)) = self.given.try_recv().ok().zip(self.reply.take()) {
            let _ = reply.send(answer);
        }
    }
}

impl Write {
    /// So that the outcome can be on disk before the client hears of it.
    pub fn withhold_answer(&mut self) -> Withheld {
        let (reply, given) = oneshot::channel();
        Withheld { given, reply: Some(std::mem::replace(&mut self.reply, reply)) }
    }

    pub fn is_navigation(&self) -> bool {
        self.outgoing.is_navigation()
    }

    pub(crate) fn authorization(&self) -> Option<http::HeaderValue> {
        self.outgoing.headers.get(AUTHORIZATION).cloned()
    }

    pub(crate) fn captured(&self) -> Captured {
        Captured { request: self.request.clone(), capability: self.ruling.capability.clone() }
    }

    pub fn stop(self, why: &str) {
        self.capture(why);
    }

    /// Stops it, and keeps what it asked for.
    pub(super) fn capture(self, why: &str) -> Captured {
        self.filter.note(&self.ruling.capability, Fate::Stopped, why);
        self.filter.activity.touch();
        let _ = self.reply.send(Err(stopped(why)));
        Captured { request: self.request, capability: self.ruling.capability }
    }

    /// Stops it, and tells a client that can read an error why.
    pub fn refuse(self, status: http::StatusCode, error: &Error) {
        self.filter.note(&self.ruling.capability, Fate::Stopped, &error.code);
        let _ = self.reply.send(Ok(Answer::refusal(status, error)));
    }

    /// Answers it here, with what an equal write got.
    pub fn answer(self, answer: Answer) {
        self.filter.note(&self.ruling.capability, Fate::Stopped, "a repeat, given the first one's answer");
        let _ = self.reply.send(Ok(answer));
    }

    /// Connects, waits for the lease, and writes once. An error means that nothing left.
    pub async fn send(self, lease: impl Future<Output = Result<Dispatch>>, cancel: &CancellationToken) -> Result<Sent> {
        let ready = async {
            let connect = self.filter.means.upstream.connect(&self.outgoing.url, self.ruling.reach);
            let connection = cancel.run_until_cancelled(connect).await.ok_or_else(cancelled)??;
            Ok((connection, lease.await?))
        };
        let (connection, dispatch) = match ready.await {
            Ok(ready) => ready,
            Err(error @ Error { .. }) => {
                self.stop(&error.code);
                return Err(error);
            }
        };
        let Self { outgoing, reply, filter, gone, .. } = self;
        let asked = outgoing.headers.clone();
        let answer = tokio::select! {
            biased;
            answer = connection.send(dispatch, outgoing) => answer,
            () = async { cancel.cancelled().await; tokio::time::sleep(GRACE).await } => {
                Err(Error::new("answer_lost", "it was cancelled while the answer was awaited", ""))
            }
        };
        filter.activity.touch();
        let response =
            answer.as_ref().map(|answer| recorded(answer, &asked, &filter.means.secrets)).map_err(Error::clone);
        if gone.is_cancelled() {
            return Ok(Sent { response, undelivered: answer.ok() });
        }
        let _ = reply.send(answer);
        Ok(Sent { response, undelivered: None })
    }
}

pub(super) fn stopped(why: &str) -> Error {
    Error::new("write_stopped", format!("sendonce stopped this write: {why}"), "Only an effect's own write is sent.")
}

/// The answer with no cookie, authorization or secret left in it.
pub fn recorded(answer: &Answer, asked: &HeaderMap, secrets: &Secrets) -> Response {
    fn texts<'a>(headers: &'a HeaderMap, name: &http::HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
        headers.get_all(name).iter().flat_map(|value| value.as_bytes().utf8_chunks()).map(|chunk| chunk.valid())
    }
    let set = texts(&answer.headers, &SET_COOKIE).filter_map(|cookie| cookie.split(';').next());
    let cookies = texts(asked, &COOKIE)
        .flat_map(|all| all.split(';'))
        .chain(set)
        .filter_map(|pair| Some(pair.split_once('=')?.1.trim().trim_matches('"')));
    let tokens = texts(asked, &AUTHORIZATION).filter_map(|value| value.rsplit(' ').next());
    let credentials: Vec<_> = cookies.chain(tokens).filter(|value| value.len() >= SHORTEST_CREDENTIAL).collect();
    let clean = |bytes: &[u8]| {
        let text = secrets.redact(&String::from_utf8_lossy(bytes));
        credentials.iter().fold(text, |text, credential| text.replace(credential, "${credential}"))
    };
    let mut headers = std::collections::BTreeMap::<String, String>::new();
    for (name, value) in answer.headers.iter().filter(|(name, _)| ![SET_COOKIE, COOKIE, AUTHORIZATION].contains(name)) {
        let value = clean(value.as_bytes());
        headers.entry(name.to_string()).and_modify(|all| *all = format!("{all}, {value}")).or_insert(value);
    }
    Response { status: answer.status.as_u16(), headers, body: clean(&answer.body), truncated: answer.truncated }
}
