//! Reading a topic's notes.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use sendonce_core::id::RecordId;
use sendonce_core::{Result, cbor, rules};
use sendonce_ledger::{Ledger, Note};
use serde::de::DeserializeOwned;

/// Oldest first, without those that were erased.
pub fn all(ledger: &Ledger, topic: &str) -> Result<impl Iterator<Item = Result<Note>>> {
    Ok(read(ledger, topic, ledger.notes(topic)?))
}

fn read(ledger: &Ledger, topic: &str, ids: Vec<RecordId>) -> impl Iterator<Item = Result<Note>> {
    let read = ids.into_iter().map(move |id| ledger.read_note(topic, id));
    read.filter(|note| !matches!(note, Err(error) if error.code == rules::erased().code))
}

pub fn content<T: DeserializeOwned>(note: &Note) -> Result<T> {
    cbor::decode(note.payloads.first().map_or(&[], |payload| payload.content()))
}

/// What they say, sorted and each once.
pub fn contents<T: DeserializeOwned + Ord>(ledger: &Ledger, topic: &str) -> Result<BTreeSet<T>> {
    all(ledger, topic)?.map(|note| content(&note?)).collect()
}

/// Topics cannot be listed, so a catalogue gets each one's name first. This leaves out any that then got no note.
pub fn catalogued<T: DeserializeOwned + Ord>(
    ledger: &Ledger,
    catalogue: &str,
    topic: impl Fn(&T) -> String,
) -> Result<Vec<T>> {
    let in_use = |name| ledger.notes(&topic(&name)).map(|notes| notes.first().map(|_| name)).transpose();
    contents(ledger, catalogue)?.into_iter().filter_map(in_use).collect()
}

/// What a topic's notes add up to.
pub trait Summary: Default {
    fn add(&mut self, note: Note) -> Result<()>;

    /// Whether something in it has been erased since.
    fn is_stale(&self, _ledger: &Ledger) -> Result<bool> {
        Ok(false)
    }
}

/// The summaries of the topics that were read last, so that a call reads only the notes that are new.
///
/// Each is kept under its last note's id, which is a digest of all before it, and so means the same on any ledger.
pub struct Summaries<T>(Mutex<VecDeque<(RecordId, Arc<T>)>>);

impl<T: Summary> Summaries<T> {
    const KEPT: usize = 4;

    pub const fn new() -> Self {
        Self(Mutex::new(VecDeque::new()))
    }

    pub fn of(&self, ledger: &Ledger, topic: &str) -> Result<Arc<T>> {
        let mut ids = ledger.notes(topic)?;
        let Some(&head) = ids.last() else { return Ok(Arc::default()) };
        let (mut summary, mut covered) = (T::default(), 0);
        if let Some((last, known)) = self.find(&ids) {
            let is_stale = known.is_stale(ledger)?;
            if ids[last] == head && !is_stale {
                return Ok(known);
            }
            self.0.lock().retain(|(id, _)| *id != ids[last]);
            // One that another call still uses is left to it.
            if let Some(known) = Arc::into_inner(known).filter(|_| !is_stale) {
                (summary, covered) = (known, last + 1);
            }
        }
        read(ledger, topic, ids.split_off(covered)).try_for_each(|note| summary.add(note?))?;
        let (summary, mut kept) = (Arc::new(summary), self.0.lock());
        kept.push_front((head, summary.clone()));
        kept.truncate(Self::KEPT);
        Ok(summary)
    }

    /// A summary of the first of these notes, and the place of its last one.
    fn find(&self, ids: &[RecordId]) -> Option<(usize, Arc<T>)> {
        self.0.lock().iter().find_map(|(last, summary)| Some((ids.iter().rposition(|id| id == last)?, summary.clone())))
    }
}
