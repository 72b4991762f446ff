//! The record that each act leaves. It holds no value that a step typed.

use std::sync::Arc;

use schemars::JsonSchema;
use sendonce_actuators::live::{Act, Done};
use sendonce_core::expect::Expect;
use sendonce_core::id::{EffectId, RecordId, Time};
use sendonce_core::node::{Node, Observation};
use sendonce_core::outcome::Outcome;
use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;
use serde::{Deserialize, Serialize};

use super::act::{Answer, Verdict};
use super::registry::Open;
use super::topic_of;
use crate::ops::{notes, operation};

const KIND: &str = "act";
/// How many lines on each side of the last target are kept.
const NEIGHBOURS: usize = 5;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub asked_by: String,
    pub began: Time,
    pub before: Before,
    /// Each step's action, whether or not it was reached.
    pub actions: Vec<String>,
    pub done: Vec<Done>,
    pub boundary: Boundary,
    pub verification: Verification,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Before {
    pub url: String,
    /// Of the last outline that the surface gave, if it gave one.
    pub digest: Option<String>,
    /// That outline's lines around the last target.
    pub lines: Vec<String>,
}

/// How far a write had got when the act was answered. The effect's own records go on from there.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Boundary {
    pub effect: Option<EffectId>,
    /// Nothing left before this.
    pub leased: Option<Time>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    pub expect: Option<Expect>,
    pub outcome: Option<Outcome>,
    pub error: Option<Error>,
}

/// A receipt for an act that is under way.
pub struct Begun {
    receipt: Receipt,
    seen: Option<Arc<Observation>>,
}

impl Receipt {
    pub async fn begin(open: &Open, act: &Act, began: Time) -> Begun {
        let (digest, seen) = open.seen.lock().latest().unzip();
        let url = match open.surface.page() {
            Some(page) => page.context().url().await.ok(),
            None => seen.as_ref().map(|seen| seen.url.clone()),
        };
        let action = |step| Some(serde_json::to_value(step).ok()?.get("action")?.as_str()?.to_owned());
        let receipt = Self {
            asked_by: act.asked_by.clone(),
            began,
            before: Before { url: url.unwrap_or_default(), digest, lines: Vec::new() },
            actions: act.steps.iter().filter_map(action).collect(),
            done: Vec::new(),
            boundary: Boundary::default(),
            verification: Verification { expect: act.expect.clone(), outcome: None, error: None },
        };
        Begun { receipt, seen }
    }
}

impl Begun {
    pub fn record(self, open: &Open, done: Vec<Done>, answer: &Answer, ledger: &Ledger) -> Result<RecordId> {
        let Self { mut receipt, seen } = self;
        let target = done.iter().rev().find_map(|done| done.target.as_ref());
        receipt.before.lines = seen.zip(target).map(|(seen, target)| around(&seen, target)).unwrap_or_default();
        receipt.done = done;
        (receipt.verification.outcome, receipt.verification.error) = match &answer.result {
            Verdict::NoWrite { outcome, error } => (*outcome, error.clone()),
            Verdict::Effect(effect) => {
                let leased = ledger.effect(&effect.id)?.lease.map(|lease| lease.at);
                receipt.boundary = Boundary { effect: Some(effect.id.clone()), leased };
                (effect.outcome, effect.error.clone())
            }
        };
        ledger.note_about(&open.topic(), KIND, receipt.boundary.effect.as_slice(), &receipt, &[])
    }
}

fn around(seen: &Observation, target: &Node) -> Vec<String> {
    let Some(at) = seen.entries.iter().position(|entry| entry.node.id == target.id) else { return Vec::new() };
    let near = seen.entries.iter().take(at + NEIGHBOURS + 1).skip(at.saturating_sub(NEIGHBOURS));
    near.map(|entry| entry.node.to_string()).collect()
}

/// Lists the receipts of a surface's acts, oldest first, even after it is closed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipts {
    pub surface: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    pub receipts: Vec<Recorded>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Recorded {
    pub id: RecordId,
    #[serde(flatten)]
    pub receipt: Receipt,
}

operation!(Receipts, "surface.receipts", Operators, async |Receipts { surface }, call| -> Listed {
    let (topic, mut receipts) = (topic_of(&surface), Vec::new());
    for note in notes::all(&call.host.ledger, &topic)? {
        let note = note?;
        if note.kind == KIND {
            receipts.push(Recorded { id: note.id, receipt: notes::content(&note)? });
        }
    }
    Ok(Listed { receipts })
});
