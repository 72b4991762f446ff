//! Desktop effects in the ledger's lifecycle. There is no wire, so the request is the steps themselves.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use sendonce_core::evidence::{Rehearsal, Report};
use sendonce_core::policy::Decision;
use sendonce_core::spec::Spec;
use sendonce_core::{Error, Result};
use sendonce_desktop::{Desk, Done, Lease, Memory, Plan, Run};
use sendonce_ledger::{Actuator, Attempt, Dispatch, Ending, Job, Rehearsed};
use tokio::runtime::Handle;

use super::{at_the_desk, may_read_app, terms};
use crate::host::Host;

pub struct OnDesktop(pub Arc<Host>);

impl Actuator for OnDesktop {
    fn rehearse<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Rehearsed, Ending>> {
        async { Ok(Rehearsed { rehearsal: self.read(job).await?, screenshots: Vec::new() }) }.boxed()
    }

    fn commit<'a>(&'a self, job: &'a Job, attempt: &'a Attempt) -> BoxFuture<'a, Ending> {
        async { self.perform(job, attempt).await.map_or_else(Ending::from, ending) }.boxed()
    }
}

impl OnDesktop {
    async fn read(&self, job: &Job) -> Result<Rehearsal> {
        let (terms, spec) = (terms(&self.0, &job.cancel)?, job.spec.clone());
        let is_at_the_desk = job.ledger.effect(&spec.id)?.asked_by.starts_with("cli:");
        at_the_desk(move |desk| {
            let plan = plan(desk, &spec)?;
            let request = plan.request();
            if terms.policy.decide(&request)?.decision == Decision::Approve {
                let may_read = is_at_the_desk || may_read_app(&terms, &request.scope).is_ok();
                Run::new(desk, &plan, &terms, Memory::default()).look(may_read)?;
            }
            Ok(Rehearsal::new(spec.purpose, request))
        })
        .await
    }

    async fn perform(&self, job: &Job, attempt: &Attempt) -> Result<Done> {
        let (terms, spec, attempt) = (terms(&self.0, &job.cancel)?, job.spec.clone(), attempt.clone());
        at_the_desk(move |desk| {
            let plan = plan(desk, &spec)?;
            if let Some(difference) = attempt.rehearsal().difference(&plan.request()) {
                return Err(Error { hint: "Name the app in the steps, and run it again.".into(), ..difference.into() });
            }
            Ok(Run::new(desk, &plan, &terms, Memory::default()).perform(Some(&Leasing { attempt, plan: &plan })))
        })
        .await
    }
}

fn plan(desk: &mut Desk, spec: &Spec) -> Result<Plan> {
    let Spec { id, purpose, steps, expect, compute, .. } = spec.clone();
    if *spec != (Spec { expect, compute, ..Spec::new(id, purpose, steps) }) {
        let hint = "Keep only id, purpose, steps and expect. A verifier can check something first.";
        return Err(Error::new("bad_effect", "the effect has a key that only the web has a use for", hint));
    }
    Plan::new(desk, &spec.steps, spec.expect.as_ref(), None)
}

fn ending(Done { outcome, error, result, screenshots, .. }: Done) -> Ending {
    match error {
        Some(error) if !outcome.follows_a_lease() => error.into(),
        error => {
            let report = Report { result: result.map(|result| result.to_string()), error, ..Report::default() };
            Ending { outcome, report, screenshots }
        }
    }
}

struct Leasing<'a> {
    attempt: Attempt,
    plan: &'a Plan,
}

impl Lease for Leasing<'_> {
    fn take(&self) -> Result<Dispatch> {
        Handle::current().block_on(self.attempt.lease(&self.plan.request()))
    }

    fn reach(&self, step: u32) -> Result<()> {
        Handle::current().block_on(self.attempt.reach(step))
    }
}
