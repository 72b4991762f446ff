//! Which ledger may send an effect that was computed from a session.
//!
//! An id is sent once for each ledger, so a handoff must leave each effect with one of the two. One that is approved or
//! sent stays. Any other goes with the session, and can come back with it.

use schemars::JsonSchema;
use sendonce_core::effect::Stage;
use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;
use serde::{Deserialize, Serialize};

use super::revision::Name;
use crate::ops::notes::contents;

/// An effect that was computed from a session.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Computed {
    pub id: EffectId,
    /// The ledger that has sent it, or may send it with no further approval.
    pub taken_by: Option<RecordId>,
    /// Set once an export has given it to the ledger that imports. The number puts its handoffs in order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handed_off: Option<u32>,
}

fn taken_topic(id: &EffectId) -> String {
    format!("elsewhere/{id}")
}

fn turns_topic(id: &EffectId) -> String {
    format!("custody/{id}")
}

fn taken_elsewhere(ledger: &Ledger, id: &EffectId) -> Result<Option<RecordId>> {
    Ok(contents(ledger, &taken_topic(id))?.pop_first())
}

/// An export makes it odd, and an import of a later turn even. So an old pack cannot bring an effect back.
fn turn(ledger: &Ledger, id: &EffectId) -> Result<u32> {
    Ok(contents(ledger, &turns_topic(id))?.pop_last().unwrap_or(0))
}

fn is_away(turn: &u32) -> bool {
    turn % 2 == 1
}

fn handed_off(id: &EffectId) -> Error {
    let hint = "Run it on the ledger that imported the session. To send another from here, give it a new id.";
    Error::new("handed_off", format!("{id} went with its session when that was exported"), hint)
}

/// Call it with the effect's claim.
pub fn require(ledger: &Ledger, id: &EffectId) -> Result<()> {
    if let Some(other) = taken_elsewhere(ledger, id)? {
        let message = format!("{id} was approved or sent on the ledger {other}, before the handoff");
        return Err(Error::new("taken_elsewhere", message, "Look it up there. To send another, give it a new id."));
    }
    if is_away(&turn(ledger, id)?) { Err(handed_off(id)) } else { Ok(()) }
}

impl Computed {
    fn of(ledger: &Ledger, id: EffectId) -> Result<Self> {
        let away = Some(turn(ledger, &id)?).filter(is_away);
        let here = ledger.find(&id)?.filter(|it| it.lease.is_some() || (it.may_commit() && away.is_none()));
        let taken_by = taken_elsewhere(ledger, &id)?.or(here.and(Some(ledger.shared()?.ledger)));
        Ok(Self { id, taken_by, handed_off: away.filter(|_| taken_by.is_none()) })
    }

    pub fn all(ledger: &Ledger, name: &Name) -> Result<Vec<Self>> {
        contents(ledger, &name.effects_topic())?.into_iter().map(|id| Self::of(ledger, id)).collect()
    }

    fn may_go(&self) -> bool {
        self.taken_by.is_none() && self.handed_off.is_none()
    }
}

/// Gives up the session's effects that nobody has taken, and says how each then stands.
pub fn give(ledger: &Ledger, name: &Name) -> Result<Vec<Computed>> {
    let mut effects = Computed::all(ledger, name)?;
    for effect in effects.iter_mut().filter(|effect| effect.may_go()) {
        let id = effect.id.clone();
        let busy = || Error::new("effect_busy", format!("{id} is being run"), "Export when it has ended.").retryable();
        // A commit that is past `require` has the claim until its lease is recorded.
        let claim = ledger.try_claim(&id)?.ok_or_else(busy)?;
        if Computed::of(ledger, id.clone())?.may_go() {
            ledger.note(&turns_topic(&id), "turn", &(turn(ledger, &id)? + 1), &[])?;
            if ledger.find(&id)?.is_some_and(|it| it.stage() == Stage::WaitingApproval) {
                claim.finish(handed_off(&id).into())?;
            }
        }
        *effect = Computed::of(ledger, id)?;
    }
    Ok(effects)
}

/// Takes in what another ledger's [`give`] said.
pub fn take(ledger: &Ledger, name: &Name, effects: &[Computed]) -> Result<()> {
    let (own, known) = (ledger.shared()?.ledger, contents::<EffectId>(ledger, &name.effects_topic())?);
    for Computed { id, taken_by, handed_off } in effects {
        if !known.contains(id) {
            ledger.note(&name.effects_topic(), "effect", id, &[])?;
        }
        if let Some(other) = taken_by.filter(|other| *other != own)
            && taken_elsewhere(ledger, id)?.is_none()
        {
            ledger.note(&taken_topic(id), "taken", &other, &[])?;
        }
        if let Some(theirs) = *handed_off
            && turn(ledger, id)? < theirs
        {
            ledger.note(&turns_topic(id), "turn", &theirs.saturating_add(1), &[])?;
        }
    }
    Ok(())
}
