//! A rehearsal: the steps run for real, and every write is captured and stopped.

use std::time::Duration;

use sendonce_core::capability::{Capability, Fit, Pattern, Scope};
use sendonce_core::evidence::Rehearsal;
use sendonce_core::policy::Rule;
use sendonce_core::request::Request;
use sendonce_core::spec::{AUTO, Spec};
use sendonce_core::step::Step;
use sendonce_core::{Error, Result, vary};
use sendonce_ledger::{Ending, Job, Rehearsed, cancelled};
use tokio::sync::watch;

use super::approach::{Way, patience, split};
use super::early::how_to_pass;
use super::write::Captured;
use super::{Session, Web, check};

/// A script may start a second write a while after its first. A form that navigates leaves no page to do so.
pub const CALM_AFTER_FETCH: Duration = Duration::from_millis(500);
const CALM_AFTER_NAVIGATION: Duration = Duration::from_millis(50);
/// For pages that poll, and so are never calm.
pub const LONGEST_SETTLING: Duration = Duration::from_secs(3);
const MOST_CANDIDATES: usize = 20;

pub async fn rehearse(web: &Web, job: &Job) -> Result<Rehearsed, Ending> {
    check::beforehand(web, job).await?;
    if !job.spec.varies_automatically() {
        return once(web, job).await;
    }
    let first = once(&web.unwitnessed(), job).await?;
    let Rehearsed { rehearsal, screenshots } = once(web, job).await?;
    Ok(Rehearsed { rehearsal: vary::between(first.rehearsal, rehearsal, &job.spec.typed())?, screenshots })
}

async fn once(web: &Web, job: &Job) -> Result<Rehearsed, Ending> {
    let session = Session::for_steps(web, job)?;
    match job.cancel.run_until_cancelled(capture(&session, job)).await.unwrap_or_else(|| Err(cancelled())) {
        Ok(rehearsal) => {
            let screenshots = session.take_screenshots();
            session.leave().await;
            Ok(Rehearsed { rehearsal, screenshots })
        }
        Err(error) => Err(session.conclude(error.into()).await),
    }
}

async fn capture(session: &Session, Job { spec, files, .. }: &Job) -> Result<Rehearsal> {
    let (before, last, after) = split(&spec.steps)?;
    session.approach(Way { steps: before, towards: last.target(), files }, spec.login.as_ref()).await?;
    session.read_shows(spec).await?;
    // What earlier steps set going must be over, or it would count as the last one's.
    let settle = async {
        tokio::join!(session.quiet(Duration::from_millis(50), Duration::from_secs(1)), session.take_screenshot())
    };
    session.stopping_writes(settle).await;
    session.filter.take_refusal();
    session.filter.take_passed();

    let mut writes = Vec::<Captured>::new();
    let mut stages = None;
    let (found, mut calm) = watch::channel(None);
    let collect = async {
        loop {
            let write = session.write().await;
            let calm = if write.is_navigation() { CALM_AFTER_NAVIGATION } else { CALM_AFTER_FETCH };
            let passed = stages.is_none().then(|| session.filter.stages().passed.clone());
            let captured = write.capture(REHEARSED);
            if competes(spec, &captured.request) {
                stages = stages.take().or(passed);
                found.send_replace(Some(calm));
            }
            let is_new = writes.iter().all(|known| known.request.difference(&captured.request, &spec.vary).is_some());
            if is_new && writes.len() < MOST_CANDIDATES {
                writes.push(captured);
            }
        }
    };
    let act = async {
        let performed = session.perform(last, files).await;
        if performed.is_ok() && !matches!(last, Step::Http(_)) {
            tokio::select! {
                _ = calm.wait_for(Option::is_some) => {}
                () = session.quiet(patience(after), patience(after) + LONGEST_SETTLING) => {}
            }
        }
        let calm = calm.borrow().filter(|_| !matches!(last, Step::Http(_)));
        session.quiet(calm.unwrap_or_default(), calm.map_or(Duration::ZERO, |_| LONGEST_SETTLING)).await;
        performed
    };
    let performed = tokio::select! { performed = act => performed, never = collect => never };
    if let (Err(error), true) = (performed, writes.is_empty()) {
        return Err(session.blame(error).at(format!("step {}", before.len() + 1)));
    }

    let _ = session.save_profile().await;
    let refusal = session.filter.take_refusal().or_else(|| session.filter.take_passed().map(passed_instead));
    let only_reads = || {
        let hint = "End with the step that writes, such as one with `method: POST`. If this server acts on this read, add an `approve` rule for it.";
        matches!(last, Step::Http(_)).then(|| Error::new("no_write", "the last step is a read", hint))
    };
    let Captured { request, capability } = choose(spec, writes, refusal.or_else(only_reads))?;
    let own = capability.to_string();
    let mut traffic = session.filter.take_passages();
    traffic.retain(|passage| passage.capability != own || passage.detail != REHEARSED);
    let follow_ups = follow_ups(spec, &capability)?;
    let vary = spec.vary.iter().filter(|name| *name != AUTO).cloned().collect();
    Ok(Rehearsal {
        vary,
        stages: stages.unwrap_or_default(),
        follow_ups,
        traffic,
        ..Rehearsal::new(spec.purpose.clone(), request)
    })
}

const REHEARSED: &str = "in rehearsal";

/// Whether `send`, if there is one, picks this write.
pub fn competes(spec: &Spec, write: &Request) -> bool {
    let all = || write.all_capabilities().unwrap_or_default();
    spec.send.as_ref().is_none_or(|pattern| all().iter().any(|capability| pattern.matches(capability, Fit::Exact)))
}

pub fn choose(spec: &Spec, writes: Vec<Captured>, refusal: Option<Error>) -> Result<Captured> {
    let list =
        |writes: &[Captured]| writes.iter().map(|write| write.capability.to_string()).collect::<Vec<_>>().join(", ");
    let (mut picked, others): (Vec<_>, Vec<_>) = writes.into_iter().partition(|write| competes(spec, &write.request));
    if picked.iter().any(|write| follow_ups(spec, &write.capability).is_ok()) {
        picked.retain(|write| follow_ups(spec, &write.capability).is_ok());
    }
    match (&picked[..], &spec.send) {
        ([_], _) => Ok(picked.remove(0)),
        ([], Some(send)) if !others.is_empty() => {
            let message = format!("none of the last step's writes matches {send}: {}", list(&others));
            Err(Error::new("no_write", message, "Correct `send`."))
        }
        ([], _) => Err(refusal.unwrap_or_else(no_write)),
        ([first, rest @ ..], _) => {
            let twin = rest.iter().find(|other| other.request.same_endpoint(&first.request));
            let query = picked.iter().find(|write| write.capability.action == "query");
            let hint = match (query, twin.and_then(|twin| first.request.difference(&twin.request, &spec.vary))) {
                (Some(query), _) => how_to_pass(&query.capability.to_string()),
                (_, Some(difference)) => {
                    format!("Two differ in {}. If one is a retry of the other, name that in `vary`.", difference.what)
                }
                _ => format!("Pick one in the effect file, as in `send: {}`.", first.capability),
            };
            Err(Error::new(
                "ambiguous_write",
                format!("the last step causes {} writes: {}", picked.len(), list(&picked)),
                hint,
            ))
        }
    }
}

/// For a last step whose only request was let through.
fn passed_instead(rule: Rule) -> Error {
    let message = format!("the last step caused no write, but the rule `{rule}` let a request of it through");
    Error::new("no_write", message, "If that was the effect, it may have happened: look there, and narrow the rule.")
}

pub fn no_write() -> Error {
    let hint = "Make the step that writes the last one. For a page that writes late, end with a `wait` step.";
    Error::new("no_write", "the last step caused no write", hint)
}

/// The effect's follow-ups, given its own write.
pub fn follow_ups(spec: &Spec, own: &Capability) -> Result<Vec<Pattern>> {
    let Scope::Url(url) = &own.scope else { return Ok(Vec::new()) };
    let read = |source: &String| match Pattern::follow_up(source, &url.origin().ascii_serialization())? {
        pattern if pattern.matches(own, Fit::Segments) => {
            let message = format!("the follow-up {pattern} matches the effect's own write");
            Err(Error::new("bad_effect", message, "Remove it: that write is sent once."))
        }
        pattern => Ok(pattern),
    };
    spec.follow_ups.iter().map(read).collect()
}
