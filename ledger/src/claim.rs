//! The right to work on one effect, and the only source of a [`Dispatch`].
//!
//! A claim is a lock of the kernel's, and of the database's if there is one, so it ends when its process dies or is
//! fenced. Whoever gets a claim and finds a lease with no outcome therefore knows that the sender will never give one.
//! Sending once does not rest on the lock: it rests on the lease in the log.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use sendonce_core::effect::{Effect, Stage};
use sendonce_core::evidence::{Rehearsal, Report};
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::policy::Decision;
use sendonce_core::record::{Event, Subject};
use sendonce_core::request::Request;
use sendonce_core::rules::{self, Shared};
use sendonce_core::{Error, Result};
use tokio_util::sync::CancellationToken;

use crate::append::Draft;
use crate::folder::{CLAIMS, open_private};
use crate::ledger::Ledger;
use crate::log::disk_error;

/// Permission to perform one write. It exists only once its lease is on disk, and it cannot be cloned.
#[derive(Debug)]
pub struct Dispatch(());

/// How an attempt ended, as its actuator saw it.
#[derive(Debug)]
pub struct Ending {
    pub outcome: Outcome,
    pub report: Report,
    pub screenshots: Vec<Vec<u8>>,
}

impl Ending {
    pub fn new(outcome: Outcome, error: Option<Error>) -> Self {
        Self { outcome, report: Report { error, ..Report::default() }, screenshots: Vec::new() }
    }
}

/// An attempt that stopped before any lease.
impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        Self::new(if error.code == "policy_denied" { Outcome::Rejected } else { Outcome::NotSent }, Some(error))
    }
}

#[derive(Clone)]
pub struct Claim(Arc<Held>);

struct Held {
    ledger: Ledger,
    id: EffectId,
    subject: Subject,
    key: i64,
    _lock: File,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.ledger.0.log.store.release(self.key);
        self.ledger.0.claims.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Ledger {
    /// Waits for whoever else is working on this effect.
    pub async fn claim(&self, id: &EffectId, cancel: &CancellationToken) -> Result<Claim> {
        let mut pause = Duration::from_millis(1);
        loop {
            if let Some(claim) = self.try_claim(id)? {
                return Ok(claim);
            }
            cancel.run_until_cancelled(tokio::time::sleep(pause)).await.ok_or_else(|| {
                let message = format!("the wait for another caller's work on {id} was cancelled");
                Error::new("effect_busy", message, "See how it ended with `sendonce show ID`.").retryable()
            })?;
            pause = (pause * 2).min(Duration::from_millis(25));
        }
    }

    pub fn try_claim(&self, id: &EffectId) -> Result<Option<Claim>> {
        let lock = open_private(&self.dir().join(CLAIMS))?;
        let key =
            blake3::hash(id.as_str().as_bytes()).as_bytes()[..7].iter().fold(0, |at, byte| at << 8 | i64::from(*byte));
        let range = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: key, l_len: 1, l_pid: 0 };
        match fcntl(&lock, FcntlArg::F_OFD_SETLK(&range)) {
            Err(nix::Error::EAGAIN | nix::Error::EACCES) => return Ok(None),
            result => result.map_err(|why| disk_error(why.into()))?,
        };
        if !self.0.log.store.claim(key)? {
            return Ok(None);
        }
        self.0.claims.fetch_add(1, Ordering::Relaxed);
        let claim = Claim(Arc::new(Held {
            ledger: self.clone(),
            id: id.clone(),
            subject: Subject::Effect(id.clone()),
            key,
            _lock: lock,
        }));
        if self.fold()?.sending.contains(id) {
            let error = unknown(&match claim.known()?.lease.map_or(0, |lease| lease.step) {
                0 => "the host stopped after the lease, before an answer was recorded".into(),
                step => format!("the host stopped at step {step}"),
            });
            claim.finish(Ending::new(Outcome::OutcomeUnknown, Some(error)))?;
        }
        Ok(Some(claim))
    }

    /// Settles, as unknown, every send whose process has died.
    pub fn recover(&self) -> Result<()> {
        let sending = self.fold()?.sending.clone();
        sending.iter().try_for_each(|id| self.try_claim(id).map(drop))
    }
}

impl Claim {
    pub fn id(&self) -> &EffectId {
        &self.0.id
    }

    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    pub fn effect(&self) -> Result<Effect> {
        self.ledger().effect(self.id())
    }

    /// The effect just after the claim was taken, or a record appended.
    pub(crate) fn known(&self) -> Result<Effect> {
        self.ledger().known_effect(self.id())
    }

    /// Records the request that the effect would send, or that the policy will not have it.
    pub fn rehearsed(&self, rehearsal: &Rehearsal, screenshots: &[Vec<u8>]) -> Result<()> {
        let fingerprint = self.ledger().fingerprint(&rehearsal.request);
        let recorded = self.append(|shared| {
            let ruling = shared.policy.decide(&rehearsal.request)?;
            if ruling.decision == Decision::Deny {
                return Err(ruling.denial());
            }
            let follow_ups = rehearsal.follow_ups.len().try_into().unwrap_or(u8::MAX);
            let (policy, needs) = (shared.version, shared.policy.needs(&rehearsal.request)?);
            let event = Event::Rehearsed { policy, decision: ruling.decision, fingerprint, follow_ups, needs };
            Ok(Draft::new(event, rehearsal).with(screenshots))
        });
        match recorded {
            // An approver decided meanwhile, and that stands.
            Err(error) if matches!(&*error.code, "already_granted" | "already_denied" | "erased") => Ok(()),
            Err(error) if matches!(&*error.code, "policy_denied" | "not_an_effect") => self.finish(error.into()),
            other => other,
        }
    }

    /// Starts a commit. It may take leases until [`Attempt::finish`].
    pub(crate) fn attempt(&self, standing: bool, cancel: CancellationToken) -> Result<Attempt> {
        let rehearsal = self.ledger().content(self.id(), rules::may_grant(&self.known()?)?.record)?;
        Ok(Attempt(Arc::new(Trying { claim: self.clone(), rehearsal, standing, cancel, over: AtomicBool::new(false) })))
    }

    /// Records an outcome. The log, not the actuator, decides whether anything may have left.
    pub fn finish(&self, mut ending: Ending) -> Result<()> {
        let effect = self.effect()?;
        match (effect.stage() == Stage::Sending, ending.outcome.follows_a_lease()) {
            (true, false) => {
                let cause = ending.report.error.map_or("no answer was seen".into(), |error| error.message);
                (ending.outcome, ending.report.error, ending.report.response) =
                    (Outcome::OutcomeUnknown, Some(unknown(&cause)), None);
            }
            (false, true) => (ending.outcome, ending.report.response) = (Outcome::NotSent, None),
            _ => {}
        }
        let Ending { outcome, report, screenshots } = ending;
        let (status, code) =
            (report.response.as_ref().map(|it| it.status), report.error.as_ref().map(|it| it.code.clone()));
        let event = Event::Finished { outcome, status, code };
        tracing::debug!(%outcome, "finished");
        match self.append(|_| Ok(Draft::new(event.clone(), &report).with(&screenshots))) {
            Err(error) if matches!(&*error.code, "already_denied" | "erased") => Ok(()),
            // Another host has spoken for this one, and what it recorded stands.
            Err(_) if self.known().is_ok_and(|effect| effect.lease.is_some() && effect.ending.is_some()) => Ok(()),
            other => other,
        }
    }

    /// Seals an effect that has an outcome, unless it is sealed.
    pub fn seal(&self) -> Result<()> {
        if self.known()?.sealed { Ok(()) } else { self.append(|_| Ok(Draft::bare(Event::Sealed))) }
    }

    pub(crate) fn append(&self, mut draft: impl FnMut(&Shared) -> Result<Draft>) -> Result<()> {
        self.ledger().append(&self.0.subject, |shared| self.is_held().and_then(|()| draft(shared))).map(drop)
    }

    fn is_held(&self) -> Result<()> {
        if self.ledger().0.log.store.holds(self.0.key) { Ok(()) } else { Err(fenced()) }
    }

    /// Waits for the disk. A host that was paused meanwhile must not act, since its send may have been given up on.
    async fn may_act(&self) -> Result<()> {
        self.ledger().durable().await?;
        let is_sending = self.ledger().fold()?.sending.contains(self.id());
        if is_sending { self.is_held() } else { Err(fenced()) }
    }
}

/// A commit under way.
#[derive(Clone)]
pub struct Attempt(Arc<Trying>);

struct Trying {
    claim: Claim,
    rehearsal: Rehearsal,
    /// Whether it rests on a standing grant.
    standing: bool,
    cancel: CancellationToken,
    over: AtomicBool,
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
        self.0.claim.finish(ending)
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
        Ok(Dispatch(()))
    }
}

fn fenced() -> Error {
    let message = "this host was silent for too long, and another has taken the effect over";
    Error::new("fenced", message, "Run it again for its outcome.").retryable()
}

pub fn cancelled() -> Error {
    Error::new("cancelled", "it was cancelled before the write left", "Run it again to go on.").retryable()
}

pub fn unknown(cause: &str) -> Error {
    let hint = "It will not be sent again. Look at where it went, and use a new id only if it did not happen there. An approver can record what was found with `sendonce settle`.";
    Error::new("outcome_unknown", format!("it may have happened: {cause}"), hint)
}
