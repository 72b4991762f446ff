//! Runs one scenario: as an ordinary effect if it writes, and otherwise with every write stopped.

use sendonce_actuators::browser::Options;
use sendonce_actuators::web::{EARLY, Session, Watch};
use sendonce_core::effect::Effect;
use sendonce_core::expect::{Expect, Findings};
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::record::Subject;
use sendonce_core::spec::Spec;
use sendonce_core::step::Step;
use sendonce_core::world::Recording;
use sendonce_core::{Error, Result};
use sendonce_ledger::{Submission, cancelled};

use super::contract::Scenario;
use super::{Auditor, Status};
use crate::ops::effect;
use crate::ops::world::camera::{Camera, ended_as};
use crate::ops::world::explore::unmet;

/// The errors that are a page's fault. After any other, nobody knows whether the page is right.
const FAULTS: [&str; 6] = ["target_", "expect_unmet", "read_failed", "no_write", "ambiguous_write", "request_changed"];

impl Auditor<'_> {
    /// Returns a picture for each step too.
    pub async fn play(
        &self,
        scenario: &Scenario,
        label: &str,
        options: &Options,
    ) -> Result<(Status, Recording, Vec<Vec<u8>>)> {
        let mut spec = scenario.spec.clone();
        spec.purpose = format!("Audit {label}. {}", spec.purpose).trim_end().into();
        let (recording, pictures) =
            if scenario.writes { self.write(spec, options).await? } else { self.read(spec, options).await? };
        if self.call.cancel.is_cancelled() {
            return Err(Error::new("cancelled", "the audit was cancelled", "`sendonce list` shows what it sent."));
        }
        let status = match (recording.outcome, &recording.report.error) {
            (None | Some(Outcome::Confirmed | Outcome::AlreadySatisfied), None) => Status::Passed,
            (Some(Outcome::Contradicted | Outcome::NotObserved | Outcome::Ambiguous), _) => Status::Failed,
            (_, Some(error)) if FAULTS.iter().any(|fault| error.code.starts_with(fault)) => Status::Failed,
            _ => Status::Incomplete,
        };
        Ok((status, recording, pictures))
    }

    async fn write(&self, spec: Spec, options: &Options) -> Result<(Recording, Vec<Vec<u8>>)> {
        let Self { call, files, wait_ms } = self;
        let (host, spec) = (&call.host, Spec { id: self.next_id(&spec)?, ..spec });
        let camera = Camera::new(&spec);
        let actuator = host.actuator_with(&spec, camera.actuator(&host.web, options.clone()));
        let submission = Submission { spec, files: files.clone(), asked_by: call.caller.clone() };
        let effect = effect::run(call, &submission, &*actuator, *wait_ms).await?;
        let mut recording = ended_as(Recording::new(submission.spec, files), &effect);
        let mut pictures = camera.develop(&mut recording);
        if let Some(receipt) = effect.receipt.filter(|_| pictures.is_empty()) {
            // It ended in rehearsal, whose record has a picture of where.
            let payloads = host.ledger.payloads(&Subject::Effect(effect.id.clone()), receipt)?;
            pictures = vec![Vec::new(); recording.seen.len() - 1];
            pictures.extend(payloads.iter().skip(1).next_back().map(|picture| picture.content().into()));
        }
        if effect.outcome.is_none() {
            let hint = format!("Audit again after: {}", effect.id.approval_command());
            recording.report.error = Some(Error::new("waiting_approval", "its write waits for an approver", hint));
        }
        Ok((recording, pictures))
    }

    /// Each audit makes a new effect, unless the last one is still open or its outcome is unknown.
    fn next_id(&self, spec: &Spec) -> Result<EffectId> {
        let ledger = &self.call.host.ledger;
        let (stem, mut number) = (ledger.fingerprint(spec).to_string(), 0);
        loop {
            number += 1;
            let id = format!("audit-{stem:.12}-{number}").try_into()?;
            let is_over = |effect: Effect| {
                let is_known = effect.outcome().is_some_and(|outcome| outcome != Outcome::OutcomeUnknown);
                (effect.is_closed() && is_known) || effect.erased.is_some()
            };
            if !ledger.find(&id)?.is_some_and(is_over) {
                return Ok(id);
            }
        }
    }

    async fn read(&self, spec: Spec, options: &Options) -> Result<(Recording, Vec<Vec<u8>>)> {
        let (host, camera) = (&self.call.host, Camera::new(&spec));
        let session = Session::new(&camera.web(&host.web, options.clone()), &host.ledger, &spec.steps)?;
        let mut recording = Recording::new(spec, &self.files);
        let walk = session.stopping_writes(self.walk(&session, &mut recording));
        let mut error = self.call.cancel.run_until_cancelled(walk).await.unwrap_or_else(|| Err(cancelled())).err();
        session.stopping_writes(session.show_witness(None)).await;
        // A page may show success for a write that never left.
        if let Some(stopped) = session.filter.last_stopped(EARLY) {
            let hint = "Give the scenario `writes: true` if its last step causes that, or add a `read` or `deny` rule.";
            error = Some(Error::new("write_stopped", format!("the scenario writes: {stopped} was stopped"), hint));
        }
        recording.report.error = error.map(|error| session.filter.means.secrets.redact_error(error));
        recording.report.traffic = session.filter.take_passages();
        let pictures = camera.develop(&mut recording);
        Ok((recording, pictures))
    }

    async fn walk(&self, session: &Session, Recording { spec, report, .. }: &mut Recording) -> Result<()> {
        let last = spec.steps.iter().rposition(Step::acts);
        let mut watch = None;
        for (index, step) in spec.steps.iter().enumerate() {
            if Some(index) == last {
                watch = Some(Watch::start(session, spec.expect.as_ref(), step).await?);
            }
            let done = match step {
                Step::Http(request) if Some(index) == last => {
                    session.show_witness(Some(step)).await;
                    session.request(request).await.map(|answer| report.response = Some(answer))
                }
                _ => session.perform(step, &self.files).await.map(drop),
            };
            done.map_err(|error| error.at(format!("step {}", index + 1)))?;
        }
        let (watch, expect): (_, &Expect) = watch.zip(spec.expect.as_ref()).expect("the contract was checked for both");
        let mut findings = Findings { expect, holds: vec![false; expect.conditions().count()] };
        watch.until_met(&mut findings, report.response.as_ref(), &self.call.cancel).await;
        report.response = report.response.take().map(|answer| answer.for_the_record());
        let failed = findings.failed().map(unmet).collect::<Vec<_>>().join("; ");
        let hint = "`sendonce world replay PACK` shows what each step led to.";
        if findings.met() { Ok(()) } else { Err(Error::new("expect_unmet", failed, hint)) }
    }
}
