//! What the verifier tells an auditor.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Effects;
use crate::Error;
use crate::effect::{Effect, Finding, Lease, Stage};
use crate::id::{EffectId, RecordId, Time, TreeHash};
use crate::outcome::Outcome;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Verified,
    /// Nothing wrong was found, but something could not be checked.
    Incomplete,
    Rejected,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Verification {
    pub verdict: Verdict,
    pub effects: Effects,
    /// Why the verdict is not `verified`.
    pub findings: Vec<Error>,
    /// What follows from signatures and hashes alone.
    pub proved: Vec<String>,
    /// What rests on the host's signed word.
    pub asserted: Vec<String>,
    pub not_checked: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub restored: Vec<Restored>,
    pub checkpoint: Option<String>,
    /// The tree that the checkpoint signs.
    pub tree: Option<Tree>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tree {
    pub records: u64,
    pub root: TreeHash,
}

/// The ledger was put back from a backup, and knows nothing of the time between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Restored {
    pub backup: Time,
    pub at: Time,
}

impl std::fmt::Display for Restored {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { backup, at } = self;
        write!(f, "The ledger was restored at {at} from a backup of {backup}. What was sent between is not on record.")
    }
}

impl Verification {
    pub(super) fn find(&mut self, verdict: Verdict, finding: Error) {
        self.verdict = self.verdict.max(verdict);
        self.findings.push(finding);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EffectReport {
    pub id: EffectId,
    pub state: Stage,
    pub outcome: Option<Outcome>,
    pub receipt: Option<RecordId>,
    pub asked_by: String,
    /// What let the write leave, if it did.
    pub authority: Option<Authority>,
    pub approved_by: Vec<String>,
    pub sent_at: Option<Time>,
    /// The outcome that the effect had until its `check` confirmed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_check: Option<Outcome>,
    /// An approver's word, which is not an observation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finding: Option<Finding>,
    pub erased: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Authority {
    Signed,
    StandingGrant,
    AllowedByPolicy,
}

impl EffectReport {
    pub fn standing(&self) -> String {
        self.state.or(self.outcome)
    }

    /// What let it leave, in words.
    pub fn basis(&self) -> String {
        match self.authority {
            Some(Authority::Signed) => format!("signed by {}", self.approved_by.join(", ")),
            Some(Authority::StandingGrant) => "under a standing grant".into(),
            Some(Authority::AllowedByPolicy) => "allowed by policy".into(),
            None if self.outcome.is_some_and(Outcome::follows_a_lease) => "may have been sent since a backup".into(),
            None => "never sent".into(),
        }
    }

    pub fn of(id: &EffectId, effect: &Effect) -> Self {
        let authority = |lease: &Lease| match lease.standing {
            Some(_) => Authority::StandingGrant,
            None if effect.grants.is_empty() => Authority::AllowedByPolicy,
            None => Authority::Signed,
        };
        Self {
            id: id.clone(),
            state: effect.stage(),
            outcome: effect.outcome(),
            receipt: effect.ending.as_ref().map(|ending| ending.receipt),
            asked_by: effect.asked_by.clone(),
            authority: effect.lease.as_ref().map(authority),
            approved_by: effect.grants.iter().map(|grant| grant.approver.clone()).collect(),
            sent_at: effect.lease.as_ref().map(|lease| lease.at),
            before_check: effect.ending.as_ref().and_then(|ending| Some(ending.before_check?.0)),
            finding: effect.finding.clone(),
            erased: effect.erased.is_some(),
        }
    }
}
