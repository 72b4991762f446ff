//! A session is a topic whose records are its revisions.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use sendonce_core::id::{RecordId, Time};
use sendonce_core::record::Payload;
use sendonce_core::{Error, Result, cbor, text};
use sendonce_ledger::Ledger;
use serde::{Deserialize, Serialize};

use super::chunks::{self, Manifest, Reader, Store};
use super::project::Project;
use crate::ops::notes::catalogued;

const CATALOGUE: &str = "sessions";
/// A chunk is stored again only if none of this many latest revisions has it.
const REMEMBERED: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct Name(String);

/// What a revision's record says. Its manifest is attached.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Content {
    pub by: String,
    /// The record of the code that led to this state.
    pub checkpoint: RecordId,
    pub project: Option<Project>,
    pub python: String,
    pub variables: Vec<String>,
    /// What could not be saved as it is, each with the reason.
    pub unsaved: BTreeMap<String, String>,
    /// The size of the state.
    pub bytes: u64,
    /// How much of that was new to the ledger.
    pub added_bytes: u64,
    /// A completed session takes no more revisions.
    pub completed: bool,
    /// Where it was first recorded, if it came in a handoff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub ledger: RecordId,
    pub revision: RecordId,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    pub name: Name,
    pub revision: RecordId,
    pub at: Time,
    #[serde(flatten)]
    pub content: Content,
}

impl Revision {
    pub fn decode(name: &Name, revision: RecordId, at: Time, payloads: &[Payload]) -> Result<(Self, Manifest)> {
        let [content, manifest] = payloads else { return Err(chunks::damaged()) };
        Ok((Self { name: name.clone(), revision, at, content: content.decode()? }, manifest.decode()?))
    }

    /// The same on every ledger that it has been handed to.
    pub fn identity(&self) -> RecordId {
        self.content.origin.map_or(self.revision, |origin| origin.revision)
    }
}

impl Name {
    pub const PREFIX: &str = "session/";

    pub fn topic(&self) -> String {
        format!("{}{self}", Self::PREFIX)
    }

    pub fn chunks_topic(&self) -> String {
        format!("session-chunks/{self}")
    }

    /// Holds the ids of the effects that were computed from it.
    pub fn effects_topic(&self) -> String {
        format!("session-effects/{self}")
    }

    /// Oldest first, and empty if there is no such session.
    pub fn ids(&self, ledger: &Ledger) -> Result<Vec<RecordId>> {
        ledger.notes(&self.topic())
    }

    pub fn head(&self, ledger: &Ledger) -> Result<RecordId> {
        let unknown =
            || Error::new("unknown_session", format!("there is no session {self}"), "`session.list` has the names.");
        self.ids(ledger)?.pop().ok_or_else(unknown)
    }

    pub fn read(&self, ledger: &Ledger, id: RecordId) -> Result<(Revision, Manifest)> {
        let note = ledger.read_note(&self.topic(), id)?;
        Revision::decode(self, id, note.at, &note.payloads)
    }

    pub fn revisions(&self, ledger: &Ledger) -> Result<Vec<Revision>> {
        self.ids(ledger)?.into_iter().map(|id| Ok(self.read(ledger, id)?.0)).collect()
    }

    /// The id here of a revision, given that or the id at its origin.
    pub fn find(&self, ledger: &Ledger, id: RecordId) -> Result<Option<RecordId>> {
        if self.ids(ledger)?.contains(&id) {
            return Ok(Some(id));
        }
        Ok(self.revisions(ledger)?.iter().find(|it| it.identity() == id).map(|it| it.revision))
    }

    pub fn store(&self, ledger: &Ledger) -> Result<Store> {
        let recent = self.ids(ledger)?.into_iter().rev().take(REMEMBERED);
        // A damaged revision must not stop a new one, which then stores its chunks again.
        let known = recent.filter_map(|id| self.read(ledger, id).ok()).flat_map(|(_, manifest)| manifest);
        Ok(Store::new(ledger, self.chunks_topic(), known))
    }

    pub fn image(&self, ledger: &Ledger, manifest: Manifest) -> Reader {
        Reader::start(ledger.clone(), self.chunks_topic(), manifest)
    }

    /// Moves the head, if it is still `after`.
    pub fn append(
        &self,
        ledger: &Ledger,
        after: Option<RecordId>,
        content: &Content,
        manifest: &Manifest,
    ) -> Result<Revision> {
        if after.is_none() {
            ledger.note(CATALOGUE, "session", self, &[])?;
        }
        let id = ledger.note_after(&self.topic(), after, "revision", content, &[&cbor::encode(manifest)])?;
        Ok(self.read(ledger, id)?.0)
    }

    pub fn all(ledger: &Ledger) -> Result<Vec<Self>> {
        catalogued(ledger, CATALOGUE, Self::topic)
    }
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        if name.is_empty() || name.len() > 100 || name.trim() != name || name.contains(text::is_invisible) {
            let message = format!("{} is not 1 to 100 bytes of visible text", text::quote(&text::clip(&name)));
            return Err(Error::new("bad_name", message, "Name the session something like forecast."));
        }
        Ok(Self(name))
    }
}

impl std::str::FromStr for Name {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
