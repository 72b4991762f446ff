//! What the host saw: the content of rehearsal and outcome records.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::capability::Pattern;
use crate::request::{Difference, Field, Request};

/// Everything that an approver signs for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rehearsal {
    pub purpose: String,
    pub request: Request,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vary: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub follow_ups: Vec<Pattern>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traffic: Vec<Passage>,
    /// The writes that prepare it, such as a wizard's earlier pages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Request>,
    /// Under `vary: auto`, what the varying fields were in the other rehearsal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seen_too: Vec<Field>,
    /// What else the host vouches for, such as the state that computed the request.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub facts: BTreeMap<String, String>,
}

impl Rehearsal {
    pub fn new(purpose: String, request: Request) -> Self {
        Self {
            purpose,
            request,
            vary: Vec::new(),
            follow_ups: Vec::new(),
            traffic: Vec::new(),
            stages: Vec::new(),
            seen_too: Vec::new(),
            facts: BTreeMap::new(),
        }
    }

    /// The first way in which `sent` is not the rehearsed request.
    pub fn difference(&self, sent: &Request) -> Option<Difference> {
        self.request.difference(sent, &self.vary)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response: Option<Response>,
    /// What a call or a procedure returned, as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traffic: Vec<Passage>,
}

/// A request other than the effect's own that was more than a plain read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Passage {
    pub capability: String,
    pub fate: Fate,
    /// Why it was stopped, or how it was answered.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Read,
    Staged,
    FollowUp,
    Stopped,
}

/// An answer with its cookies and secrets taken out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Response {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

impl Response {
    /// The most of a body that is recorded.
    pub const KEPT: usize = 1 << 20;

    /// Whether the body is JSON with a non-empty `errors`, or a batch of answers of which one is.
    pub fn has_errors(&self) -> bool {
        use serde_json::Value;
        let failed = |answer: &Value| match &answer["errors"] {
            Value::Null | Value::Bool(false) => false,
            Value::Array(errors) => !errors.is_empty(),
            Value::Object(errors) => !errors.is_empty(),
            Value::String(error) => !error.is_empty(),
            other => other != 0,
        };
        self.body.contains("errors")
            && serde_json::from_str(self.body.trim_start_matches('\u{feff}'))
                .is_ok_and(|body: Value| failed(&body) || body.as_array().is_some_and(|all| all.iter().any(failed)))
    }

    pub fn for_the_record(mut self) -> Self {
        if let Some(end) = (Self::KEPT..self.body.len()).find(|&at| self.body.is_char_boundary(at)) {
            self.body.truncate(end);
            self.truncated = true;
        }
        self
    }
}
