//! An open ledger: the one way to append, and the one way to wait for the disk.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ed25519_dalek::SigningKey;
use parking_lot::{Mutex, MutexGuard};
use sendonce_core::batch::Batch;
use sendonce_core::content::Earlier;
use sendonce_core::effect::Effect;
use sendonce_core::evidence::Rehearsal;
use sendonce_core::id::{EffectId, Fingerprint, RecordId, Time};
use sendonce_core::policy::Policy;
use sendonce_core::record::{Event, Payload, Record, Stored, Subject};
use sendonce_core::rules::{self, Shared, State};
use sendonce_core::{Error, Result, cbor, content};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::erase::content_damaged;
use crate::fold::{Chain, Fold};
use crate::folder::{self, random};
use crate::log::{Disk, Frame, Log};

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
    pub key: SigningKey,
    clock: Clock,
    fold: Mutex<Fold>,
    /// Whoever holds this syncs for all who wait behind it.
    syncing: tokio::sync::Mutex<()>,
}

/// A record that is yet to be placed.
pub(crate) struct Draft {
    event: Event,
    payloads: Vec<Payload>,
    /// The head that it must follow, where that matters.
    after: Option<Option<RecordId>>,
}

impl Draft {
    pub fn bare(event: Event) -> Self {
        Self { event, payloads: Vec::new(), after: None }
    }

    pub fn new(event: Event, content: &impl Serialize) -> Self {
        Self::bare(event).with([cbor::encode(content)])
    }

    pub fn after(self, head: Option<RecordId>) -> Self {
        Self { after: Some(head), ..self }
    }

    pub fn with(mut self, more: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        self.payloads.extend(more.into_iter().map(|bytes| Payload::new(random(), bytes.as_ref())));
        self
    }
}

impl Ledger {
    pub fn create(dir: &Path, policy: Policy) -> Result<Self> {
        folder::create(dir, policy, (Machine::default().clock)())?;
        Self::open(dir)
    }

    pub fn open(dir: &Path) -> Result<Self> {
        Self::open_on(dir, Machine::default())
    }

    pub fn open_on(dir: &Path, machine: Machine) -> Result<Self> {
        let (log, key) = folder::open(dir, &*machine.disk)?;
        let mut fold = Fold::open(dir, &log)?;
        if fold.shared.host.0 != key.verifying_key().to_bytes() {
            return Err(folder::wrong_key());
        }
        fold.catch_up(&log)?;
        let (fold, syncing) = (Mutex::new(fold), tokio::sync::Mutex::new(()));
        let ledger = Self(Arc::new(Inner { dir: dir.into(), log, key, clock: machine.clock, fold, syncing }));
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
        Ok(self.chain(&Subject::Effect(id.clone()))?.and_then(|chain| chain.state.effect().cloned()))
    }

    pub fn effect(&self, id: &EffectId) -> Result<Effect> {
        self.find(id)?.ok_or_else(|| unknown(id))
    }

    /// A digest that is the same for the same value on this ledger, and tells nobody else anything.
    pub fn fingerprint(&self, value: &impl Serialize) -> Fingerprint {
        let key = blake3::derive_key("sendonce fingerprint", self.0.key.as_bytes());
        Fingerprint(blake3::keyed_hash(&key, &cbor::encode(value)).into())
    }

    /// Returns once all that this process has seen is on disk. Call it before any answer to a caller.
    pub async fn durable(&self) -> Result<()> {
        let needed = self.0.fold.lock().end();
        if self.0.log.is_synced(needed) {
            return Ok(());
        }
        let _turn = self.0.syncing.lock().await;
        if self.0.log.is_synced(needed) {
            return Ok(());
        }
        let ledger = self.clone();
        let failed = |_| Error::new("disk_failed", "the sync did not finish", "Start sendonce again.");
        tokio::task::spawn_blocking(move || ledger.sync()).await.map_err(failed)?
    }

    pub(crate) fn sync(&self) -> Result<()> {
        let end = self.0.fold.lock().end();
        self.0.log.sync(end)?;
        let mut fold = self.0.fold.lock();
        // The log is on disk, and the index can be made later.
        if fold.wants_compacting()
            && let Err(error) = fold.compact(&self.0.log)
        {
            tracing::warn!(error.code, "the index could not be brought up to date");
        }
        Ok(())
    }

    pub(crate) fn fold(&self) -> Result<MutexGuard<'_, Fold>> {
        let mut fold = self.0.fold.lock();
        fold.catch_up(&self.0.log)?;
        Ok(fold)
    }

    pub(crate) fn chain(&self, subject: &Subject) -> Result<Option<Arc<Chain>>> {
        self.fold()?.chain(&self.0.log, subject)
    }

    /// Appends the record that `draft` makes of the latest state, if the rules allow it. It does not wait for the disk.
    pub(crate) fn append(&self, subject: &Subject, draft: impl FnMut(&Shared) -> Result<Draft>) -> Result<State> {
        self.append_in(None, subject, draft)
    }

    /// `batch` is the one that the record names, if it is a grant.
    pub(crate) fn append_in(
        &self,
        batch: Option<&Batch>,
        subject: &Subject,
        mut draft: impl FnMut(&Shared) -> Result<Draft>,
    ) -> Result<State> {
        loop {
            let mut fold = self.fold()?;
            let shared = fold.shared.clone();
            let chain = if *subject == Subject::Ledger { None } else { fold.chain(&self.0.log, subject)? };
            let Draft { event, payloads, after } = draft(&shared)?;
            let before = chain.as_ref().map(|chain| &chain.state);
            let prev = if *subject == Subject::Ledger { Some(shared.head) } else { before.map(State::head) };
            if after.is_some_and(|expected| expected != prev) {
                let hint = "Open its latest revision, and make the change again from there.";
                return Err(Error::new("head_moved", format!("another writer has moved {subject} on"), hint));
            }
            let named = payloads.iter().map(Payload::id).collect();
            let stored = Stored::new(Record { at: self.now(), subject: subject.clone(), prev, event, payloads: named });

            let after = rules::apply(&shared, before, &stored)?;
            if let (Some(effect), Some(chain)) = (after.effect(), chain) {
                let rehearsed = effect.rehearsed.filter(|_| content::needs_rehearsal(&stored.record.event));
                // Read without `payloads_of`, which may take the lock that is held here.
                let read = |frame| {
                    self.0
                        .log
                        .payloads(&frame)?
                        .and_then(|all| all.into_iter().next())
                        .ok_or_else(|| content_damaged(&frame))
                };
                let rehearsal: Option<Rehearsal> =
                    rehearsed.map(|it| read(self.frame_in(&chain, it.record)?)?.decode()).transpose()?;
                content::check(
                    &shared,
                    effect,
                    &stored.record,
                    &payloads,
                    Earlier { rehearsal: rehearsal.as_ref(), batch },
                )?;
            }
            if let Some(frame) = self.0.log.append(fold.end(), stored, &payloads)? {
                fold.take_in_own(&frame)?;
                return Ok(after);
            }
        }
    }

    /// A record's content, then its attachments.
    pub fn payloads(&self, subject: &Subject, record: RecordId) -> Result<Vec<Payload>> {
        let chain = self.chain(subject)?.ok_or_else(|| no_record(record))?;
        self.payloads_of(&self.frame_in(&chain, record)?)
    }

    pub fn content<T: DeserializeOwned>(&self, id: &EffectId, record: RecordId) -> Result<T> {
        self.payloads(&Subject::Effect(id.clone()), record)?.first().ok_or_else(|| no_record(record))?.decode()
    }

    pub(crate) fn frame_in(&self, chain: &Chain, record: RecordId) -> Result<Frame> {
        let (_, position) = chain.records.iter().rfind(|(id, _)| *id == record).ok_or_else(|| no_record(record))?;
        self.0.log.frame(*position)
    }

    pub(crate) fn payloads_of(&self, frame: &Frame) -> Result<Vec<Payload>> {
        let payloads = self.or_erased(frame, self.0.log.payloads(frame)?)?;
        if payloads.len() == frame.stored.record.payloads.len() { Ok(payloads) } else { Err(rules::erased()) }
    }
}

pub(crate) fn unknown(id: &EffectId) -> Error {
    Error::new("unknown_effect", format!("there is no effect {id}"), "`sendonce list` shows the ids.")
}

fn no_record(record: RecordId) -> Error {
    Error::new("unknown_record", format!("there is no record {record} here"), "Use an id that sendonce gave you.")
}
