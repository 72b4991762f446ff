//! Reading a topic's notes.

use std::collections::BTreeSet;

use sendonce_core::{Result, cbor, rules};
use sendonce_ledger::{Ledger, Note};
use serde::de::DeserializeOwned;

/// Oldest first, without those that were erased.
pub fn all(ledger: &Ledger, topic: &str) -> Result<impl Iterator<Item = Result<Note>>> {
    let read = ledger.notes(topic)?.into_iter().map(move |id| ledger.read_note(topic, id));
    Ok(read.filter(|note| !matches!(note, Err(error) if error.code == rules::erased().code)))
}

pub fn content<T: DeserializeOwned>(note: &Note) -> Result<T> {
    cbor::decode(note.payloads.first().map_or(&[], |payload| payload.content()))
}

/// What they say, sorted and each once.
pub fn contents<T: DeserializeOwned + Ord>(ledger: &Ledger, topic: &str) -> Result<BTreeSet<T>> {
    all(ledger, topic)?.map(|note| content(&note?)).collect()
}
