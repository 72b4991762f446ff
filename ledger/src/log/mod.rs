//! The truth: checksummed frames, one after the other, in a [`Store`].

mod frame;

use std::io;

use sendonce_core::record::{Payload, Stored};
use sendonce_core::{Error, Result};

use self::frame::{Found, Reader};
pub use self::frame::{Frame, HEADER};
use crate::store::{Extent, Store};

pub struct Log {
    pub store: Box<dyn Store>,
}

/// The log's frames from some position on.
pub struct Frames<'a> {
    reader: Reader<'a>,
    position: u64,
    extent: Extent,
}

/// The log's frames before some position, latest first.
pub struct Earlier<'a> {
    reader: Reader<'a>,
    end: u64,
}

impl Log {
    /// Everything from `position` on that is whole by now.
    pub fn read_from(&self, position: u64) -> Result<Frames<'_>> {
        let extent = self.store.extent()?;
        if extent.end < position {
            return Err(cut_short(extent.end, position));
        }
        Ok(Frames::new(&*self.store, position, extent))
    }

    /// Frames that are known to be there.
    pub fn between(&self, position: u64, end: u64) -> Frames<'_> {
        Frames::new(&*self.store, position, Extent { sure: end, end })
    }

    /// `block` is how much to read at a time.
    pub fn before(&self, end: u64, block: usize) -> Earlier<'_> {
        Earlier { reader: Reader::backwards(&*self.store, block), end }
    }

    pub fn frame(&self, position: u64) -> Result<Frame> {
        whole(Reader::new(&*self.store, 2048).frame(position)?, position)
    }

    /// The payloads are `None` if they are not the ones that the record names.
    pub fn frame_with_payloads(&self, position: u64) -> Result<(Frame, Option<Vec<Payload>>)> {
        let mut reader = Reader::new(&*self.store, 2048);
        let frame = whole(reader.frame(position)?, position)?;
        reader.payloads(&frame).map(|payloads| (frame, payloads))
    }

    /// Writes, without waiting for the disk. `None` if the log did not end at `head`: read on, and try again.
    pub fn append(&self, head: u64, stored: Stored, payloads: &[Payload]) -> Result<Option<Frame>> {
        let too_large = || Error::new("too_large", "the record would be over 256 MiB", "Use smaller files.");
        let (frame, bytes) = frame::encode(head, stored, payloads).ok_or_else(too_large)?;
        Ok(self.store.append(head, &bytes)?.then_some(frame))
    }
}

impl<'a> Frames<'a> {
    pub fn new(store: &'a dyn Store, position: u64, extent: Extent) -> Self {
        let block = extent.sure.saturating_sub(position).min(256 << 10) as usize;
        Self { reader: Reader::new(store, block), position, extent }
    }

    pub fn payloads(&mut self, frame: &Frame) -> Result<Option<Vec<Payload>>> {
        self.reader.payloads(frame)
    }

    pub fn raw(&mut self, frame: &Frame) -> Result<&[u8]> {
        self.reader.raw(frame)?.ok_or_else(|| broken_at(frame.position))
    }

    fn read(&mut self) -> Result<Option<Frame>> {
        let unsure = self.position >= self.extent.sure;
        let frame = match self.reader.frame(self.position)? {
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
        let found = (self.position < self.extent.end).then(|| self.read().transpose()).flatten();
        self.position = if let Some(Ok(frame)) = &found { frame.end() } else { self.extent.end };
        found
    }
}

impl Earlier<'_> {
    pub fn payloads(&mut self, frame: &Frame) -> Result<Option<Vec<Payload>>> {
        self.reader.payloads(frame)
    }

    fn read(&mut self) -> Result<Frame> {
        let (end, length) = (self.end, self.reader.length_before(self.end)?);
        let position = length.and_then(|length| end.checked_sub(length as u64)).ok_or_else(|| broken_at(end))?;
        let frame = whole(self.reader.frame(position)?, position)?;
        if frame.end() == end { Ok(frame) } else { Err(broken_at(end)) }
    }
}

impl Iterator for Earlier<'_> {
    type Item = Result<Frame>;

    fn next(&mut self) -> Option<Result<Frame>> {
        let found = (self.end > 0).then(|| self.read());
        self.end = if let Some(Ok(frame)) = &found { frame.position } else { 0 };
        found
    }
}

fn whole(found: Found, position: u64) -> Result<Frame> {
    found.ok_or_else(|| broken_at(position))?.map_err(|error| error.at(format!("the log at byte {position}")))
}

fn broken_at(position: u64) -> Error {
    damaged(format!("the record at byte {position} of the log fails its checksum"))
}

pub fn cut_short(length: u64, written: u64) -> Error {
    damaged(format!("the log has {length} bytes, but {written} were written"))
}

pub fn damaged(message: impl Into<String>) -> Error {
    let hint = "Nothing that depends on it will be sent. Keep the folder, and `sendonce restore` a backup into another. \
                With no backup, check at the servers what was sent, then start a new ledger.";
    Error::new("ledger_damaged", message, hint)
}

pub fn disk_error(why: io::Error) -> Error {
    Error::new("disk_error", format!("the ledger's disk: {why}"), "Check the folder's space and permissions.")
        .retryable()
}
