//! An effect's `check`: reading whether it has happened. It can never lead to a send.

use std::time::Duration;

use sendonce_core::evidence::{Report, Response};
use sendonce_core::expect::Findings;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::Check;
use sendonce_core::step::Step;
use sendonce_core::{Error, Result};
use sendonce_ledger::{Ending, Job, Reading, cancelled};

use super::stages::Stages;
use super::{Session, Watch, Web};

/// A page that is still being drawn lacks everything, which `disappears` would take for an answer.
const CALM: Duration = Duration::from_millis(200);

/// Ends the attempt if the effect has happened already, or if the check cannot tell.
pub async fn beforehand(web: &Web, job: &Job) -> Result<(), Ending> {
    match read(web, job, false).await.map_err(|error| error.at("check"))? {
        Some(Reading { report, screenshots }) => {
            Err(Ending { outcome: Outcome::AlreadySatisfied, report, screenshots })
        }
        None => Ok(()),
    }
}

pub async fn afterwards(web: &Web, job: &Job) -> Option<Reading> {
    read(web, job, true).await.inspect_err(|error| tracing::info!("The check could not tell ({})", error.code)).ok()?
}

async fn read(web: &Web, job: &Job, patient: bool) -> Result<Option<Reading>> {
    let Some(check) = &job.spec.check else { return Ok(None) };
    let session = Session::for_job(&web.unwitnessed(), job)?;
    *session.filter.stages() = Stages::only(Vec::new(), Vec::new());
    let look = async {
        let response = match steps(&session, job, check).await {
            // What the effect would have made is not there to be clicked.
            Err(error) if error.code == "target_not_found" && !error.message.starts_with("login") => return Ok(None),
            response => response?,
        };
        let mut findings = Findings { expect: &check.expect, holds: vec![false; check.expect.conditions().count()] };
        let watch = async {
            session.quiet(CALM, Duration::from_secs(3)).await;
            Watch::for_check(&session, &check.expect, patient)
                .until_met(&mut findings, response.as_ref(), &job.cancel)
                .await;
            if findings.met() {
                session.take_screenshot().await;
            }
        };
        session.stopping_writes(watch).await;
        let report = Report { response: response.map(Response::for_the_record), ..Report::default() };
        Ok(findings.met().then(|| Reading { report, screenshots: session.take_screenshots() }))
    };
    let reading = job.cancel.run_until_cancelled(look).await.ok_or_else(cancelled)?;
    reading.map_err(|error| session.filter.means.secrets.redact_error(error))
}

/// The answer to the last step, if that is an `http` one. A 404 there is an answer like any other.
async fn steps(session: &Session, job: &Job, check: &Check) -> Result<Option<Response>> {
    let (request, before) = match check.steps.split_last() {
        Some((Step::Http(request), before)) => (Some(request), before),
        _ => (None, &check.steps[..]),
    };
    session.approach(before, job.spec.login.as_ref(), &job.files).await?;
    let Some(request) = request else { return Ok(None) };
    match session.stopping_writes(session.request(request)).await.map_err(|error| session.blame(error))? {
        Response { status: status @ (401 | 403 | 408 | 429 | 500..), .. } => {
            let hint = "Nothing is sent until the check can tell whether the effect has happened.";
            Err(Error::new("read_failed", format!("the server answered {status}"), hint).retryable())
        }
        response => Ok(Some(response)),
    }
}
