//! The lifecycle of an effect: prepare, rehearse, commit, seal.

use std::sync::Arc;

use futures::future::BoxFuture;
use sendonce_core::capability::Pattern;
use sendonce_core::effect::{Effect, Stage};
use sendonce_core::evidence::{Rehearsal, Report};
use sendonce_core::id::EffectId;
use sendonce_core::policy::Decision;
use sendonce_core::record::{Event, Subject};
use sendonce_core::request::Difference;
use sendonce_core::rules::Shared;
use sendonce_core::spec::{Files, MAX_UPLOADS, Spec};
use sendonce_core::{Error, Result, capture, rules, text};
use tokio_util::sync::CancellationToken;

use crate::append::Draft;
use crate::attempt::Attempt;
use crate::claim::{Claim, Ending};
use crate::ledger::Ledger;

/// Runs an effect's steps. It can write only with a `Dispatch`, and only a commit is given the means to get one.
pub trait Actuator: Send + Sync {
    /// Runs the steps for real, and captures the write instead of sending it.
    fn rehearse<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Rehearsed, Ending>>;
    fn commit<'a>(&'a self, job: &'a Job, attempt: &'a Attempt) -> BoxFuture<'a, Ending>;

    /// Runs the effect's `check`, after a send that left doubt. `None` unless it shows that the effect has happened.
    fn check<'a>(&'a self, _job: &'a Job) -> BoxFuture<'a, Option<Reading>> {
        Box::pin(async { None })
    }
}

/// What an effect's `check` read, when it found that the effect has happened.
pub struct Reading {
    pub report: Report,
    pub screenshots: Vec<Vec<u8>>,
}

pub struct Job {
    pub ledger: Ledger,
    pub spec: Spec,
    pub files: Files,
    pub cancel: CancellationToken,
}

pub struct Rehearsed {
    pub rehearsal: Rehearsal,
    pub screenshots: Vec<Vec<u8>>,
}

/// An effect as a caller hands it in.
pub struct Submission {
    pub spec: Spec,
    /// A file that is left out is taken to be as it was when the effect was prepared.
    pub files: Files,
    pub asked_by: String,
}

impl Ledger {
    /// Takes an effect as far as it can go.
    #[tracing::instrument(name = "effect", level = "debug", skip_all, fields(id = %submission.spec.id))]
    pub async fn run(
        &self,
        submission: &Submission,
        actuator: &dyn Actuator,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let claim = self.claim(&submission.spec.id, cancel).await?;
        if !claim.prepare(submission)? {
            return Ok(());
        }
        // Rehearsing again would void the statement that an approver may be reading.
        let effect = claim.known()?;
        if effect.stage() != Stage::WaitingApproval && !effect.may_commit() {
            claim.rehearse(actuator, cancel).await?;
        }
        claim.commit(actuator, cancel).await?;
        if claim.known()?.is_closed() { claim.seal() } else { Ok(()) }
    }

    /// An effect's content without its files.
    pub fn spec(&self, id: &EffectId) -> Result<Spec> {
        self.content(id, self.effect(id)?.prepared)
    }

    /// The content that an effect was last prepared with.
    pub fn prepared(&self, id: &EffectId) -> Result<(Spec, Files)> {
        self.prepared_in(id, &self.effect(id)?)
    }

    fn prepared_in(&self, id: &EffectId, effect: &Effect) -> Result<(Spec, Files)> {
        let payloads = self.payloads(&Subject::Effect(id.clone()), effect.prepared)?;
        let (spec, files) = payloads.split_first().ok_or_else(|| crate::ledger::unknown(id))?;
        let spec: Spec = spec.decode()?;
        let files =
            spec.uploads().into_iter().zip(files).map(|(name, file)| (name.into(), file.content().into())).collect();
        Ok((spec, files))
    }
}

impl Claim {
    /// Records the effect, unless it is there. `false` if that ended its attempt, as a changed upload does.
    pub fn prepare(&self, Submission { spec, files, asked_by }: &Submission) -> Result<bool> {
        let known = self.ledger().known().effect(&self.ledger().0.log, self.id())?;
        let stored = known.as_ref().map(|effect| self.ledger().prepared_in(self.id(), effect)).transpose()?;
        let same = stored.filter(|(stored, _)| stored == spec).map(|(_, files)| files);
        if let Some((effect, stored)) = known.zip(same.as_ref()) {
            let changed =
                stored.iter().find_map(|(name, was)| Some((name, was, files.get(name).filter(|now| *now != was)?)));
            match changed {
                Some((name, was, now)) if !effect.is_closed() && !effect.grants.is_empty() => {
                    let what = format!("the file {}", text::quote(name));
                    let difference = Difference { what, was: capture::measure(was), now: capture::measure(now) };
                    return self.finish(Error::from(difference).into()).map(|()| false);
                }
                Some(_) if !effect.is_closed() => {}
                _ => return Ok(true),
            }
        }
        let file = |name: &str| {
            files.get(name).or(same.as_ref().and_then(|stored| stored.get(name))).ok_or_else(|| no_file(name))
        };
        let files = spec.uploads().into_iter().map(file).collect::<Result<Vec<_>>>()?;
        if files.iter().map(|file| file.len()).sum::<usize>() > MAX_UPLOADS {
            return Err(Error::new("bad_file", "the uploads are over 100 MiB together", "Upload less in one effect."));
        }
        self.append(|_| Ok(Draft::new(Event::Prepared { by: asked_by.clone() }, spec).with(&files))).map(|()| true)
    }

    /// Does nothing for an effect that has a live grant or is past sending.
    #[tracing::instrument(level = "debug", skip_all, fields(effect = %self.id()))]
    pub async fn rehearse(&self, actuator: &dyn Actuator, cancel: &CancellationToken) -> Result<()> {
        let (effect, shared) = (self.known()?, self.shared());
        if effect.is_closed() || effect.live_grants(self.ledger().now(), &shared.policy).next().is_some() {
            return Ok(());
        }
        match actuator.rehearse(&self.job(cancel)?).await {
            Ok(Rehearsed { rehearsal, screenshots }) => self.rehearsed(&rehearsal, &screenshots),
            Err(ending) => self.finish(ending),
        }
    }

    /// Sends nothing for an effect that waits for approval or is past sending.
    #[tracing::instrument(level = "debug", skip_all, fields(effect = %self.id()))]
    pub async fn commit(&self, actuator: &dyn Actuator, cancel: &CancellationToken) -> Result<()> {
        if let Some(attempt) = self.begin(cancel)? {
            attempt.finish(actuator.commit(&self.job(cancel)?, &attempt).await)?;
        }
        let effect = self.known()?;
        if effect.is_in_doubt()
            && effect.erased.is_none()
            && let Some(reading) = actuator.check(&self.job(cancel)?).await
        {
            self.append(|_| Ok(Draft::new(Event::Settled, &reading.report).with(&reading.screenshots)))?;
        }
        Ok(())
    }

    /// An attempt, if one could get its lease now. Where that is hopeless, the reason is recorded and no step runs.
    pub fn begin(&self, cancel: &CancellationToken) -> Result<Option<Attempt>> {
        self.follow_the_policy()?;
        let effect = self.known()?;
        if effect.stage() == Stage::Prepared {
            rules::may_grant(&effect)?;
        }
        if !effect.may_commit() {
            return self.has_standing(&effect)?.then(|| self.attempt(true, cancel.clone())).transpose();
        }
        match rules::may_lease(&self.shared(), &effect, self.ledger().now()) {
            Ok(()) => self.attempt(false, cancel.clone()).map(Some),
            Err(error) => self.finish(error.into()).map(|()| None),
        }
    }

    /// Whether a standing grant has room for the effect. It covers one request, so it is not for an effect with more.
    fn has_standing(&self, effect: &Effect) -> Result<bool> {
        let shared = self.shared();
        let waiting =
            effect.rehearsed.filter(|_| effect.stage() == Stage::WaitingApproval && !shared.policy.standing.is_empty());
        let Some(rehearsed) = waiting else { return Ok(false) };
        let Rehearsal { request, follow_ups, .. } = self.ledger().content(self.id(), rehearsed.record)?;
        let needs_no_grant = |pattern: &Pattern| {
            pattern.to_string().parse().is_ok_and(|it| shared.policy.rule_on(it, false).decision < Decision::Approve)
        };
        Ok(follow_ups.iter().all(needs_no_grant) && shared.draw_for(&request, self.ledger().now()).is_some())
    }

    /// Rules again on a request that was rehearsed under an older policy.
    fn follow_the_policy(&self) -> Result<()> {
        let (effect, shared) = (self.effect()?, self.shared());
        let Some(old) = effect.rehearsed.filter(|old| old.policy != shared.version && !effect.is_closed()) else {
            return Ok(());
        };
        let rehearsal: Rehearsal = self.ledger().content(self.id(), old.record)?;
        match (old.decision, shared.policy.decide(&rehearsal.request)?.decision) {
            (Decision::Approve, Decision::Approve) if old.needs == shared.policy.needs(&rehearsal.request)? => Ok(()),
            (_, Decision::Deny) => self.rehearsed(&rehearsal, &[]),
            _ if !effect.grants.is_empty() => Ok(()),
            _ => self.rehearsed(&rehearsal, &[]),
        }
    }

    fn shared(&self) -> Arc<Shared> {
        self.ledger().known().shared.clone()
    }

    fn job(&self, cancel: &CancellationToken) -> Result<Job> {
        let (spec, files) = self.ledger().prepared_in(self.id(), &self.known()?)?;
        Ok(Job { ledger: self.ledger().clone(), spec, files, cancel: cancel.clone() })
    }
}

fn no_file(name: &str) -> Error {
    let hint =
        "On the command line its path starts at the effect file's folder. Other callers pass its bytes in `files`.";
    Error::new("bad_file", format!("the file {} to upload cannot be read", text::quote(name)), hint)
}
