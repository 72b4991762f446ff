//! An open ledger: what it knows, and the one way to wait for the disk.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use sendonce_core::effect::Effect;
use sendonce_core::id::{EffectId, Fingerprint, RecordId, Time};
use sendonce_core::policy::Policy;
use sendonce_core::record::{Payload, Subject};
use sendonce_core::rules::{self, Shared};
use sendonce_core::{Error, Result, cbor};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::fold::{Chain, Fold};
use crate::folder;
use crate::keys::Keys;
use crate::log::{Frame, Log};
use crate::store::file::Disk;
use crate::store::postgres::{Address, Database};

/// A sync that is as quick as this costs less than handing it to another thread and back.
const QUICK: Duration = Duration::from_millis(1);

pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

/// The clock and the disk, which tests replace.
#[derive(Clone)]
pub struct Machine {
    pub clock: Clock,
    /// Gets the log, and then the note of its length.
    pub disk: Arc<dyn Fn(File) -> Box<dyn Disk> + Send + Sync>,
}

impl Default for Machine {
    fn default() -> Self {
        let clock = || Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { clock: Arc::new(clock), disk: Arc::new(|file| Box::new(file)) }
    }
}

#[derive(Clone)]
pub struct Ledger(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub dir: PathBuf,
    pub log: Log,
    fingerprints: [u8; 32],
    clock: Clock,
    fold: Mutex<Fold>,
    /// How many effects this process is working on.
    pub claims: AtomicUsize,
    /// Whoever holds this syncs for all who wait behind it. It says how long the last sync took.
    syncing: tokio::sync::Mutex<Duration>,
}

impl Ledger {
    pub fn create(dir: &Path, policy: Policy) -> Result<Self> {
        folder::create(dir, policy, (Machine::default().clock)())?;
        Self::open(dir)
    }

    /// The database is asked first, so that no ledger is left behind if it cannot take one.
    pub fn create_in(dir: &Path, policy: Policy, store: &Address) -> Result<Self> {
        folder::require_no_ledger(dir)?;
        Database::open(store, None)?.make_room_for(None)?;
        folder::create(dir, policy, (Machine::default().clock)())?;
        Self::move_to(dir, store, |_| {})
    }

    /// Moves the log from the folder's file into PostgreSQL. Processes that have the file open stop with an error.
    pub fn move_to(dir: &Path, store: &Address, progress: impl FnMut(f64)) -> Result<Self> {
        folder::begin_move(dir, store, progress)?;
        Self::open(dir)
    }

    pub fn open(dir: &Path) -> Result<Self> {
        Self::open_on(dir, Machine::default())
    }

    pub fn open_on(dir: &Path, machine: Machine) -> Result<Self> {
        let log = folder::open(dir, &*machine.disk)?;
        let mut fold = Fold::open(dir, &log)?;
        fold.catch_up(&log)?;
        // Another process may have rotated the key just now.
        let keys =
            Keys::of(dir, &fold.shared).or_else(|_| fold.catch_up(&log).and_then(|()| Keys::of(dir, &fold.shared)))?;
        let ledger = Self(Arc::new(Inner {
            dir: dir.into(),
            log,
            fingerprints: keys.fingerprints,
            clock: machine.clock,
            fold: fold.into(),
            claims: 0.into(),
            syncing: Duration::MAX.into(),
        }));
        ledger.finish_erasure()?;
        Ok(ledger)
    }

    /// For a long-running host: keeps the index open between calls, until another process wants it.
    pub fn stay_resident(&self) {
        *self.0.fold.lock().index.linger.lock() = Duration::from_secs(600);
    }

    pub fn dir(&self) -> &Path {
        &self.0.dir
    }

    pub fn now(&self) -> Time {
        (self.0.clock)()
    }

    /// The current policy, and the ledger's identity.
    pub fn shared(&self) -> Result<Arc<Shared>> {
        Ok(self.fold()?.shared.clone())
    }

    pub fn find(&self, id: &EffectId) -> Result<Option<Effect>> {
        self.fold()?.effect(&self.0.log, id)
    }

    pub fn effect(&self, id: &EffectId) -> Result<Effect> {
        self.find(id)?.ok_or_else(|| unknown(id))
    }

    /// The length of the log, and how many sends of all its hosts are under way.
    pub fn size(&self) -> Result<(u64, usize)> {
        self.fold().map(|fold| (fold.end(), fold.sending.len()))
    }

    /// A digest that is the same for the same value on this ledger, and tells nobody else anything.
    pub fn fingerprint(&self, value: &impl Serialize) -> Fingerprint {
        Fingerprint(blake3::keyed_hash(&self.0.fingerprints, &cbor::encode(value)).into())
    }

    /// Returns once all that this process has seen is on disk. Call it before any answer to a caller.
    pub async fn durable(&self) -> Result<()> {
        let needed = self.known().end();
        if self.0.log.store.is_synced(needed) {
            return Ok(());
        }
        let mut last = self.0.syncing.lock().await;
        if self.0.log.store.is_synced(needed) {
            return Ok(());
        }
        let (ledger, began) = (self.clone(), Instant::now());
        let synced = if *last < QUICK && self.0.claims.load(Ordering::Relaxed) <= 1 {
            ledger.sync()
        } else {
            let failed = |_| Error::new("disk_failed", "the sync did not finish", "Start sendonce again.");
            tokio::task::spawn_blocking(move || ledger.sync()).await.map_err(failed)?
        };
        *last = began.elapsed();
        synced
    }

    pub(crate) fn sync(&self) -> Result<()> {
        let end = self.known().end();
        self.0.log.store.sync(end)?;
        let mut fold = self.known();
        // The log is on disk, and the index can be made later.
        if fold.wants_compacting()
            && let Err(error) = fold.compact(&self.0.log)
        {
            tracing::warn!(error.code, "the index could not be brought up to date");
        }
        Ok(())
    }

    /// The state with all that other processes have appended.
    pub(crate) fn fold(&self) -> Result<MutexGuard<'_, Fold>> {
        let mut fold = self.known();
        fold.catch_up(&self.0.log)?;
        Ok(fold)
    }

    /// The state as of this process's last look at the log, for just after one.
    pub(crate) fn known(&self) -> MutexGuard<'_, Fold> {
        self.0.fold.lock()
    }

    pub(crate) fn known_effect(&self, id: &EffectId) -> Result<Effect> {
        self.known().effect(&self.0.log, id)?.ok_or_else(|| unknown(id))
    }

    pub(crate) fn chain(&self, subject: &Subject) -> Result<Option<Arc<Chain>>> {
        self.fold()?.chain(&self.0.log, subject)
    }

    /// A record's content, then its attachments.
    pub fn payloads(&self, subject: &Subject, record: RecordId) -> Result<Vec<Payload>> {
        let (position, kept) = {
            let mut fold = self.known();
            (fold.chain(&self.0.log, subject)?.and_then(|chain| chain.position(record)), fold.kept(record))
        };
        match position.and(kept) {
            Some(payloads) => Ok(payloads),
            None => self.read(subject, record).map(|(_, payloads)| payloads),
        }
    }

    pub fn content<T: DeserializeOwned>(&self, id: &EffectId, record: RecordId) -> Result<T> {
        self.payloads(&Subject::Effect(id.clone()), record)?.first().ok_or_else(|| no_record(record))?.decode()
    }

    pub(crate) fn read(&self, subject: &Subject, record: RecordId) -> Result<(Frame, Vec<Payload>)> {
        let position = self.chain(subject)?.and_then(|chain| chain.position(record));
        let (frame, payloads) = self.0.log.frame_with_payloads(position.ok_or_else(|| no_record(record))?)?;
        let payloads = self.or_erased(&frame, payloads)?;
        if payloads.len() == frame.stored.record.payloads.len() { Ok((frame, payloads)) } else { Err(rules::erased()) }
    }
}

pub(crate) fn unknown(id: &EffectId) -> Error {
    Error::new("unknown_effect", format!("there is no effect {id}"), "`sendonce list` shows the ids.")
}

pub(crate) fn no_record(record: RecordId) -> Error {
    Error::new("unknown_record", format!("there is no record {record} here"), "Use an id that sendonce gave you.")
}
