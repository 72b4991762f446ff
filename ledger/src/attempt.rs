//! A commit under way, which is the only source of a [`Dispatch`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sendonce_core::evidence::Rehearsal;
use sendonce_core::outcome::Outcome;
use sendonce_core::record::Event;
use sendonce_core::request::Request;
use sendonce_core::rules::{self, Shared};
use sendonce_core::{Error, Result};
use tokio_util::sync::CancellationToken;

use crate::append::Draft;
use crate::claim::{Claim, Ending};

/// Permission to perform one write. It exists only once its lease is on disk, and it cannot be cloned.
#[derive(Debug)]
pub struct Dispatch(());

impl Claim {
    /// Starts a commit. It may take leases until [`Attempt::finish`].
    pub(crate) fn attempt(&self, standing: bool, cancel: CancellationToken) -> Result<Attempt> {
        let rehearsal = self.ledger().content(self.id(), rules::may_grant(&self.known()?)?.record)?;
        let (over, has_left) = Default::default();
        Ok(Attempt(Arc::new(Trying { claim: self.clone(), rehearsal, standing, cancel, over, has_left })))
    }
}

#[derive(Clone)]
pub struct Attempt(Arc<Trying>);

struct Trying {
    claim: Claim,
    rehearsal: Rehearsal,
    /// Whether it rests on a standing grant.
    standing: bool,
    cancel: CancellationToken,
    over: AtomicBool,
    has_left: AtomicBool,
}

impl Attempt {
    pub fn rehearsal(&self) -> &Rehearsal {
        &self.0.rehearsal
    }

    /// Takes the effect's one lease, if `request` is the rehearsed one and grant, policy and expiry still hold.
    pub async fn lease(&self, request: &Request) -> Result<Dispatch> {
        let leased = |shared: &Shared| {
            let full = || Error::new("bound_reached", "the standing grant has no room for it", "Have it approved.");
            let draw = self.0.standing.then(|| shared.draw_for(request, self.0.claim.ledger().now()).ok_or_else(full));
            Ok(Event::Leased { policy: shared.version, process: std::process::id(), draw: draw.transpose()? })
        };
        self.dispatch(request, leased).await
    }

    /// Whether that follow-up is yet to be leased.
    pub fn is_unused(&self, number: u8) -> bool {
        self.0.claim.effect().is_ok_and(|effect| effect.lease.is_some_and(|lease| !lease.followed_up.contains(&number)))
    }

    /// Takes the lease of a follow-up, `after` the effect's write was answered with that status.
    pub async fn follow_up(&self, request: &Request, number: u8, after: u16) -> Result<Dispatch> {
        self.dispatch(request, |shared| Ok(Event::FollowedUp { policy: shared.version, number, after })).await
    }

    /// Records that a leased send of many steps is about to take this one, counting from 1.
    pub async fn reach(&self, step: u32) -> Result<()> {
        self.0.claim.append(|_| Ok(Draft::bare(Event::Reached { step })))?;
        self.0.claim.may_act().await
    }

    /// No lease can be taken from here on, so `not_sent` stays true.
    pub fn finish(&self, ending: Ending) -> Result<()> {
        self.0.over.store(true, Ordering::SeqCst);
        // Another effect took the last of the standing grant, so this one waits for an approver like any other.
        if ending.outcome == Outcome::NotSent
            && ending.report.error.as_ref().is_some_and(|error| error.code == "bound_reached")
        {
            return Ok(());
        }
        self.0.claim.finish(ending).map_err(|error| {
            if !self.0.has_left.load(Ordering::SeqCst) {
                return error;
            }
            let hint =
                format!("{} The same id will not be sent again, so do not repeat it by other means.", error.hint);
            Error { hint, ..error.at("the write has left, but its outcome could not be recorded") }
        })
    }

    async fn dispatch(&self, request: &Request, event: impl Fn(&Shared) -> Result<Event>) -> Result<Dispatch> {
        self.0.claim.append(|shared| {
            if self.0.over.load(Ordering::SeqCst) || self.0.cancel.is_cancelled() {
                return Err(cancelled());
            }
            Ok(Draft::new(event(shared)?, request))
        })?;
        self.0.claim.may_act().await?;
        tracing::debug!("leased");
        self.0.has_left.store(true, Ordering::SeqCst);
        Ok(Dispatch(()))
    }
}

pub fn cancelled() -> Error {
    Error::new("cancelled", "it was cancelled before the write left", "Run it again to go on.").retryable()
}
