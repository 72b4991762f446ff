//! Where in the log each subject's records are. It holds no content, and is rebuilt from the log on any doubt.
//!
//! sled takes longer to open the more it holds, so it holds only the latest part, and an archive the rest.

mod archive;
mod entries;
mod recent;
mod turn;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sendonce_core::id::{Fingerprint, RecordId};
use sendonce_core::record::{Event, Record, Subject};
use sendonce_core::{Error, Result};
use serde::{Deserialize, Serialize};

use self::archive::Archive;
use self::entries::Entry;
use self::recent::Recent;
use self::turn::Turn;
use crate::log::{Frame, Log, disk_error};

/// How many entries a rebuild gathers in memory before it writes them.
const BATCH: usize = 2_000_000;
const RECENT: &str = "recent";
/// How much of the log sled covers before its entries move to the archive.
const RECENT_LOG: u64 = 16 << 20;
/// Writing the archive costs the same for few entries as for many, and a few large records fill that much of the log.
const FEWEST_ARCHIVED: usize = 500;
/// The archive's entries that are written again for each one that is added, at most.
const MOST_REWRITTEN: usize = 64;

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
        self.end == 0
            || log.before(self.end, 2048).next().and_then(Result::ok).is_some_and(|frame| Self::after(&frame) == self)
    }
}

pub struct Index {
    dir: PathBuf,
    open: Arc<Mutex<Option<Open>>>,
    /// How long sled stays open with nothing to do, when no other process wants it.
    pub linger: Mutex<Duration>,
}

struct Open {
    // Dropped in this order: sled closes before the turn passes on.
    parts: Option<Parts>,
    turn: Turn,
    until: Instant,
}

struct Parts {
    archive: Archive,
    recent: Recent,
}

/// Something in the index is not as it was written. The answer is always to rebuild it.
struct Doubt;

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
        let mut positions = self.with(log, end, |parts| parts.get(key))?;
        positions.retain(|position| *position < end);
        Ok(positions)
    }

    pub fn advance(&self, log: &Log, end: u64) -> Result<()> {
        self.with(log, end, |_| Ok(()))
    }

    fn with<T>(&self, log: &Log, end: u64, read: impl Fn(&Parts) -> Result<T, Doubt>) -> Result<T> {
        let mut slot = self.open.lock();
        let open = match &mut *slot {
            Some(open) => open,
            None => {
                let (turn, watched) = (Turn::wait(&self.dir)?, Arc::downgrade(&self.open));
                std::thread::spawn(move || close_when_due(&watched));
                slot.insert(Open { parts: None, turn, until: Instant::now() })
            }
        };
        let folder = self.dir.join("index");
        let recent = folder.join(RECENT);
        let suspect = (open.parts.is_none() && open.turn.was_fatal()).then_some(&recent);
        // The archive goes last, as making it again takes reading the whole log.
        for doubted in [suspect, Some(&recent), Some(&folder)] {
            if let Some(doubted) = doubted {
                tracing::info!("rebuilding the index");
                open.parts = None;
                let _ = std::fs::remove_dir_all(doubted);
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
    fn covering(&mut self, folder: &Path, log: &Log, end: u64) -> Result<&Parts, Trouble> {
        let mut parts = match self.parts.take() {
            Some(parts) => parts,
            None => {
                self.turn.set_opening(true);
                let parts = Parts::open(folder)?;
                self.turn.set_opening(false);
                Some(parts).filter(|parts| parts.recent.mark().is_in(log)).ok_or(Doubt)?
            }
        };
        let mut more = Vec::new();
        for frame in log.between(parts.recent.mark().end, end) {
            let frame = frame.map_err(Trouble::Log)?;
            more.extend(Key::all(&frame.stored.record).map(|key| entries::entry(key, frame.position)));
            if frame.end() >= end || more.len() >= BATCH {
                parts = parts.extended(folder, std::mem::take(&mut more), Mark::after(&frame))?;
            }
        }
        Ok(self.parts.insert(parts))
    }
}

impl Parts {
    fn open(folder: &Path) -> Result<Self, Doubt> {
        let archive = Archive::open(&folder.join("archive"))?;
        Ok(Self { recent: Recent::open(&folder.join(RECENT), archive.mark)?, archive })
    }

    fn get(&self, key: Key) -> Result<Vec<u64>, Doubt> {
        Ok([self.archive.get(key)?, self.recent.get(key)?].concat())
    }

    fn extended(mut self, folder: &Path, mut more: Vec<Entry>, mark: Mark) -> Result<Self, Doubt> {
        let is_worth_it =
            self.recent.entries() + more.len() >= FEWEST_ARCHIVED.max(self.archive.entries() / MOST_REWRITTEN);
        if mark.end - self.archive.mark.end < RECENT_LOG || !is_worth_it {
            return self.recent.extend(more, mark).map(|()| self);
        }
        more.extend(self.recent.all()?);
        self.archive.extend(more, mark)?;
        drop(self);
        std::fs::remove_dir_all(folder.join(RECENT))?;
        Self::open(folder)
    }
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
