//! The index of all older records: one file that is replaced whole, and takes no longer to open as it grows.
//!
//! ```text
//! buckets, each: check [8] | entries
//! where each bucket starts, and where the last ends: u64
//! the sealed mark | its length u8
//! ```
//!
//! An empty bucket has a check too, and a check covers the mark and the bucket's number, so no damage reads as absence.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::entries::{self, ENTRY, Entry};
use super::{Doubt, Key, Mark};
use crate::sealed::{seal, unseal};

const BUCKETS: usize = 1 << 16;
const CHECK: usize = 8;
const OFFSET: u64 = 8;

impl From<io::Error> for Doubt {
    fn from(_: io::Error) -> Self {
        Self
    }
}

pub struct Archive {
    path: PathBuf,
    /// `None` until there is something to archive.
    file: Option<File>,
    /// Where the buckets end and their offsets start.
    offsets: u64,
    pub mark: Mark,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self, Doubt> {
        let mut archive = Self { path: path.into(), file: None, offsets: 0, mark: Mark::default() };
        if path.exists() {
            let file = File::open(path)?;
            let end = file.metadata()?.len().checked_sub(1).ok_or(Doubt)?;
            let start = end.checked_sub(read(&file, end, end + 1)?[0].into()).ok_or(Doubt)?;
            archive.mark = unseal(&read(&file, start, end)?).ok_or(Doubt)?;
            archive.offsets = start.checked_sub((BUCKETS as u64 + 1) * OFFSET).ok_or(Doubt)?;
            archive.file = Some(file);
        }
        Ok(archive)
    }

    pub fn entries(&self) -> usize {
        (self.offsets as usize).saturating_sub(BUCKETS * CHECK) / ENTRY
    }

    pub fn get(&self, key: Key) -> Result<Vec<u64>, Doubt> {
        Ok(entries::positions(&self.bucket(entries::prefix(&key.0))?, key).collect())
    }

    /// Replaces the file with one that also has the entries from its mark up to `mark`. Open it again to read them.
    pub fn extend(&self, mut more: Vec<Entry>, mark: Mark) -> Result<(), Doubt> {
        more.sort_unstable();
        let draft = self.path.with_extension("new");
        let mut out = BufWriter::with_capacity(1 << 20, File::create(&draft)?);
        let (mut more, mut offsets) = (&more[..], vec![0u64]);
        for number in 0..BUCKETS {
            let (mut bucket, own) = (self.bucket(number)?, more.partition_point(|it| entries::prefix(it) == number));
            entries::append(&mut bucket, more.split_off(..own).unwrap_or_default());
            out.write_all(&check(mark, number, &bucket))?;
            out.write_all(&bucket)?;
            offsets.push(offsets[number] + (CHECK + bucket.len()) as u64);
        }
        offsets.iter().try_for_each(|offset| out.write_all(&offset.to_be_bytes()))?;
        let sealed = seal(&mark);
        out.write_all(&[&sealed[..], &[sealed.len() as u8]].concat())?;
        out.flush()?;
        Ok(std::fs::rename(&draft, &self.path)?)
    }

    fn bucket(&self, number: usize) -> Result<Vec<u8>, Doubt> {
        let Some(file) = &self.file else { return Ok(Vec::new()) };
        let mut bounds = [[0; OFFSET as usize]; 2];
        file.read_exact_at(bounds.as_flattened_mut(), self.offsets + number as u64 * OFFSET)?;
        let [start, end] = bounds.map(|bound| u64::from_be_bytes(bound).min(self.offsets));
        let mut stored = read(file, start, end)?;
        stored.split_first_chunk().filter(|(was, bucket)| **was == check(self.mark, number, bucket)).ok_or(Doubt)?;
        stored.drain(..CHECK);
        Ok(stored)
    }
}

fn read(file: &File, start: u64, end: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; end.saturating_sub(start) as usize];
    file.read_exact_at(&mut bytes, start).map(|()| bytes)
}

fn check(mark: Mark, number: usize, bucket: &[u8]) -> [u8; CHECK] {
    let mut hasher = blake3::Hasher::new_keyed(&mark.last.map_or([0; 32], |last| last.0));
    let hash = hasher.update(bucket).update(&(number as u16).to_be_bytes()).finalize();
    std::array::from_fn(|at| hash.as_bytes()[at])
}
