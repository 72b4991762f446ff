//! The texts that approvers sign.
//!
//! Each is a pure function of the records, and the verifier renders it again. So a version's wording never changes.

use std::fmt::Write;

use crate::evidence::Rehearsal;
use crate::id::{EffectId, RecordId, Time};
use crate::policy::Policy;
use crate::request::Field;
use crate::rules::Shared;
use crate::text::{quote, visible, word};
use crate::{Error, Result};

/// The parts of a grant that are chosen when its statement is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub expires: Time,
    pub nonce: [u8; 16],
}

impl Terms {
    pub fn of(statement: &str) -> Result<Self> {
        let read = || {
            let expires = line(statement, "Expires: ")?.parse().ok()?;
            Some(Self { expires, nonce: hex::FromHex::from_hex(line(statement, "Nonce: ")?).ok()? })
        };
        read().ok_or_else(|| {
            Error::new("bad_statement", "that is not a statement", "Get one with `sendonce statement ID`.")
        })
    }
}

pub fn grant(shared: &Shared, id: &EffectId, record: RecordId, rehearsal: &Rehearsal, terms: Terms) -> String {
    let mut text =
        format!("sendonce grant, version 1\n\nPurpose: {}\nEffect: {}\n", quote(&rehearsal.purpose), word(id.as_str()));
    text += &describe(rehearsal);
    let _ = write!(text, "\nRehearsal: {record}\n{}", footer(shared));
    let _ = writeln!(text, "Expires: {}\nNonce: {}", terms.expires, hex::encode(terms.nonce));
    text
}

/// The request and all else that a grant lets happen.
pub fn describe(rehearsal: &Rehearsal) -> String {
    let mut text = format!("\nSend this once:\n  {}\n", rehearsal.request);
    for field in &rehearsal.request.fields {
        let _ = writeln!(text, "  {}", field_line(field, &rehearsal.vary));
    }
    section(&mut text, "These may differ when it is sent", rehearsal.vary.iter().map(|name| word(name)));
    section(&mut text, "Then these may follow, once each, with any content", rehearsal.follow_ups.iter());
    section(
        &mut text,
        "It rests on",
        rehearsal.facts.iter().map(|(name, fact)| format!("{} = {}", word(name), quote(fact))),
    );
    text
}

fn field_line(field: &Field, vary: &[String]) -> String {
    format!("{} = {}{}", field.label(), field.shown(), if field.varies(vary) { " (may differ)" } else { "" })
}

fn section(text: &mut String, title: &str, lines: impl Iterator<Item = impl ToString>) {
    for (n, line) in lines.enumerate() {
        if n == 0 {
            let _ = writeln!(text, "\n{title}:");
        }
        let _ = writeln!(text, "  {}", visible(&line.to_string()));
    }
}

pub fn denial(shared: &Shared, id: &EffectId, reason: &str) -> String {
    let (id, reason) = (word(id.as_str()), quote(reason));
    format!("sendonce denial, version 1\n\nNever send the effect {id}.\nReason: {reason}\n\n{}", footer(shared))
}

/// The reason that a signed text gives.
pub fn reason(statement: &str) -> Option<String> {
    serde_json::from_str(line(statement, "Reason: ")?).ok()
}

pub fn policy_change(shared: &Shared, next: &Policy) -> String {
    let (old, new) = (shared.policy.lines(), next.lines());
    let mut text = "sendonce policy change, version 1\n".to_owned();
    section(&mut text, "Add", new.iter().filter(|line| !old.contains(line)));
    section(&mut text, "Remove", old.iter().filter(|line| !new.contains(line)));
    section(&mut text, "The whole policy will be", new.iter());
    text + "\n" + &footer(shared)
}

fn footer(shared: &Shared) -> String {
    format!("Ledger: {}\nPolicy: version {}\n", shared.ledger, shared.version)
}

fn line<'a>(statement: &'a str, label: &str) -> Option<&'a str> {
    statement.lines().rev().find_map(|line| line.strip_prefix(label))
}

/// The text of signed bytes, which an editor or a shell may have saved with a byte order mark or CRLF.
pub fn as_signed(bytes: &[u8]) -> Result<String> {
    Ok(crate::text::decode(bytes)?.replace("\r\n", "\n"))
}

/// Says where a signed text first departs from the one that the records give.
pub fn compare(signed: &str, expected: &str) -> Result<()> {
    if signed.trim_end() == expected.trim_end() {
        return Ok(());
    }
    let (signed, expected) =
        (signed.lines().zip(expected.lines())).find(|(a, b)| a != b).unwrap_or(("more or less", "this much"));
    let [signed, expected] = [signed, expected].map(|line| quote(&crate::text::clip(line)));
    let message = format!("the signed text says {signed} where the ledger has {expected}");
    Err(Error::new(
        "statement_mismatch",
        message,
        "Get a fresh statement for this effect, read it, and sign it unchanged.",
    ))
}
