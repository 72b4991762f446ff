//! Runs a procedure as one effect.

use std::time::Duration;

use schemars::JsonSchema;
use sendonce_core::document::Document;
use sendonce_core::expect::Expect;
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::policy::Decision;
use sendonce_core::spec::{Files, MAX_FILE, Parameters, Spec};
use sendonce_core::step::Step;
use sendonce_core::step::desktop::Mode;
use sendonce_core::{Error, Result};
use sendonce_desktop::{Desk, Done, Memory, Plan, Procedure, find_procedure};
use sendonce_ledger::{EffectView, Submission};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{at_the_desk, terms};
use crate::files;
use crate::host::Call;
use crate::ops::effect::{await_approver, document, parameters};
use crate::ops::operation;

pub const USER_ACTION: &str = "E_USER_ACTION_REQUIRED";

/// Runs a desktop procedure once it is approved or allowed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// A name from `desktop.procedures`, a procedure, or the text of its file.
    #[schemars(with = "Value")]
    pub procedure: Box<RawValue>,
    /// Values for `${name}`.
    #[serde(default)]
    #[schemars(with = "Option<Parameters>")]
    pub params: Option<Box<RawValue>>,
    /// With one, it runs once however often it is asked for.
    pub id: Option<EffectId>,
    pub verify_mode: Option<Mode>,
    /// The user has done what the procedure's prompt asks.
    #[serde(default)]
    pub user_action_confirmed: bool,
    /// How long to wait for an approver.
    #[serde(default)]
    pub wait_ms: u64,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Ran {
    /// Null while it waits for an approver.
    pub outcome: Option<Outcome>,
    pub result: Option<Value>,
    pub error: Option<Error>,
    /// Null where the policy lets it pass as a read.
    pub effect: Option<EffectView>,
}

impl From<EffectView> for Ran {
    fn from(effect: EffectView) -> Self {
        let result = effect.result.as_ref().and_then(|result| serde_json::from_str(result.get()).ok());
        Self { outcome: effect.outcome, result, error: effect.error.clone(), effect: Some(effect) }
    }
}

impl From<&Done> for Ran {
    fn from(done: &Done) -> Self {
        Self { outcome: Some(done.outcome), result: done.result.clone(), error: done.error.clone(), effect: None }
    }
}

operation!(Run, "desktop.run", Agents, async |this, call| -> Ran {
    let source = match document(&this.procedure)? {
        Document::Bare(name) | Document::Text(name) => {
            Document::parse(&files::read_text(&find_procedure(&name)?, MAX_FILE)?)?
        }
        source => source,
    };
    let strict = std::env::var("CASE_SDK_VERIFY_MODE").is_ok_and(|mode| mode == "hard").then_some(Mode::Hard);
    let procedure = Procedure::read(&source, &parameters(this.params.as_deref())?, this.verify_mode.or(strict))?;
    let id = this.id.or(procedure.id.clone());
    let known = id.as_ref().map(|id| call.host.ledger.find(id)).transpose()?.flatten();
    if let Some(prompt) =
        procedure.prompt().filter(|_| !this.user_action_confirmed && !known.is_some_and(|it| it.is_closed()))
    {
        let hint = "Once the user has done that, run it again with --yes, or with user_action_confirmed.";
        return Err(Error::new(USER_ACTION, prompt, hint));
    }
    let Procedure { description: purpose, steps, expect, .. } = procedure;
    Wanted { id, purpose, steps, expect }.carry_out(call, this.wait_ms).await
});

/// Steps for the desktop, which may have no id yet.
pub struct Wanted {
    pub id: Option<EffectId>,
    pub purpose: String,
    pub steps: Vec<Step>,
    pub expect: Option<Expect>,
}

impl Wanted {
    pub async fn carry_out(self, call: &Call, wait_ms: u64) -> Result<Ran> {
        let (Self { id, purpose, steps, expect }, ledger) = (self, &call.host.ledger);
        let spec = match id {
            Some(id) => Spec { expect, ..Spec::new(id, purpose, steps) },
            None => {
                let given = (steps.clone(), expect.clone());
                let plan = at_the_desk(move |desk| Plan::new(desk, &given.0, given.1.as_ref(), None)).await?;
                let (request, terms) = (plan.request(), terms(&call.host, &call.cancel)?);
                if !plan.acts() && terms.policy.decide(&request)?.decision == Decision::Read {
                    let read = move |desk: &mut Desk| {
                        Ok(sendonce_desktop::Run::new(desk, &plan, &terms, Memory::default()).perform(None))
                    };
                    return Ok(Ran::from(&at_the_desk(read).await?));
                }
                let id = ledger.id_for(&request, "desktop")?;
                // An equal one that is granted or unknown is this one, whatever it gave as its purpose.
                match ledger.find(&id)?.filter(|effect| effect.is_closed() || !effect.grants.is_empty()) {
                    Some(_) => ledger.spec(&id)?,
                    None => Spec { expect, ..Spec::new(id, purpose, steps) },
                }
            }
        };
        let submission = Submission { spec, files: Files::new(), asked_by: call.caller.clone() };
        let (id, actuator) = (&submission.spec.id, super::actuator::OnDesktop(call.host.clone()));
        ledger.run(&submission, &actuator, &call.cancel).await?;
        if await_approver(call, id, Duration::from_millis(wait_ms)).await? {
            ledger.run(&submission, &actuator, &call.cancel).await?;
        }
        ledger.show(id).map(Ran::from)
    }
}

/// Takes the mouse and keyboard from the procedure that has them.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revoke {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Revoked {
    /// Whether one had them.
    pub revoked: bool,
}

impl Revoke {
    pub async fn now() -> Result<Revoked> {
        at_the_desk(Desk::revoke).await.map(|revoked| Revoked { revoked })
    }
}

operation!(Revoke, "desktop.revoke", Agents, async |_, _call| -> Revoked { Revoke::now().await });
