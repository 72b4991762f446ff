//! The right to work on one effect.
//!
//! A claim is a lock of the kernel's, and of the database's if there is one, so it ends when its process dies or is
//! fenced. Whoever gets a claim and finds a lease with no outcome therefore knows that the sender will never give one.
//! Sending once does not rest on the lock: it rests on the lease in the log.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use sendonce_core::effect::{Effect, Stage};
use sendonce_core::evidence::{Rehearsal, Report};
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::policy::Decision;
use sendonce_core::record::{Event, Subject};
use sendonce_core::rules::Shared;
use sendonce_core::{Error, Result};
use tokio_util::sync::CancellationToken;

use crate::append::Draft;
use crate::folder::{CLAIMS, open_private};
use crate::ledger::Ledger;
use crate::log::disk_error;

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
                0 => "the host stopped or was cut off after the lease, before an answer was recorded".into(),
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
        let fingerprint = self.ledger().fingerprint(&rehearsal.request.identity());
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

    /// Records an outcome. The log, not the actuator, decides whether anything may have left.
    pub fn finish(&self, mut ending: Ending) -> Result<()> {
        let effect = self.effect()?;
        if is_over(&effect) {
            let (id, outcome) = (self.id(), ending.outcome);
            if outcome.follows_a_lease() {
                tracing::warn!(
                    "Another host gave {id} up as unknown, and that stands. This one saw it end as {outcome}."
                );
            }
            return Ok(());
        }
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
        match self.append(|_| Ok(Draft::new(event.clone(), &report).with(&screenshots))) {
            Err(error) if matches!(&*error.code, "already_denied" | "erased") => Ok(()),
            Err(_) if self.known().is_ok_and(|effect| is_over(&effect)) => Ok(()),
            other => other.inspect(|()| tracing::debug!(%outcome, "finished")),
        }
    }

    /// Seals an effect that has an outcome, unless it is sealed.
    pub fn seal(&self) -> Result<()> {
        if self.known()?.sealed {
            return Ok(());
        }
        match self.append(|_| Ok(Draft::bare(Event::Sealed))) {
            // Another host has taken over, and the seal is left to it.
            Err(error) if error.code == "fenced" || self.known()?.sealed => Ok(()),
            other => other,
        }
    }

    pub(crate) fn append(&self, mut draft: impl FnMut(&Shared) -> Result<Draft>) -> Result<()> {
        self.ledger().append(&self.0.subject, |shared| self.is_held().and_then(|()| draft(shared))).map(drop)
    }

    fn is_held(&self) -> Result<()> {
        if self.ledger().0.log.store.holds(self.0.key) { Ok(()) } else { Err(fenced()) }
    }

    /// Waits for the disk. A host that was paused meanwhile must not act, since its send may have been given up on.
    pub(crate) async fn may_act(&self) -> Result<()> {
        self.ledger().durable().await?;
        let is_sending = self.ledger().fold()?.sending.contains(self.id());
        if is_sending { self.is_held() } else { Err(fenced()) }
    }
}

/// Under a claim that was not yet finished, this means that another host has spoken for this one.
fn is_over(effect: &Effect) -> bool {
    effect.lease.is_some() && effect.ending.is_some()
}

fn fenced() -> Error {
    let message = "this host was silent for too long, and another has taken the effect over";
    Error::new("fenced", message, "Run it again for its outcome.").retryable()
}

pub fn unknown(cause: &str) -> Error {
    let hint = "It will not be sent again. Look at where it went, and use a new id only if it did not happen there. An approver can record what was found with `sendonce settle`.";
    Error::new("outcome_unknown", format!("it may have happened: {cause}"), hint)
}
