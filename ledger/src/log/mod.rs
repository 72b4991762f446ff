//! The truth: an append-only file of checksummed frames, shared by any number of processes.
//!
//! Readers take no lock. A second file notes how much of the log is known to be on disk. A bad frame before that point is
//! damage; one after it is a write that never finished, which nobody was told of, and the next writer cuts it off.

mod disk;
mod frame;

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
        Self { file, note, writer: Mutex::new(()), synced: AtomicU64::new(0), failed: AtomicBool::new(false) }
    }

    /// Everything from `position` on that is whole by now.
    pub fn read_from(&self, position: u64) -> Result<Frames<'_>> {
        let noted = self.noted()?;
        let end = self.file.length().map_err(disk_error)?;
        // With no note to say otherwise, every byte may have been acknowledged.
        let sure = noted.map_or_else(|| self.exclusively(|| self.file.length().map_err(disk_error)), Ok)?;
        let end = if noted.is_some() { end } else { sure };
        if end < sure.max(position) {
            return Err(damaged(format!("the log has {end} bytes, but {} were written", sure.max(position))));
        }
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

    /// Writes, without waiting for the disk. `None` if the log no longer ends at `head`.
    pub fn append(&self, head: u64, stored: Stored, payloads: &[Payload]) -> Result<Option<Frame>> {
        self.check_health()?;
        let too_large = || Error::new("too_large", "the record would be over 256 MiB", "Use smaller files.");
        let (frame, bytes) = frame::encode(head, stored, payloads).ok_or_else(too_large)?;
        self.exclusively(|| {
            let end = self.file.length().map_err(disk_error)?;
            if end != head {
                let sure = self.noted()?.unwrap_or(end);
                if end < head || (Frames { sure, ..self.between(head, end) }).next().transpose()?.is_some() {
                    return Ok(None);
                }
                self.file.truncate(head).map_err(disk_error)?;
            }
            self.file.write(&bytes, head).inspect_err(|_| drop(self.file.truncate(head))).map_err(disk_error)?;
            Ok(Some(frame))
        })
    }

    pub fn is_synced(&self, end: u64) -> bool {
        self.synced.load(Ordering::Acquire) >= end
    }

    /// Returns once everything before `end`, whoever wrote it, is on disk.
    pub fn sync(&self, end: u64) -> Result<()> {
        self.check_health()?;
        if self.is_synced(end) {
            return Ok(());
        }
        // After a failed sync the kernel may have dropped the pages, and a later sync would succeed without them.
        self.file.sync().inspect_err(|_| self.failed.store(true, Ordering::Release)).map_err(disk_error)?;
        self.exclusively(|| match self.noted()? {
            Some(noted) if noted >= end => Ok(()),
            _ => self.note.write(&note(end), 0).map_err(disk_error),
        })?;
        self.synced.fetch_max(end, Ordering::AcqRel);
        Ok(())
    }

    fn noted(&self) -> Result<Option<u64>> {
        let mut bytes = [0; 16];
        self.note.read(&mut bytes, 0).map_err(disk_error)?;
        Ok(bytes.first_chunk().map(|length| u64::from_be_bytes(*length)).filter(|length| note(*length) == bytes))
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
            Found::Broken if unsure => return Ok(None),
            Found::Frame(frame) if unsure && self.payloads(&frame)?.is_none() => return Ok(None),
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

fn note(length: u64) -> Vec<u8> {
    let length = length.to_be_bytes();
    [&length, &blake3::hash(&length).as_bytes()[..8]].concat()
}

fn whole(found: Found, position: u64) -> Result<Frame> {
    match found {
        Found::Frame(frame) => Ok(frame),
        Found::Broken => Err(broken_at(position)),
        Found::Unknown(error) => Err(error.at(format!("the log at byte {position}"))),
    }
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
