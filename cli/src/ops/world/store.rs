//! A world is a topic. Its graph is built from the notes, and again without any that is erased.

use std::sync::Arc;

use schemars::JsonSchema;
use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::world::{Recording, World};
use sendonce_core::{Error, Result, text};
use sendonce_ledger::{Ledger, Note};
use serde::{Deserialize, Serialize};

use super::appspace::space::{APP, Change, id_of};
use crate::ops::notes::{self, Summaries, Summary, content};

/// The kind of a note that holds a `Recording`.
pub const RECORDING: &str = "recording";
const CATALOGUE: &str = "worlds";
const MOST_NOTES: usize = 2000;

/// Letters, digits, `.`, `_` and `-`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct Name(String);

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        if (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            return Ok(Self(name));
        }
        let message = format!("{} cannot be a name", text::quote(&text::clip(&name)));
        Err(Error::new("bad_name", message, "Use 1 to 64 letters, digits, `.`, `_` and `-`."))
    }
}

impl std::str::FromStr for Name {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        name.to_owned().try_into()
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn topic(world: &Name) -> String {
    format!("world/{world}")
}

/// Erasing an effect that it is `about` destroys it.
pub fn keep(
    ledger: &Ledger,
    topic: &str,
    about: &[EffectId],
    run: &Recording,
    pictures: &[Vec<u8>],
) -> Result<RecordId> {
    ledger.note_about(topic, RECORDING, about, run, &pictures.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

/// The topic's head, if it has room for another note.
pub fn room(ledger: &Ledger, world: &Name) -> Result<Option<RecordId>> {
    let notes = ledger.notes(&topic(world))?;
    if notes.len() >= MOST_NOTES {
        return Err(Error::new("world_full", format!("{world} has {MOST_NOTES} records"), "Go on under a new name."));
    }
    Ok(notes.last().copied())
}

fn require(ledger: &Ledger, world: &Name) -> Result<()> {
    if ledger.notes(&topic(world))?.is_empty() {
        let hint = format!("A run is recorded once its write is sent: sendonce world record FILE --name {world}");
        return Err(Error::new("unknown_world", format!("nothing is recorded in a world {world}"), hint));
    }
    Ok(())
}

pub fn load(ledger: &Ledger, name: &Name) -> Result<Arc<World>> {
    static WORLDS: Summaries<World> = Summaries::new();
    require(ledger, name)?;
    WORLDS.of(ledger, &topic(name))
}

impl Summary for World {
    fn add(&mut self, note: Note) -> Result<()> {
        if note.kind == RECORDING {
            self.record(note.id, content(&note)?);
        } else if note.kind == APP
            && let Change::Captured { pair, .. } = content(&note)?
        {
            self.branch(id_of(note.id), &pair.from, pair.label, pair.sight);
        }
        Ok(())
    }

    fn is_stale(&self, ledger: &Ledger) -> Result<bool> {
        for recording in self.recordings.values() {
            if ledger.effect(&recording.spec.id)?.erased.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Call it before a note is added to the world.
pub fn enlist(ledger: &Ledger, world: &Name) -> Result<()> {
    if ledger.notes(&topic(world))?.is_empty() {
        ledger.note(CATALOGUE, "world", world, &[])?;
    }
    Ok(())
}

pub fn names(ledger: &Ledger) -> Result<Vec<Name>> {
    notes::catalogued(ledger, CATALOGUE, topic)
}
