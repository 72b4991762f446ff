//! Keeps text from agents and pages from posing as anything else.
//!
//! Signed statements depend on these functions, so what they return must never change.

use std::borrow::Cow;
use std::fmt::Write;

/// Controls, line and direction marks, and characters that draw nothing. Listed here, since Unicode's tables grow.
pub fn is_invisible(c: char) -> bool {
    matches!(u32::from(c),
        0..=0x1f | 0x7f..=0x9f | 0xad | 0x34f | 0x61c | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x180b..=0x180f
        | 0x200b..=0x200f | 0x2028..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfeff | 0xffa0 | 0xfff0..=0xfffb
        | 0x1d173..=0x1d17a | 0xe0000..=0xe0fff)
}

/// The text on one line, with anything invisible spelled out as in JSON.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_invisible) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            '\n' => shown.push_str("\\n"),
            '\r' => shown.push_str("\\r"),
            '\t' => shown.push_str("\\t"),
            _ if is_invisible(c) => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| {
                let _ = write!(shown, "\\u{unit:04x}");
            }),
            _ => shown.push(c),
        }
    }
    shown.into()
}

/// The text as a JSON string, so that it is clear where it ends.
pub fn quote(text: &str) -> String {
    format!("\"{}\"", visible(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

/// Quotes a name only where it could be misread.
pub fn word(text: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./[]:@".contains(c);
    if !text.is_empty() && text.chars().all(plain) { text.into() } else { quote(text).into() }
}

/// Short enough for a message.
pub fn clip(text: &str) -> Cow<'_, str> {
    clip_to(text, 120).into()
}

/// The first `most` characters, with an ellipsis if there were more.
pub fn clip_to(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// A file's text, without its byte order mark.
pub fn decode(bytes: &[u8]) -> crate::Result<Cow<'_, str>> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        _ => Err(crate::Error::new("bad_encoding", "the file is not UTF-8 text", "Save it as UTF-8.")),
    }
}

/// One word of a shell command, for hints that are meant to be pasted.
pub fn shell(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).unwrap_or_default()
}
