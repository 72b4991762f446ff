//! One record's bytes in the log. Numbers are big-endian.
//!
//! ```text
//! record length u32 | content length u32 | check [8] | record | content | frame length u32
//! ```
//!
//! The check covers the frame's position, both lengths and the record. The content is a CBOR array of payloads, and the
//! record's digests are its checksums, so zeroing it leaves the frame whole.

use sendonce_core::id::RecordId;
use sendonce_core::pack::MAX_ENTRY;
use sendonce_core::record::{Payload, Stored, record_id};
use sendonce_core::{Result, cbor};

use crate::store::Store;

pub const HEADER: usize = 16;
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
    // One buffer, as content can be large. The header is filled in once the content's length is known.
    let most = payloads.iter().map(|payload| payload.content().len() + 32).sum::<usize>() + stored.bytes.len() + 32;
    let mut bytes = Vec::with_capacity(most);
    bytes.extend([0; HEADER]);
    bytes.extend(&stored.bytes);
    if !payloads.is_empty() {
        ciborium::into_writer(payloads, &mut bytes).ok()?;
    }
    let content_length = bytes.len() - HEADER - stored.bytes.len();
    let whole = Some(bytes.len() + TRAILER).filter(|whole| *whole <= MAX_ENTRY)?;
    let number = |length: usize| (length as u32).to_be_bytes();
    let lengths = [number(stored.bytes.len()), number(content_length)];
    bytes[..8].copy_from_slice(lengths.as_flattened());
    bytes[8..HEADER].copy_from_slice(&check(position, lengths.as_flattened(), stored.id));
    bytes.extend(number(whole));
    Some((Frame { position, stored, content_length }, bytes))
}

/// Reads frames through a buffer.
pub struct Reader<'a> {
    store: &'a dyn Store,
    /// How much it reads at a time, at least.
    block: usize,
    backwards: bool,
    start: u64,
    buffer: Vec<u8>,
}

/// `None` for a frame that is cut short or fails its check, and an error for a whole one that this version cannot read.
pub type Found = Option<Result<Frame>>;

impl<'a> Reader<'a> {
    pub fn new(store: &'a dyn Store, block: usize) -> Self {
        Self { store, block, backwards: false, start: 0, buffer: Vec::new() }
    }

    /// For reading towards the start of the log.
    pub fn backwards(store: &'a dyn Store, block: usize) -> Self {
        Self { backwards: true, ..Self::new(store, block) }
    }

    pub fn frame(&mut self, position: u64) -> Result<Found> {
        let header = self.bytes(position, HEADER)?.and_then(<[u8]>::first_chunk).copied();
        let Some(header) = header.filter(|header| *header != [0; HEADER]) else { return Ok(None) };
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
    pub fn length_before(&mut self, end: u64) -> Result<Option<usize>> {
        Ok(self.bytes(end.saturating_sub(TRAILER as u64), TRAILER)?.map(number))
    }

    /// `None` if they are not the ones that the record names.
    pub fn payloads(&mut self, frame: &Frame) -> Result<Option<Vec<Payload>>> {
        let payloads = match self.bytes(frame.content_position(), frame.content_length)? {
            Some([]) => Some(Vec::new()),
            content => content.and_then(|content| cbor::decode(content).ok()),
        };
        Ok(payloads.filter(|payloads| frame.stored.record.names(payloads)))
    }

    /// The frame as it is stored.
    pub fn raw(&mut self, frame: &Frame) -> Result<Option<&[u8]>> {
        self.bytes(frame.position, (frame.end() - frame.position) as usize)
    }

    fn bytes(&mut self, at: u64, length: usize) -> Result<Option<&[u8]>> {
        if at < self.start || at + length as u64 > self.start + self.buffer.len() as u64 {
            // Going backwards, a frame's start is read before the rest of it.
            let before = if self.backwards { (self.block.saturating_sub(length) as u64 * 3 / 4).min(at) } else { 0 };
            self.buffer = vec![0; length.max(self.block)];
            self.start = at - before;
            let filled = self.store.read(&mut self.buffer, self.start);
            self.buffer.truncate(*filled.as_ref().unwrap_or(&0));
            filled?;
        }
        Ok(self.buffer.get((at - self.start) as usize..).and_then(|rest| rest.get(..length)))
    }
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, byte| number << 8 | usize::from(*byte))
}
