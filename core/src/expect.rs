//! What success looks like.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::capability::glob;
use crate::document::Document;
use crate::evidence::Response;
use crate::node::{Node, State, fold};
use crate::step::{Target, Typed};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub all: Vec<Condition>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub any: Vec<Condition>,
    /// Default 10,000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within_ms: Option<Typed<u32>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Response(ResponseIs),
    /// Absent before the write, and there after it.
    Appears(Target),
    /// There before the write, and absent after it.
    Disappears(Target),
    State(StateIs),
    /// A glob for the page's URL or, if it starts with `/`, for its path.
    Url(String),
}

/// The answer to the effect's write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResponseIs {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Typed<u16>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body_contains: Option<String>,
    /// JSON Pointers, each with the value that must be there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub json: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StateIs {
    pub target: Target,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checked: Option<Typed<bool>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disabled: Option<Typed<bool>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selected: Option<Typed<bool>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expanded: Option<Typed<bool>>,
}

impl Expect {
    pub const DEFAULT_WAIT: Duration = Duration::from_secs(10);

    pub fn within(&self) -> Duration {
        self.within_ms.map_or(Self::DEFAULT_WAIT, |ms| Duration::from_millis(ms.0.into()))
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.all.iter().chain(&self.any)
    }
}

impl Condition {
    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Appears(target) | Self::Disappears(target) | Self::State(StateIs { target, .. }) => Some(target),
            Self::Response(_) | Self::Url(_) => None,
        }
    }

    pub fn needs_a_page(&self) -> bool {
        !matches!(self, Self::Response(_))
    }

    pub(crate) fn names_status(&self, status: u16) -> bool {
        matches!(self, Self::Response(response) if response.status == Some(Typed(status)))
    }

    /// An error page also makes things disappear and changes the URL; only this shows success.
    pub(crate) fn shows_something(&self) -> bool {
        matches!(self, Self::Appears(_))
    }
}

impl ResponseIs {
    pub fn holds(&self, response: &Response) -> bool {
        let json_holds = || {
            let Ok(body) = Document::from_json(&response.body) else { return false };
            self.json.iter().all(|(pointer, wanted)| {
                body.pointer(pointer).zip(Document::from_json(wanted).ok()).is_some_and(|(a, b)| a.means(&b))
            })
        };
        self.status.is_none_or(|status| status.0 == response.status)
            && self.body_contains.as_ref().is_none_or(|text| response.body.contains(text))
            && (self.json.is_empty() || json_holds())
    }
}

impl StateIs {
    pub fn holds(&self, node: &Node) -> bool {
        let states = [
            (self.checked, State::Checked),
            (self.disabled, State::Disabled),
            (self.selected, State::Selected),
            (self.expanded, State::Expanded),
        ];
        states.into_iter().all(|(wanted, state)| wanted.is_none_or(|Typed(wanted)| node.is(state) == wanted))
            && self.value.as_ref().is_none_or(|value| {
                !node.is(State::Opaque) && fold(node.value.as_deref().unwrap_or_default()) == fold(value)
            })
    }
}

pub fn url_holds(pattern: &str, url: &str) -> bool {
    let Ok(parsed) = url::Url::parse(url) else { return false };
    let from = if pattern.starts_with('/') { url::Position::BeforePath } else { url::Position::BeforeScheme };
    [url::Position::AfterPath, url::Position::AfterQuery, url::Position::AfterFragment]
        .into_iter()
        .any(|to| glob(pattern, &parsed[from..to]))
}

/// Which of an `expect`'s conditions held, in the order of [`Expect::conditions`].
pub struct Findings<'a> {
    pub expect: &'a Expect,
    pub holds: Vec<bool>,
}

impl Findings<'_> {
    pub fn met(&self) -> bool {
        let (all, any) = self.holds.split_at(self.expect.all.len());
        !all.contains(&false) && (any.is_empty() || any.contains(&true))
    }

    pub fn held(&self) -> impl Iterator<Item = &Condition> {
        self.with(true)
    }

    pub fn failed(&self) -> impl Iterator<Item = &Condition> {
        self.with(false)
    }

    fn with(&self, result: bool) -> impl Iterator<Item = &Condition> {
        self.expect.conditions().zip(&self.holds).filter(move |(_, holds)| **holds == result).map(|found| found.0)
    }
}
