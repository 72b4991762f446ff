//! Performs a plan. The lease is taken when the first action is ready to go, so whatever fails before that sent nothing.

mod act;
mod fill;
mod input;
mod locate;
mod process;
mod sense;
mod verify;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use sendonce_core::outcome::Outcome;
use sendonce_core::policy::Policy;
use sendonce_core::step::Step;
use sendonce_core::step::desktop::{Action, Kind, Return, Text};
use sendonce_core::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::process::finish;
use crate::Dispatch;
use crate::backend::{App, Control, unsupported};
use crate::desk::Desk;
use crate::plan::{Plan, Planned};
use crate::procedure::in_json;
use crate::sqlite::Snapshot;

const POLL: Duration = Duration::from_millis(25);
/// How long a step waits for its element, unless it has a `timeout`.
const ELEMENT_WAIT: Duration = Duration::from_secs(3);
const CONTROL_WAIT: Duration = Duration::from_secs(30);

/// Hides the host's secrets in a text.
pub type Redact = Box<dyn Fn(&str) -> String + Send>;

/// What a run may do.
pub struct Terms {
    pub policy: Policy,
    pub redact: Redact,
    pub is_cancelled: Box<dyn Fn() -> bool + Send>,
    /// No verifier reads in here, whatever the policy says.
    pub ledger: PathBuf,
}

pub trait Lease {
    fn take(&self) -> Result<Dispatch>;
    /// Records that this step is about to act.
    fn reach(&self, step: u32) -> Result<()>;
}

/// What steps leave for later ones.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Memory {
    saved: BTreeMap<String, String>,
    snapshots: BTreeMap<String, Snapshot>,
}

pub struct Done {
    pub outcome: Outcome,
    pub error: Option<Error>,
    /// The procedure's `return` or, with none, what the last sensor or verifier saw.
    pub result: Option<Value>,
    pub screenshots: Vec<Vec<u8>>,
    pub memory: Memory,
}

pub struct Run<'a> {
    desk: &'a mut Desk,
    plan: &'a Plan,
    terms: &'a Terms,
    lease: Option<&'a dyn Lease>,
    dispatch: Option<Dispatch>,
    control: Option<Box<dyn Control>>,
    /// The step under way, counting from 1, and the last that began to act.
    number: u32,
    reached: u32,
    /// The apps that were opened, by the name of their program.
    opened: BTreeMap<String, App>,
    verified: Vec<Value>,
    /// Whether each of `expect`'s targets was there before the last action.
    present: Vec<bool>,
    done: Done,
}

impl<'a> Run<'a> {
    pub fn new(desk: &'a mut Desk, plan: &'a Plan, terms: &'a Terms, memory: Memory) -> Self {
        let done = Done { outcome: Outcome::Confirmed, error: None, result: None, screenshots: Vec::new(), memory };
        let (lease, dispatch, control, opened, verified, present) = Default::default();
        Self { desk, plan, terms, lease, dispatch, control, number: 0, reached: 0, opened, verified, present, done }
    }

    /// With no lease to take, the first action fails.
    pub fn perform(mut self, lease: Option<&'a dyn Lease>) -> Done {
        self.lease = lease;
        let ended = self.steps();
        self.control = None;
        if let Err(error) = ended {
            self.done.outcome = match (&self.dispatch, &*error.code) {
                (None, _) => Outcome::NotSent,
                (_, "cancelled" | "control_lost") => Outcome::OutcomeUnknown,
                _ if self.reached == self.number => Outcome::OutcomeUnknown,
                (_, verify::FAILED) => Outcome::Contradicted,
                _ => Outcome::NotObserved,
            };
            self.done.error = Some(match self.reached {
                0 => error,
                step => Error {
                    hint: format!("It got as far as step {step}, and will not go on. {}", error.hint),
                    retryable: false,
                    ..error
                },
            });
            self.done.result =
                (!self.verified.is_empty()).then(|| serde_json::json!({ "verify_results": self.verified }));
        }
        self.done
    }

    fn steps(&mut self) -> Result<()> {
        let numbered = || self.plan.steps.iter().zip(1..);
        let at = |number: u32| move |error: Error| error.at(format!("step {number}"));
        numbered().try_for_each(|(planned, number)| self.check(planned).map_err(at(number)))?;
        if self.plan.steps.iter().any(Planned::is_physical) {
            let busy = || {
                Error::new(
                    "desktop_busy",
                    "another run has the mouse and keyboard",
                    "Wait, or end it with `sendonce revoke`.",
                )
            };
            self.control =
                Some(self.poll(CONTROL_WAIT, |run| run.desk.0.control()?.ok_or_else(|| busy().retryable()))?);
        }
        for (planned, number) in self.plan.steps.iter().zip(1..) {
            self.number = number;
            self.go_on().and_then(|()| self.step(planned)).map_err(at(number))?;
        }
        self.number += 1;
        // Steps that only read are an effect too, if the policy makes them one.
        if let (Some(lease), None) = (self.lease, &self.dispatch) {
            self.dispatch = Some(lease.take()?);
        }
        self.control = None;
        self.expect()
    }

    /// Whatever would stop a step, and can be known before the first one.
    fn check(&self, planned: &Planned) -> Result<()> {
        let text = match &planned.step {
            Step::Fill { value, .. } => Text::Known(value.clone()),
            Step::Desktop(step) => match (&step.kind, step.text()) {
                (Kind::Action(Action::MenuClick { script: Some(_), .. }), _) if !cfg!(target_os = "macos") => {
                    return Err(unsupported("AppleScript", "Give `menu_click` a path, as in path: [File, Save]."));
                }
                (_, Some(text)) => text.clone(),
                _ => return Ok(()),
            },
            _ => return Ok(()),
        };
        self.expand(&text, planned.scope(), str::to_owned).map(drop)
    }

    fn step(&mut self, planned: &Planned) -> Result<()> {
        let Step::Desktop(step) = &planned.step else { return self.targeted(planned) };
        match &step.kind {
            Kind::Action(action) => self.act(planned, action),
            Kind::Sensor(sensor) => self.sense(planned, sensor, step.common.save_as.as_ref()),
            Kind::Verify(verifier) => self.verify(planned, verifier, &step.common),
            Kind::Return(Return { r#return: json }) => {
                let refuse = |why| Error::new("bad_effect", format!("`return` is not JSON: {why}"), "Correct it.");
                let mut result: Value = serde_json::from_str(&self.expand(json, "", in_json)?).map_err(refuse)?;
                if let Some(keys) = result.as_object_mut() {
                    if let Some(success) = keys.get_mut("success").filter(|_| self.done.error.is_some()) {
                        *success = false.into();
                    }
                    keys.insert("verify_results".into(), self.verified.clone().into());
                }
                self.done.result = Some(result);
                Ok(())
            }
        }
    }

    /// Every action comes through here, with nothing left to do but act.
    fn begin(&mut self) -> Result<()> {
        let no_lease = || Error::new("not_an_effect", "a read cannot act", "Run it as a procedure.");
        let lease = self.lease.ok_or_else(no_lease)?;
        if !self.plan.steps[self.number as usize..].iter().any(|later| later.step.acts()) {
            self.note_what_is_present()?;
        }
        self.go_on()?;
        if self.dispatch.is_none() {
            self.dispatch = Some(lease.take()?);
        }
        lease.reach(self.number)?;
        self.reached = self.number;
        Ok(())
    }

    fn go_on(&mut self) -> Result<()> {
        if (self.terms.is_cancelled)() {
            return Err(Error::new("cancelled", "it was cancelled", "Look at the app before running it again."));
        }
        self.control.as_mut().map_or(Ok(()), |control| control.check())
    }

    fn pause(&mut self, length: Duration) -> Result<()> {
        let end = Instant::now() + length;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            std::thread::sleep(left.min(POLL));
            self.go_on()?;
        }
        Ok(())
    }

    /// Tries again for as long as the error says that it may pass.
    fn poll<T>(&mut self, limit: Duration, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let end = Instant::now() + limit;
        loop {
            match attempt(self) {
                Err(error) if error.retryable && Instant::now() < end => self.pause(POLL)?,
                ended => return ended,
            }
        }
    }
}

impl Planned {
    fn patience(&self) -> Option<Duration> {
        match &self.step {
            Step::Desktop(step) => step.common.timeout.map(|timeout| timeout.0.0),
            Step::Wait { ms, .. } => Some(Duration::from_millis(ms.map_or(10_000, |ms| ms.0).into())),
            _ => None,
        }
    }
}
