//! Computed rehearsal: the effect's code runs in a throwaway fork, and the grant says which state gave its value.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use sendonce_core::id::RecordId;
use sendonce_core::spec::{Computation, Files};
use sendonce_core::{Error, Result, text};
use sendonce_ledger::{Actuator, Attempt, Ending, Job, Ledger, Reading, Rehearsed};
use sendonce_python::{Bounds, Process};

use super::live::unknown_checkpoint;
use super::revision::Name;
use super::{USUAL_TIME, custody, evaluated, session};
use crate::host::Host;

pub struct Computing {
    pub host: Arc<Host>,
    pub actuator: Box<dyn Actuator>,
}

/// The state that a computation runs on.
struct Source {
    process: Process,
    /// `checkpoint` or `revision`, and its id.
    pinned: (&'static str, RecordId),
    session: Option<Name>,
}

impl Actuator for Computing {
    fn rehearse<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Rehearsed, Ending>> {
        let Some(computation) = &job.spec.compute else { return self.actuator.rehearse(job) };
        async move {
            let facts = self.compute(job, computation).await?;
            let mut rehearsed = self.actuator.rehearse(job).await?;
            rehearsed.rehearsal.facts.extend(facts);
            Ok(rehearsed)
        }
        .boxed()
    }

    fn commit<'a>(&'a self, job: &'a Job, attempt: &'a Attempt) -> BoxFuture<'a, Ending> {
        if job.spec.compute.is_some()
            && let Err(error) = custody::require(&job.ledger, &job.spec.id)
        {
            return std::future::ready(error.into()).boxed();
        }
        self.actuator.commit(job, attempt)
    }

    fn check<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Option<Reading>> {
        self.actuator.check(job)
    }
}

impl Computing {
    async fn compute(&self, job: &Job, computation: &Computation) -> Result<BTreeMap<String, String>> {
        custody::require(&job.ledger, &job.spec.id)?;
        let Source { mut process, pinned: (kind, id), session } = self.source(job, computation).await?;
        let ran = process.run(&computation.code, &Files::new(), Bounds { time: USUAL_TIME, cancel: &job.cancel }).await;
        let failed = |error| Error { hint: "Fix `compute`, and run the effect again.".into(), ..error };
        let value = ran.and_then(evaluated).map_err(failed)?.value;
        if value.as_ref() != Some(&computation.value) {
            let got = value.map_or("no value".into(), |value| text::quote(&text::clip(&value)));
            let message = format!("the computation gives {got}, not {}", text::quote(&text::clip(&computation.value)));
            let hint = "`compute.value` is the repr of the last expression, so a string keeps its quotes.";
            return Err(Error::new("computation_differs", message, hint));
        }
        if let Some(name) = &session {
            job.ledger.note(&name.effects_topic(), "effect", &job.spec.id, &[])?;
        }
        let facts = [("code", computation.code.clone()), ("value", computation.value.clone()), (kind, id.to_string())];
        let facts = facts.into_iter().chain(session.map(|name| ("session", name.to_string())));
        Ok(facts.map(|(name, fact)| (format!("compute.{name}"), fact)).collect())
    }

    async fn source(&self, job: &Job, computation: &Computation) -> Result<Source> {
        let (mut live, ledger) = (self.host.machine.turn(&job.cancel).await?, &job.ledger);
        let session = live.session.clone();
        let Some(named) = &computation.checkpoint else {
            let process = live.throwaway(ledger).await?;
            let id = live.record(ledger, &ledger.effect(&job.spec.id)?.asked_by)?;
            return Ok(Source { process, pinned: ("checkpoint", id), session });
        };
        if let Ok(id) = named.parse()
            && let Some(kept) = live.kept(id)
        {
            return Ok(Source { process: kept.throwaway().await?, pinned: ("checkpoint", id), session });
        }
        let (name, id) = revision(ledger, named)?.ok_or_else(|| unknown_checkpoint(text::word(&text::clip(named))))?;
        let image = name.image(ledger, name.read(ledger, id)?.1);
        let blank = live.blank(ledger).await?;
        drop(live);
        let process = session::load(image, blank, &job.cancel).await?;
        Ok(Source { process, pinned: ("revision", id), session: Some(name) })
    }
}

/// The revision with this id, or the latest of the session with this name.
fn revision(ledger: &Ledger, named: &str) -> Result<Option<(Name, RecordId)>> {
    if let Ok(id) = named.parse() {
        for name in Name::all(ledger)? {
            if let Some(id) = name.find(ledger, id)? {
                return Ok(Some((name, id)));
            }
        }
    }
    let Ok(name) = named.parse::<Name>() else { return Ok(None) };
    Ok(name.ids(ledger)?.pop().map(|head| (name, head)))
}
