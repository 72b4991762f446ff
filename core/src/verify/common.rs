//! What an audit knows apart from any one effect: the policy, the topics, the batches and the erasures.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::audit::has_content;
use super::report::Restored;
use super::shard::Followed;
use crate::app::Registry;
use crate::batch::{self, Batch};
use crate::id::{EffectId, RecordId};
use crate::pack::Scope;
use crate::record::{Event, Payload, Stored, Subject};
use crate::rules::{self, Shared, State};
use crate::{Result, cbor};

/// The note of a batch.
pub enum Note {
    Read(Batch),
    /// Its content is absent, so there are only the effects that it may have granted.
    Unread(HashSet<EffectId>),
}

pub struct Common {
    pub shared: Arc<Shared>,
    pub topics: HashMap<Subject, State>,
    pub apps: Registry,
    pub restored: Vec<Restored>,
    batches: HashMap<RecordId, Arc<Note>>,
    erased: HashSet<String>,
    /// For each record without its content, the effects of which one must be erased later to explain that.
    lacking: BTreeMap<Subject, Vec<Vec<EffectId>>>,
    /// The subjects, other than effects, that the pack speaks for.
    in_scope: HashSet<Subject>,
}

impl Common {
    pub fn new(first: &Stored) -> Result<Self> {
        let (topics, apps, restored, batches, erased, lacking, in_scope) = Default::default();
        Ok(Self { shared: rules::found(first)?.into(), topics, apps, restored, batches, erased, lacking, in_scope })
    }

    /// Takes a record of the ledger or of a topic.
    pub fn follow(&mut self, scope: &Scope, stored: &Stored, payloads: &[Payload]) -> Result<Followed> {
        self.apply(stored, payloads).map_err(|error| error.at(&stored.record.subject))?;
        if scope.speaks_for(stored.record.at) {
            self.in_scope.insert(stored.record.subject.clone());
        }
        Ok(Followed::of(stored))
    }

    fn apply(&mut self, stored: &Stored, payloads: &[Payload]) -> Result<()> {
        let record = &stored.record;
        let state = rules::apply(&self.shared, self.topics.get(&record.subject), stored)?;
        let (is_batch, about) = match &record.event {
            Event::Noted { kind, about } => (kind == batch::KIND, &about[..]),
            _ => (false, &[][..]),
        };
        if !has_content(record, payloads)? {
            // Or one erasure would let the host make up batches ever after.
            let excuses = if is_batch && self.any_is_erased(about) { Vec::new() } else { about.to_vec() };
            if is_batch {
                self.batches.insert(stored.id, Note::Unread(excuses.iter().cloned().collect()).into());
            }
            let lacking = self.lacking.entry(record.subject.clone()).or_default();
            if lacking.last() != Some(&excuses) {
                lacking.push(excuses);
            }
        } else if is_batch {
            self.batches.insert(stored.id, Note::Read(Batch::from_note(&self.shared, payloads)?).into());
        }
        self.apps.audit(&self.shared, stored, payloads)?;
        if let Event::Restored { backup } = record.event {
            self.restored.push(Restored { backup, at: record.at });
        }
        match state {
            State::Ledger(shared) => self.shared = shared.into(),
            state => drop(self.topics.insert(record.subject.clone(), state)),
        }
        Ok(())
    }

    /// Takes from an effect's record what bears on others, and gives the batch that it names.
    ///
    /// The record is not checked yet. If it breaks a rule, the audit ends there, and nothing that came of it is used.
    pub fn overhear(&mut self, id: &str, record: &[u8]) -> Option<Arc<Note>> {
        let event = cbor::at(record, &["event"])?;
        if cbor::at(event, &["leased", "draw"]).is_some() {
            self.shared = self.shared.after_draw(&cbor::decode(record).ok()?)?.into();
        }
        if cbor::at(event, &["erased"]).is_some() {
            self.erased.insert(id.into());
        }
        self.batches.get(&cbor::decode(cbor::at(event, &["granted", "batch"])?).ok()?).cloned()
    }

    pub fn any_is_erased<'a>(&self, ids: impl IntoIterator<Item = &'a EffectId>) -> bool {
        ids.into_iter().any(|id| self.erased.contains(id.as_str()))
    }

    /// The first subject in scope that lacks content with no signed erasure to explain it.
    pub fn unexplained(&self) -> Option<&Subject> {
        let lacking = self.lacking.iter().filter(|(subject, _)| self.in_scope.contains(subject));
        lacking.filter(|(_, all)| !all.iter().all(|ids| self.any_is_erased(ids))).map(|(subject, _)| subject).next()
    }

    /// The notes of batches that could not be read because of an erasure.
    pub fn erased_batches(&self) -> HashSet<RecordId> {
        let is_erased = |note: &Note| matches!(note, Note::Unread(about) if self.any_is_erased(about));
        self.batches.iter().filter(|(_, note)| is_erased(note)).map(|(id, _)| *id).collect()
    }
}
