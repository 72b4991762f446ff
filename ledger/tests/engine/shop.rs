//! An `http` effect, and an actuator that counts it instead of sending it.

use std::slice::from_ref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use sendonce_core::Result;
use sendonce_core::capture::{Author, capture};
use sendonce_core::document::Document;
use sendonce_core::evidence::{Rehearsal, Response};
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::signature::Namespace;
use sendonce_core::spec::Spec;
use sendonce_core::step::Step;
use sendonce_ledger::{Actuator, Attempt, Ending, Job, Ledger, Rehearsed, Submission};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::people::Person;

pub const GRANT: Duration = Duration::from_secs(3600);

pub fn payment(id: &str, url: &str) -> Submission {
    let step = json!({"action": "http", "method": "POST", "url": url, "json": {"invoice": id, "amount": "120.00"}});
    let effect = Document::from_json(&json!({"id": id, "purpose": "Pay an invoice", "steps": [step]}).to_string());
    let spec = Spec::from_document(&effect.unwrap(), &Default::default()).unwrap();
    Submission { spec, files: Default::default(), asked_by: "agent".into() }
}

pub fn approve(ledger: &Ledger, id: &EffectId, person: &Person) -> Result<()> {
    let text = ledger.statement(from_ref(id), GRANT)?;
    ledger.grant(from_ref(id), text.as_bytes(), &person.sign(Namespace::Grant, &text))
}

#[derive(Default)]
pub struct Shop {
    pub sends: AtomicUsize,
}

impl Shop {
    /// As a caller sees it: the answer comes once it is on disk.
    pub async fn run(&self, ledger: &Ledger, submission: &Submission) -> Result<Option<Outcome>> {
        ledger.run(submission, self, &CancellationToken::new()).await?;
        ledger.durable().await?;
        Ok(ledger.effect(&submission.spec.id)?.outcome())
    }
}

impl Actuator for Shop {
    fn rehearse<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Rehearsed, Ending>> {
        let Some(Step::Http(step)) = job.spec.steps.last() else { panic!("the shop takes only http steps") };
        let (url, body) = (step.url.plain().unwrap(), step.json.as_ref().unwrap().plain().unwrap());
        let headers = [("content-type", &b"application/json"[..])].into_iter();
        let request = capture("POST", &url.parse().unwrap(), headers, body.as_bytes(), Author::Step);
        let rehearsal = Rehearsal::new(job.spec.purpose.clone(), request);
        Box::pin(async { Ok(Rehearsed { rehearsal, screenshots: Vec::new() }) })
    }

    fn commit<'a>(&'a self, _: &'a Job, attempt: &'a Attempt) -> BoxFuture<'a, Ending> {
        Box::pin(async {
            if let Err(error) = attempt.lease(&attempt.rehearsal().request).await {
                return error.into();
            }
            self.sends.fetch_add(1, Ordering::Relaxed);
            let mut ending = Ending::new(Outcome::Confirmed, None);
            let headers = [("content-type".into(), "application/json".into())].into();
            ending.report.response =
                Some(Response { status: 200, headers, body: r#"{"paid":true}"#.into(), truncated: false });
            ending
        })
    }
}
