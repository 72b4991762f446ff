//! An effect's `check`: reading whether it has happened. It can never lead to a send.

use std::time::Duration;

use sendonce_core::evidence::{Report, Response};
use sendonce_core::expect::Condition;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::Check;
use sendonce_core::step::Step;
use sendonce_core::{Error, Result};
use sendonce_ledger::{Ending, Job, Reading, cancelled};
use url::Position;

use super::approach::Way;
use super::filter::tells_nothing;
use super::seat::Reuse;
use super::stages::Stages;
use super::{EARLY, Session, Watch, Web};

/// A page that is still being drawn lacks everything, which `disappears` would take for an answer.
const CALM: Duration = Duration::from_millis(200);

/// Ends the attempt if the effect has happened already, or if the check cannot tell.
pub async fn beforehand(web: &Web, job: &Job) -> Result<(), Ending> {
    let Some(check) = &job.spec.check else { return Ok(()) };
    let session = Session::for_job(&web.unwitnessed(), job, Reuse::Wiped)?;
    match Box::pin(read(&session, job, check, false)).await {
        Ok(None) => {
            session.leave().await;
            Ok(())
        }
        Ok(Some(Reading { report, screenshots })) => {
            Err(Ending { outcome: Outcome::AlreadySatisfied, report, screenshots })
        }
        Err(error) => Err(session.conclude(error.at("check").into()).await),
    }
}

pub async fn afterwards(web: &Web, job: &Job) -> Option<Reading> {
    let (check, session) = (job.spec.check.as_ref()?, Session::for_job(&web.unwitnessed(), job, Reuse::Wiped).ok()?);
    let reading = read(&session, job, check, true).await;
    reading.inspect_err(|error| tracing::info!("The check could not tell ({})", error.code)).ok()?
}

async fn read(session: &Session, job: &Job, check: &Check, patient: bool) -> Result<Option<Reading>> {
    *session.filter.stages() = Stages::only(Vec::new(), Vec::new());
    let look = async {
        let response = match steps(session, job, check).await {
            // What the effect would have made is not there to be clicked.
            Err(error) if error.code == "target_not_found" => return trust(session, false).await.map(|()| None),
            response => response?,
        };
        let watch = async {
            session.quiet(CALM, Duration::from_secs(3)).await;
            let watch = Watch::for_check(session, &check.expect, patient);
            let findings = watch.find(&check.expect, response.as_ref(), &job.cancel).await;
            if findings.met() {
                session.take_screenshot().await;
            }
            findings
        };
        let findings = session.stopping_writes(watch).await;
        trust(session, findings.met() && findings.held().any(|it| matches!(it, Condition::Disappears(_)))).await?;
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
    if session.filter.has_failed(&shown) {
        return Err(cannot_tell(format!("{} could not be read", shown.split(['?', '#']).next().unwrap_or_default())));
    }
    match session.filter.take_failed_reads().first().filter(|_| rests_on_absence) {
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
        // Redirects are not followed, and one to a login would read as "not yet".
        Response { status: status @ 300..400, .. } if check.expect.conditions().any(reads_the_body) => {
            Err(cannot_tell(format!("the server answered {status}, a redirect")))
        }
        response => Ok(Some(response)),
    }
}

fn reads_the_body(condition: &Condition) -> bool {
    matches!(condition, Condition::Response(is) if is.status.is_none_or(|status| status.0 / 100 != 3)
        && (is.body_contains.is_some() || !is.json.is_empty()))
}
