//! The stories of sealed effects wait on disk, since those of a large pack would not fit in memory.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use sendonce_core::cbor;
use sendonce_core::id::EffectId;

use super::story::Story;

pub struct Spool {
    file: File,
    end: u64,
    /// Where each story's length stands, by a digest of its effect's id.
    places: HashMap<[u8; 16], u64>,
}

fn key(id: &EffectId) -> [u8; 16] {
    let digest = blake3::hash(id.as_str().as_bytes());
    std::array::from_fn(|at| digest.as_bytes()[at])
}

impl Spool {
    /// It holds what the report will, so it goes on the same disk. It has no name there.
    pub fn beside(report: &Path) -> io::Result<Self> {
        let file = tempfile::tempfile_in(Path::new(".").join(report).parent().unwrap_or(report))?;
        Ok(Self { file, end: 0, places: HashMap::new() })
    }

    pub fn put(&mut self, id: &EffectId, story: &Story) -> io::Result<()> {
        let story = cbor::encode(story);
        let bytes = [&story.len().to_ne_bytes(), &story[..]].concat();
        self.file.write_all_at(&bytes, self.end)?;
        self.places.insert(key(id), self.end);
        self.end += bytes.len() as u64;
        Ok(())
    }

    /// Empty for an effect that was never put there.
    pub fn get(&self, id: &EffectId) -> io::Result<Story> {
        let Some(&place) = self.places.get(&key(id)) else { return Ok(Story::default()) };
        let mut length = 0usize.to_ne_bytes();
        self.file.read_exact_at(&mut length, place)?;
        let mut bytes = vec![0; usize::from_ne_bytes(length)];
        self.file.read_exact_at(&mut bytes, place + length.len() as u64)?;
        cbor::decode(&bytes).map_err(io::Error::other)
    }
}
