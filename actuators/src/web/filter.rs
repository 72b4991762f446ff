//! Applies the policy to each request: a read passes, a denial stops, and a write is handed on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{ACCEPT, ACCESS_CONTROL_REQUEST_METHOD, COOKIE};
use http::{HeaderValue, Method, Response, StatusCode};
use parking_lot::{Mutex, MutexGuard};
use sendonce_core::address::Reach;
use sendonce_core::capability::{Capability, Scope};
use sendonce_core::capture::{Author, capture};
use sendonce_core::evidence::{Fate, Passage};
use sendonce_core::policy::{Decision, Rule, Ruling};
use sendonce_core::request::{Field, Request};
use sendonce_core::template::TOTP;
use sendonce_core::{Error, Result, text};
use sendonce_ledger::Ledger;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::Means;
use super::check::tells_nothing;
use super::stages::Stages;
use super::write::Write;
use crate::gate::{Judge, refusal};
use crate::upstream::{Body, Outgoing};

/// A page that floods the gate cannot grow a record past this.
const MOST_PASSAGES: usize = 100;
const MOST_WAITING: usize = 64;

pub struct Filter {
    ledger: Ledger,
    pub means: Means,
    writes: mpsc::Sender<Write>,
    seen: Mutex<Seen>,
    stages: Mutex<Stages>,
    /// What the site showed, which goes with every write.
    shown: Mutex<Vec<Field>>,
}

struct Seen {
    passages: Vec<Passage>,
    /// Why the latest write was refused.
    refusal: Option<Error>,
    /// The latest page that could not be loaded, and why.
    dead_end: Option<(Url, Error)>,
    /// What a page asked for and did not get.
    failed_reads: Vec<Url>,
    /// The rule that last let a POST or the like through.
    passed: Option<Rule>,
    reading: usize,
    last: Instant,
}

impl Filter {
    pub fn new(ledger: Ledger, means: Means) -> (Arc<Self>, mpsc::Receiver<Write>) {
        let (writes, received) = mpsc::channel(MOST_WAITING);
        let seen = Seen {
            passages: Vec::new(),
            refusal: None,
            dead_end: None,
            failed_reads: Vec::new(),
            passed: None,
            reading: 0,
            last: Instant::now(),
        };
        (
            Self { ledger, means, writes, seen: seen.into(), stages: Mutex::default(), shown: Mutex::default() }.into(),
            received,
        )
    }

    /// `cookies` are the browser's, for an `http` step. They go with the request and are no part of what is signed.
    pub async fn handle(
        self: &Arc<Self>,
        mut outgoing: Outgoing,
        author: Author,
        cookies: Option<HeaderValue>,
        gone: CancellationToken,
    ) -> Result<Response<Body>> {
        self.touch();
        let (mut request, ruling) = self.rule(&outgoing, author)?;
        outgoing.headers.extend(cookies.map(|cookies| (COOKIE, cookies)));
        if ruling.decision > Decision::Stage {
            request.fields.splice(..0, self.shown.lock().clone());
            let (reply, replied) = oneshot::channel();
            let write = Write { outgoing, request, ruling, author, gone, reply, filter: self.clone() };
            let _ = self.writes.send(write).await;
            return replied.await.unwrap_or_else(|_| Err(super::write::stopped("no step was waiting for it")));
        }
        if ruling.decision == Decision::Stage {
            let admitted = self.stages().admit(&request);
            self.note(&ruling.capability, if admitted.is_ok() { Fate::Staged } else { Fate::Stopped }, "");
            admitted?;
        } else if !outgoing.method.is_safe() {
            self.note(&ruling.capability, Fate::Read, "");
        }
        if !outgoing.method.is_safe() && ruling.capability.action != "query" {
            self.seen.lock().passed = ruling.rule.clone();
        }
        if author == Author::Step {
            outgoing.accept_decodable();
            let lost = |error: Error| match &*error.code {
                "answer_lost" => {
                    Error::new("read_failed", error.message, "It was only a read. Run it again.").retryable()
                }
                _ => error,
            };
            return Ok(self.means.upstream.fetch(outgoing, ruling.reach).await.map_err(lost)?.into_response());
        }
        let _reading = Reading::start(self);
        let is_picture = outgoing.headers.get(ACCEPT).is_some_and(|it| it.as_bytes().starts_with(b"image/"));
        let url = outgoing.url.clone();
        let response = self.means.upstream.read(outgoing, ruling.reach).await;
        if !is_picture && response.as_ref().map_or(true, |it| tells_nothing(it.status().as_u16())) {
            let failed = &mut self.seen.lock().failed_reads;
            failed.extend((failed.len() < MOST_PASSAGES).then_some(url));
        }
        response
    }

    /// The request as it may be recorded, and a ruling that is not a denial.
    fn rule(&self, outgoing: &Outgoing, author: Author) -> Result<(Request, Ruling)> {
        let Outgoing { method, url, headers, body } = outgoing;
        let pairs = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let mut request =
            capture(method.as_str(), url, pairs, body, author).redacted(|text| self.means.secrets.stand_in(text));
        // A one-time code is new in each run, and stands for its secret.
        for value in request.fields.iter_mut().filter_map(|field| field.value.as_mut()) {
            let code = value.trim_matches('"').to_owned();
            if let Some(name) = self.means.secrets.behind_code(&code).next() {
                *value = value.replace(&code, &format!("${{{TOTP}{name}}}"));
            }
        }
        let policy = &self.ledger.shared()?.policy;
        let mut ruling = policy.decide_for(&request, author == Author::Client && is_subresource(outgoing))?;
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
                Error::new(
                    "secret_refused",
                    message,
                    "If it belongs there, add that origin with `policy add --secret`.",
                )
            }
            None => return Ok(()),
        };
        self.note(&ruling.capability, Fate::Stopped, &error.code);
        if ruling.capability.action != "GET" || ruling.rule.is_some() {
            self.seen.lock().refusal = Some(error.clone());
        }
        Err(error)
    }

    pub fn note(&self, capability: &Capability, fate: Fate, detail: &str) {
        let capability = self.means.secrets.redact(&capability.to_string());
        let passage = Passage { capability: text::clip(&capability).into(), fate, detail: detail.into() };
        let passages = &mut self.seen.lock().passages;
        if (passages.len() < MOST_PASSAGES && !passages.contains(&passage)) || fate == Fate::FollowUp {
            passages.push(passage);
        }
    }

    /// The capability of the latest write that was stopped for this reason.
    pub fn last_stopped(&self, why: &str) -> Option<String> {
        self.seen
            .lock()
            .passages
            .iter()
            .rfind(|passage| passage.detail == why)
            .map(|passage| passage.capability.clone())
    }

    pub fn stages(&self) -> MutexGuard<'_, Stages> {
        self.stages.lock()
    }

    pub(super) fn attach(&self, shown: Vec<Field>) {
        *self.shown.lock() = shown;
    }

    pub fn take_passages(&self) -> Vec<Passage> {
        std::mem::take(&mut self.seen.lock().passages)
    }

    pub(super) fn take_failed_reads(&self) -> Vec<Url> {
        std::mem::take(&mut self.seen.lock().failed_reads)
    }

    pub(super) fn take_passed(&self) -> Option<Rule> {
        self.seen.lock().passed.take()
    }

    pub fn take_refusal(&self) -> Option<Error> {
        self.seen.lock().refusal.take()
    }

    /// Why the page at this address is the gate's own error page, if it is.
    pub fn dead_end(&self, page: &str) -> Option<Error> {
        let page = page.split('#').next().unwrap_or_default();
        self.seen
            .lock()
            .dead_end
            .take_if(|(url, _)| self.means.secrets.redact(url.as_str()) == page)
            .map(|(_, error)| error)
    }

    /// How long it has been since a request was under way.
    pub fn idle(&self) -> Duration {
        let seen = self.seen.lock();
        if seen.reading > 0 { Duration::ZERO } else { seen.last.elapsed() }
    }

    pub fn touch(&self) {
        self.seen.lock().last = Instant::now();
    }
}

struct Reading<'a>(&'a Filter);

impl<'a> Reading<'a> {
    fn start(filter: &'a Filter) -> Self {
        filter.seen.lock().reading += 1;
        Self(filter)
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        self.0.touch();
        self.0.seen.lock().reading -= 1;
    }
}

/// Browsers send `Sec-Fetch-*` only to secure origins, but ask to upgrade every navigation.
pub(super) fn is_navigation(request: &Outgoing) -> bool {
    request.headers.contains_key("upgrade-insecure-requests")
        || request.headers.get("sec-fetch-mode").is_some_and(|mode| mode == "navigate")
}

fn is_subresource(request: &Outgoing) -> bool {
    match request.headers.get("sec-fetch-dest") {
        Some(destination) => destination != "document",
        None => !is_navigation(request) && ["referer", "origin"].iter().any(|name| request.headers.contains_key(*name)),
    }
}

impl Write {
    pub fn is_navigation(&self) -> bool {
        is_navigation(&self.outgoing)
    }
}

impl Judge for Filter {
    fn request(self: Arc<Self>, request: Outgoing, gone: CancellationToken) -> BoxFuture<'static, Response<Body>> {
        let (page, is_get) = (is_navigation(&request).then(|| request.url.clone()), request.method == Method::GET);
        let answer = async move {
            let error = match self.handle(request, Author::Client, None, gone).await {
                Ok(response) => return response,
                Err(error) => self.means.secrets.redact_error(error),
            };
            // A 204 leaves a page as it is. To a script it would read as success.
            let status = match &*error.code {
                "write_stopped" | "policy_denied" if page.is_some() && !is_get => return no_content(),
                "write_stopped" if page.is_some() => return no_content(),
                "write_stopped" => StatusCode::SERVICE_UNAVAILABLE,
                "policy_denied" | "secret_refused" | "private_address" | "bad_url" => StatusCode::FORBIDDEN,
                _ => StatusCode::BAD_GATEWAY,
            };
            if let Some(page) = page {
                self.seen.lock().dead_end = Some((page, error.clone()));
            }
            refusal(status, &error)
        };
        answer.boxed()
    }

    fn socket(&self, handshake: &Outgoing) -> Option<Reach> {
        let (_, ruling) = self.rule(handshake, Author::Client).ok()?;
        (ruling.decision == Decision::Read).then_some(ruling.reach)
    }

    fn message(&self, url: &Url, message: &[u8]) -> bool {
        self.touch();
        let Ok(shared) = self.ledger.shared() else { return false };
        let capability = Capability { namespace: "ws".into(), action: "send".into(), scope: Scope::Url(url.clone()) };
        let mut ruling = shared.policy.rule_on(capability, false);
        if ruling.decision != Decision::Read {
            ruling.decision = Decision::Deny;
        }
        let mut home = url.clone();
        let _ = home.set_scheme(if url.scheme() == "wss" { "https" } else { "http" });
        self.admit(&ruling, [message].into_iter(), &home)
            .inspect(|()| self.note(&ruling.capability, Fate::Read, ""))
            .is_ok()
    }

    fn refused(&self, error: Error) {
        if error.code == "request_too_large" {
            self.seen.lock().refusal = Some(error);
        }
    }
}

fn no_content() -> Response<Body> {
    let mut response = Response::new(crate::upstream::full(""));
    *response.status_mut() = StatusCode::NO_CONTENT;
    response
}
