//! An app's checkpoints and staged effects, as notes of a world.

use std::sync::Arc;

use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::world::Sight;
use sendonce_core::{Error, Result, text};
use sendonce_ledger::{Ledger, Note};
use serde::{Deserialize, Serialize};

use super::Kept;
use super::app::Identity;
use crate::ops::notes::{self, Summaries, Summary};
use crate::ops::world::store::{self, Name};

/// The kind of a note that holds a [`Change`].
pub const APP: &str = "app";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Captured { pair: Box<Pair>, adopted: bool },
    Adopted(String),
    Staged { app: Identity, effect: EffectId },
}

/// The app's state and Python's, from one moment.
#[derive(Serialize, Deserialize)]
pub struct Pair {
    pub app: Identity,
    pub from: String,
    pub label: String,
    pub state: String,
    pub python: Option<RecordId>,
    pub sight: Sight,
}

/// A checkpoint's id, which is also its state's in the world.
pub fn id_of(note: RecordId) -> String {
    format!("{:.16}", note.to_string())
}

/// A [`Pair`] without its bulk.
pub struct Entry {
    note: RecordId,
    pub app: Identity,
    pub kept: Kept,
}

#[derive(Default)]
pub struct Space {
    pub active: Option<String>,
    pub entries: Vec<Entry>,
    staged: Vec<(Identity, EffectId)>,
}

impl Summary for Space {
    fn add(&mut self, note: Note) -> Result<()> {
        match (note.kind == APP).then(|| notes::content(&note)).transpose()? {
            Some(Change::Captured { pair, adopted }) => {
                self.active = adopted.then(|| id_of(note.id)).or(self.active.take());
                self.entries.push(Entry { note: note.id, kept: Kept::of(&id_of(note.id), &pair), app: pair.app });
            }
            Some(Change::Adopted(id)) => self.active = Some(id),
            Some(Change::Staged { app, effect }) => self.staged.push((app, effect)),
            None => {}
        }
        Ok(())
    }
}

impl Entry {
    pub fn state(&self, ledger: &Ledger, world: &Name) -> Result<String> {
        match notes::content(&ledger.read_note(&store::topic(world), self.note)?)? {
            Change::Captured { pair, .. } => Ok(pair.state),
            _ => unreachable!("an entry is made only of a captured pair"),
        }
    }
}

impl Space {
    pub fn read(ledger: &Ledger, world: &Name) -> Result<Arc<Self>> {
        static SPACES: Summaries<Space> = Summaries::new();
        SPACES.of(ledger, &store::topic(world))
    }

    /// Notes the change, if `allowed` accepts the space as it is at that very moment.
    pub fn change(
        ledger: &Ledger,
        world: &Name,
        change: &Change,
        allowed: impl Fn(&Self) -> Result<()>,
    ) -> Result<RecordId> {
        loop {
            let head = store::room(ledger, world)?;
            allowed(&*Self::read(ledger, world)?)?;
            store::enlist(ledger, world)?;
            match ledger.note_after(&store::topic(world), head, APP, change, &[]) {
                Err(error) if error.code == "head_moved" => {}
                noted => return noted,
            }
        }
    }

    pub fn pair(&self, id: &str, app: &Identity) -> Result<&Entry> {
        let Some(pair) = self.entries.iter().find(|entry| entry.kept.checkpoint == id) else {
            let message = format!("this world has no checkpoint {}", text::quote(&text::clip(id)));
            return Err(Error::new("unknown_checkpoint", message, "`appspace.attach` lists them."));
        };
        if pair.app != *app {
            let message = format!("the checkpoint is of {}, and this page is {app}", pair.app);
            return Err(Error::new("app_differs", message, "Open that app, or use another world for this one."));
        }
        Ok(pair)
    }

    pub fn is_active(&self, expected: Option<&str>) -> Result<()> {
        if self.active.as_deref() == expected {
            return Ok(());
        }
        let message = format!("the active checkpoint is {}", self.active.as_deref().unwrap_or("none"));
        Err(Error::new("head_moved", message, "Look at that one, and decide again."))
    }

    pub fn effects(&self, of: &Identity) -> Vec<EffectId> {
        self.staged.iter().filter(|(app, _)| app == of).map(|(_, effect)| effect.clone()).collect()
    }
}
