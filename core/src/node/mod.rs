//! One node model and one target resolver, for every surface.

mod outline;
mod resolve;

use std::collections::BTreeSet;
use std::fmt;

pub use outline::{Difference, Entry, Observation, OutlinePage, difference, outline};
pub use resolve::{Candidate, canonical_role, check_target, exactly_one, matching, shows_secret};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many characters of a name or value one line of text shows.
const SHOWN: usize = 400;

/// An element as assistive technology sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    /// The same for as long as the element lives, and never given to another on that surface.
    #[serde(rename = "ref")]
    pub id: String,
    /// An ARIA role.
    pub role: String,
    /// The accessible name or, where there is none, the text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub states: BTreeSet<State>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Checked,
    Mixed,
    Pressed,
    Selected,
    Expanded,
    Collapsed,
    Disabled,
    Readonly,
    Required,
    Invalid,
    Focused,
    /// A password field, or one that was given a secret. It has no value.
    Opaque,
    /// A file input that is not shown, and takes an upload all the same.
    Hidden,
}

impl Node {
    pub fn is(&self, state: State) -> bool {
        self.states.contains(&state)
    }

    /// Whether a person operates it, rather than reads it.
    pub fn is_control(&self) -> bool {
        const CONTROLS: &str = "button checkbox combobox link listbox menuitem menuitemcheckbox menuitemradio option \
            radio searchbox slider spinbutton switch tab textbox treeitem";
        CONTROLS.split(' ').any(|role| role == self.role)
    }
}

/// One line, whatever the page put in the name: `checkbox "Gift wrap" checked [b7]`.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.role.escape_debug())?;
        if !self.name.is_empty() {
            write!(f, " {}", quote(&self.name))?;
        }
        if let Some(value) = self.value.as_ref().filter(|value| !value.is_empty()) {
            write!(f, " value={}", quote(value))?;
        }
        for state in &self.states {
            write!(f, " {}", format!("{state:?}").to_lowercase())?;
        }
        write!(f, " [{}]", self.id)
    }
}

/// Trims the text and makes each run of white space one space.
pub fn fold(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A page's text in double quotes, with no line break, control character or bidi mark left in it.
pub fn quote(text: &str) -> String {
    format!("\"{}\"", crate::text::clip_to(text, SHOWN).escape_debug().to_string().replace("\\'", "'"))
}
