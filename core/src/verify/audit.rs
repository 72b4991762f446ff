//! Runs the host's rules over a stream of records, on every core.
//!
//! An effect's records depend only on each other and on what is [`Common`]. So one thread reads the stream and follows
//! what is common, and the effects are dealt out to shards that work side by side, a window of records at a time.
//! Results are taken in the stream's order, so the first fault is the one that a single thread would have met.

use std::collections::VecDeque;
use std::sync::Arc;

use super::common::{Common, Note};
use super::effects::{Effects, SHARDS, shard_of};
use super::shard::{Followed, Shard};
use crate::id::{EffectId, RecordId, Time};
use crate::pack::{Scope, damaged};
use crate::proof::Subtree;
use crate::record::{Payload, Record, Stored};
use crate::rules::Shared;
use crate::{Result, cbor};

/// About how many bytes a window holds. Three are in memory at once.
const WINDOW: usize = 1 << 20;
/// What a window's own copy of the shared state counts for.
const SHARED: usize = 4 << 10;
/// For fewer records than this, waking other threads costs more than it saves.
const FEW: usize = 64;

/// A record as it was stored. No payloads at all stands for content that is absent.
pub struct Entry<T> {
    pub bytes: Vec<u8>,
    pub payloads: Vec<Payload>,
    /// Whatever the caller wants back with it.
    pub tag: T,
}

pub struct Audit {
    pub(super) common: Common,
    pub(super) effects: Effects,
    /// The grants whose batch could not be read, with its note where there is one.
    pub(super) unread_batches: Vec<(EffectId, Option<RecordId>)>,
    /// The latest time in any record.
    pub(super) latest: Time,
}

struct Window<T> {
    entries: Vec<Entry<T>>,
    /// For each entry, the queue that holds its result: a shard's, or the last for what is common.
    queues: Vec<u8>,
    shared: Vec<Arc<Shared>>,
    jobs: Vec<Vec<Job>>,
    results: Vec<VecDeque<Result<Followed>>>,
    is_last: bool,
}

struct Job {
    entry: usize,
    shared: usize,
    batch: Option<Arc<Note>>,
}

impl Audit {
    /// `entries` follow `first`. Each that keeps the rules is handed to `passed`, in order, with its leaf of the tree.
    pub fn of<T: Sync>(
        first: &Stored,
        scope: &Scope,
        mut entries: impl Iterator<Item = Entry<T>>,
        mut passed: impl FnMut(Subtree, Entry<T>) -> Result<()>,
    ) -> Result<Self> {
        let (common, effects) = (Common::new(first)?, Effects::default());
        let mut audit = Self { common, effects, unread_batches: Vec::new(), latest: first.record.at };
        let mut shards: Vec<Shard> = (0..SHARDS).map(|_| Shard::default()).collect();
        let (mut done, mut current) = (None, Some(audit.deal(scope, &mut entries)));
        while let Some(mut window) = current {
            let Window { entries: dealt, shared, jobs, results, is_last, .. } = &mut window;
            let (dealt, shared) = (&*dealt, &*shared);
            let work = shards.iter_mut().zip(&*jobs).zip(results).filter(|((_, jobs), _)| !jobs.is_empty());
            let tasks =
                work.map(|((shard, jobs), results)| move || *results = follow(shard, scope, jobs, dealt, shared));
            let meanwhile = || -> Result<_> {
                done.take().map_or(Ok(()), |done| audit.settle(done, &mut passed))?;
                Ok((!*is_last).then(|| audit.deal(scope, &mut entries)))
            };
            current = beside(dealt.len() >= FEW, tasks, meanwhile)?;
            done = Some(window);
        }
        done.map_or(Ok(()), |done| audit.settle(done, &mut passed))?;
        audit.effects.fill(shards.into_iter().map(Shard::into_slots).collect());
        Ok(audit)
    }

    pub fn effects(&self) -> &Effects {
        &self.effects
    }

    fn deal<T>(&mut self, scope: &Scope, entries: &mut impl Iterator<Item = Entry<T>>) -> Window<T> {
        let mut window = Window {
            entries: Vec::new(),
            queues: Vec::new(),
            shared: vec![self.common.shared.clone()],
            jobs: (0..SHARDS).map(|_| Vec::new()).collect(),
            results: (0..=SHARDS).map(|_| VecDeque::new()).collect(),
            is_last: false,
        };
        let mut size = 0;
        while size < WINDOW && !window.is_last {
            let Some(entry) = entries.next() else { return Window { is_last: true, ..window } };
            size += size_of_val(&entry) + entry.bytes.len();
            size += entry.payloads.iter().map(|it| size_of_val(it) + it.content().len()).sum::<usize>();
            if let Some(id) = cbor::at(&entry.bytes, &["subject", "effect"]).and_then(|id| cbor::decode(id).ok()) {
                let (shard, batch) = (shard_of(id), self.common.overhear(id, &entry.bytes));
                window.jobs[shard].push(Job { entry: window.entries.len(), shared: window.shared.len() - 1, batch });
                window.queues.push(shard as u8);
            } else {
                let stored = Stored::decode(entry.bytes.clone());
                let result = stored.and_then(|stored| self.common.follow(scope, &stored, &entry.payloads));
                window.is_last = result.is_err();
                window.results[SHARDS].push_back(result);
                window.queues.push(SHARDS as u8);
            }
            window.entries.push(entry);
            if !window.shared.last().is_some_and(|last| Arc::ptr_eq(last, &self.common.shared)) {
                window.shared.push(self.common.shared.clone());
                size += SHARED;
            }
        }
        window
    }

    fn settle<T>(
        &mut self,
        mut window: Window<T>,
        passed: &mut impl FnMut(Subtree, Entry<T>) -> Result<()>,
    ) -> Result<()> {
        for (entry, queue) in window.entries.into_iter().zip(window.queues) {
            let followed = window.results[usize::from(queue)].pop_front().expect("a shard stops only at a fault")?;
            if followed.is_new_effect {
                self.effects.count(queue);
            }
            self.unread_batches.extend(followed.unread_batch.map(|grant| *grant));
            self.latest = self.latest.max(followed.at);
            passed(followed.leaf, entry)?;
        }
        Ok(())
    }
}

/// The results up to the first fault.
fn follow<T>(
    shard: &mut Shard,
    scope: &Scope,
    jobs: &[Job],
    entries: &[Entry<T>],
    shared: &[Arc<Shared>],
) -> VecDeque<Result<Followed>> {
    let mut results = VecDeque::with_capacity(jobs.len());
    for job in jobs {
        let Entry { bytes, payloads, .. } = &entries[job.entry];
        results.push_back(Stored::decode(bytes.clone()).and_then(|stored| {
            let followed = shard.follow(&shared[job.shared], scope, &stored, payloads, job.batch.as_deref());
            followed.map_err(|error| error.at(&stored.record.subject))
        }));
        if results.back().is_some_and(Result::is_err) {
            break;
        }
    }
    results
}

fn beside<R>(in_parallel: bool, tasks: impl Iterator<Item = impl FnOnce() + Send>, meanwhile: impl FnOnce() -> R) -> R {
    if !in_parallel || cfg!(target_family = "wasm") {
        tasks.for_each(|task| task());
        return meanwhile();
    }
    rayon_core::in_place_scope(|scope| {
        tasks.for_each(|task| scope.spawn(|_| task()));
        meanwhile()
    })
}

/// Whether the record's content is there. What is there must be what it names.
pub(super) fn has_content(record: &Record, payloads: &[Payload]) -> Result<bool> {
    match record.names(payloads) {
        false if !payloads.is_empty() => Err(damaged("content_altered", "a record's content is altered")),
        whole => Ok(whole),
    }
}
