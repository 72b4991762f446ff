//! Steps on the desktop: actions, sensors and verifiers.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Typed;
use crate::template::Template;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DesktopStep {
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(flatten)]
    pub common: Common,
}

/// The keys that steps of several kinds have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Common {
    /// The default is the app that the last step named or, before any did, the frontmost one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    /// The name under which later steps find a sensor's value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub save_as: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// How long to wait for an element, or for a verifier to hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Typed<Seconds>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Kind {
    Action(Action),
    Sensor(Sensor),
    Verify(Verifier),
    Return(Return),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    OpenApp {
        name: String,
    },
    ActivateApp {
        name: String,
        settle_ms: Option<Typed<u32>>,
    },
    AxPress {
        element_ref: ElementRef,
    },
    AxSetValue {
        element_ref: ElementRef,
        value: Text,
    },
    MenuClick {
        path: Option<Vec<String>>,
        script: Option<String>,
    },
    ClickRef {
        element_ref: ElementRef,
        button: Option<Button>,
        clicks: Option<Typed<u8>>,
    },
    Click {
        x: Pixel,
        y: Pixel,
        button: Option<Button>,
        clicks: Option<Typed<u8>>,
    },
    MouseDown {
        x: Pixel,
        y: Pixel,
        button: Option<Button>,
    },
    MouseUp {
        x: Pixel,
        y: Pixel,
        button: Option<Button>,
    },
    Drag {
        start_x: Pixel,
        start_y: Pixel,
        end_x: Pixel,
        end_y: Pixel,
        duration_ms: Option<Typed<u16>>,
        button: Option<Button>,
    },
    Scroll {
        clicks: Typed<i16>,
        x: Option<Pixel>,
        y: Option<Pixel>,
    },
    Type {
        text: Text,
        interval: Option<Typed<Seconds>>,
    },
    Hotkey {
        combo: Vec<String>,
    },
    FnKey {
        key: String,
    },
}

pub type Pixel = Typed<i16>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "sensor", rename_all = "snake_case", deny_unknown_fields)]
pub enum Sensor {
    WindowTitle {},
    AxValue { element_ref: ElementRef },
    Screenshot { region: Option<Region> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verify", deny_unknown_fields)]
pub enum Verifier {
    #[serde(rename = "ax.exists")]
    Exists { element_ref: ElementRef },
    #[serde(rename = "ax.absent")]
    Absent { element_ref: ElementRef },
    #[serde(rename = "ax.state")]
    State {
        element_ref: ElementRef,
        value: Option<Text>,
        checked: Option<Typed<bool>>,
        disabled: Option<Typed<bool>>,
        selected: Option<Typed<bool>>,
        expanded: Option<Typed<bool>>,
    },
    #[serde(rename = "file.exists")]
    FileExists { path: String },
    #[serde(rename = "file.contains")]
    FileContains { path: String, text: Text },
    #[serde(rename = "sqlite.snapshot")]
    Snapshot { path: String, r#as: Option<String> },
    #[serde(rename = "sqlite.delta")]
    Delta { table: String, baseline: Option<String>, min_delta: Option<Typed<i64>>, max_delta: Option<Typed<i64>> },
    #[serde(rename = "davinci.db_snapshot")]
    ProjectSnapshot {
        #[serde(alias = "baseline")]
        r#as: Option<String>,
        project_hint: Option<String>,
    },
    #[serde(rename = "davinci.db_delta")]
    ProjectDelta {
        field: String,
        baseline: Option<String>,
        min_delta: Option<Typed<i64>>,
        max_delta: Option<Typed<i64>>,
        project_hint: Option<String>,
    },
    #[serde(rename = "davinci.media_pool_name")]
    MediaPoolName {
        #[serde(alias = "clip_name")]
        name: String,
        project_hint: Option<String>,
    },
    #[serde(rename = "davinci.timeline_clips")]
    TimelineClips { limit: Option<Typed<u16>>, min_clips: Option<Typed<u16>>, project_hint: Option<String> },
}

/// A procedure's result, as the text of JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Return {
    pub r#return: Text,
}

/// Whether the steps go on after a verifier fails. Either way the effect is not confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Soft,
    Hard,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Button {
    #[default]
    Left,
    Middle,
    Right,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    pub x: Option<Pixel>,
    pub y: Option<Pixel>,
    pub width: Typed<u16>,
    pub height: Typed<u16>,
}

/// Describes exactly one element, in the terms of a `tree`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ElementRef {
    pub app: Option<String>,
    pub role: Option<String>,
    pub title: Option<String>,
    /// In any letter case.
    pub title_contains: Option<String>,
    pub value: Option<String>,
    /// From the app down, a child at a time.
    pub path: Option<Vec<Segment>>,
    /// The keys that hold what a sensor saved, and so are known only as the steps run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub later: BTreeMap<Describing, Text>,
}

/// A key of an [`ElementRef`] that may hold what a sensor saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Describing {
    Title,
    TitleContains,
    Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a path holds indexes, or objects with index, role, title or value")]
pub enum Segment {
    Index(Typed<usize>),
    Child { index: Option<Typed<usize>>, role: Option<String>, title: Option<String>, value: Option<String> },
}

/// Text that may hold what an earlier sensor saved, which is known only as the steps run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "text is expected")]
pub enum Text {
    Known(Template),
    Saved { saved: String },
    Joined(Vec<Text>),
}

impl Text {
    /// Its `Known` and `Saved` parts, in order.
    pub fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Joined(parts) => parts.iter().flat_map(Self::parts).collect(),
            part => vec![part],
        }
    }

    pub fn has_secret(&self) -> bool {
        self.parts().iter().any(|part| matches!(part, Self::Known(template) if template.has_secret()))
    }
}

/// Up to ten minutes, written as a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seconds(pub Duration);

impl std::str::FromStr for Seconds {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let seconds = text.parse().ok().filter(|seconds: &f64| (0.0..=600.0).contains(seconds));
        let millis = seconds.ok_or("give seconds, from 0 to 600")? * 1000.0;
        Ok(Self(Duration::from_millis(millis.round() as u64)))
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.0.as_millis() as f64 / 1000.0).fmt(f)
    }
}

impl DesktopStep {
    pub fn element_ref(&self) -> Option<&ElementRef> {
        match &self.kind {
            Kind::Action(
                Action::AxPress { element_ref }
                | Action::AxSetValue { element_ref, .. }
                | Action::ClickRef { element_ref, .. },
            )
            | Kind::Sensor(Sensor::AxValue { element_ref })
            | Kind::Verify(
                Verifier::Exists { element_ref }
                | Verifier::Absent { element_ref }
                | Verifier::State { element_ref, .. },
            ) => Some(element_ref),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&Text> {
        match &self.kind {
            Kind::Action(Action::AxSetValue { value: text, .. } | Action::Type { text, .. })
            | Kind::Verify(Verifier::FileContains { text, .. } | Verifier::State { value: Some(text), .. })
            | Kind::Return(Return { r#return: text }) => Some(text),
            _ => None,
        }
    }
}
