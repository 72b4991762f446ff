//! How an effect ended, and the one place where that is decided.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::evidence::Response;
use crate::expect::{Condition, Findings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Confirmed,
    AlreadySatisfied,
    NotSent,
    Rejected,
    Contradicted,
    NotObserved,
    Ambiguous,
    OutcomeUnknown,
}

impl Outcome {
    /// Judges a write that was answered. `direct` says that no page stands between the caller and the answer.
    pub fn of(answer: &Response, findings: Option<&Findings>, direct: bool) -> Self {
        let met = findings.map(Findings::met);
        let foreseen = |findings: &Findings| findings.held().any(|condition| condition.names_status(answer.status));
        match answer.status {
            408 | 500.. | ..200 => Self::OutcomeUnknown,
            307 | 308 => Self::Ambiguous,
            400.. if met == Some(true) && findings.is_some_and(foreseen) => Self::Confirmed,
            400.. if met == Some(true) => Self::Ambiguous,
            400.. if findings.is_some_and(|findings| findings.held().any(Condition::shows_something)) => {
                Self::Ambiguous
            }
            400.. => Self::Contradicted,
            ..300 if answer.has_errors() => Self::Ambiguous,
            _ if met.unwrap_or(direct && answer.status < 300) => Self::Confirmed,
            _ => Self::NotObserved,
        }
    }

    /// Whether an answer with this status can lead to this outcome.
    pub fn fits(self, status: u16) -> bool {
        match status {
            408 | 500.. | ..200 => self == Self::OutcomeUnknown,
            307 | 308 => self == Self::Ambiguous,
            400.. => matches!(self, Self::Confirmed | Self::Ambiguous | Self::Contradicted),
            _ => matches!(self, Self::Confirmed | Self::Ambiguous | Self::NotObserved),
        }
    }

    /// Whether the outcome speaks of a write that was leased.
    pub fn follows_a_lease(self) -> bool {
        !matches!(self, Self::AlreadySatisfied | Self::NotSent | Self::Rejected)
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
