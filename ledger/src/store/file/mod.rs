//! The log as one file, shared by the processes of one machine.
//!
//! Readers take no lock. A second file notes how much of the log is known to be on disk. A bad frame before that point is
//! damage; one after it is a write that never finished, which nobody was told of, and the next writer cuts it off.
//!
//! The file ends in zeros that later frames overwrite, since a sync that need not change its length is much faster.

mod disk;
mod sync;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use sendonce_core::{Error, Result};

pub use self::disk::Disk;
use super::{Extent, Store};
use crate::log::{Frame, Frames, HEADER, cut_short, disk_error};

/// The most zeros that are set aside at a time.
const RESERVE: u64 = 256 << 10;

pub struct LogFile {
    file: Box<dyn Disk>,
    note: Box<dyn Disk>,
    /// The file's lock is the process's, so threads need one of their own.
    writer: Mutex<()>,
    /// The kernel reports a failure to only one of two syncs that overlap, so they take turns.
    syncer: Mutex<()>,
    synced: AtomicU64,
    failed: AtomicBool,
    /// Whether this process has seen that all the reserve is zeros. Only a power cut leaves bytes in the middle of it.
    reserve_is_clean: AtomicBool,
}

impl LogFile {
    pub fn new(file: Box<dyn Disk>, note: Box<dyn Disk>) -> Self {
        let (writer, syncer, synced, failed, reserve_is_clean) = Default::default();
        Self { file, note, writer, syncer, synced, failed, reserve_is_clean }
    }

    /// Hands over every frame while nobody can add one, and then empties the file, which stops all who have it open.
    pub fn retire(&self, take: impl FnOnce(Extent) -> Result<()>) -> Result<()> {
        self.exclusively(|| {
            if self.length()? > 0 {
                take(self.extent_with(self.noted()?)?)?;
            }
            self.file.truncate(0).map_err(disk_error)
        })?;
        self.flush()
    }

    fn length(&self) -> Result<u64> {
        self.file.length().map_err(disk_error)
    }

    fn extent_with(&self, noted: Option<u64>) -> Result<Extent> {
        let end = self.length()?;
        let sure = match noted {
            Some(noted) if noted > end => return Err(cut_short(end, noted)),
            Some(noted) => noted,
            // With no note to say otherwise, every byte may have been acknowledged.
            None => self.used_within(0, end)?,
        };
        self.synced.fetch_max(noted.unwrap_or(0), Ordering::AcqRel);
        Ok(Extent { sure, end })
    }

    /// Where the last byte of that range ends that is not zero, or its start.
    fn used_within(&self, start: u64, mut end: u64) -> Result<u64> {
        let mut buffer = vec![0; end.saturating_sub(start).min(RESERVE) as usize];
        while end > start {
            let from = end.saturating_sub(RESERVE).max(start);
            let read = self.read(&mut buffer[..(end - from) as usize], from)?;
            // Looking for any bit first lets the compiler take many bytes at a time.
            if buffer[..read].iter().fold(0, |bits, byte| bits | byte) != 0 {
                return Ok(from + buffer[..read].iter().rposition(|byte| *byte != 0).map_or(0, |at| at as u64 + 1));
            }
            end = from;
        }
        Ok(start)
    }

    fn write(&self, frame: &[u8], head: u64, end: u64) -> Result<()> {
        let after = head + frame.len() as u64;
        let reserve = if after > end { (after / 4).min(RESERVE) as usize } else { 0 };
        let write_reserve = || if reserve > 0 { self.file.write(&vec![0; reserve], after) } else { Ok(()) };
        let written = self.file.write(frame, head).inspect_err(|_| drop(self.file.truncate(head)));
        // A reader may have the frame by now, so it stays even if there is no room for a reserve.
        written.map(|()| drop(write_reserve())).map_err(disk_error)
    }

    fn exclusively<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _writer = self.writer.lock();
        self.file.hold().map_err(disk_error)?;
        let result = work();
        self.file.release();
        result
    }

    fn check_health(&self) -> Result<()> {
        if self.failed.load(Ordering::Acquire) {
            let hint = "Check the disk, then start sendonce again.";
            return Err(Error::new("disk_failed", "a sync failed, so this process writes no more", hint));
        }
        Ok(())
    }
}

impl Store for LogFile {
    fn read(&self, buffer: &mut [u8], at: u64) -> Result<usize> {
        self.file.read(buffer, at).map_err(disk_error)
    }

    fn extent(&self) -> Result<Extent> {
        match self.noted()? {
            // Another process may be in the middle of writing it.
            None => self.exclusively(|| self.extent_with(self.noted()?)),
            noted => self.extent_with(noted),
        }
    }

    fn append(&self, head: u64, frame: &[u8]) -> Result<bool> {
        self.check_health()?;
        let mut was_cut = false;
        let written = self.exclusively(|| {
            let extent = self.extent_with(self.noted()?)?;
            if extent.end < head || extent.sure > head {
                return Ok(false);
            }
            let is_clean = self.reserve_is_clean.load(Ordering::Relaxed);
            let suspect = if is_clean { extent.end.min(head + HEADER as u64) } else { extent.end };
            if self.used_within(head, suspect)? == head {
                self.reserve_is_clean.store(true, Ordering::Relaxed);
                return self.write(frame, head, extent.end).map(|()| true);
            }
            was_cut = Frames::new(self, head, extent).next().transpose()?.is_none();
            if was_cut {
                self.file.truncate(head).map_err(disk_error)?;
            }
            Ok(false)
        })?;
        // Or a power cut could bring back whole frames from behind the torn one, to follow the new one.
        if was_cut {
            self.flush()?;
        }
        Ok(written)
    }

    fn is_synced(&self, end: u64) -> bool {
        self.synced.load(Ordering::Acquire) >= end
    }

    fn sync(&self, end: u64) -> Result<()> {
        self.check_health()?;
        if self.is_synced(end) { Ok(()) } else { self.flush().and_then(|()| self.note_synced(end)) }
    }

    fn zero(&self, frames: &[Frame]) -> Result<()> {
        self.check_health()?;
        // Past a stale note, a zeroed frame would pass for a write that never finished.
        self.exclusively(|| self.sync_note())?;
        let zero = |frame: &Frame| self.file.write(&vec![0; frame.content_length], frame.content_position());
        self.exclusively(|| frames.iter().try_for_each(zero).map_err(disk_error))?;
        self.flush()
    }

    // A file has no other machines.
    fn claim(&self, _: i64) -> Result<bool> {
        Ok(true)
    }

    fn holds(&self, _: i64) -> bool {
        true
    }

    fn release(&self, _: i64) {}
}
