//! The texts that approvers sign.
//!
//! Each is a pure function of the records, and the verifier renders it again. So a version's wording never changes.

mod grant;

use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::grant::{Line, Member, batch, grant, lines};
use crate::id::{EffectId, Time};
use crate::policy::Policy;
use crate::rules::Shared;
use crate::signature::Namespace;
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

fn section(text: &mut String, title: &str, lines: impl Iterator<Item = impl ToString>) {
    for (n, line) in lines.enumerate() {
        if n == 0 {
            let _ = writeln!(text, "\n{title}:");
        }
        let _ = writeln!(text, "  {}", visible(&line.to_string()));
    }
}

/// What an approver can say of one effect, beside granting it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    Deny,
    Erase,
    Happened,
    DidNotHappen,
}

impl Act {
    pub fn namespace(self) -> Namespace {
        match self {
            Self::Deny => Namespace::Deny,
            Self::Erase => Namespace::Erase,
            Self::Happened | Self::DidNotHappen => Namespace::Finding,
        }
    }

    pub fn statement(self, shared: &Shared, id: &EffectId, reason: &str) -> String {
        let id = word(id.as_str());
        let (title, says) = match self {
            Self::Deny => ("denial", format!("Never send the effect {id}.")),
            Self::Erase => ("erasure", format!("Destroy the content of the effect {id} for good.")),
            Self::Happened => ("finding", format!("I found that the effect {id} did happen.")),
            Self::DidNotHappen => ("finding", format!("I found that the effect {id} did not happen.")),
        };
        format!("sendonce {title}, version 1\n\n{says}\nReason: {}\n\n{}", quote(reason), footer(shared))
    }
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
