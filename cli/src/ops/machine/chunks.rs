//! Keeps images in the ledger as chunks that are cut by content, so that unchanged data is stored once in a session.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};

use fastcdc::v2020::FastCDC;
use sendonce_core::id::RecordId;
use sendonce_core::record::Payload;
use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;
use serde::{Deserialize, Serialize};

const SMALLEST: usize = 96 << 10;
const USUAL: usize = 128 << 10;
const LARGEST: usize = 512 << 10;
/// A record is read whole, even for one of its chunks.
const BATCH: usize = 1 << 20;
/// In records.
const READ_AHEAD: usize = 48;
const MOST_IMAGE: u64 = 16 << 30;

/// The BLAKE3 of a chunk.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "serde_bytes")] [u8; 32]);

impl Digest {
    pub fn of(chunk: &[u8]) -> Self {
        Self(blake3::hash(chunk).into())
    }
}

/// A record, and which of its payloads.
type Place = (RecordId, usize);

/// An image's chunks in order, each with where it is.
pub type Manifest = Vec<(Digest, Place)>;

pub struct Store {
    ledger: Ledger,
    topic: String,
    places: HashMap<Digest, Place>,
    /// How many bytes it has added to the ledger.
    pub added: u64,
}

/// A part of an image, and where it is cut.
struct Window {
    bytes: Vec<u8>,
    cuts: Vec<Range<usize>>,
    /// Of the first of the cuts.
    digests: Vec<Digest>,
}

impl Window {
    fn hash(&mut self) {
        let left = &self.cuts[self.digests.len()..];
        self.digests.extend(left.iter().map(|cut| Digest::of(&self.bytes[cut.clone()])));
    }
}

impl Store {
    pub fn new(ledger: &Ledger, topic: String, known: impl IntoIterator<Item = (Digest, Place)>) -> Self {
        Self { ledger: ledger.clone(), topic, places: known.into_iter().collect(), added: 0 }
    }

    /// Returns the image's chunks and its length. One thread reads and cuts, while this one writes.
    pub fn take_in(&mut self, image: impl Read + Send) -> Result<(Vec<Digest>, u64)> {
        let ((cut, windows), (used, spare)) = (mpsc::sync_channel(1), mpsc::channel());
        std::thread::scope(|scope| {
            scope.spawn(move || cut_up(image, &cut, &spare).map_err(|why| cut.send(Err(unreadable(why)))).ok());
            let (mut digests, mut length) = (Vec::new(), 0);
            for window in windows {
                let mut window: Window = window?;
                window.hash();
                length += window.cuts.last().map_or(0, |last| last.end as u64);
                if length > MOST_IMAGE {
                    return Err(Error::new("image_too_large", "the state is over 16 GiB", "Delete some variables."));
                }
                self.put(window.digests.iter().copied().zip(window.cuts.into_iter().map(|cut| &window.bytes[cut])))?;
                digests.extend(window.digests);
                let _ = used.send(window.bytes);
            }
            Ok((digests, length))
        })
    }

    /// Adds those that it lacks, as one record.
    pub fn put<'a>(&mut self, chunks: impl Iterator<Item = (Digest, &'a [u8])>) -> Result<()> {
        let mut met = HashSet::new();
        let (digests, new): (Vec<_>, Vec<_>) =
            chunks.filter(|(digest, _)| !self.places.contains_key(digest) && met.insert(*digest)).unzip();
        if !new.is_empty() {
            let record = self.ledger.note(&self.topic, "chunks", &new.len(), &new)?;
            self.places.extend(digests.into_iter().zip((1..).map(|payload| (record, payload))));
            self.added += new.iter().map(|chunk| chunk.len() as u64).sum::<u64>();
        }
        Ok(())
    }

    pub fn manifest(&self, digests: impl IntoIterator<Item = Digest>) -> Result<Manifest> {
        digests.into_iter().map(|digest| Ok((digest, *self.places.get(&digest).ok_or_else(damaged)?))).collect()
    }
}

/// `spare` are buffers to use again, since new ones cost a page fault for every 4 KiB.
fn cut_up(mut image: impl Read, out: &SyncSender<Result<Window>>, spare: &Receiver<Vec<u8>>) -> std::io::Result<()> {
    let mut rest = Vec::new();
    loop {
        let mut bytes = spare.try_recv().unwrap_or_else(|_| Vec::with_capacity(BATCH + LARGEST));
        bytes.clear();
        bytes.extend_from_slice(&rest);
        let ended = image.by_ref().take(BATCH as u64).read_to_end(&mut bytes)? < BATCH;
        let cuts = FastCDC::new(&bytes, SMALLEST, USUAL, LARGEST).map(|cut| cut.offset..cut.offset + cut.length);
        // A cut at the window's end would depend on the window, not on the content.
        let cuts: Vec<_> = cuts.filter(|cut| ended || cut.end < bytes.len()).collect();
        bytes[cuts.last().map_or(0, |last| last.end)..].clone_into(&mut rest);
        let is_wanted = match out.try_send(Ok(Window { bytes, cuts, digests: Vec::new() })) {
            // The writer is behind, so the hashing is done here.
            Err(TrySendError::Full(Ok(mut window))) => {
                window.hash();
                out.send(Ok(window)).is_ok()
            }
            sent => sent.is_ok(),
        };
        if ended || !is_wanted {
            return Ok(());
        }
    }
}

/// Chunks that follow each other in an image and are in one record.
type Run = (Arc<Vec<Payload>>, Vec<usize>);

/// Reads an image ahead of its use, so that the disk works while Python starts and imports.
pub struct Reader(Receiver<Result<Run>>);

impl Reader {
    pub fn start(ledger: Ledger, topic: String, manifest: Manifest) -> Self {
        let (read, runs) = mpsc::sync_channel(READ_AHEAD);
        tokio::task::spawn_blocking(move || {
            // Two, as a later revision's chunks alternate with those of the one that it changed.
            let mut held: Vec<(RecordId, Arc<Vec<Payload>>)> = Vec::new();
            let mut payloads = |record| {
                match held.iter().position(|(id, _)| *id == record) {
                    Some(at) => held.swap(0, at),
                    None => {
                        held.truncate(1);
                        held.insert(0, (record, ledger.read_note(&topic, record)?.payloads.into()));
                    }
                }
                Ok(held[0].1.clone())
            };
            manifest.chunk_by(|(_, (one, _)), (_, (other, _))| one == other).try_for_each(|run| {
                let ((_, (record, _)), places) = (run[0], run.iter().map(|(_, (_, payload))| *payload));
                read.send(payloads(record).map(|payloads| (payloads, places.collect()))).ok()
            })
        });
        Self(runs)
    }

    /// Whoever hangs up has their own reason, so that is no error here.
    pub fn write_to(self, mut out: impl Write) -> Result<()> {
        for run in self.0 {
            let (payloads, places) = run?;
            for place in places {
                if out.write_all(payloads.get(place).ok_or_else(damaged)?.content()).is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

fn unreadable(why: std::io::Error) -> Error {
    Error::new("python_died", format!("Python stopped while saving: {why}"), "Try again.")
}

pub fn damaged() -> Error {
    Error::new("image_damaged", "a part of the saved state is missing", "Use an earlier revision, or a fresh handoff.")
}
