//! Topics: named heads in the same log, for everything that is not an effect.

use sendonce_core::id::{EffectId, RecordId, Time};
use sendonce_core::record::{Event, Payload, Subject};
use sendonce_core::rules::Shared;
use sendonce_core::{Error, Result};
use serde::Serialize;

use crate::append::Draft;
use crate::ledger::Ledger;

/// One of a topic's records.
pub struct Note {
    pub id: RecordId,
    pub at: Time,
    pub kind: String,
    /// The content, then the attachments.
    pub payloads: Vec<Payload>,
}

impl Ledger {
    /// Appends to a topic, whatever its head.
    pub fn note(&self, topic: &str, kind: &str, content: &impl Serialize, attachments: &[&[u8]]) -> Result<RecordId> {
        self.note_about(topic, kind, &[], content, attachments)
    }

    /// For a note that holds content of these effects: erasing any of them destroys it.
    pub fn note_about(
        &self,
        topic: &str,
        kind: &str,
        about: &[EffectId],
        content: &impl Serialize,
        attachments: &[&[u8]],
    ) -> Result<RecordId> {
        if self.first_erased(about)?.is_some() {
            return Err(sendonce_core::rules::erased());
        }
        let draft =
            |_: &_| Ok(Draft::new(Event::Noted { kind: kind.into(), about: about.into() }, content).with(attachments));
        let head = self.append(&Subject::Topic(topic.into()), draft)?.head();
        // An erasure that came in between may have swept the log without this note.
        self.first_erased(about)?.map_or(Ok(()), |id| self.erase(id, || Ok(()))).map(|()| head)
    }

    /// Appends to a topic if `head` is still its latest record. `None` makes a new topic.
    pub fn note_after(
        &self,
        topic: &str,
        head: Option<RecordId>,
        kind: &str,
        content: &impl Serialize,
        attachments: &[&[u8]],
    ) -> Result<RecordId> {
        self.note_if(topic, head, kind, content, attachments, |_| Ok(()))
    }

    /// The same, if `check` passes under the very policy that the note will follow in the log.
    pub fn note_if(
        &self,
        topic: &str,
        head: Option<RecordId>,
        kind: &str,
        content: &impl Serialize,
        attachments: &[&[u8]],
        check: impl Fn(&Shared) -> Result<()>,
    ) -> Result<RecordId> {
        let draft = |shared: &Shared| {
            check(shared)?;
            Ok(Draft::new(Event::Noted { kind: kind.into(), about: Vec::new() }, content).with(attachments).after(head))
        };
        Ok(self.append(&Subject::Topic(topic.into()), draft)?.head())
    }

    /// The ids of a topic's records, oldest first.
    pub fn notes(&self, topic: &str) -> Result<Vec<RecordId>> {
        let chain = self.chain(&Subject::Topic(topic.into()))?;
        Ok(chain.iter().flat_map(|chain| &chain.records).map(|(id, _)| *id).collect())
    }

    pub fn read_note(&self, topic: &str, id: RecordId) -> Result<Note> {
        let absent = || Error::new("unknown_topic", format!("nothing is recorded under {topic}"), "Check the name.");
        let subject = Subject::Topic(topic.into());
        self.chain(&subject)?.ok_or_else(absent)?;
        let (frame, payloads) = self.read(&subject, id)?;
        let Event::Noted { kind, .. } = frame.stored.record.event else { return Err(absent()) };
        Ok(Note { id, at: frame.stored.record.at, kind, payloads })
    }
}
