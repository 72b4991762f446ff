//! An effect as its caller describes it.

mod check;
mod read;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::read::{Parameters, read};
use crate::Result;
use crate::capability::Pattern;
use crate::document::Document;
use crate::expect::Expect;
use crate::id::EffectId;
use crate::step::Step;

pub const MAX_FILE: usize = 8 << 20;
/// For all of an effect's uploads together.
pub const MAX_UPLOADS: usize = 100 << 20;

/// The bytes of each file that an `upload` step names.
pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The idempotency key: one id is sent at most once.
    pub id: EffectId,
    /// What the approver reads first.
    #[serde(default)]
    pub purpose: String,
    /// The effect's write is the one that the last step causes.
    pub steps: Vec<Step>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expect: Option<Expect>,
    /// Picks the effect's write where the last step causes several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub send: Option<Pattern>,
    /// Further writes that belong to the effect, each as `POST /path` or `http:POST:URL`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub follow_ups: Vec<String>,
    /// Fields, headers or JSON Pointers whose value may differ from the rehearsal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vary: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compute: Option<Computation>,
    /// Set by the host for a write that was caught as it happened, and so cannot be run again from its steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub held_by: Option<String>,
}

/// Python that a rehearsal runs in a throwaway fork, to show which state led to the request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Computation {
    pub code: String,
    /// The `repr` that the last expression must have.
    pub value: String,
    /// The checkpoint or revision to fork. The default is the machine as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<String>,
}

impl Spec {
    pub fn new(id: EffectId, purpose: String, steps: Vec<Step>) -> Self {
        Self {
            id,
            purpose,
            steps,
            expect: None,
            send: None,
            follow_ups: Vec::new(),
            vary: Vec::new(),
            compute: None,
            held_by: None,
        }
    }

    pub fn from_document(document: &Document, parameters: &Parameters) -> Result<Self> {
        let spec: Self = read(document, parameters)?;
        spec.check()?;
        Ok(spec)
    }

    /// The names of the files that it uploads, sorted, each once.
    pub fn uploads(&self) -> std::collections::BTreeSet<&str> {
        self.steps
            .iter()
            .filter_map(|step| if let Step::Upload { file, .. } = step { Some(&**file) } else { None })
            .collect()
    }
}
