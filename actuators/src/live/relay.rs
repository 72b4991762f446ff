//! Serves the writes of clients that something else drives. Each is an effect, and goes as soon as it may.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, StatusCode};
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::{Files, Spec};
use sendonce_core::{Error, Result};
use sendonce_ledger::{Attempt, EffectView, Ending, Ledger, Submission, cancelled};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::holds::{Hold, Holds};
use super::staged::Staged;
use crate::upstream::Answer;
use crate::web::{Filter, Sent, Write, ending, lost};

const MOST_HELD: usize = 256;
/// How long the retry of a client that left before its answer is still taken for a retry.
const RETRY_TIME: Duration = Duration::from_secs(600);
const NOTE_EVERY: Duration = Duration::from_secs(1);

/// The client of a write that is being served.
struct Client {
    effect: EffectId,
    authorization: Option<HeaderValue>,
    gone: CancellationToken,
}

pub struct Relay {
    ledger: Ledger,
    holds: Holds,
    /// Starts each new id, and names the topic for the other traffic.
    name: String,
    asked_by: String,
}

impl Client {
    /// A retry may bring a renewed token, but not while its first try still waits.
    fn is_another_account(&self, effect: &EffectId, write: &Write) -> bool {
        self.effect == *effect && !self.gone.is_cancelled() && self.authorization != write.authorization()
    }
}

fn another_account() -> Error {
    let message = "an equal write with another Authorization is waiting, and this one was not sent";
    Error::new("effect_busy", message, "Send it again once that one has its outcome.").retryable()
}

impl Relay {
    pub fn new(ledger: Ledger, holds: Holds, name: &str, asked_by: String) -> Arc<Self> {
        Self { ledger, holds, name: name.into(), asked_by }.into()
    }

    /// Serves what [`Filter::new`] gave until `stop`, and returns once each send under way has its outcome.
    ///
    /// `taken` is told each write's effect, with the token that says when its client has gone.
    pub async fn serve(
        self: Arc<Self>,
        filter: &Arc<Filter>,
        mut writes: mpsc::Receiver<Write>,
        stop: &CancellationToken,
        taken: impl Fn(&EffectId, &CancellationToken),
    ) {
        let (mut serving, mut tick) = (JoinSet::new(), tokio::time::interval(NOTE_EVERY));
        let mut clients = HashMap::new();
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(served) = serving.join_next_with_id() => {
                    clients.remove(&served.map_or_else(|failed| failed.id(), |(task, ())| task));
                }
                _ = tick.tick() => self.note_traffic(filter),
                Some(write) = writes.recv() => match self.id_for(&write, serving.len()) {
                    Ok(id) if clients.values().any(|client: &Client| client.is_another_account(&id, &write)) => {
                        write.refuse(StatusCode::CONFLICT, &another_account().at(id));
                    }
                    Ok(id) => {
                        let (authorization, gone) = (write.authorization(), write.gone.clone());
                        taken(&id, &gone);
                        let relay = self.clone().relay(id.clone(), write, Staged::so_far(filter), stop.clone());
                        clients.insert(serving.spawn(relay).id(), Client { effect: id, authorization, gone });
                    }
                    Err(error) => write.refuse(StatusCode::SERVICE_UNAVAILABLE, &error),
                },
            }
        }
        while serving.join_next().await.is_some() {}
        self.note_traffic(filter);
    }

    fn note_traffic(&self, filter: &Filter) {
        let traffic = filter.take_passages();
        if !traffic.is_empty()
            && let Err(error) = self.ledger.note(&self.name, "traffic", &traffic, &[])
        {
            tracing::warn!(error.code, "the traffic could not be recorded");
        }
    }

    fn id_for(&self, write: &Write, held: usize) -> Result<EffectId> {
        if held >= MOST_HELD {
            let message = format!("{MOST_HELD} writes are held already");
            return Err(Error::new("too_many_held", message, "Have some approved or denied.").retryable());
        }
        let retried = self.ledger.unsealed(&write.request, &self.name, RETRY_TIME)?;
        retried.map_or_else(|| self.ledger.id_for(&write.request, &self.name), Ok)
    }

    async fn relay(self: Arc<Self>, id: EffectId, mut write: Write, staged: Staged, stop: CancellationToken) {
        // A client that heard first could make an equal write on purpose while this one still counts as in flight.
        let _answer = write.withhold_answer();
        let spec = Spec { held_by: Some(self.name.clone()), ..Spec::new(id.clone(), String::new(), Vec::new()) };
        let submission = Submission { spec, files: Files::new(), asked_by: self.asked_by.clone() };
        let held = self.holds.hold(&self.ledger, &write, &submission, &staged, BTreeMap::new(), &stop).await;
        let (gone, mut unsent) = (write.gone.clone(), Some(write));
        let served = async {
            self.await_turn(held?, &mut unsent, &staged, &stop).await?;
            // Another client's equal write may be in flight.
            let claim = self.ledger.claim(&id, &stop).await?;
            self.ledger.durable().await?;
            // The seal says that a client got the answer, so it comes last, and no crash can leave it without one.
            if claim.effect()?.is_closed() && !gone.is_cancelled() {
                claim.seal()?;
            }
            self.ledger.show(&id)
        };
        match (served.await, unsent) {
            (Ok(effect), Some(write)) => answer_from_the_record(write, effect),
            (Err(error), Some(write)) => write.refuse(StatusCode::SERVICE_UNAVAILABLE, &error.at(id)),
            (Err(error), None) if !stop.is_cancelled() => tracing::warn!("{}", error.at(id)),
            (_, None) => {}
        }
    }

    /// Returns once the write was tried, or is not going to be.
    async fn await_turn(
        &self,
        mut hold: Hold,
        unsent: &mut Option<Write>,
        staged: &Staged,
        stop: &CancellationToken,
    ) -> Result<()> {
        let mut told = false;
        while hold.why_over().is_none() {
            if let Some(claim) = self.ledger.try_claim(&hold.id)? {
                let was = claim.effect()?.head;
                if let Some(attempt) = claim.begin(stop)?
                    && let Some(write) = unsent.take()
                {
                    return attempt.finish(Self::send(write, staged, &attempt, stop).await);
                }
                let effect = claim.effect()?;
                if effect.head != was && effect.outcome().is_some() {
                    return Ok(());
                }
            }
            if !std::mem::replace(&mut told, true) && !self.ledger.effect(&hold.id)?.may_commit() {
                self.ledger.durable().await?;
                tracing::info!("Held: {}", hold.id.approval_command());
            }
            let order = stop.run_until_cancelled(hold.order()).await.ok_or_else(cancelled)?;
            let Some(write) = unsent.take_if(|write| order.is_some() || write.gone.is_cancelled()) else { continue };
            if let Some(order) = order.filter(|_| !write.gone.is_cancelled()) {
                let _ = order.reply.send(Self::send(write, staged, &order.attempt, &order.cancel).await);
            }
            break;
        }
        Ok(())
    }

    async fn send(write: Write, staged: &Staged, attempt: &Attempt, cancel: &CancellationToken) -> Ending {
        if let Err(error) = staged.check(attempt) {
            write.refuse(StatusCode::CONFLICT, &error);
            return error.into();
        }
        let request = write.request.clone();
        let Sent { response, .. } = match write.send(attempt.lease(&request), cancel).await {
            Ok(sent) => sent,
            Err(error) => return error.into(),
        };
        staged.end(response.map_or_else(|error| lost(&error), |response| ending(&response, None, true, None)))
    }
}

/// For a write that is not sent: a repeat gets the first one's answer, without its cookies, and any other the reason.
fn answer_from_the_record(write: Write, EffectView { id, outcome, response, error, .. }: EffectView) {
    // The record holds text, so a body that was not has lost bytes.
    let is_whole = |it: &sendonce_ledger::Answer| !it.truncated && !it.body.contains(char::REPLACEMENT_CHARACTER);
    let whole = response.filter(|it| outcome != Some(Outcome::OutcomeUnknown) && is_whole(it));
    if let Some((Ok(status), response)) = whole.map(|it| (StatusCode::from_u16(it.status), it)) {
        let header = |(name, value)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let headers = response.headers.iter().filter_map(header).collect();
        return write.answer(Answer { headers, ..Answer::new(status, response.body) });
    }
    let status = if outcome == Some(Outcome::Rejected) { StatusCode::FORBIDDEN } else { StatusCode::CONFLICT };
    let repeat = || Error::new("write_stopped", "this write was not sent again", "See `sendonce show ID`.");
    let mut error = error.unwrap_or_else(repeat);
    if outcome == Some(Outcome::OutcomeUnknown) {
        error.hint =
            "An equal write is refused until an approver records what happened, with `sendonce settle`.".into();
    }
    write.refuse(status, &error.at(id));
}
