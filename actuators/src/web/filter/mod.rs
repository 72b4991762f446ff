//! Applies the policy to each request: a read passes, a denial stops, and a write is handed on.

mod activity;
mod client;
mod notes;

use std::sync::Arc;

use http::header::{ACCESS_CONTROL_REQUEST_METHOD, COOKIE};
use http::{HeaderValue, Method};
use parking_lot::{Mutex, MutexGuard};
use sendonce_core::address::Reach;
use sendonce_core::capability::Capability;
use sendonce_core::capture::{Author, capture};
use sendonce_core::evidence::Fate;
use sendonce_core::policy::{Decision, Ruling};
use sendonce_core::request::{Field, Request};
use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use url::Url;

use self::activity::Activity;
use self::notes::Notes;
pub(super) use self::notes::tells_nothing;
use super::Means;
use super::stages::Stages;
use super::write::{Write, stopped};
use crate::upstream::{Answer, Outgoing};

const MOST_WAITING: usize = 64;

pub struct Filter {
    ledger: Ledger,
    pub means: Means,
    pub(super) activity: Activity,
    writes: mpsc::Sender<Write>,
    notes: Mutex<Notes>,
    stages: Mutex<Stages>,
    /// What the site showed, which goes with every write.
    shown: Mutex<Vec<Field>>,
}

/// What became of a request that was not stopped.
enum Routed {
    /// It is no effect, and is for the caller to pass on.
    Passes(Outgoing, Reach),
    /// It was a write, and whoever took it has answered.
    Answered(Answer),
}

impl Filter {
    pub fn new(ledger: Ledger, means: Means) -> (Arc<Self>, mpsc::Receiver<Write>) {
        let (writes, received) = mpsc::channel(MOST_WAITING);
        let (activity, notes, stages, shown) = Default::default();
        (Self { ledger, means, activity, writes, notes, stages, shown }.into(), received)
    }

    /// An `http` step's request. `cookies` are the browser's: they go with it, and are no part of what is signed.
    pub(super) async fn fetch(self: &Arc<Self>, outgoing: Outgoing, cookies: Option<HeaderValue>) -> Result<Answer> {
        let lost = |error: Error| match &*error.code {
            "answer_lost" => Error::new("read_failed", error.message, "It was only a read. Run it again.").retryable(),
            _ => error,
        };
        match self.route(outgoing, Author::Step, cookies, CancellationToken::new()).await? {
            Routed::Passes(outgoing, reach) => Box::pin(self.means.upstream.fetch(outgoing, reach)).await.map_err(lost),
            Routed::Answered(answer) => Ok(answer),
        }
    }

    async fn route(
        self: &Arc<Self>,
        mut outgoing: Outgoing,
        author: Author,
        cookies: Option<HeaderValue>,
        gone: CancellationToken,
    ) -> Result<Routed> {
        self.activity.touch();
        let (mut request, ruling) = self.rule(&outgoing, author)?;
        outgoing.headers.extend(cookies.map(|cookies| (COOKIE, cookies)));
        if ruling.decision > Decision::Stage {
            request.fields.splice(..0, self.shown.lock().clone());
            let (reply, replied) = oneshot::channel();
            let write = Write { outgoing, request, ruling, author, gone, reply, filter: self.clone() };
            let _ = self.writes.send(write).await;
            return replied.await.unwrap_or_else(|_| Err(stopped("no step was waiting for it"))).map(Routed::Answered);
        }
        if ruling.decision == Decision::Stage {
            let admitted = self.stages().admit(&request);
            self.note(&ruling.capability, if admitted.is_ok() { Fate::Staged } else { Fate::Stopped }, "");
            admitted?;
        } else if !outgoing.method.is_safe() {
            self.note(&ruling.capability, Fate::Read, "");
        }
        if !outgoing.method.is_safe() && ruling.capability.action != "query" {
            self.notes.lock().passed = ruling.rule;
        }
        Ok(Routed::Passes(outgoing, ruling.reach))
    }

    /// The request as it may be recorded, and a ruling that is not a denial.
    fn rule(&self, outgoing: &Outgoing, author: Author) -> Result<(Request, Ruling)> {
        let Outgoing { method, url, headers, body } = outgoing;
        let pairs = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let request = self.means.secrets.stand_in_for(capture(method.as_str(), url, pairs, body, author));
        let policy = &self.ledger.shared()?.policy;
        let mut ruling = policy.decide_for(&request, author == Author::Client && outgoing.is_subresource())?;
        let announced = headers.get(ACCESS_CONTROL_REQUEST_METHOD).and_then(|method| method.to_str().ok());
        // A preflight stands or falls with the request that it announces.
        if let (Some(action), &Method::OPTIONS, Decision::Deny, None) =
            (announced, method, ruling.decision, &ruling.rule)
        {
            ruling = policy.rule_on(Capability { action: action.into(), ..ruling.capability }, true);
            ruling.decision = if ruling.decision == Decision::Deny { Decision::Deny } else { Decision::Read };
        }
        let parts = [url.as_str().as_bytes(), body].into_iter().chain(headers.values().map(|value| value.as_bytes()));
        self.admit(&ruling, parts, url)?;
        Ok((request, ruling))
    }

    fn admit<'a>(&self, ruling: &Ruling, mut parts: impl Iterator<Item = &'a [u8]>, url: &Url) -> Result<()> {
        let error = match parts.find_map(|part| self.means.secrets.leaked(part, url)) {
            _ if ruling.decision == Decision::Deny => ruling.denial(),
            Some(name) => {
                let message = format!("{} carries the secret {name}, which is for another origin", ruling.capability);
                let hint = "If it belongs there, add that origin with `policy add --secret`.";
                Error::new("secret_refused", message, hint)
            }
            None => return Ok(()),
        };
        self.note(&ruling.capability, Fate::Stopped, &error.code);
        if ruling.capability.action != "GET" || ruling.rule.is_some() {
            self.notes.lock().refusal = Some(error.clone());
        }
        Err(error)
    }

    pub(crate) fn stages(&self) -> MutexGuard<'_, Stages> {
        self.stages.lock()
    }

    pub(super) fn attach(&self, shown: Vec<Field>) {
        *self.shown.lock() = shown;
    }
}
