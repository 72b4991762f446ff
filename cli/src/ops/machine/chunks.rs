//! Keeps images in the ledger as chunks that are cut by content, so that unchanged data is stored once in a session.

use std::collections::HashMap;
use std::io::{Read, Write};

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
const BATCH: usize = 2 << 20;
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
    batch: Vec<(Digest, Vec<u8>)>,
    /// How many bytes it has added to the ledger.
    pub added: u64,
}

impl Store {
    pub fn new(ledger: &Ledger, topic: String, known: impl IntoIterator<Item = (Digest, Place)>) -> Self {
        Self { ledger: ledger.clone(), topic, places: known.into_iter().collect(), batch: Vec::new(), added: 0 }
    }

    /// Returns the image's chunks and its length.
    pub fn take_in(&mut self, mut image: impl Read) -> Result<(Vec<Digest>, u64)> {
        let (mut digests, mut length, mut window) = (Vec::new(), 0, Vec::with_capacity(BATCH + LARGEST));
        loop {
            let read = image.by_ref().take(BATCH as u64).read_to_end(&mut window).map_err(unreadable)?;
            length += read as u64;
            if length > MOST_IMAGE {
                return Err(Error::new("image_too_large", "the state is over 16 GiB", "Delete some variables."));
            }
            let (ended, mut used) = (read < BATCH, 0);
            for cut in FastCDC::new(&window, SMALLEST, USUAL, LARGEST) {
                // A cut at the window's end would depend on the window, not on the content.
                if !ended && cut.offset + cut.length == window.len() {
                    break;
                }
                let chunk = &window[cut.offset..][..cut.length];
                let digest = Digest::of(chunk);
                self.put(digest, chunk)?;
                digests.push(digest);
                used += cut.length;
            }
            if ended {
                return Ok((digests, length));
            }
            window.drain(..used);
        }
    }

    pub fn put(&mut self, digest: Digest, chunk: &[u8]) -> Result<()> {
        if !self.places.contains_key(&digest) && self.batch.iter().all(|(waiting, _)| *waiting != digest) {
            self.batch.push((digest, chunk.into()));
            self.added += chunk.len() as u64;
        }
        if self.batch.iter().map(|(_, chunk)| chunk.len()).sum::<usize>() >= BATCH { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if !self.batch.is_empty() {
            let chunks: Vec<&[u8]> = self.batch.iter().map(|(_, chunk)| &**chunk).collect();
            let record = self.ledger.note(&self.topic, "chunks", &chunks.len(), &chunks)?;
            self.places.extend(self.batch.drain(..).zip(1..).map(|((digest, _), payload)| (digest, (record, payload))));
        }
        Ok(())
    }

    pub fn manifest(&mut self, digests: impl IntoIterator<Item = Digest>) -> Result<Manifest> {
        self.flush()?;
        digests.into_iter().map(|digest| Ok((digest, *self.places.get(&digest).ok_or_else(damaged)?))).collect()
    }
}

/// Writes an image out. A reader that hangs up has its own reason, so that is no error here.
pub fn read(ledger: &Ledger, topic: &str, manifest: &Manifest, mut out: impl Write) -> Result<()> {
    // Two, as a later revision's chunks alternate with those of the one that it changed.
    let mut held: Vec<(RecordId, Vec<Payload>)> = Vec::new();
    for (_, (record, payload)) in manifest {
        match held.iter().position(|(id, _)| id == record) {
            Some(at) => held.swap(0, at),
            None => {
                held.truncate(1);
                held.insert(0, (*record, ledger.read_note(topic, *record)?.payloads));
            }
        }
        if out.write_all(held[0].1.get(*payload).ok_or_else(damaged)?.content()).is_err() {
            break;
        }
    }
    Ok(())
}

fn unreadable(why: std::io::Error) -> Error {
    Error::new("python_died", format!("Python stopped while saving: {why}"), "Try again.")
}

pub fn damaged() -> Error {
    Error::new("image_damaged", "a part of the saved state is missing", "Use an earlier revision, or a fresh handoff.")
}
