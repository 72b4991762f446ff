//! The JSON Schema of an effect file.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::Spec;

/// The schema of [`Spec`], widened by what [`super::read`] does to a file on the way there.
pub fn schema() -> Schema {
    let settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(admit_any_scalar));
    let mut schema = settings.into_generator().into_root_schema_for::<Spec>();
    for key in ["vary", "follow_ups"] {
        if let Some(kind) = schema.pointer_mut(&format!("/properties/{key}/type")) {
            *kind = json!(["array", "string"]);
        }
    }
    let steps = schema.pointer_mut("/$defs/Step/anyOf").and_then(Value::as_array_mut);
    if let Some(Value::Object(desktop)) = steps.and_then(|steps| steps.last_mut()) {
        // A desktop step's keys are open, so it must not be what a mistyped step for a page passes as.
        let kinds = ["action", "sensor", "verify", "return"].map(|key| json!({ "required": [key] }));
        desktop.extend([("anyOf".into(), json!(kinds)), ("not".into(), json!({ "required": ["target"] }))]);
    }
    schema.insert("title".into(), "A sendonce effect".into());
    schema
}

/// A scalar is read as the text that was typed: `120.00` is text where text is wanted, and `"${n}"` may be a number.
fn admit_any_scalar(schema: &mut Schema) {
    let mut kinds = match schema.get("type") {
        _ if schema.get("enum").or(schema.get("const")).is_some() => return,
        Some(Value::Array(kinds)) => kinds.clone(),
        Some(kind) => vec![kind.clone()],
        None => return,
    };
    let is = |kind: &str| kinds.contains(&kind.into());
    let (more, pattern): (&[&str], _) = match () {
        () if is("string") => (&["number", "boolean"], None),
        () if is("integer") => (&["string"], Some(r"^-?[0-9]+$|\$\{")),
        () if is("boolean") => (&["string"], Some(r"^(true|false)$|\$\{")),
        () => return,
    };
    kinds.extend(more.iter().map(|kind| Value::from(*kind)));
    schema.insert("type".into(), kinds.into());
    schema.remove("format");
    if let Some(pattern) = pattern {
        schema.insert("pattern".into(), pattern.into());
    }
}
