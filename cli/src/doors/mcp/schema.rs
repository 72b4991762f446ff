//! An operation's schema, cut down to what strict clients accept and a model can afford to read on every turn.

use serde_json::{Map, Value, json};

/// Told once in words, instead of in each schema that has them.
const IN_WORDS: [&str; 3] = ["Step", "Target", "Expect"];

/// With no `$ref`, no choice of schemas, and fields two levels down at most.
pub fn plain(root: &Value) -> Map<String, Value> {
    let mut schema = cut(root, root, 2);
    schema.remove("description");
    schema.entry("properties").or_insert_with(|| json!({}));
    schema
}

fn cut(schema: &Value, root: &Value, depth: u8) -> Map<String, Value> {
    let mut plain = Map::new();
    if let Some(name) = schema["$ref"].as_str().and_then(|path| path.strip_prefix("#/$defs/")) {
        plain = if IN_WORDS.contains(&name) { object() } else { cut(&root["$defs"][name], root, depth) };
        plain.remove("description");
    }
    let choices: Vec<_> = choices(schema).map(|choice| cut(choice, root, depth)).collect();
    match &choices[..] {
        [] => {}
        [only] => plain = only.clone(),
        [first, ..] if choices.iter().all(|choice| choice.get("type") == first.get("type")) => {
            plain.extend(first.get("type").map(|kind| ("type".into(), kind.clone())));
            let names: Option<Vec<_>> = choices.iter().map(|choice| choice.get("enum")?.as_array().cloned()).collect();
            plain.extend(names.map(|names| ("enum".into(), names.concat().into())));
        }
        _ => {}
    }
    for (key, value) in schema.as_object().into_iter().flatten() {
        let (key, value) = match (key.as_str(), value) {
            ("type", Value::Array(kinds)) => ("type", kinds[0].clone()),
            ("const", _) => ("enum", json!([value])),
            ("description", Value::String(text)) => ("description", text.replace('\n', " ").into()),
            ("items", _) => ("items", cut(value, root, depth).into()),
            ("properties", Value::Object(fields)) if depth > 0 => {
                let field = |(name, field): (&String, _)| (name.clone(), Value::from(cut(field, root, depth - 1)));
                ("properties", fields.iter().map(field).collect())
            }
            ("required", _) if depth > 0 => ("required", value.clone()),
            (kept @ ("type" | "enum"), _) => (kept, value.clone()),
            _ => continue,
        };
        plain.insert(key.into(), value);
    }
    plain
}

fn object() -> Map<String, Value> {
    Map::from_iter([("type".into(), "object".into())])
}

fn choices(schema: &Value) -> impl Iterator<Item = &Value> {
    let all = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    all.filter(|choice| choice["type"] != "null")
}

/// Such as `open(url) click(target,dialog?)`, from the schema of a step.
pub fn actions(step: &Value) -> String {
    let action = |choice: &Value| {
        let name = choice["properties"]["action"]["const"].as_str().unwrap_or_default();
        let is_required = |field: &str| choice["required"].as_array().is_some_and(|all| all.contains(&field.into()));
        let fields =
            choice["properties"].as_object().into_iter().flat_map(Map::keys).filter(|field| *field != "action");
        let fields: Vec<_> =
            fields.map(|field| format!("{field}{}", if is_required(field) { "" } else { "?" })).collect();
        format!("{name}({})", fields.join(","))
    };
    choices(step)
        .filter(|choice| choice["properties"]["action"]["const"].is_string())
        .map(action)
        .collect::<Vec<_>>()
        .join(" ")
}
