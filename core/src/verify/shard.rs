//! Runs the rules over the records of some of the effects.

use super::audit::has_content;
use super::common::Note;
use super::effects::{Slot, Slots};
use super::kept::{Kept, Live, Patterns};
use crate::Result;
use crate::content::{self, Earlier};
use crate::id::{EffectId, RecordId, Time};
use crate::pack::Scope;
use crate::proof::Subtree;
use crate::record::{Event, Payload, Stored, Subject};
use crate::rules::{self, Shared};

#[derive(Default)]
pub struct Shard {
    slots: Slots,
    patterns: Patterns,
}

/// What is needed of a record once it has passed.
pub struct Followed {
    pub leaf: Subtree,
    pub at: Time,
    pub is_new_effect: bool,
    /// For a grant whose batch could not be read: its effect, and the batch's note if there is one.
    pub unread_batch: Option<Box<(EffectId, Option<RecordId>)>>,
}

impl Followed {
    pub fn of(Stored { id, record, .. }: &Stored) -> Self {
        let is_new_effect = matches!(record.subject, Subject::Effect(_)) && record.prev.is_none();
        Self { leaf: Subtree::leaf(*id), at: record.at, is_new_effect, unread_batch: None }
    }
}

impl Shard {
    /// `note` is the batch that the record names.
    pub fn follow(
        &mut self,
        shared: &Shared,
        scope: &Scope,
        stored: &Stored,
        payloads: &[Payload],
        note: Option<&Note>,
    ) -> Result<Followed> {
        let record = &stored.record;
        let Subject::Effect(id) = &record.subject else { unreachable!("shards are dealt only the records of effects") };
        let slot = match self.slots.get_mut(id) {
            Some(slot) => {
                let live = slot.kept.wake();
                live.state = rules::apply(shared, Some(&live.state), stored)?;
                slot
            }
            None => {
                let live = Live { state: rules::apply(shared, None, stored)?, rehearsal: None };
                self.slots.entry(id.clone()).or_insert(Slot::new(Kept::Live(live.into())))
            }
        };
        slot.in_scope |= scope.speaks_for(record.at);
        let (live, mut followed) = (slot.kept.wake(), Followed::of(stored));
        if matches!(record.event, Event::Rehearsed { .. }) {
            live.rehearsal = None;
        }
        let lost_its_rehearsal = slot.lacks_content && live.rehearsal.is_none();
        if !has_content(record, payloads)? {
            slot.lacks_content = true;
            slot.lacks_its_erasure |= matches!(record.event, Event::Erased { .. });
        } else if !(lost_its_rehearsal && content::needs_rehearsal(&record.event)) {
            match (&record.event, note) {
                (Event::Granted { batch: Some(batch), .. }, None | Some(Note::Unread(_))) => {
                    let outside = matches!(note, Some(Note::Unread(about)) if !about.contains(id));
                    rules::require(!outside, "grant_misplaced", "the grant is from a batch of other effects")?;
                    followed.unread_batch = Some((id.clone(), note.map(|_| *batch)).into());
                }
                _ => check_content(shared, live, stored, payloads, note)?,
            }
        }
        slot.kept.rest(&mut self.patterns);
        Ok(followed)
    }

    pub fn into_slots(self) -> Slots {
        self.slots
    }
}

fn check_content(
    shared: &Shared,
    live: &mut Live,
    stored: &Stored,
    payloads: &[Payload],
    note: Option<&Note>,
) -> Result<()> {
    let batch = if let Some(Note::Read(batch)) = note { Some(batch) } else { None };
    let earlier = Earlier { rehearsal: live.rehearsal.as_ref(), batch };
    content::check(shared, live.effect(), &stored.record, payloads, earlier)?;
    if let (Event::Rehearsed { .. }, Some(content)) = (&stored.record.event, payloads.first()) {
        live.rehearsal = Some(content.decode()?);
    }
    Ok(())
}
