//! Tells a desktop step from the others by its keys, so that a mistake in either is reported in its own terms.

use schemars::{Schema, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::Step;
use super::desktop::{Common, DesktopStep, Kind};

/// The desktop also has a `click`, a `scroll` and a `drag`, which take coordinates.
const DESKTOP_ACTIONS: [&str; 11] = [
    "open_app",
    "activate_app",
    "ax_press",
    "ax_set_value",
    "menu_click",
    "click_ref",
    "mouse_down",
    "mouse_up",
    "type",
    "hotkey",
    "fn_key",
];

impl Serialize for Step {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Desktop(step) => step.serialize(serializer),
            _ => Self::serialize(self, serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let keys = Map::deserialize(deserializer)?;
        if is_for_the_desktop(&keys) {
            return desktop(keys).map(|step| Self::Desktop(step.into())).map_err(D::Error::custom);
        }
        Self::deserialize(Value::Object(keys)).map_err(|why| match why.to_string() {
            why if why.contains("`open`, `click`") => {
                D::Error::custom(format!("{why}, or on the desktop `{}`", DESKTOP_ACTIONS.join("`, `")))
            }
            why => D::Error::custom(why),
        })
    }
}

fn is_for_the_desktop(keys: &Map<String, Value>) -> bool {
    let has = |wanted: &[&str]| wanted.iter().any(|key| keys.contains_key(*key));
    match keys.get("action").and_then(Value::as_str) {
        Some("click") => has(&["x", "y"]) && !has(&["target"]),
        Some("scroll") => has(&["clicks"]),
        Some("drag") => has(&["start_x", "start_y", "end_x", "end_y"]),
        Some(action) => DESKTOP_ACTIONS.contains(&action),
        None => has(&["sensor", "verify", "return"]),
    }
}

fn desktop(keys: Map<String, Value>) -> serde_json::Result<DesktopStep> {
    let (common, own): (Map<_, _>, Map<_, _>) =
        keys.into_iter().partition(|(key, _)| ["app", "save_as", "mode", "timeout"].contains(&key.as_str()));
    let kind = match ["action", "sensor", "verify"].map(|key| own.contains_key(key)) {
        [true, ..] => Kind::Action(serde_json::from_value(own.into())?),
        [_, true, _] => Kind::Sensor(serde_json::from_value(own.into())?),
        [.., true] => Kind::Verify(serde_json::from_value(own.into())?),
        _ => Kind::Return(serde_json::from_value(own.into())?),
    };
    Ok(DesktopStep { kind, common: Common::deserialize(Value::Object(common))? })
}

/// One open alternative stands for all of the desktop's steps, which keeps the schema short enough for a model.
pub(super) fn admit_desktop_steps(schema: &mut Schema) {
    let actions = [&DESKTOP_ACTIONS[..], &["click", "scroll", "drag"]].concat();
    let desktop = json_schema!({
        "description": "A desktop action, sensor or verifier, with the keys that docs/desktop.md lists.",
        "type": "object",
        "properties": {
            "action": { "type": "string", "enum": actions },
            "sensor": { "type": "string" },
            "verify": { "type": "string" },
        },
        "additionalProperties": true,
    });
    if let Some(Value::Array(mut alternatives)) = schema.remove("oneOf") {
        alternatives.push(desktop.into());
        schema.insert("anyOf".into(), alternatives.into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cbor;

    #[test]
    fn steps_of_both_kinds_are_stored_and_read_back() {
        for (step, on_the_desktop) in [
            (json!({"action": "click", "target": {"name": "Pay"}}), false),
            (json!({"action": "scroll", "y": "40"}), false),
            (json!({"action": "click", "x": "1", "y": "2", "app": "zenity"}), true),
            (json!({"action": "type", "text": ["a ${$}{b}", {"saved": "t"}], "interval": "0.07"}), true),
            (json!({"sensor": "ax_value", "element_ref": {"path": ["0", {"role": "AXWindow"}]}, "save_as": "t"}), true),
            (json!({"verify": "sqlite.snapshot", "path": "/a.db", "as": "before", "mode": "hard"}), true),
            (json!({"return": "{}"}), true),
        ] {
            let read: Step = serde_json::from_value(step.clone()).unwrap();
            assert_eq!(matches!(read, Step::Desktop(_)), on_the_desktop, "{step}");
            assert_eq!(cbor::decode::<Step>(&cbor::encode(&read)).unwrap(), read);
            assert!(on_the_desktop || cbor::encode(&read) == cbor::encode(&step));
        }
    }

    #[test]
    fn a_mistyped_step_is_told_what_it_could_be() {
        let refusal = |step: Value| serde_json::from_value::<Step>(step).unwrap_err().to_string();
        let unknown = refusal(json!({"action": "clik"}));
        assert!(["`clik`", "`click`", "`ax_press`"].iter().all(|word| unknown.contains(word)), "{unknown}");
        assert!(refusal(json!({"action": "click"})).contains("`target`"));
        assert!(refusal(json!({"action": "click", "x": "1"})).contains("`y`"));
        assert!(refusal(json!({"action": "type", "txt": "a"})).contains("`text`"));
        assert!(refusal(json!({"verify": "file.there"})).contains("`file.exists`"));
    }
}
