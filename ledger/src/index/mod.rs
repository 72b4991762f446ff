//! Where in the log each subject's records are. It holds no content, and is rebuilt from the log on any doubt.

mod tree;
mod turn;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sendonce_core::id::{Fingerprint, RecordId};
use sendonce_core::record::{Event, Record, Subject};
use sendonce_core::{Error, Result, cbor};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::tree::{Doubt, Tree};
use self::turn::Turn;
use crate::log::{Frame, Log, disk_error};

/// How many keys a rebuild gathers in memory before it writes them.
const BATCH: usize = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key([u8; 16]);

impl Key {
    pub fn of(subject: &Subject) -> Self {
        match subject {
            Subject::Ledger => Self::new(0, &[]),
            Subject::Effect(id) => Self::new(1, id.as_str().as_bytes()),
            Subject::Topic(name) => Self::new(2, name.as_bytes()),
        }
    }

    /// Leads to the latest rehearsals of equal requests.
    pub fn equal_to(fingerprint: Fingerprint) -> Self {
        Self::new(3, &fingerprint.0)
    }

    pub fn all(record: &Record) -> impl Iterator<Item = Self> {
        let equal = if let Event::Rehearsed { fingerprint, .. } = record.event { Some(fingerprint) } else { None };
        [Self::of(&record.subject)].into_iter().chain(equal.map(Self::equal_to))
    }

    fn new(kind: u8, name: &[u8]) -> Self {
        let mut key = [kind; 16];
        key[..15].copy_from_slice(&blake3::hash(name).as_bytes()[..15]);
        Self(key)
    }

    /// How many of the latest positions are kept.
    pub fn most(self) -> usize {
        if self.0[15] == 3 { 64 } else { usize::MAX }
    }
}

/// A place in one particular log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub end: u64,
    last: Option<RecordId>,
}

impl Mark {
    pub fn after(frame: &Frame) -> Self {
        Self { end: frame.end(), last: Some(frame.stored.id) }
    }

    pub fn is_in(self, log: &Log) -> bool {
        self.end == 0 || log.frame_before(self.end).is_ok_and(|frame| Self::after(&frame) == self)
    }
}

/// With a checksum in front.
pub fn seal(value: &impl Serialize) -> Vec<u8> {
    let bytes = cbor::encode(value);
    [blake3::hash(&bytes).as_bytes(), &bytes[..]].concat()
}

pub fn unseal<T: DeserializeOwned>(sealed: &[u8]) -> Option<T> {
    let (check, bytes) = sealed.split_first_chunk()?;
    (blake3::hash(bytes) == *check).then(|| cbor::decode(bytes).ok())?
}

pub struct Index {
    dir: PathBuf,
    open: Arc<Mutex<Option<Open>>>,
    /// How long sled stays open with nothing to do, when no other process wants it.
    pub linger: Mutex<Duration>,
}

struct Open {
    // Dropped in this order: sled closes before the turn passes on.
    tree: Option<Tree>,
    turn: Turn,
    until: Instant,
}

enum Trouble {
    Index,
    Log(Error),
}

impl From<Doubt> for Trouble {
    fn from(_: Doubt) -> Self {
        Self::Index
    }
}

impl Index {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), open: Arc::default(), linger: Mutex::new(Duration::from_millis(200)) }
    }

    /// The positions before `end` of the records with that key.
    pub fn positions(&self, log: &Log, key: Key, end: u64) -> Result<Vec<u64>> {
        let mut positions = self.with(log, end, |tree| tree.get(key))?;
        positions.retain(|position| *position < end);
        Ok(positions)
    }

    pub fn advance(&self, log: &Log, end: u64) -> Result<()> {
        self.with(log, end, |_| Ok(()))
    }

    fn with<T>(&self, log: &Log, end: u64, read: impl Fn(&Tree) -> Result<T, Doubt>) -> Result<T> {
        let mut slot = self.open.lock();
        let open = match &mut *slot {
            Some(open) => open,
            None => {
                let (turn, watched) = (Turn::wait(&self.dir)?, Arc::downgrade(&self.open));
                std::thread::spawn(move || close_when_due(&watched));
                slot.insert(Open { tree: None, turn, until: Instant::now() })
            }
        };
        let folder = self.dir.join("index");
        for rebuild in [open.tree.is_none() && open.turn.was_fatal(), true] {
            if rebuild {
                tracing::info!("rebuilding the index");
                open.tree = None;
                let _ = std::fs::remove_dir_all(&folder);
            }
            // sled is known to panic on damaged files.
            let result = catch_unwind(AssertUnwindSafe(|| Ok(read(open.covering(&folder, log, end)?)?)));
            open.until = Instant::now() + *self.linger.lock();
            match result {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(Trouble::Log(error))) => return Err(error),
                Ok(Err(Trouble::Index)) | Err(_) => {}
            }
        }
        Err(disk_error(std::io::Error::other("the index cannot be rebuilt")))
    }
}

impl Open {
    fn covering(&mut self, folder: &Path, log: &Log, end: u64) -> Result<&Tree, Trouble> {
        let tree = match self.tree.take() {
            Some(tree) => tree,
            None => {
                self.turn.set_opening(true);
                let tree = Tree::open(open_sled(folder)?)?;
                self.turn.set_opening(false);
                Some(tree).filter(|tree| tree.mark().is_in(log)).ok_or(Doubt)?
            }
        };
        let tree = self.tree.insert(tree);
        let mut more = BTreeMap::<Key, Vec<u64>>::new();
        for frame in log.between(tree.mark().end, end) {
            let frame = frame.map_err(Trouble::Log)?;
            Key::all(&frame.stored.record).for_each(|key| more.entry(key).or_default().push(frame.position));
            if frame.end() >= end || more.len() >= BATCH {
                tree.extend(std::mem::take(&mut more), Mark::after(&frame))?;
            }
        }
        Ok(tree)
    }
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

fn close_when_due(open: &Weak<Mutex<Option<Open>>>) {
    loop {
        std::thread::sleep(Duration::from_millis(5));
        let Some(open) = open.upgrade() else { return };
        let mut open = open.lock();
        if open.as_ref().is_none_or(|open| Instant::now() > open.until || open.turn.is_wanted()) {
            *open = None;
            return;
        }
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        *self.open.lock() = None;
    }
}
