//! A three-level hash tree kept in sled, so that a key that sled has lost cannot pass for one that never was.
//!
//! The root has a check of each of 256 branches, and a branch of each of 256 buckets. A key's first two bytes pick them.

use std::collections::BTreeMap;

use sendonce_core::cbor;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Key, Mark};

const CHECK: usize = 8;
const ROOT: &[u8] = b"root";

/// Something in the index is not as it was written. The answer is always to rebuild it.
#[derive(Debug)]
pub struct Doubt;

impl From<sled::Error> for Doubt {
    fn from(_: sled::Error) -> Self {
        Self
    }
}

type Bucket = BTreeMap<ByteBuf, Vec<u64>>;

#[derive(Serialize, Deserialize)]
struct Root {
    mark: Mark,
    branches: ByteBuf,
}

pub struct Tree {
    db: sled::Db,
    root: Root,
}

impl Tree {
    pub fn open(db: sled::Db) -> Result<Self, Doubt> {
        let root = match db.get(ROOT)? {
            Some(sealed) => super::unseal(&sealed).ok_or(Doubt)?,
            None if db.was_recovered() => return Err(Doubt),
            None => Root { mark: Mark::default(), branches: vec![0; 256 * CHECK].into() },
        };
        Ok(Self { db, root })
    }

    /// How much of the log it covers.
    pub fn mark(&self) -> Mark {
        self.root.mark
    }

    pub fn get(&self, key: Key) -> Result<Vec<u64>, Doubt> {
        let branch = self.branch(key.0[0])?;
        Ok(self.bucket(&branch, [key.0[0], key.0[1]])?.remove(serde_bytes::Bytes::new(&key.0)).unwrap_or_default())
    }

    pub fn extend(&mut self, more: BTreeMap<Key, Vec<u64>>, mark: Mark) -> Result<(), Doubt> {
        let more: Vec<_> = more.into_iter().collect();
        let mut batch = sled::Batch::default();
        let mut branches = self.root.branches.clone();
        for in_branch in more.chunk_by(|a, b| a.0.0[0] == b.0.0[0]) {
            let high = in_branch[0].0.0[0];
            let mut branch = self.branch(high)?;
            for in_bucket in in_branch.chunk_by(|a, b| a.0.0[1] == b.0.0[1]) {
                let name = [high, in_bucket[0].0.0[1]];
                let mut bucket = self.bucket(&branch, name)?;
                for (key, positions) in in_bucket {
                    let known = bucket.entry(key.0.to_vec().into()).or_default();
                    known.extend(positions);
                    known.drain(..known.len().saturating_sub(key.most()));
                }
                put(&mut batch, &mut branch, &name, cbor::encode(&bucket));
            }
            put(&mut batch, &mut branches, &[high], branch);
        }
        self.root = Root { mark, branches };
        batch.insert(ROOT, super::seal(&self.root));
        self.db.apply_batch(batch)?;
        self.db.flush()?;
        Ok(())
    }

    fn branch(&self, name: u8) -> Result<Vec<u8>, Doubt> {
        Ok(self.child(&self.root.branches, &[name])?.map_or_else(|| vec![0; 256 * CHECK], |branch| branch.to_vec()))
    }

    fn bucket(&self, branch: &[u8], name: [u8; 2]) -> Result<Bucket, Doubt> {
        self.child(branch, &name)?.map_or(Ok(Bucket::new()), |bucket| cbor::decode(&bucket).map_err(|_| Doubt))
    }

    fn child(&self, parent: &[u8], name: &[u8]) -> Result<Option<sled::IVec>, Doubt> {
        let expected = &parent[slot(name)];
        if expected == [0; CHECK] {
            return Ok(None);
        }
        self.db.get(name)?.filter(|child| blake3::hash(child).as_bytes().starts_with(expected)).map(Some).ok_or(Doubt)
    }
}

fn slot(name: &[u8]) -> std::ops::Range<usize> {
    let start = usize::from(name[name.len() - 1]) * CHECK;
    start..start + CHECK
}

fn put(batch: &mut sled::Batch, parent: &mut [u8], name: &[u8], child: Vec<u8>) {
    parent[slot(name)].copy_from_slice(&blake3::hash(&child).as_bytes()[..CHECK]);
    batch.insert(name, child);
}
