//! One record's bytes in the log. Numbers are big-endian.
//!
//! ```text
//! record length u32 | content length u32 | check [8] | record | content | frame length u32
//! ```
//!
//! The check covers the frame's position, both lengths and the record. The content is a CBOR array of payloads, and the
//! record's digests are its checksums, so zeroing it leaves the frame whole.

use std::io;

use sendonce_core::cbor;
use sendonce_core::id::RecordId;
use sendonce_core::pack::MAX_ENTRY;
use sendonce_core::record::{Payload, Stored, record_id};

use super::Disk;

const HEADER: usize = 16;
pub const TRAILER: usize = 4;

/// A frame that was read, without its content.
#[derive(Clone, Debug)]
pub struct Frame {
    pub position: u64,
    pub stored: Stored,
    pub content_length: usize,
}

impl Frame {
    pub fn content_position(&self) -> u64 {
        self.position + (HEADER + self.stored.bytes.len()) as u64
    }

    pub fn end(&self) -> u64 {
        self.content_position() + (self.content_length + TRAILER) as u64
    }
}

fn check(position: u64, lengths: &[u8], id: RecordId) -> [u8; 8] {
    let mut check = [0; 8];
    blake3::Hasher::new().update(&position.to_be_bytes()).update(lengths).update(&id.0).finalize_xof().fill(&mut check);
    check
}

/// `None` if it would be larger than a frame may be.
pub fn encode(position: u64, stored: Stored, payloads: &[Payload]) -> Option<(Frame, Vec<u8>)> {
    let content = if payloads.is_empty() { Vec::new() } else { cbor::encode(&payloads) };
    let whole = Some(HEADER + stored.bytes.len() + content.len() + TRAILER).filter(|whole| *whole <= MAX_ENTRY)?;
    let number = |length: usize| (length as u32).to_be_bytes();
    let lengths = [number(stored.bytes.len()), number(content.len())].concat();
    let bytes = [&lengths, &check(position, &lengths, stored.id)[..], &stored.bytes, &content, &number(whole)].concat();
    Some((Frame { position, stored, content_length: content.len() }, bytes))
}

/// Reads frames through a buffer.
pub struct Reader<'a> {
    disk: &'a dyn Disk,
    ahead: usize,
    start: u64,
    buffer: Vec<u8>,
}

/// `None` for a frame that is cut short or fails its check, and an error for a whole one that this version cannot read.
pub type Found = Option<sendonce_core::Result<Frame>>;

impl<'a> Reader<'a> {
    pub fn new(disk: &'a dyn Disk, ahead: usize) -> Self {
        Self { disk, ahead, start: 0, buffer: Vec::new() }
    }

    pub fn frame(&mut self, position: u64) -> io::Result<Found> {
        let Some(header) = self.bytes(position, HEADER)?.map(<[u8]>::to_vec) else { return Ok(None) };
        let (record_length, content_length) = (number(&header[..4]), number(&header[4..8]));
        let whole = HEADER + record_length + content_length + TRAILER;
        if whole > MAX_ENTRY {
            return Ok(None);
        }
        let Some(bytes) = self.bytes(position + HEADER as u64, record_length)?.map(<[u8]>::to_vec) else {
            return Ok(None);
        };
        let id = record_id(&bytes);
        if check(position, &header[..8], id) != header[8..]
            || self.length_before(position + whole as u64)? != Some(whole)
        {
            return Ok(None);
        }
        Ok(Some(cbor::decode(&bytes).map(|record| Frame {
            position,
            stored: Stored { id, record, bytes },
            content_length,
        })))
    }

    /// The length of the frame that ends here.
    pub fn length_before(&mut self, end: u64) -> io::Result<Option<usize>> {
        Ok(self.bytes(end.saturating_sub(TRAILER as u64), TRAILER)?.map(number))
    }

    /// `None` if they are not the ones that the record names.
    pub fn payloads(&mut self, frame: &Frame) -> io::Result<Option<Vec<Payload>>> {
        let payloads = match self.bytes(frame.content_position(), frame.content_length)? {
            Some([]) => Some(Vec::new()),
            content => content.and_then(|content| cbor::decode(content).ok()),
        };
        Ok(payloads.filter(|payloads| frame.stored.record.names(payloads)))
    }

    fn bytes(&mut self, at: u64, length: usize) -> io::Result<Option<&[u8]>> {
        if at < self.start || at + length as u64 > self.start + self.buffer.len() as u64 {
            self.buffer.resize(length.max(self.ahead), 0);
            let filled = self.disk.read(&mut self.buffer, at)?;
            self.buffer.truncate(filled);
            self.start = at;
        }
        Ok(self.buffer[(at - self.start) as usize..].get(..length))
    }
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, byte| number << 8 | usize::from(*byte))
}
