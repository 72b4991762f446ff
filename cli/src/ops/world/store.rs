//! A world is a topic. Its graph is built from the notes each time, so what is erased is gone from it at once.

use schemars::JsonSchema;
use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::world::{Recording, World};
use sendonce_core::{Error, Result, text};
use sendonce_ledger::Ledger;
use serde::{Deserialize, Serialize};

use super::appspace::space::{APP, Change, id_of};
use crate::ops::notes::{self, content};

/// The kind of a note that holds a `Recording`.
pub const RECORDING: &str = "recording";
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

pub fn load(ledger: &Ledger, name: &Name) -> Result<World> {
    require(ledger, name)?;
    let mut world = World::default();
    for note in notes::all(ledger, &topic(name))? {
        let note = note?;
        if note.kind == RECORDING {
            world.record(note.id, content(&note)?);
        } else if note.kind == APP
            && let Change::Captured { pair, .. } = content(&note)?
        {
            world.branch(id_of(note.id), &pair.from, pair.label, pair.sight);
        }
    }
    Ok(world)
}
