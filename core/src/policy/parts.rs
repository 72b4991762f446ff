//! What a policy is made of, and how each part is written.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::capability::{Pattern, UrlPattern, glob};
use crate::{Error, Result, text};

const NAMESPACES: [&str; 6] = ["http", "ws", "graphql", "desktop", "app", "mcp"];

/// From the loosest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Read,
    Stage,
    Allow,
    Approve,
    Deny,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, with = "String")]
pub struct Rule {
    pub decision: Decision,
    pub pattern: Pattern,
}

impl TryFrom<String> for Rule {
    type Error = Error;

    fn try_from(source: String) -> Result<Self> {
        let refuse = |why: String| {
            let hint = "Write DECISION namespace:action:scope, such as 'read http:POST:https://shop.example/login*'.";
            Error::new("bad_rule", format!("the rule {}: {why}", text::quote(&text::clip(&source))), hint)
        };
        let (decision, pattern) = source.trim().split_once(' ').ok_or_else(|| refuse("it needs two parts".into()))?;
        let decision: Decision = serde_json::from_value(decision.into()).map_err(|why| refuse(why.to_string()))?;
        let namespace = pattern.trim().split(':').next().unwrap_or_default().to_ascii_lowercase();
        let pattern = Pattern::try_from(pattern.trim().to_owned()).map_err(|error| refuse(error.message))?;
        if namespace == "form" && decision > Decision::Stage {
            return Err(refuse("a rule for a form can only be `read` or `stage`".into()));
        }
        if namespace != "form" && !NAMESPACES.iter().any(|known| glob(&namespace, known)) {
            return Err(refuse(format!("the namespace is none of {}", NAMESPACES.join(", "))));
        }
        Ok(Self { decision, pattern })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.decision, self.pattern)
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

/// A site that agents work on: a URL, a host glob, or `public`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, with = "String")]
pub struct Origin {
    source: String,
    pattern: UrlPattern,
}

impl Origin {
    pub(super) fn matches(&self, url: &Url) -> bool {
        self.pattern.matches_origin(url)
    }

    /// Whether it matches with no `*` in the host, which is what opens a private address.
    pub(super) fn names(&self, url: &Url) -> bool {
        self.pattern.names_host() && self.matches(url)
    }
}

impl TryFrom<String> for Origin {
    type Error = Error;

    fn try_from(source: String) -> Result<Self> {
        // What is kept must read back as itself, or its record would not be deterministic.
        let source = source.trim_start().trim_end_matches(|c: char| c == '/' || c.is_whitespace());
        let pattern = UrlPattern::parse(if source == "public" { "*" } else { source })
            .filter(|pattern| matches!(pattern.path.as_deref(), None | Some("*")))
            .filter(|_| !source.contains(|c| text::is_invisible(c) || c == '?' || c == '#'));
        let pattern = pattern.ok_or_else(|| {
            let hint = "Give a URL with no path (https://shop.example), a host glob (*.shop.example), or `public`.";
            Error::new("bad_origin", format!("{} is not an origin", text::quote(&text::clip(source))), hint)
        })?;
        Ok(Self { source: source.into(), pattern })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.source
    }
}

/// One key of a person who may sign. A person may have several.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Approver {
    pub name: String,
    /// An OpenSSH public key, without its comment, or a passkey.
    pub key: String,
}
