//! The step grammar: what an effect does, and to which element.

mod check;
pub mod desktop;
mod encoding;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::template::Template;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Step", tag = "action", rename_all = "snake_case", deny_unknown_fields)]
#[schemars(transform = encoding::admit_desktop_steps)]
pub enum Step {
    Open {
        url: Template,
    },
    Click {
        target: Target,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        dialog: Option<Dialog>,
    },
    Fill {
        target: Target,
        value: Template,
    },
    /// Picks an option by its label or value.
    Select {
        target: Target,
        value: Template,
    },
    Check {
        target: Target,
    },
    Uncheck {
        target: Target,
    },
    /// A key or chord such as `Enter` or `Control+a`, on the target or on whatever has the focus.
    Press {
        key: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
    },
    Upload {
        target: Target,
        file: String,
    },
    Hover {
        target: Target,
    },
    /// Brings the target into view, then turns the wheel by `x` and `y` pixels.
    Scroll {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        x: Option<Typed<i32>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        y: Option<Typed<i32>>,
    },
    Drag {
        target: Target,
        to: Target,
    },
    /// Waits `ms`, or until the target is there (for at most `ms`).
    Wait {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ms: Option<Typed<u32>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
    },
    Screenshot {},
    Http(HttpStep),
    Call(CallStep),
    #[serde(skip)]
    Desktop(Box<desktop::DesktopStep>),
}

macro_rules! target_of {
    ($step:expr, $borrow:ident) => {
        match $step {
            Step::Click { target, .. }
            | Step::Fill { target, .. }
            | Step::Select { target, .. }
            | Step::Check { target }
            | Step::Uncheck { target }
            | Step::Upload { target, .. }
            | Step::Hover { target }
            | Step::Drag { target, .. } => Some(target),
            Step::Press { target, .. } | Step::Scroll { target, .. } | Step::Wait { target, .. } => target.$borrow(),
            Step::Open { .. } | Step::Screenshot {} | Step::Http(_) | Step::Call(_) | Step::Desktop(_) => None,
        }
    };
}

impl Step {
    /// Whether the step can cause a write, as waiting and looking cannot.
    pub fn acts(&self) -> bool {
        match self {
            Self::Desktop(step) => matches!(step.kind, desktop::Kind::Action(_)),
            step => !matches!(step, Self::Wait { .. } | Self::Screenshot {}),
        }
    }

    /// The element that it starts from.
    pub fn target(&self) -> Option<&Target> {
        target_of!(self, as_ref)
    }

    pub fn target_mut(&mut self) -> Option<&mut Target> {
        target_of!(self, as_mut)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpStep {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    pub url: Template,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Template>,
    /// Any JSON value. It is kept as text, so that numbers leave as they were typed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<serde_json::Value>")]
    pub json: Option<Template>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<BTreeMap<String, Template>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Template>,
}

/// Calls an export of a resident app.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallStep {
    pub app: String,
    pub export: String,
    /// Any JSON value, kept as text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<serde_json::Value>")]
    pub input: Option<Template>,
}

impl HttpStep {
    /// Unless the step says otherwise: POST with a body, GET without.
    pub fn method(&self) -> String {
        let has_body = self.json.is_some() || self.form.is_some() || self.body.is_some();
        self.method.as_deref().unwrap_or(if has_body { "POST" } else { "GET" }).to_ascii_uppercase()
    }
}

/// How to answer a `confirm` or `prompt` that a click opens. The default is to accept: the gate guards the write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dialog {
    Accept,
    Dismiss,
}

/// Describes exactly one element.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name_contains: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<Box<Target>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub css: Option<String>,
    /// On the desktop, the app whose element it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    /// A short reference from an observation of the same surface.
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| std::fmt::Error)?)
    }
}

/// A number or a boolean. Effect files hand over every scalar as the text that was typed, so it is parsed here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(inline)]
pub struct Typed<T>(pub T);

impl<T: std::fmt::Display> Serialize for Typed<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: std::str::FromStr<Err: std::fmt::Display>> Deserialize<'de> for Typed<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map(Self).map_err(|why| serde::de::Error::custom(format!("cannot use {text:?} here: {why}")))
    }
}
