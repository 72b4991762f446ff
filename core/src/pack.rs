//! A pack: a slice of the log with its proofs, as one stream. See docs/formats.md.

use std::io::{self, BufWriter, Read, Write};

use ed25519_dalek::{Signer, SigningKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::{HostKey, RecordId, Time};
use crate::proof::{self, Range, Subtree};
use crate::record::{Payload, Subject};
use crate::rules::Shared;
use crate::{Error, Result, cbor};

const MAGIC: &[u8] = b"sendonce pack 1\n";
const SIGNED_AS: &[u8] = b"sendonce pack signature\0";
/// For a record with all its payloads, in the log and in a pack.
pub const MAX_ENTRY: usize = 256 << 20;

/// What the host says that the pack holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Every record up to the checkpoint.
    Ledger,
    /// The policy's records, and every record of these subjects.
    Subjects(Vec<Subject>),
    /// Every record up to the checkpoint, so that none can hide, with the content of the subjects that have one in the period.
    Period { from: Time, before: Time },
}

impl Scope {
    /// Whether it is a period, and this time is in it.
    pub fn spans(&self, at: Time) -> bool {
        matches!(self, Self::Period { from, before } if (*from..*before).contains(&at))
    }

    /// Whether a record of this time makes its subject one that the pack must hold in full.
    pub fn speaks_for(&self, at: Time) -> bool {
        self.spans(at) || !matches!(self, Self::Period { .. })
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Head {
        scope: Scope,
        at: Time,
        /// `false` if all content is left out.
        content: bool,
    },
    Record {
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        payloads: Vec<Payload>,
    },
    /// Stands for records that are left out.
    Gap(Subtree),
    Checkpoint(String),
}

pub struct Writer<W> {
    out: W,
    written: Hashed,
    tree: Range,
    /// The records left out since the last one that was written.
    gap: Range,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, scope: Scope, at: Time, content: bool) -> io::Result<Self> {
        let mut writer = Self { out, written: Hashed::default(), tree: Range::default(), gap: Range::default() };
        writer.bytes(MAGIC)?;
        writer.item(&Item::Head { scope, at, content })?;
        Ok(writer)
    }

    pub fn record(&mut self, id: RecordId, bytes: Vec<u8>, payloads: Vec<Payload>) -> io::Result<()> {
        self.tree.push_record(id);
        self.close_gap()?;
        self.item(&Item::Record { bytes, payloads })
    }

    pub fn leave_out(&mut self, id: RecordId) {
        self.tree.push_record(id);
        self.gap.push_record(id);
    }

    pub fn finish(mut self, shared: &Shared, key: &SigningKey) -> io::Result<W> {
        self.close_gap()?;
        self.item(&Item::Checkpoint(proof::checkpoint(shared, &self.tree, key)))?;
        self.out.write_all(&key.sign(&self.written.message()).to_bytes())?;
        Ok(self.out)
    }

    fn close_gap(&mut self) -> io::Result<()> {
        let gap = std::mem::replace(&mut self.gap, Range::starting_at(self.tree.end()));
        gap.subtrees().iter().try_for_each(|subtree| self.item(&Item::Gap(*subtree)))
    }

    fn item(&mut self, item: &Item) -> io::Result<()> {
        let bytes = cbor::encode(item);
        self.bytes(&u32::try_from(bytes.len()).map_err(io::Error::other)?.to_be_bytes())?;
        self.bytes(&bytes)
    }

    fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.written.update(bytes);
        self.out.write_all(bytes)
    }
}

/// The bytes so far. BLAKE3 is several times faster on long runs than on one item at a time.
struct Hashed(BufWriter<blake3::Hasher>);

impl Default for Hashed {
    fn default() -> Self {
        Self(BufWriter::with_capacity(1 << 17, blake3::Hasher::new()))
    }
}

impl Hashed {
    fn update(&mut self, mut bytes: &[u8]) {
        // Runs of one whole size stay aligned with BLAKE3's tree.
        while !bytes.is_empty() {
            let room = self.0.capacity() - self.0.buffer().len() % self.0.capacity();
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.0.write_all(now).expect("a hasher takes any write");
            bytes = later;
        }
    }

    /// What the host signs.
    fn message(&self) -> Vec<u8> {
        [SIGNED_AS, self.0.get_ref().clone().update(self.0.buffer()).finalize().as_bytes()].concat()
    }
}

pub struct Reader<R> {
    source: R,
    read: Hashed,
}

impl<R: Read> Reader<R> {
    pub fn new(source: R) -> Result<Self> {
        let mut reader = Self { source, read: Hashed::default() };
        match reader.bytes(MAGIC.len()) {
            Ok(magic) if magic == MAGIC => Ok(reader),
            _ => Err(damaged("not_a_pack", "the file is empty, or is not a sendonce pack of version 1")),
        }
    }

    /// The next item's encoding.
    pub fn item(&mut self) -> Result<Vec<u8>> {
        let mut length = [0; 4];
        self.fill(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_ENTRY + 1024 {
            return Err(damaged("pack_altered", "an item claims to be over 256 MiB"));
        }
        self.bytes(length)
    }

    /// Checks that the host signed every byte so far, and that nothing follows.
    pub fn finish(mut self, host: HostKey) -> Result<()> {
        let message = self.read.message();
        if !proof::signed_by(host, &message, &self.bytes(64)?) {
            return Err(damaged("pack_altered", "the host's signature does not match the pack's bytes"));
        }
        self.bytes(1).map_or(Ok(()), |_| Err(damaged("pack_altered", "there are bytes after the pack's end")))
    }

    /// Memory is taken as the bytes come, and not on the word of a length.
    fn bytes(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            let start = bytes.len();
            bytes.resize(length.min(start + (1 << 20)), 0);
            self.fill(&mut bytes[start..])?;
        }
        Ok(bytes)
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.source.read_exact(bytes).map(|()| self.read.update(bytes)).map_err(|why| match why.kind() {
            io::ErrorKind::UnexpectedEof => damaged("pack_cut_short", "the pack ends too soon"),
            _ => damaged("pack_unreadable", &format!("the pack cannot be read: {why}")),
        })
    }
}

pub(crate) fn damaged(code: &str, message: &str) -> Error {
    Error::new(code, message, "Do not rely on this pack. Ask the host for a fresh one.")
}
