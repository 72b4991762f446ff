//! The policy of a ledger that has forgotten some of its past.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Decision, Policy};
use crate::id::Time;

/// The time between a backup and its restoring. An id that was sent then now looks new, so until a change of policy
/// lifts the hold, nothing leaves without a grant of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Hold {
    pub from: Time,
    pub to: Time,
}

impl Policy {
    /// Invitations and standing grants go, since they may have been used up meanwhile.
    pub fn restored(&self, backup: Time, now: Time) -> Self {
        let from = self.hold.map_or(backup, |earlier| earlier.from.min(backup));
        let mut next =
            Self { hold: Some(Hold { from, to: now }), invitations: Vec::new(), standing: Vec::new(), ..self.clone() };
        next.limits = self.limits.iter().filter(|limit| next.knows(&limit.approver)).cloned().collect();
        next
    }

    pub(super) fn held_back(&self, decision: Decision) -> Decision {
        if decision == Decision::Allow && self.hold.is_some() { Decision::Approve } else { decision }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "what was sent from {} to {} is not on record", self.from, self.to)
    }
}
