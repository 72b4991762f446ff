//! What this process knows of the log: the shared state, and the way to any subject's records.
//!
//! A snapshot and the index cover the log up to `base`. Only what comes after that is read at the start.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sendonce_core::effect::Effect;
use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::record::{Event, Payload, Subject};
use sendonce_core::rules::{self, Shared, State};
use sendonce_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::index::{Index, Key, Mark};
use crate::log::{Frame, Log, damaged, disk_error};
use crate::sealed::{seal, unseal};

/// Reading this much of the log costs about what opening sled does.
const TAIL: u64 = 512 << 10;
/// Bounds memory while a whole log is read again.
const MOST_KEYS: usize = 500_000;
const MOST_CHAINS: usize = 20_000;
/// The content of this many records is kept after writing it, if it is this small. An effect reads its own several times.
const MOST_KEPT: usize = 1024;
const LARGEST_KEPT: usize = 16 << 10;

/// A subject's state, and where its records are.
#[derive(Clone, Debug)]
pub struct Chain {
    pub state: State,
    pub records: Vec<(RecordId, u64)>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Snapshot {
    mark: Mark,
    shared: Shared,
    sending: BTreeSet<EffectId>,
}

pub struct Fold {
    pub shared: Arc<Shared>,
    /// The effects that have a lease and no outcome.
    pub sending: BTreeSet<EffectId>,
    mark: Mark,
    base: u64,
    tail: HashMap<Key, Vec<u64>>,
    /// A cache, kept current as records arrive.
    chains: HashMap<Subject, Arc<Chain>>,
    kept: HashMap<RecordId, Vec<Payload>>,
    /// Whose rehearsal is at a position. A write with no id that recurs looks at the same ones each time.
    rehearsals: HashMap<u64, (Subject, RecordId)>,
    pub index: Index,
    snapshot: PathBuf,
}

impl Fold {
    pub fn open(dir: &Path, log: &Log) -> Result<Self> {
        let first = log.frame(0)?;
        let shared = rules::found(&first.stored)?;
        let path = dir.join("snapshot");
        let saved = std::fs::read(&path).ok().and_then(|sealed| unseal::<Snapshot>(&sealed));
        let saved = saved.filter(|saved| saved.shared.ledger == shared.ledger && saved.mark.is_in(log));
        let base = saved.as_ref().map_or(0, |saved| saved.mark.end);
        let Snapshot { mark, shared, sending } =
            saved.unwrap_or(Snapshot { mark: Mark::after(&first), shared, sending: BTreeSet::new() });
        let (tail, chains, kept, rehearsals) = Default::default();
        Ok(Self {
            shared: shared.into(),
            sending,
            mark,
            base,
            tail,
            chains,
            kept,
            rehearsals,
            index: Index::new(dir),
            snapshot: path,
        })
    }

    pub fn end(&self) -> u64 {
        self.mark.end
    }

    /// Takes in what other processes have appended.
    pub fn catch_up(&mut self, log: &Log) -> Result<()> {
        for frame in log.read_from(self.end())? {
            self.take_in(&frame?)?;
            if self.tail.len() > MOST_KEYS {
                self.compact(log)?;
            }
        }
        Ok(())
    }

    fn take_in(&mut self, frame: &Frame) -> Result<()> {
        let record = &frame.stored.record;
        match (&record.subject, &record.event) {
            (Subject::Ledger, _) => {
                if let State::Ledger(shared) = rules::apply(&self.shared, None, &frame.stored).map_err(inconsistent)? {
                    self.shared = shared.into();
                }
            }
            (Subject::Effect(id), Event::Leased { .. }) => drop(self.sending.insert(id.clone())),
            (Subject::Effect(id), Event::Finished { .. }) => drop(self.sending.remove(id)),
            (_, Event::Erased { .. }) => self.kept.clear(),
            _ => {}
        }
        if let Some(shared) = self.shared.after_draw(record) {
            self.shared = shared.into();
        }
        if let Some(chain) = self.chains.remove(&record.subject) {
            self.chains
                .insert(record.subject.clone(), Chain::extended(Some(Arc::unwrap_or_clone(chain)), frame)?.into());
        }
        Key::all(record).for_each(|key| self.tail.entry(key).or_default().push(frame.position));
        self.mark = Mark::after(frame);
        Ok(())
    }

    /// For a record that this process has just written, whose subject it will want again.
    pub fn take_in_own(&mut self, frame: &Frame, payloads: Vec<Payload>) -> Result<()> {
        self.take_in(frame)?;
        if self.kept.len() >= MOST_KEPT {
            self.kept.clear();
        }
        if (1..=LARGEST_KEPT).contains(&frame.content_length) {
            self.kept.insert(frame.stored.id, payloads);
        }
        if frame.stored.record.prev.is_none() {
            self.remember(frame.stored.record.subject.clone(), Chain::extended(None, frame)?.into());
        }
        Ok(())
    }

    pub fn kept(&self, record: RecordId) -> Option<Vec<Payload>> {
        self.kept.get(&record).cloned()
    }

    pub fn positions(&self, log: &Log, key: Key) -> Result<Vec<u64>> {
        let mut positions = if self.base == 0 { Vec::new() } else { self.index.positions(log, key, self.base)? };
        positions.extend(self.tail.get(&key).into_iter().flatten());
        positions.drain(..positions.len().saturating_sub(key.most()));
        Ok(positions)
    }

    pub fn chain(&mut self, log: &Log, subject: &Subject) -> Result<Option<Arc<Chain>>> {
        if let Some(chain) = self.chains.get(subject) {
            return Ok(Some(chain.clone()));
        }
        let mut chain = None;
        for position in self.positions(log, Key::of(subject))? {
            chain = Some(Chain::extended(chain, &log.frame(position)?)?);
        }
        Ok(chain.map(Arc::new).inspect(|chain| self.remember(subject.clone(), chain.clone())))
    }

    pub fn effect(&mut self, log: &Log, id: &EffectId) -> Result<Option<Effect>> {
        Ok(self.chain(log, &Subject::Effect(id.clone()))?.and_then(|chain| chain.state.effect().cloned()))
    }

    /// The effect whose current rehearsal is at that position.
    pub fn rehearsed_at(&mut self, log: &Log, position: u64) -> Result<Option<(EffectId, Effect)>> {
        if self.rehearsals.len() >= MOST_KEPT {
            self.rehearsals.clear();
        }
        let found = match self.rehearsals.entry(position) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                place.insert(log.frame(position).map(|it| (it.stored.record.subject, it.stored.id))?)
            }
        };
        let (Subject::Effect(id), record) = found.clone() else { return Ok(None) };
        let effect = self.effect(log, &id)?.ok_or_else(|| damaged(format!("the index does not lead to {id}")))?;
        Ok(effect.rehearsed.is_some_and(|it| it.record == record).then_some((id, effect)))
    }

    fn remember(&mut self, subject: Subject, chain: Arc<Chain>) {
        if self.chains.len() >= MOST_CHAINS {
            self.chains.clear();
        }
        self.chains.insert(subject, chain);
    }

    pub fn wants_compacting(&self) -> bool {
        self.end() - self.base > TAIL
    }

    /// Moves the tail into the index.
    pub fn compact(&mut self, log: &Log) -> Result<()> {
        // What a snapshot covers is not read again at the start, so a power cut must not be able to tear it.
        log.store.sync(self.end())?;
        self.index.advance(log, self.end())?;
        self.base = self.end();
        self.tail.clear();
        let snapshot = Snapshot { mark: self.mark, shared: (*self.shared).clone(), sending: self.sending.clone() };
        let draft = self.snapshot.with_extension(std::process::id().to_string());
        std::fs::write(&draft, seal(&snapshot))
            .and_then(|()| std::fs::rename(&draft, &self.snapshot))
            .map_err(disk_error)
    }
}

impl Chain {
    pub fn position(&self, record: RecordId) -> Option<u64> {
        self.records.iter().rfind(|(id, _)| *id == record).map(|(_, position)| *position)
    }

    pub fn extended(chain: Option<Self>, frame: &Frame) -> Result<Self> {
        let (before, mut records) = chain.map_or((None, Vec::new()), |chain| (Some(chain.state), chain.records));
        if frame.stored.record.prev != before.as_ref().map(State::head) {
            return Err(damaged(format!(
                "a record of {} does not follow the one before it",
                frame.stored.record.subject
            )));
        }
        records.push((frame.stored.id, frame.position));
        Ok(Self { state: State::after(before.as_ref(), &frame.stored), records })
    }
}

pub fn inconsistent(error: Error) -> Error {
    damaged(format!("the log breaks a rule: {error}"))
}
