//! An effect's state: the fold of its records.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::{Fingerprint, RecordId, Time};
use crate::outcome::Outcome;
use crate::policy::{Decision, Policy};
use crate::record::{Event, Stored};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Prepared,
    WaitingApproval,
    Approved,
    Sending,
    Finished,
    Sealed,
}

impl Stage {
    /// One word for how an effect stands: its outcome if it has one, and else this.
    pub fn or(self, outcome: Option<Outcome>) -> String {
        outcome.map_or_else(|| self.to_string(), |outcome| outcome.to_string())
    }
}

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effect {
    pub head: RecordId,
    pub updated: Time,
    pub asked_by: String,
    /// The record that holds its current content.
    pub prepared: RecordId,
    pub rehearsed: Option<Rehearsed>,
    pub grants: Vec<Grant>,
    /// Every statement that was ever accepted, with its signer.
    pub(crate) accepted: Vec<(String, Vec<u8>)>,
    pub lease: Option<Lease>,
    pub ending: Option<Ending>,
    pub finding: Option<Finding>,
    /// The record of its erasure.
    pub erased: Option<RecordId>,
    pub sealed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rehearsed {
    pub record: RecordId,
    pub policy: u32,
    pub decision: Decision,
    pub fingerprint: Fingerprint,
    pub follow_ups: u8,
    pub needs: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub approver: String,
    pub key: String,
    pub expires: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub at: Time,
    pub followed_up: Vec<u8>,
    /// The latest step that a send of many steps has begun.
    pub step: u32,
    /// The standing grant that it was taken under.
    pub standing: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub outcome: Outcome,
    pub receipt: RecordId,
    pub denied_by: Option<String>,
    /// The outcome and receipt that a check has replaced.
    pub before_check: Option<(Outcome, RecordId)>,
}

/// An approver's word. It stands beside the outcome, which says only what was observed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub by: String,
    pub happened: bool,
    pub record: RecordId,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "in {}'s word, it {}", self.by, if self.happened { "happened" } else { "did not happen" })
    }
}

impl Effect {
    /// The state after a record. Whether the record may follow is for [`crate::rules::apply`] to say.
    pub fn after(before: Option<Self>, Stored { id, record, .. }: &Stored) -> Self {
        let mut effect = before.unwrap_or_else(|| Self {
            head: *id,
            updated: record.at,
            asked_by: String::new(),
            prepared: *id,
            rehearsed: None,
            grants: Vec::new(),
            accepted: Vec::new(),
            lease: None,
            ending: None,
            finding: None,
            erased: None,
            sealed: false,
        });
        (effect.head, effect.updated, effect.sealed) = (*id, record.at, record.event == Event::Sealed);
        match &record.event {
            Event::Prepared { by } => {
                (effect.asked_by, effect.prepared) = (by.clone(), *id);
                (effect.rehearsed, effect.grants, effect.ending) = (None, Vec::new(), None);
            }
            &Event::Rehearsed { policy, decision, fingerprint, follow_ups, needs } => {
                effect.rehearsed = Some(Rehearsed { record: *id, policy, decision, fingerprint, follow_ups, needs });
                (effect.grants, effect.ending) = (Vec::new(), None);
            }
            Event::Granted { expires, signed, .. } => {
                effect.accepted.push((signed.approver.clone(), signed.hash.clone()));
                effect.grants.retain(|grant| grant.approver != signed.approver);
                effect.grants.push(Grant {
                    approver: signed.approver.clone(),
                    key: signed.key.clone(),
                    expires: *expires,
                });
                effect.ending = None;
            }
            Event::Denied { signed } => {
                let denied_by = Some(signed.approver.clone());
                effect.grants.clear();
                effect.ending =
                    Some(Ending { outcome: Outcome::Rejected, receipt: *id, denied_by, before_check: None });
            }
            Event::Leased { draw, .. } => {
                let standing = draw.as_ref().map(|draw| draw.standing.clone());
                // From here on, the grants are those that the write left under.
                effect.grants.retain(|grant| record.at < grant.expires && draw.is_none());
                (effect.lease, effect.ending) =
                    (Some(Lease { at: record.at, followed_up: Vec::new(), step: 0, standing }), None);
            }
            Event::FollowedUp { number, .. } => {
                effect.lease.iter_mut().for_each(|lease| lease.followed_up.push(*number))
            }
            Event::Reached { step } => effect.lease.iter_mut().for_each(|lease| lease.step = *step),
            Event::Finished { outcome, code, .. } => {
                effect.ending = Some(Ending { outcome: *outcome, receipt: *id, denied_by: None, before_check: None });
                match code.as_deref().filter(|_| effect.lease.is_none()) {
                    Some("grant_expired" | "grant_revoked" | "no_grant") => effect.grants.clear(),
                    Some("request_changed" | "policy_changed" | "policy_denied") => {
                        (effect.rehearsed, effect.grants) = (None, Vec::new());
                    }
                    _ => {}
                }
            }
            Event::Lost => {
                effect.grants.clear();
                effect.ending = Some(Ending {
                    outcome: Outcome::OutcomeUnknown,
                    receipt: *id,
                    denied_by: None,
                    before_check: None,
                });
            }
            Event::Settled => {
                let before_check = effect.ending.map(|ending| (ending.outcome, ending.receipt));
                effect.ending =
                    Some(Ending { outcome: Outcome::Confirmed, receipt: *id, denied_by: None, before_check });
            }
            Event::Attested { happened, signed } => {
                effect.finding = Some(Finding { by: signed.approver.clone(), happened: *happened, record: *id });
            }
            Event::Erased { .. } => {
                effect.erased = Some(*id);
                effect.ending.get_or_insert(Ending {
                    outcome: Outcome::NotSent,
                    receipt: *id,
                    denied_by: None,
                    before_check: None,
                });
            }
            // A seal, and records of the ledger or of a topic.
            _ => {}
        }
        effect
    }

    pub fn stage(&self) -> Stage {
        match self.rehearsed {
            _ if self.sealed => Stage::Sealed,
            _ if self.ending.is_some() => Stage::Finished,
            _ if self.lease.is_some() => Stage::Sending,
            _ if self.may_commit() => Stage::Approved,
            Some(_) => Stage::WaitingApproval,
            None => Stage::Prepared,
        }
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.ending.as_ref().map(|ending| ending.outcome)
    }

    /// Whether it was leased, denied, found done, lost or erased. Nothing more will ever be sent for it but follow-ups.
    pub fn is_closed(&self) -> bool {
        let is_final = |ending: &Ending| {
            ending.denied_by.is_some() || !matches!(ending.outcome, Outcome::NotSent | Outcome::Rejected)
        };
        self.lease.is_some() || self.erased.is_some() || self.ending.as_ref().is_some_and(is_final)
    }

    /// Whether a commit is worth trying. Taking the lease checks the rest.
    pub fn may_commit(&self) -> bool {
        !self.is_closed()
            && self.rehearsed.is_some_and(|it| it.decision == Decision::Allow || self.grants.len() >= it.needs.into())
    }

    /// Whether it was sent, and nothing seen since says if it worked.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.outcome(), Some(Outcome::OutcomeUnknown | Outcome::NotObserved | Outcome::Ambiguous))
    }

    pub fn live_grants(&self, now: Time, policy: &Policy) -> impl Iterator<Item = &Grant> {
        self.grants.iter().filter(move |grant| now < grant.expires && policy.approver_with(&grant.key).is_some())
    }
}
