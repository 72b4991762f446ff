//! An act on a live page, as its caller sees it.

use std::sync::Arc;

use schemars::JsonSchema;
use sendonce_core::capability::Pattern;
use sendonce_core::expect::Expect;
use sendonce_core::id::{EffectId, Time};
use sendonce_core::node::Node;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::{Files, Spec};
use sendonce_core::step::Step;
use sendonce_core::{Error, Result};
use sendonce_ledger::{Ending, Ledger, cancelled};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Page;

/// Six held writes would use up a browser's connections to an `http` origin.
const MOST_HELD: usize = 4;

pub struct Act {
    /// For the effect, if there is one.
    pub id: Option<EffectId>,
    pub purpose: String,
    pub steps: Vec<Step>,
    pub expect: Option<Expect>,
    pub send: Option<Pattern>,
    pub follow_ups: Vec<String>,
    pub files: Files,
    pub asked_by: String,
    pub cancel: CancellationToken,
}

pub struct Acted {
    pub done: Vec<Done>,
    pub screenshots: Vec<Vec<u8>>,
    pub ended: Ended,
}

/// A step that was performed.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Done {
    /// Counts from 1.
    pub step: usize,
    /// The element that its target meant, as it was just before.
    pub target: Option<Node>,
    pub at: Time,
}

pub enum Ended {
    Effect(EffectId),
    NoWrite { outcome: Option<Outcome>, error: Option<Error> },
}

impl From<Error> for Ended {
    fn from(error: Error) -> Self {
        let Ending { outcome, report, .. } = error.into();
        Self::NoWrite { outcome: Some(outcome), error: report.error }
    }
}

impl From<Ended> for Acted {
    fn from(ended: Ended) -> Self {
        Self { done: Vec::new(), screenshots: Vec::new(), ended }
    }
}

impl Act {
    /// The effect, if this act has been sent or denied before. Then no step may run.
    pub async fn settled(&self, ledger: &Ledger) -> Result<Option<EffectId>> {
        let Some(id) = &self.id else { return Ok(None) };
        let Some(effect) = ledger.find(id)?.filter(|effect| effect.is_closed()) else { return Ok(None) };
        if ledger.spec(id)?.steps != self.steps {
            let hint = "Give these steps an id of their own. `effect.show` has the first one's result.";
            return Err(Error::new("id_conflict", format!("{id} was used for other steps"), hint));
        }
        if effect.ending.is_none() {
            ledger.claim(id, &self.cancel).await?;
        }
        Ok(Some(id.clone()))
    }

    /// Until a write is caught, an act with no id has a stand-in.
    pub(super) fn spec(&self) -> Result<Spec> {
        let id = self.id.clone().map_or_else(|| "live".parse(), Ok)?;
        Ok(Spec {
            expect: self.expect.clone(),
            send: self.send.clone(),
            follow_ups: self.follow_ups.clone(),
            held_by: Some("surface".into()),
            ..Spec::new(id, self.purpose.clone(), self.steps.clone())
        })
    }
}

impl Page {
    /// Performs the steps. A write from the last one that acts becomes an effect, and is sent now if it may be.
    pub async fn act(self: &Arc<Self>, act: Act) -> Result<Acted> {
        if act.steps.iter().any(|step| matches!(step, Step::Http(_) | Step::Call(_)) || step.is_on_the_desktop()) {
            return Err(Error::new(
                "bad_effect",
                "a page takes no `http`, `call` or desktop step",
                "To type on a page, use `fill`. The others go to `effect.run`.",
            ));
        }
        self.check_secrets(&act.steps)?;
        let cancel = act.cancel.clone();
        let Some(_alone) = cancel.run_until_cancelled(self.acting.lock()).await else {
            return Ok(Ended::from(cancelled()).into());
        };
        if let Some(id) = act.settled(&self.ledger).await? {
            return Ok(Ended::Effect(id).into());
        }
        let acted = match self.holding_for(&act) {
            Some(id) => Ended::Effect(id).into(),
            None => {
                self.make_room(&act).await?;
                // The task outlives this call, as the holder of the write.
                let (answer, answered) = oneshot::channel();
                tokio::spawn(self.clone().conduct(act.spec()?, act, answer));
                answered.await.map_err(|_| Error::new("internal", "the act was lost", "Report this."))?
            }
        };
        if let Ended::Effect(id) = &acted.ended {
            let sent = self.holds.advance(&self.ledger, id, &cancel).await;
            // A cancelled wait leaves the effect as it stands, and the answer says how that is.
            sent.or_else(|error| if error.code == "effect_busy" { Ok(()) } else { Err(error) })?;
        }
        Ok(acted)
    }

    /// A page keeps the secrets that it was opened with, and the policy may have withdrawn one since.
    fn check_secrets(&self, steps: &[Step]) -> Result<()> {
        let is_typed = steps.iter().any(|step| matches!(step, Step::Fill { value, .. } if value.has_secret()));
        if is_typed && self.ledger.shared()?.policy.secrets != self.opened_under.policy.secrets {
            let message = "the policy's secrets have changed since this page was opened";
            return Err(Error::new("policy_changed", message, "Open the page again."));
        }
        Ok(())
    }

    /// The effect, if this very act was the page's last input and its write is still held.
    fn holding_for(&self, act: &Act) -> Option<EffectId> {
        let held = self.holding().into_iter().rfind(|held| match &act.id {
            Some(id) => *id == held.id,
            None => held.input == self.inputs(),
        })?;
        let is_current = self.ledger.effect(&held.id).is_ok_and(|it| !it.is_closed() && it.rehearsed.is_some());
        (held.steps == act.steps && is_current && !self.has_left(&held)).then(|| held.id.clone())
    }

    async fn make_room(&self, act: &Act) -> Result<()> {
        let holding = self.holding();
        if matches!(act.steps.first(), Some(Step::Open { .. })) {
            holding.iter().for_each(|held| held.given_up.cancel());
            return Ok(());
        }
        if holding.len() >= MOST_HELD && act.steps.iter().any(Step::acts) {
            let hint = "Have one approved and commit it, or have one denied.";
            return Err(Error::new("too_many_held", format!("the page holds {MOST_HELD} writes"), hint).retryable());
        }
        self.responsive().await
    }
}
