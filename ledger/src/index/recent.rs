//! The index of the latest records, in sled.
//!
//! A root holds a check of every bucket, so that a key that sled has lost cannot pass for one that never was.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::entries::{self, Entry};
use super::{Doubt, Key, Mark};
use crate::sealed::{seal, unseal};

const BUCKETS: usize = 4096;
const CHECK: usize = 8;
const ROOT: &[u8] = b"root";

impl From<sled::Error> for Doubt {
    fn from(_: sled::Error) -> Self {
        Self
    }
}

#[derive(Serialize, Deserialize)]
struct Root {
    since: Mark,
    mark: Mark,
    entries: usize,
    checks: ByteBuf,
}

pub struct Recent {
    db: sled::Db,
    root: Root,
}

impl Recent {
    /// `since` is where the archive ends.
    pub fn open(folder: &Path, since: Mark) -> Result<Self, Doubt> {
        let db = open_sled(folder)?;
        let root = match db.get(ROOT)? {
            Some(sealed) => unseal(&sealed).filter(|root: &Root| root.since == since).ok_or(Doubt)?,
            None => Root { since, mark: since, entries: 0, checks: vec![0; BUCKETS * CHECK].into() },
        };
        Ok(Self { db, root })
    }

    /// How much of the log it covers, together with the archive.
    pub fn mark(&self) -> Mark {
        self.root.mark
    }

    pub fn entries(&self) -> usize {
        self.root.entries
    }

    pub fn get(&self, key: Key) -> Result<Vec<u64>, Doubt> {
        Ok(entries::positions(&self.bucket(number(&key.0))?, key).collect())
    }

    pub fn all(&self) -> Result<Vec<Entry>, Doubt> {
        let mut all = Vec::with_capacity(self.root.entries);
        (0..BUCKETS).try_for_each(|number| self.bucket(number).map(|bucket| all.extend(bucket.as_chunks().0)))?;
        Ok(all)
    }

    pub fn extend(&mut self, mut more: Vec<Entry>, mark: Mark) -> Result<(), Doubt> {
        more.sort_unstable();
        let (mut batch, mut checks) = (sled::Batch::default(), self.root.checks.clone());
        for more in more.chunk_by(|a, b| number(a) == number(b)) {
            let number = number(&more[0]);
            let mut bucket = self.bucket(number)?.to_vec();
            entries::append(&mut bucket, more);
            checks[number * CHECK..][..CHECK].copy_from_slice(&blake3::hash(&bucket).as_bytes()[..CHECK]);
            batch.insert(&name(number), bucket);
        }
        self.root = Root { since: self.root.since, mark, entries: self.root.entries + more.len(), checks };
        batch.insert(ROOT, seal(&self.root));
        self.db.apply_batch(batch)?;
        self.db.flush()?;
        Ok(())
    }

    fn bucket(&self, number: usize) -> Result<sled::IVec, Doubt> {
        let check = &self.root.checks[number * CHECK..][..CHECK];
        if check == [0; CHECK] {
            return Ok(sled::IVec::default());
        }
        self.db.get(name(number))?.filter(|bucket| blake3::hash(bucket).as_bytes().starts_with(check)).ok_or(Doubt)
    }
}

fn number(key: &[u8]) -> usize {
    entries::prefix(key) * BUCKETS / (1 << 16)
}

fn name(number: usize) -> [u8; 2] {
    (number as u16).to_be_bytes()
}

fn open_sled(folder: &Path) -> Result<sled::Db, Doubt> {
    // sled's threads keep its own lock for a moment after it is closed.
    let is_locked = |error: &sled::Error| matches!(error, sled::Error::Io(why) if why.to_string().contains("lock"));
    for _ in 0..2000 {
        match sled::Config::new().path(folder).flush_every_ms(None).cache_capacity(32 << 20).open() {
            Err(error) if is_locked(&error) => std::thread::sleep(Duration::from_millis(1)),
            result => return Ok(result?),
        }
    }
    Err(Doubt)
}
