//! Getting the log onto the disk, and the note of how much of it is there.

use std::sync::atomic::Ordering;

use sendonce_core::Result;

use super::LogFile;
use crate::log::disk_error;

impl LogFile {
    pub(super) fn note_synced(&self, end: u64) -> Result<()> {
        self.exclusively(|| {
            let noted = self.noted()?;
            if noted < Some(end) {
                self.note.write(&note(end), 0).map_err(disk_error)?;
            }
            // A stale note does no harm after a power cut, but with none at all a torn write would read as damage.
            if noted.is_none() { self.note.sync().map_err(disk_error) } else { Ok(()) }
        })?;
        self.synced.fetch_max(end, Ordering::AcqRel);
        Ok(())
    }

    /// It is written again first, since after a failed sync the kernel takes it for written.
    pub(super) fn sync_note(&self) -> Result<()> {
        let length = self.noted()?.unwrap_or(0).max(self.synced.load(Ordering::Acquire));
        self.note.write(&note(length), 0).and_then(|()| self.note.sync()).map_err(disk_error)
    }

    pub(super) fn flush(&self) -> Result<()> {
        let _turn = self.syncer.lock();
        self.check_health()?;
        self.file.sync().map_err(|why| {
            self.failed.store(true, Ordering::Release);
            let _ = self.exclusively(|| self.write_again());
            disk_error(why)
        })
    }

    /// After a failed sync the kernel takes the pages for written, so the next process's sync would leave a hole.
    fn write_again(&self) -> Result<()> {
        let (mut at, mut buffer) = (self.noted()?.unwrap_or(self.synced.load(Ordering::Acquire)), vec![0; 1 << 16]);
        while let read @ 1.. = self.file.read(&mut buffer, at).map_err(disk_error)? {
            self.file.write(&buffer[..read], at).map_err(disk_error)?;
            at += read as u64;
        }
        Ok(())
    }

    pub(super) fn noted(&self) -> Result<Option<u64>> {
        let mut bytes = [0; 16];
        self.note.read(&mut bytes, 0).map_err(disk_error)?;
        Ok(bytes.first_chunk().map(|length| u64::from_be_bytes(*length)).filter(|length| note(*length) == bytes))
    }
}

fn note(length: u64) -> [u8; 16] {
    let (length, mut note) = (length.to_be_bytes(), [0; 16]);
    note[..8].copy_from_slice(&length);
    note[8..].copy_from_slice(&blake3::hash(&length).as_bytes()[..8]);
    note
}
