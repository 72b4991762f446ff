//! Keys with their positions, packed as both parts of the index keep them.

use super::Key;

const KEY: usize = size_of::<Key>();
pub const ENTRY: usize = KEY + size_of::<u64>();

/// A key, then a position in the log.
pub type Entry = [u8; ENTRY];

pub fn entry(key: Key, position: u64) -> Entry {
    let mut entry = [0; ENTRY];
    entry[..KEY].copy_from_slice(&key.0);
    entry[KEY..].copy_from_slice(&position.to_be_bytes());
    entry
}

/// Keys are hashes, so their first two bytes spread them evenly.
pub fn prefix(key: &[u8]) -> usize {
    usize::from(key[0]) << 8 | usize::from(key[1])
}

pub fn positions(bucket: &[u8], key: Key) -> impl Iterator<Item = u64> {
    let position = move |entry: &Entry| entry.strip_prefix(&key.0)?.try_into().ok().map(u64::from_be_bytes);
    bucket.as_chunks().0.iter().filter_map(position)
}

/// Adds entries that are later in the log than the bucket's own, and drops those that this makes too old to keep.
pub fn append(bucket: &mut Vec<u8>, more: &[Entry]) {
    for entry in more {
        bucket.extend(entry);
        let key = Key(std::array::from_fn(|at| entry[at]));
        if key.most() < bucket.len() / ENTRY
            && positions(bucket, key).count() > key.most()
            && let Some(oldest) = bucket.chunks(ENTRY).position(|old| old.starts_with(&key.0))
        {
            bucket.drain(oldest * ENTRY..(oldest + 1) * ENTRY);
        }
    }
}
