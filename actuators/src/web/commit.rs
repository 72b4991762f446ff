//! A commit: the steps run again, and the one write that equals the signed one is let out.

use std::time::Duration;

use sendonce_core::capture::Author;
use sendonce_core::content::follow_ups_for;
use sendonce_core::evidence::{Fate, Rehearsal};
use sendonce_core::outcome::Outcome;
use sendonce_core::request::Place;
use sendonce_core::spec::Files;
use sendonce_core::step::Step;
use sendonce_core::{Error, Result};
use sendonce_ledger::{Attempt, Ending, Job, cancelled};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::approach::{Way, patience, split};
use super::ending::{ending, lost};
use super::rehearse::{CALM_AFTER_FETCH, LONGEST_SETTLING, no_write};
use super::stages::Stages;
use super::watch::Watch;
use super::write::Sent;
use super::{Session, Web, Write, check};

pub async fn commit(web: &Web, job: &Job, attempt: &Attempt) -> Ending {
    if let Err(ending) = check::beforehand(web, job).await {
        return ending;
    }
    let session = match Session::for_steps(web, job) {
        Ok(session) => session,
        Err(error) => return error.into(),
    };
    let ending = run(&session, job, attempt).await.unwrap_or_else(Ending::from);
    session.stopping_writes(session.show_witness(None)).await;
    let ending = session.conclude(ending).await;
    if ending.outcome == Outcome::Confirmed {
        session.leave().await;
    }
    ending
}

async fn run(session: &Session, Job { spec, files, cancel, .. }: &Job, attempt: &Attempt) -> Result<Ending> {
    let (before, last, after) = split(&spec.steps)?;
    let approach = async {
        let Rehearsal { stages, vary, .. } = attempt.rehearsal();
        *session.filter.stages() = Stages::only(stages.clone(), vary.clone());
        session.approach(Way { steps: before, towards: last.target(), files }, spec.login.as_ref()).await?;
        session.read_shows(spec).await?;
        let watch = session.stopping_writes(Watch::start(session, spec.expect.as_ref(), last)).await?;
        let write = await_signed(session, attempt, last, files, patience(after)).await;
        Ok::<_, Error>((watch, write.map_err(|error| error.at(format!("step {}", before.len() + 1)))?))
    };
    let (watch, write) = cancel.run_until_cancelled(approach).await.ok_or_else(cancelled)??;
    if let Some(missing) = session.filter.stages().missing() {
        return Err(missing);
    }
    Release { session, attempt, cancel }.send(write, watch, after).await
}

/// Runs the last step, and stops every write until the signed one comes.
async fn await_signed(
    session: &Session,
    attempt: &Attempt,
    last: &Step,
    files: &Files,
    patience: Duration,
) -> Result<Write> {
    let rehearsal = attempt.rehearsal();
    session.filter.take_refusal();
    let mut changed = None;
    let (near_miss, mut missed) = watch::channel(false);
    let signed = async {
        loop {
            let write = session.write().await;
            let Some(difference) = rehearsal.difference(&write.request) else { break write };
            let capability = write.ruling.capability.to_string();
            let was_there_before = rehearsal.traffic.iter().any(|passage| passage.capability == capability);
            if write.request.same_endpoint(&rehearsal.request) {
                changed = Some(difference);
                near_miss.send_replace(true);
            } else if !was_there_before {
                changed.get_or_insert(difference);
            }
            write.stop("not the signed request");
        }
    };
    let mut act = std::pin::pin!(session.perform(last, files));
    let mut acted = false;
    let give_up = async {
        let performed = act.as_mut().await;
        acted = true;
        if performed.is_ok() && !matches!(last, Step::Http(_)) {
            tokio::select! {
                _ = missed.wait_for(|missed| *missed) => {}
                () = session.quiet(2 * patience, 2 * patience + LONGEST_SETTLING) => {}
            }
            session.quiet(CALM_AFTER_FETCH, LONGEST_SETTLING).await;
        }
        performed
    };
    let performed = tokio::select! { biased; write = signed => Ok(write), performed = give_up => Err(performed) };
    let is_shown =
        |label: &str| rehearsal.request.fields.iter().any(|it| it.place == Place::Shown && it.label() == label);
    match performed {
        Ok(write) => {
            // A click still has its button to release. A step that waits for this very write is not waited for.
            if !acted && !matches!(last, Step::Http(_) | Step::Open { .. }) {
                let _ = tokio::time::timeout(Duration::from_millis(250), act).await;
            }
            Ok(write)
        }
        Err(performed) => Err(match (changed, performed) {
            (Some(difference), _) if is_shown(&difference.what) => {
                let hint = "Run it again, so that the approver reads what the site shows now.";
                Error { hint: hint.into(), ..difference.into() }
            }
            (Some(difference), _) => difference.into(),
            (None, Err(error)) => session.blame(error),
            (None, Ok(_)) => {
                session.filter.stages().change().or_else(|| session.filter.take_refusal()).unwrap_or_else(no_write)
            }
        }),
    }
}

/// From the signed write to the outcome.
pub struct Release<'a> {
    pub session: &'a Session,
    pub attempt: &'a Attempt,
    pub cancel: &'a CancellationToken,
}

impl Release<'_> {
    /// An error means that nothing left. `after` are steps that only wait and look.
    pub async fn send(&self, write: Write, watch: Watch<'_>, after: &[Step]) -> Result<Ending> {
        let (request, is_direct) = (write.request.clone(), write.author == Author::Step);
        let Sent { response, mut undelivered } = write.send(self.attempt.lease(&request), self.cancel).await?;
        let response = match response {
            Ok(response) => response,
            Err(error) => return Ok(lost(&error)),
        };
        let (mut unused, mut trouble) = (self.attempt.rehearsal().follow_ups.len(), None);
        let (more_to_come, expected) = watch::channel(unused > 0 && response.status < 400);
        let mut look = std::pin::pin!(async {
            let findings = watch.finish(&response, after, self.cancel).await;
            if *expected.borrow() {
                let mut expected = expected.clone();
                tokio::select! {
                    _ = expected.wait_for(|more| !more) => {}
                    () = self.session.quiet(CALM_AFTER_FETCH, LONGEST_SETTLING) => {}
                }
            }
            findings
        });
        // A follow-up is sent outside the `select!`, so that it is never dropped half way.
        let findings = loop {
            let write = tokio::select! { biased; findings = &mut look => break findings, write = self.session.write() => write };
            if self.attempt.rehearsal().difference(&write.request).is_none() {
                match undelivered.take() {
                    Some(answer) => write.answer(answer),
                    None => write.stop("a repeat of the effect's write"),
                }
            } else if let Some(answered) = self.follow_up(write, response.status).await {
                unused -= 1;
                more_to_come.send_replace(unused > 0);
                trouble = trouble.or(answered.err());
            }
        };
        Ok(ending(&response, findings.as_ref(), is_direct, trouble))
    }

    /// `None` if the write was stopped. An error if it was sent and not accepted.
    async fn follow_up(&self, write: Write, after: u16) -> Option<Result<()>> {
        let (request, capability) = (write.request.clone(), write.ruling.capability.clone());
        let Some(number) =
            follow_ups_for(self.attempt.rehearsal(), &request).find(|number| self.attempt.is_unused(*number))
        else {
            write.stop("not the effect's write, nor a follow-up that is still to come");
            return None;
        };
        let sent = write.send(self.attempt.follow_up(&request, number, after), self.cancel).await.ok()?;
        let status = sent.response.map(|response| response.status);
        let detail = status.as_ref().map_or_else(|error| error.message.clone(), |status| format!("answered {status}"));
        self.session.filter.note(&capability, Fate::FollowUp, &detail);
        let hint = "The effect's own write was accepted. Look at the server for what the follow-up did.";
        let failed = Error::new("follow_up_failed", format!("the follow-up {capability}: {detail}"), hint);
        Some(if status.is_ok_and(|status| status < 400) { Ok(()) } else { Err(failed) })
    }
}
