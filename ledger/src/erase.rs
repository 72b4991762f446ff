//! Erasure: a signed record, and then zeros over the content that it speaks of.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use sendonce_core::Result;
use sendonce_core::id::EffectId;
use sendonce_core::record::{Event, Payload, Record, Subject};

use crate::folder::open_private;
use crate::ledger::Ledger;
use crate::log::{Frame, damaged, disk_error};

/// Names the effect whose erasure is under way, so that the next process finishes it after a crash.
const UNDER_WAY: &str = "erasing";

impl Ledger {
    /// `record` appends the erasure. For an effect that is already erased, this sweeps again.
    pub(crate) fn erase(&self, id: &EffectId, record: impl FnOnce() -> Result<()>) -> Result<()> {
        let marker = open_private(&self.dir().join(UNDER_WAY))?;
        marker.lock().map_err(disk_error)?;
        self.sweep(&marker)?;
        let marked = marker.write_all_at(id.as_str().as_bytes(), 0).and_then(|()| marker.sync_all());
        marked.and_then(|()| File::open(self.dir())?.sync_all()).map_err(disk_error)?;
        let recorded = if self.effect(id)?.erased.is_some() { Ok(()) } else { record() };
        self.sweep(&marker).and(recorded)
    }

    pub(crate) fn finish_erasure(&self) -> Result<()> {
        let path = self.dir().join(UNDER_WAY);
        if !path.metadata().is_ok_and(|about| about.len() > 0) {
            return Ok(());
        }
        let marker = open_private(&path)?;
        marker.try_lock().map_or(Ok(()), |()| self.sweep(&marker))
    }

    fn sweep(&self, marker: &File) -> Result<()> {
        let id = fs::read_to_string(self.dir().join(UNDER_WAY)).ok().and_then(|id| id.parse::<EffectId>().ok());
        if let Some(id) = id
            && self.is_erased(&id)?
        {
            let end = self.fold()?.end();
            self.sync()?;
            let mut doomed = Vec::new();
            for frame in self.0.log.between(0, end) {
                doomed.extend(Some(frame?).filter(|frame| holders(&frame.stored.record).contains(&id)));
            }
            self.0.log.store.zero(&doomed)?;
        }
        marker.set_len(0).map_err(disk_error)
    }

    /// What to do without a frame's payloads: nothing if they were erased, and report damage if not.
    pub(crate) fn or_erased(&self, frame: &Frame, payloads: Option<Vec<Payload>>) -> Result<Vec<Payload>> {
        match payloads {
            Some(payloads) => Ok(payloads),
            None if self.first_erased(holders(&frame.stored.record))?.is_some() => Ok(Vec::new()),
            None => Err(content_damaged(frame)),
        }
    }

    pub(crate) fn first_erased<'a>(&self, ids: &'a [EffectId]) -> Result<Option<&'a EffectId>> {
        ids.iter().find_map(|id| self.is_erased(id).map(|is| is.then_some(id)).transpose()).transpose()
    }

    fn is_erased(&self, id: &EffectId) -> Result<bool> {
        Ok(self.find(id)?.is_some_and(|effect| effect.erased.is_some()))
    }
}

/// The effects whose erasure destroys this record's content.
fn holders(record: &Record) -> &[EffectId] {
    match (&record.subject, &record.event) {
        (_, Event::Erased { .. }) => &[],
        (Subject::Effect(id), _) => std::slice::from_ref(id),
        (_, Event::Noted { about, .. }) => about,
        _ => &[],
    }
}

pub(crate) fn content_damaged(frame: &Frame) -> sendonce_core::Error {
    let (subject, position) = (&frame.stored.record.subject, frame.position);
    damaged(format!("the content of {subject} at byte {position} of the log fails its checksum"))
}
