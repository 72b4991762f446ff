//! Procedures that a program gives a step at a time. Each action is an effect of its own.
//!
//! Every answer is noted. A run that stopped for an approver or a crash begins again from its first step, and gets the
//! noted answers until it is back where it was, so no step is repeated.

use schemars::JsonSchema;
use sendonce_core::document::Document;
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::{Parameters, read};
use sendonce_core::step::Step;
use sendonce_core::{Error, Result};
use sendonce_desktop::{Memory, Plan, Run, pin};
use sendonce_ledger::Ledger;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::run::Wanted;
use super::{Ran, at_the_desk, may_read, terms};
use crate::host::Call;
use crate::ops::operation;

const MOST_STEPS: usize = 10_000;

fn topic(name: &str) -> String {
    format!("desktop/{name}")
}

/// Begins a procedure that is given a step at a time, or goes back to an equal one that has not ended.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Begin {
    /// Any text that is the same for the same procedure and parameters.
    pub name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Begun {
    pub run: EffectId,
}

operation!(Begin, "desktop.begin", Agents, async |Begin { name }, call| -> Begun {
    let series = format!("steps-{:.12}", call.host.ledger.fingerprint(&name).to_string());
    Ok(Begun { run: format!("{series}.{}", call.host.ledger.notes(&topic(&series))?.len()).try_into()? })
});

/// Takes a procedure's next action, sensor or verifier.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Next {
    /// From `desktop.begin`, or an id of the caller's.
    pub run: EffectId,
    /// Counts from 1.
    pub number: usize,
    #[schemars(with = "serde_json::Map<String, Value>")]
    pub step: Box<RawValue>,
    #[serde(default)]
    pub purpose: String,
    /// How long to wait for an approver.
    #[serde(default)]
    pub wait_ms: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Taken {
    step: Option<Step>,
    /// As JSON, which may hold what a record cannot.
    ran: String,
    app: Option<String>,
    memory: Memory,
}

impl Taken {
    fn read(ledger: &Ledger, run: &EffectId, note: sendonce_core::id::RecordId) -> Result<Self> {
        ledger.read_note(&topic(run.as_str()), note)?.payloads.first().ok_or_else(|| damaged("it is empty"))?.decode()
    }

    fn ran(&self) -> Result<Ran> {
        serde_json::from_str(&self.ran).map_err(damaged)
    }
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::new("malformed", format!("a step's note cannot be read: {why}"), "Run it under a new id.")
}

impl Ran {
    /// Whether the procedure must stop here for now, rather than be told of a failure.
    pub fn halts(&self) -> bool {
        matches!(self.outcome, None | Some(Outcome::OutcomeUnknown))
            || self.error.as_ref().is_some_and(|it| it.code == "cancelled")
    }
}

operation!(Next, "desktop.step", Agents, async |this, call| -> Ran {
    // Only a secret's name means anything here: the program has filled in its own parameters.
    let source = this.step.get().replace("${", "${$}{").replace("${$}{secret:", "${secret:");
    this.take(&source, call).await
});

impl Next {
    pub async fn take(&self, source: &str, call: &Call) -> Result<Ran> {
        #[derive(Deserialize)]
        struct One {
            steps: [Step; 1],
        }
        let document = Document::Map(vec![("steps".into(), Document::List(vec![Document::from_json(source)?]))]);
        let (One { steps: [step] }, ledger) = (read(&document, &Parameters::new())?, &call.host.ledger);
        let notes = ledger.notes(&topic(self.run.as_str()))?;
        if !(1..=MOST_STEPS.min(notes.len() + 1)).contains(&self.number) {
            let message = format!("the next step is number {}, of at most {MOST_STEPS}", notes.len() + 1);
            return Err(Error::new("bad_params", message, "Number the steps from 1."));
        }
        if let Some(note) = notes.get(self.number - 1) {
            let taken = Taken::read(ledger, &self.run, *note)?;
            let message = format!("step {} of {} was another step before", self.number, self.run);
            let conflict = Error::new("id_conflict", message, "To start afresh, run it under a new id.");
            return if taken.step == Some(step) { taken.ran() } else { Err(conflict) };
        }
        let before = notes.last().map(|note| Taken::read(ledger, &self.run, *note)).transpose()?.unwrap_or_default();
        let (ran, after) = self.perform(step, before, call).await?;
        if !ran.halts() {
            let taken = Taken { ran: serde_json::to_string(&ran).map_err(damaged)?, ..after };
            ledger.note_after(&topic(self.run.as_str()), notes.last().copied(), "step", &taken, &[])?;
        }
        Ok(ran)
    }

    async fn perform(&self, step: Step, Taken { app, memory, .. }: Taken, call: &Call) -> Result<(Ran, Taken)> {
        let (steps, current) = (vec![step.clone()], app.clone());
        Step::check_all(&steps)?;
        let plan = at_the_desk(move |desk| Plan::new(desk, &steps, None, current)).await?;
        let after = Taken { step: Some(step.clone()), ran: String::new(), app: plan.current().map(Into::into), memory };
        if plan.acts() {
            let (id, steps) = (format!("{}.{}", self.run, self.number).try_into()?, pin(vec![step], plan.current())?);
            let ran = Wanted { id: Some(id), purpose: self.purpose.clone(), steps, expect: None }
                .carry_out(call, self.wait_ms)
                .await?;
            let app = if ran.outcome == Some(Outcome::Confirmed) { after.app } else { app };
            return Ok((ran, Taken { app, ..after }));
        }
        let (terms, memory) = (terms(&call.host, &call.cancel)?, after.memory.clone());
        if let Some(Err(error)) = plan.touches_anything().then(|| may_read(terms.policy.decide(&plan.request())?)) {
            return Ok((
                Ran { outcome: Some(Outcome::Rejected), result: None, error: Some(error), effect: None },
                after,
            ));
        }
        let done = at_the_desk(move |desk| Ok(Run::new(desk, &plan, &terms, memory).perform(None))).await?;
        Ok((Ran::from(&done), Taken { memory: done.memory, ..after }))
    }
}

/// Ends a procedure that was given a step at a time. It is confirmed only if every step was.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct End {
    pub run: EffectId,
}

operation!(End, "desktop.end", Agents, async |End { run }, call| -> Ran {
    let ledger = &call.host.ledger;
    let steps = ledger.notes(&topic(run.as_str()))?.into_iter().map(|note| Taken::read(ledger, &run, note)?.ran());
    let steps = steps.collect::<Result<Vec<_>>>()?;
    let has_acted = steps.iter().any(|ran| ran.effect.is_some() && ran.outcome.is_some_and(Outcome::follows_a_lease));
    let (outcome, error) = match steps.into_iter().find(|ran| ran.outcome != Some(Outcome::Confirmed)) {
        None => (Some(Outcome::Confirmed), None),
        Some(failed) => (if has_acted { Some(Outcome::NotObserved) } else { failed.outcome }, failed.error),
    };
    if let Some((series, number)) = run.as_str().rsplit_once('.').filter(|(series, _)| series.starts_with("steps-")) {
        let ended = ledger.notes(&topic(series))?;
        if number == ended.len().to_string() {
            ledger.note_after(&topic(series), ended.last().copied(), "ended", &outcome, &[])?;
        }
    }
    Ok(Ran { outcome, result: None, error, effect: None })
});
