//! An effect's `check`: reading whether it has happened. It can never lead to a send.

use std::time::Duration;

use sendonce_core::evidence::{Report, Response};
use sendonce_core::expect::{Condition, Findings};
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::Check;
use sendonce_core::step::Step;
use sendonce_core::{Error, Result};
use sendonce_ledger::{Ending, Job, Reading, cancelled};
use url::{Position, Url};

use super::approach::Way;
use super::stages::Stages;
use super::{EARLY, Session, Watch, Web};

/// A page that is still being drawn lacks everything, which `disappears` would take for an answer.
const CALM: Duration = Duration::from_millis(200);

/// Ends the attempt if the effect has happened already, or if the check cannot tell.
pub async fn beforehand(web: &Web, job: &Job) -> Result<(), Ending> {
    let Some(check) = &job.spec.check else { return Ok(()) };
    let session = Session::for_job(&web.unwitnessed(), job)?;
    match read(&session, job, check, false).await {
        Ok(None) => Ok(()),
        Ok(Some(Reading { report, screenshots })) => {
            Err(Ending { outcome: Outcome::AlreadySatisfied, report, screenshots })
        }
        Err(error) => Err(session.conclude(error.at("check").into()).await),
    }
}

pub async fn afterwards(web: &Web, job: &Job) -> Option<Reading> {
    let (check, session) = (job.spec.check.as_ref()?, Session::for_job(&web.unwitnessed(), job).ok()?);
    let reading = read(&session, job, check, true).await;
    reading.inspect_err(|error| tracing::info!("The check could not tell ({})", error.code)).ok()?
}

/// Whether a status says nothing about what was asked for. A 404 is an answer like any other.
pub fn tells_nothing(status: u16) -> bool {
    matches!(status, 401 | 403 | 408 | 429 | 500..)
}

async fn read(session: &Session, job: &Job, check: &Check, patient: bool) -> Result<Option<Reading>> {
    *session.filter.stages() = Stages::only(Vec::new(), Vec::new());
    let look = async {
        let response = match steps(session, job, check).await {
            // What the effect would have made is not there to be clicked.
            Err(error) if error.code == "target_not_found" => return trust(session, false).await.map(|()| None),
            response => response?,
        };
        let mut findings = Findings { expect: &check.expect, holds: vec![false; check.expect.conditions().count()] };
        let watch = async {
            session.quiet(CALM, Duration::from_secs(3)).await;
            Watch::for_check(session, &check.expect, patient)
                .until_met(&mut findings, response.as_ref(), &job.cancel)
                .await;
            if findings.met() {
                session.take_screenshot().await;
            }
        };
        session.stopping_writes(watch).await;
        let mut held = check.expect.conditions().zip(&findings.holds).filter(|(_, holds)| **holds);
        trust(session, findings.met() && held.any(|(it, _)| matches!(it, Condition::Disappears(_)))).await?;
        let _ = session.save_profile().await;
        let report = Report { response: response.map(Response::for_the_record), ..Report::default() };
        Ok(findings.met().then(|| Reading { report, screenshots: session.take_screenshots() }))
    };
    job.cancel.run_until_cancelled(look).await.ok_or_else(cancelled)?
}

/// Fails if the page is an error page or, where the finding rests on an absence, if any part of it did not come.
async fn trust(session: &Session, rests_on_absence: bool) -> Result<()> {
    let Some(page) = session.page() else { return Ok(()) };
    let shown = page.url().await?;
    let is_shown = |url: &Url| shown.split('#').next() == Some(url.as_str());
    match session.filter.take_failed_reads().into_iter().find(|url| rests_on_absence || is_shown(url)) {
        Some(url) => Err(cannot_tell(format!("{} could not be read", &url[..Position::AfterPath]))),
        None if rests_on_absence && session.filter.last_stopped(EARLY).is_some() => {
            Err(session.blame(cannot_tell("the page may be incomplete".into())))
        }
        None => Ok(()),
    }
}

fn cannot_tell(why: String) -> Error {
    Error::new("read_failed", why, "Nothing is sent until the check can tell whether the effect has happened.")
        .retryable()
}

/// The answer to the last step, if that is an `http` one.
async fn steps(session: &Session, job: &Job, check: &Check) -> Result<Option<Response>> {
    let (request, steps) = match check.steps.split_last() {
        Some((Step::Http(request), before)) => (Some(request), before),
        _ => (None, &check.steps[..]),
    };
    session.approach(Way { steps, towards: None, files: &job.files }, job.spec.login.as_ref()).await?;
    let Some(request) = request else { return Ok(None) };
    match session.stopping_writes(session.request(request)).await.map_err(|error| session.blame(error))? {
        Response { status, .. } if tells_nothing(status) => Err(cannot_tell(format!("the server answered {status}"))),
        response => Ok(Some(response)),
    }
}
