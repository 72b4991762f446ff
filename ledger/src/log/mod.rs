//! The truth: an append-only file of checksummed frames, shared by any number of processes.
//!
//! Readers take no lock. A second file notes how much of the log is known to be on disk. A bad frame before that point is
//! damage; one after it is a write that never finished, which nobody was told of, and the next writer cuts it off.

mod disk;
mod frame;
mod sync;

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use sendonce_core::record::{Payload, Stored};
use sendonce_core::{Error, Result};

pub use self::disk::Disk;
pub use self::frame::Frame;
use self::frame::{Found, Reader};

pub struct Log {
    file: Box<dyn Disk>,
    note: Box<dyn Disk>,
    /// The file's lock is the process's, so threads need one of their own.
    writer: Mutex<()>,
    /// The kernel reports a failure to only one of two syncs that overlap, so they take turns.
    syncer: Mutex<()>,
    synced: AtomicU64,
    failed: AtomicBool,
}

/// The log's frames from some position on.
pub struct Frames<'a> {
    reader: Reader<'a>,
    position: u64,
    /// Frames that start before this must be whole.
    sure: u64,
    end: u64,
}

impl Log {
    pub fn new(file: Box<dyn Disk>, note: Box<dyn Disk>) -> Self {
        let (writer, syncer, synced, failed) = Default::default();
        Self { file, note, writer, syncer, synced, failed }
    }

    /// Everything from `position` on that is whole by now.
    pub fn read_from(&self, position: u64) -> Result<Frames<'_>> {
        let lengths = || Ok((self.noted()?, self.file.length().map_err(disk_error)?));
        let (noted, end) = match lengths()? {
            // Another process may be in the middle of writing it.
            (None, _) => self.exclusively(lengths)?,
            found => found,
        };
        // With no note to say otherwise, every byte may have been acknowledged.
        let sure = noted.unwrap_or(end);
        if end < sure.max(position) {
            return Err(damaged(format!("the log has {end} bytes, but {} were written", sure.max(position))));
        }
        self.synced.fetch_max(noted.unwrap_or(0), Ordering::AcqRel);
        Ok(Frames { sure, ..self.between(position, end) })
    }

    /// Frames that are known to be there.
    pub fn between(&self, position: u64, end: u64) -> Frames<'_> {
        let ahead = end.saturating_sub(position).min(256 << 10) as usize;
        Frames { reader: Reader::new(&*self.file, ahead), position, sure: end, end }
    }

    pub fn frame(&self, position: u64) -> Result<Frame> {
        whole(Reader::new(&*self.file, 1024).frame(position).map_err(disk_error)?, position)
    }

    pub fn frame_before(&self, end: u64) -> Result<Frame> {
        let length = Reader::new(&*self.file, 0).length_before(end).map_err(disk_error)?;
        let position = length.and_then(|length| end.checked_sub(length as u64)).ok_or_else(|| broken_at(end))?;
        Some(self.frame(position)?).filter(|frame| frame.end() == end).ok_or_else(|| broken_at(end))
    }

    pub fn payloads(&self, frame: &Frame) -> Result<Option<Vec<Payload>>> {
        Reader::new(&*self.file, 0).payloads(frame).map_err(disk_error)
    }

    /// Writes, without waiting for the disk. `None` if the log did not end at `head`: read on, and try again.
    pub fn append(&self, head: u64, stored: Stored, payloads: &[Payload]) -> Result<Option<Frame>> {
        self.check_health()?;
        let too_large = || Error::new("too_large", "the record would be over 256 MiB", "Use smaller files.");
        let (frame, bytes) = frame::encode(head, stored, payloads).ok_or_else(too_large)?;
        let mut was_cut = false;
        let written = self.exclusively(|| {
            let end = self.file.length().map_err(disk_error)?;
            if end == head {
                self.file.write(&bytes, head).inspect_err(|_| drop(self.file.truncate(head))).map_err(disk_error)?;
                return Ok(Some(frame));
            }
            let sure = self.noted()?.unwrap_or(end);
            was_cut = end > head && (Frames { sure, ..self.between(head, end) }).next().transpose()?.is_none();
            if was_cut {
                self.file.truncate(head).map_err(disk_error)?;
            }
            Ok(None)
        })?;
        // Or a power cut could bring back whole frames from behind the torn one, to follow the new one.
        if was_cut {
            self.flush()?;
        }
        Ok(written)
    }

    /// Destroys the content of frames that are on disk.
    pub fn zero(&self, frames: &[Frame]) -> Result<()> {
        self.check_health()?;
        // Past a stale note, a zeroed frame would pass for a write that never finished.
        self.note.sync().map_err(disk_error)?;
        let zero = |frame: &Frame| self.file.write(&vec![0; frame.content_length], frame.content_position());
        self.exclusively(|| frames.iter().try_for_each(zero).map_err(disk_error))?;
        self.flush()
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

impl Frames<'_> {
    pub fn payloads(&mut self, frame: &Frame) -> Result<Option<Vec<Payload>>> {
        self.reader.payloads(frame).map_err(disk_error)
    }

    fn read(&mut self) -> Result<Option<Frame>> {
        let unsure = self.position >= self.sure;
        let frame = match self.reader.frame(self.position).map_err(disk_error)? {
            None if unsure => return Ok(None),
            Some(Ok(frame)) if unsure && self.payloads(&frame)?.is_none() => return Ok(None),
            found => whole(found, self.position)?,
        };
        Ok(Some(frame))
    }
}

impl Iterator for Frames<'_> {
    type Item = Result<Frame>;

    fn next(&mut self) -> Option<Result<Frame>> {
        let found = (self.position < self.end).then(|| self.read().transpose()).flatten();
        self.position = if let Some(Ok(frame)) = &found { frame.end() } else { self.end };
        found
    }
}

fn whole(found: Found, position: u64) -> Result<Frame> {
    found.ok_or_else(|| broken_at(position))?.map_err(|error| error.at(format!("the log at byte {position}")))
}

fn broken_at(position: u64) -> Error {
    damaged(format!("the record at byte {position} of the log fails its checksum"))
}

pub fn damaged(message: impl Into<String>) -> Error {
    let hint = "Nothing that depends on it will be sent. Keep the folder, and put back a whole copy of the damaged file. \
                With no copy, check at the servers what was sent, then start a new ledger.";
    Error::new("ledger_damaged", message, hint)
}

pub fn disk_error(why: io::Error) -> Error {
    Error::new("disk_error", format!("the ledger's disk: {why}"), "Check the folder's space and permissions.")
        .retryable()
}
