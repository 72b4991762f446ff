//! What an app, its exports and the hosts that it reaches may be called.

use sendonce_core::{Error, Result, text};

pub const NAME_RULE: &str = "up to 40 lowercase letters, digits and dashes";
/// As MCP has it for tools.
pub const EXPORT_RULE: &str = "up to 128 letters, digits and _ . -";

fn is_made_of(text: &str, longest: usize, others: &str) -> bool {
    (1..=longest).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

/// Short enough for the path of a sibling's socket, which holds two.
pub fn is_name(text: &str) -> bool {
    is_made_of(text, 40, "-") && !text.contains(char::is_uppercase)
}

pub fn is_export(text: &str) -> bool {
    is_made_of(text, 128, "_.-")
}

/// A glob for `HOST` or `HOST:PORT`, as the gate compares it.
pub fn host(said: &str) -> Result<String> {
    is_made_of(said, 260, "_.-*:[]").then(|| said.to_ascii_lowercase()).ok_or_else(|| {
        let message = format!("{} is not a host", text::quote(&text::clip(said)));
        Error::new("bad_app", message, "Give one such as api.example, api.example:8443 or *.example.")
    })
}

pub fn hosts(said: &[String]) -> Result<Vec<String>> {
    said.iter().map(|it| host(it)).collect()
}
