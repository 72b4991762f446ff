//! An effect as its caller describes it.

mod check;
mod read;
mod schema;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::check::check_profile_name;
pub(crate) use self::check::require;
pub use self::read::{Parameters, parameter_names, read};
pub use self::schema::schema;
use crate::Result;
use crate::capability::Pattern;
use crate::document::Document;
use crate::expect::Expect;
use crate::id::EffectId;
use crate::step::{Step, Target};

pub const AUTO: &str = "auto";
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
    /// Fields, headers or JSON Pointers whose value may differ from the rehearsal, or `auto` to find them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vary: Vec<String>,
    /// Tells, by reading, whether the effect has happened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    /// What the host reads just before the write, for the approver. It must be the same at commit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub shows: BTreeMap<String, Show>,
    /// A named set of cookies that is kept between runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub login: Option<Login>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compute: Option<Computation>,
    /// Set by the host for a write that was caught as it happened, and so cannot be run again from its steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub held_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// Steps that only read.
    pub steps: Vec<Step>,
    /// Here `appears` means present, and `response` is the answer to the last `http` step.
    pub expect: Expect,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a target, or {url, pointer}")]
pub enum Show {
    Json { url: String, pointer: String },
    Page(Target),
}

/// Steps that run when an opened page shows `when`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub when: Target,
    pub steps: Vec<Step>,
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
            check: None,
            shows: BTreeMap::new(),
            profile: None,
            login: None,
            compute: None,
            held_by: None,
        }
    }

    pub fn from_document(document: &Document, parameters: &Parameters) -> Result<Self> {
        let spec: Self = read(document, parameters)?;
        spec.check()?;
        Ok(spec)
    }

    pub fn varies_automatically(&self) -> bool {
        self.vary.iter().any(|name| name == AUTO)
    }

    /// What its steps type or choose.
    pub fn typed(&self) -> Vec<String> {
        let typed = |step: &Step| match step {
            Step::Fill { value, .. } | Step::Select { value, .. } => {
                Some(value.plain().unwrap_or_else(|_| value.clone().into()))
            }
            _ => None,
        };
        self.steps.iter().filter_map(typed).collect()
    }

    /// The steps of the effect, of its login and of its check.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        let (login, check) = (self.login.iter().flat_map(|it| &it.steps), self.check.iter().flat_map(|it| &it.steps));
        self.steps.iter().chain(login).chain(check)
    }

    pub fn all_steps_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        let (login, check) =
            (self.login.iter_mut().flat_map(|it| &mut it.steps), self.check.iter_mut().flat_map(|it| &mut it.steps));
        self.steps.iter_mut().chain(login).chain(check)
    }

    /// The names of the files that it uploads, sorted, each once.
    pub fn uploads(&self) -> std::collections::BTreeSet<&str> {
        self.steps
            .iter()
            .filter_map(|step| if let Step::Upload { file, .. } = step { Some(&**file) } else { None })
            .collect()
    }
}
