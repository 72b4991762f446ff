//! The writes that this process holds, and the way from a commit to whoever holds one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use sendonce_core::effect::{Effect, Stage};
use sendonce_core::evidence::Rehearsal;
use sendonce_core::id::{EffectId, Fingerprint};
use sendonce_core::outcome::Outcome;
use sendonce_core::{Error, Result};
use sendonce_ledger::{Actuator, Attempt, Ending, Job, Ledger, Rehearsed, Submission};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::staged::Staged;
use crate::web::{Write, follow_ups};

/// How often a holder looks for an approver's decision, which another process may record.
const POLL: Duration = Duration::from_millis(50);

pub(super) const REPEAT: &str = "a repeat of an effect's write";

/// Oldest first. One effect can have several, as when two clients make equal writes.
#[derive(Clone, Default)]
pub struct Holds(Arc<Mutex<Vec<Holder>>>);

type Holder = (EffectId, mpsc::Sender<Order>);

/// Asks a holder to send its write. Dropping it says that the write is gone.
pub(super) struct Order {
    pub attempt: Attempt,
    pub cancel: CancellationToken,
    pub reply: oneshot::Sender<Ending>,
}

/// A holder's end of the line.
pub(super) struct Hold {
    pub id: EffectId,
    ledger: Ledger,
    rehearsed: Option<Fingerprint>,
    orders: mpsc::Receiver<Order>,
}

impl Holds {
    pub fn has(&self, id: &EffectId) -> bool {
        !self.holders(id).is_empty()
    }

    fn holders(&self, id: &EffectId) -> Vec<mpsc::Sender<Order>> {
        let all = self.0.lock();
        all.iter().filter(|(held, holder)| held == id && !holder.is_closed()).map(|found| found.1.clone()).collect()
    }

    /// Records a caught write as the submission's effect, and makes the caller its holder.
    ///
    /// An effect that already stands for this request is left as it is, with its grant.
    pub(super) async fn hold(
        &self,
        ledger: &Ledger,
        write: &Write,
        submission: &Submission,
        staged: &Staged,
        facts: BTreeMap<String, String>,
        cancel: &CancellationToken,
    ) -> Result<Hold> {
        let spec = &submission.spec;
        let follow_ups = follow_ups(spec, &write.ruling.capability)?;
        let stages = staged.requests.clone();
        let rehearsal =
            Rehearsal { follow_ups, facts, stages, ..Rehearsal::new(spec.purpose.clone(), write.request.clone()) };
        let claim = ledger.claim(&spec.id, cancel).await?;
        let stands = |effect: Effect| -> Result<bool> {
            let is_live = effect.stage() == Stage::WaitingApproval || effect.may_commit();
            let Some(rehearsed) = effect.rehearsed.filter(|_| is_live) else { return Ok(effect.is_closed()) };
            let known: Rehearsal = ledger.content(&spec.id, rehearsed.record)?;
            let adds_nothing = (spec.purpose.is_empty() || spec.purpose == known.purpose)
                && rehearsal.stages == known.stages
                && (spec.follow_ups.is_empty() || rehearsal.follow_ups == known.follow_ups);
            Ok(known.difference(&write.request).is_none() && (adds_nothing || !effect.grants.is_empty()))
        };
        if !ledger.find(&spec.id)?.map_or(Ok(false), stands)? && claim.prepare(submission)? {
            claim.rehearsed(&rehearsal, &[])?;
        }
        let rehearsed = claim.effect()?.rehearsed.map(|it| it.fingerprint);
        let (holder, orders) = mpsc::channel(1);
        let mut all = self.0.lock();
        all.retain(|(_, holder)| !holder.is_closed());
        all.push((spec.id.clone(), holder));
        Ok(Hold { id: spec.id.clone(), ledger: ledger.clone(), rehearsed, orders })
    }

    /// Sends the effect's held write, if it may go now.
    pub async fn advance(&self, ledger: &Ledger, id: &EffectId, cancel: &CancellationToken) -> Result<()> {
        let claim = ledger.claim(id, cancel).await?;
        if claim.effect()?.rehearsed.is_some() {
            claim.commit(self, cancel).await?;
        }
        if claim.effect()?.is_closed() { claim.seal() } else { Ok(()) }
    }
}

impl Hold {
    /// `None` after a short while with no commit.
    pub async fn order(&mut self) -> Option<Order> {
        tokio::time::timeout(POLL, self.orders.recv()).await.ok().flatten()
    }

    /// Why the write can never be sent, once that is so.
    pub fn why_over(&self) -> Option<&'static str> {
        match self.ledger.effect(&self.id) {
            Err(_) => Some("the ledger cannot be read"),
            Ok(effect) if effect.lease.is_some() => Some(REPEAT),
            Ok(effect) if effect.is_closed() || effect.outcome() == Some(Outcome::Rejected) => Some("it was denied"),
            Ok(effect) if effect.rehearsed.is_none() || effect.rehearsed.map(|it| it.fingerprint) != self.rehearsed => {
                Some("its effect now stands for another request")
            }
            Ok(_) => None,
        }
    }
}

impl Actuator for Holds {
    fn rehearse<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Rehearsed, Ending>> {
        let rehearse = async move {
            let id = &job.spec.id;
            let rehearsed = job.ledger.effect(id)?.rehearsed.filter(|_| self.has(id)).ok_or_else(gone)?;
            Ok(Rehearsed { rehearsal: job.ledger.content(id, rehearsed.record)?, screenshots: Vec::new() })
        };
        rehearse.boxed()
    }

    fn commit<'a>(&'a self, job: &'a Job, attempt: &'a Attempt) -> BoxFuture<'a, Ending> {
        let commit = async move {
            for holder in self.holders(&job.spec.id).into_iter().rev() {
                let (reply, ending) = oneshot::channel();
                let _ = holder.send(Order { attempt: attempt.clone(), cancel: job.cancel.clone(), reply }).await;
                if let Ok(ending) = ending.await {
                    return ending;
                }
            }
            gone().into()
        };
        commit.boxed()
    }
}

fn gone() -> Error {
    let hint = "Open the page and repeat the act, or have the client ask again. \
        An equal write is the same effect, and keeps its grant.";
    Error::new("page_gone", "the page or client that held this write is gone, and nothing was sent", hint)
}
