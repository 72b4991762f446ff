//! An operation's answer as a model reads it: JSON first, then any outline as plain text, then any pictures.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::model::{CallToolResult, ContentBlock};
use sendonce_core::Error;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// Under the minute after which many clients give up on a call.
const WAIT_MS: u64 = 45_000;

pub fn text(text: String) -> CallToolResult {
    CallToolResult::success(vec![ContentBlock::text(text)])
}

pub fn error(mut error: Error) -> CallToolResult {
    if matches!(&*error.code, "bad_params" | "bad_method") && error.hint.contains("sendonce operations") {
        error.hint = "The `describe` tool lists the operations, and gives each one's schema.".into();
    }
    CallToolResult::error(vec![ContentBlock::text(json!({ "error": error }).to_string())])
}

/// The JSON is edited as text, so that its numbers stay as a server wrote them.
pub fn result(method: &str, answer: &RawValue) -> CallToolResult {
    let (mut json, mut blocks) = (answer.get().to_owned(), Vec::new());
    // Most answers need none of this, and parsing a long one would double its cost.
    if method != "surface.observe" && !json.contains("\"base64\"") && !json.contains("\"waiting_approval\"") {
        return text(json);
    }
    let parsed: Value = serde_json::from_str(&json).unwrap_or_default();
    if let ("surface.observe", outline @ Value::String(plain)) = (method, &parsed["text"]) {
        json = json.replacen(&format!("\"text\":{outline}"), "\"text\":\"(below)\"", 1);
        blocks.push(ContentBlock::text(plain));
    }
    for (mime, data) in images(&parsed) {
        json = json.replacen(data, "(attached)", 1);
        blocks.push(ContentBlock::image(data, mime));
    }
    if let Some(id) = parsed["id"].as_str().filter(|_| parsed["state"] == "waiting_approval") {
        json.insert_str(1, &format!("\"next\":{},", Value::from(advice(id))));
    }
    blocks.insert(0, ContentBlock::text(json));
    CallToolResult::success(blocks)
}

fn advice(id: &str) -> String {
    format!(
        "Nothing was sent. Tell the person what this write does, and that an approver must run: \
         {} (with the same --dir as this server). Then call effect_commit with {}, and again while it still waits. \
         Do not repeat the steps.",
        id.parse::<sendonce_core::id::EffectId>().map(|id| id.approval_command()).unwrap_or_default(),
        json!({ "id": id, "wait_ms": WAIT_MS }),
    )
}

/// Each picture's type and base64. What a server answered is left as it is.
fn images(value: &Value) -> Vec<(&str, &str)> {
    if let (Some(mime @ ("image/png" | "image/jpeg" | "image/gif" | "image/webp")), Some(data)) =
        (value["mime"].as_str(), value["base64"].as_str())
        && STANDARD.decode(data).is_ok_and(|bytes| !bytes.is_empty())
    {
        return vec![(mime, data)];
    }
    match value {
        Value::Array(items) => items.iter().flat_map(images).collect(),
        Value::Object(fields) => {
            fields.iter().filter(|(name, _)| *name != "json").flat_map(|it| images(it.1)).collect()
        }
        _ => Vec::new(),
    }
}
