//! An app's checkpoints and staged effects, as notes of a world.

use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::world::Sight;
use sendonce_core::{Error, Result, text};
use sendonce_ledger::Ledger;
use serde::{Deserialize, Serialize};

use super::app::Identity;
use crate::ops::notes;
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

#[derive(Default)]
pub struct Space {
    pub active: Option<String>,
    pub pairs: Vec<(String, Box<Pair>)>,
    staged: Vec<(Identity, EffectId)>,
}

impl Space {
    pub fn read(ledger: &Ledger, world: &Name) -> Result<Self> {
        let mut space = Self::default();
        for note in notes::all(ledger, &store::topic(world))? {
            let note = note?;
            match (note.kind == APP).then(|| notes::content(&note)).transpose()? {
                Some(Change::Captured { pair, adopted }) => {
                    space.active = adopted.then(|| id_of(note.id)).or(space.active);
                    space.pairs.push((id_of(note.id), pair));
                }
                Some(Change::Adopted(id)) => space.active = Some(id),
                Some(Change::Staged { app, effect }) => space.staged.push((app, effect)),
                None => {}
            }
        }
        Ok(space)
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
            allowed(&Self::read(ledger, world)?)?;
            match ledger.note_after(&store::topic(world), head, APP, change, &[]) {
                Err(error) if error.code == "head_moved" => {}
                noted => return noted,
            }
        }
    }

    pub fn pair(&self, id: &str, app: &Identity) -> Result<&Pair> {
        let Some((_, pair)) = self.pairs.iter().find(|(own, _)| own == id) else {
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
