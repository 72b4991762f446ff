//! Runs the host's rules over a stream of records.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::report::EffectReport;
use crate::Result;
use crate::batch::{self, Batch};
use crate::content::{self, Earlier};
use crate::evidence::Rehearsal;
use crate::id::{EffectId, RecordId};
use crate::pack::damaged;
use crate::proof::Trust;
use crate::record::{Event, Payload, Stored, Subject};
use crate::rules::{self, Shared, State};

pub struct Audit {
    pub shared: Shared,
    pub trust: Trust,
    states: HashMap<Subject, State>,
    /// The rehearsals of effects that may yet be granted or sent.
    rehearsals: HashMap<Subject, Rehearsal>,
    /// A batch whose content is absent has only the effects that it may have granted.
    batches: HashMap<RecordId, Result<Batch, HashSet<EffectId>>>,
    order: Vec<EffectId>,
    /// For each record without its content, the effects of which one must be erased later to explain that.
    lacking: BTreeMap<Subject, Vec<Vec<EffectId>>>,
    /// Effects whose grant is in a batch that could not be read, with that batch's effects where they are known.
    unread_batch: Vec<(EffectId, Option<RecordId>)>,
}

impl Audit {
    pub fn new(first: &Stored) -> Result<Self> {
        let shared = rules::found(first)?;
        let (states, rehearsals, batches, order, lacking, unread_batch) = Default::default();
        Ok(Self { trust: Trust::of(&shared), shared, states, rehearsals, batches, order, lacking, unread_batch })
    }

    /// No payloads at all stands for content that is absent. See [`Self::unexplained`].
    pub fn record(&mut self, stored: &Stored, payloads: &[Payload]) -> Result<()> {
        self.follow(stored, payloads).map_err(|error| error.at(&stored.record.subject))
    }

    fn follow(&mut self, stored: &Stored, payloads: &[Payload]) -> Result<()> {
        let (record, subject) = (&stored.record, &stored.record.subject);
        let state = rules::apply(&self.shared, self.states.get(subject), stored)?;
        if payloads.is_empty() && !record.payloads.is_empty() {
            self.note_absence(stored);
        } else if record.names(payloads) {
            self.check_content(&state, stored, payloads)?;
        } else {
            return Err(damaged("content_altered", "a record's content is altered"));
        }
        if state.effect().is_some_and(|effect| effect.is_closed() && effect.ending.is_some()) {
            self.rehearsals.remove(subject);
        }
        if let (Subject::Effect(id), None) = (subject, record.prev) {
            self.order.push(id.clone());
        }
        if let Some(shared) = self.shared.after_draw(record) {
            self.shared = shared;
        }
        match state {
            State::Ledger(shared) => self.shared = *shared,
            state => drop(self.states.insert(subject.clone(), state)),
        }
        Ok(())
    }

    fn check_content(&mut self, state: &State, Stored { id, record, .. }: &Stored, payloads: &[Payload]) -> Result<()> {
        if matches!(&record.event, Event::Noted { kind, .. } if kind == batch::KIND) {
            self.batches.insert(*id, Ok(Batch::from_note(&self.shared, payloads)?));
        }
        let (Some(effect), Subject::Effect(own)) = (state.effect(), &record.subject) else { return Ok(()) };
        let mut earlier = Earlier { rehearsal: self.rehearsals.get(&record.subject), batch: None };
        if content::needs_rehearsal(&record.event)
            && earlier.rehearsal.is_none()
            && self.lacking.contains_key(&record.subject)
        {
            return Ok(());
        }
        if let Event::Granted { batch: Some(note), .. } = &record.event {
            let outside = matches!(self.batches.get(note), Some(Err(about)) if !about.contains(own));
            rules::require(!outside, "grant_misplaced", "the grant is from a batch of other effects")?;
            let Some(Ok(batch)) = self.batches.get(note) else {
                self.unread_batch.push((own.clone(), Some(*note).filter(|note| self.batches.contains_key(note))));
                return Ok(());
            };
            earlier.batch = Some(batch);
        }
        content::check(&self.shared, effect, record, payloads, earlier)?;
        if let (Event::Rehearsed { .. }, Some(content)) = (&record.event, payloads.first()) {
            self.rehearsals.insert(record.subject.clone(), content.decode()?);
        }
        Ok(())
    }

    fn note_absence(&mut self, Stored { id, record, .. }: &Stored) {
        let excuses = match (&record.subject, &record.event) {
            // The erasure's own text is never destroyed.
            (_, Event::Erased { .. }) => Vec::new(),
            (Subject::Effect(own), _) => vec![own.clone()],
            // Or one erasure would let the host make up batches ever after.
            (_, Event::Noted { kind, about }) if kind == batch::KIND && about.iter().any(|id| self.is_erased(id)) => {
                Vec::new()
            }
            (_, Event::Noted { about, .. }) => about.clone(),
            _ => Vec::new(),
        };
        match &record.event {
            Event::Noted { kind, .. } if kind == batch::KIND => {
                drop(self.batches.insert(*id, Err(excuses.iter().cloned().collect())))
            }
            Event::Rehearsed { .. } => drop(self.rehearsals.remove(&record.subject)),
            _ => {}
        }
        let lacking = self.lacking.entry(record.subject.clone()).or_default();
        if lacking.last() != Some(&excuses) {
            lacking.push(excuses);
        }
    }

    fn is_erased(&self, id: &EffectId) -> bool {
        self.states
            .get(&Subject::Effect(id.clone()))
            .and_then(State::effect)
            .is_some_and(|effect| effect.erased.is_some())
    }

    /// The subjects that lack content with no signed erasure to explain it.
    pub fn unexplained(&self) -> impl Iterator<Item = &Subject> {
        let explained = |excuses: &Vec<EffectId>| excuses.iter().any(|id| self.is_erased(id));
        self.lacking.iter().filter(move |(_, all)| !all.iter().all(explained)).map(|(subject, _)| subject)
    }

    /// The effects whose grant is in a batch that could not be read, and whether an erasure explains that.
    pub fn in_unread_batches(&self) -> impl Iterator<Item = (&EffectId, bool)> {
        let erased = |about: &HashSet<EffectId>| about.iter().any(|id| self.is_erased(id));
        let explained: HashMap<_, _> =
            self.batches.iter().map(|(id, batch)| (*id, batch.as_ref().is_err_and(erased))).collect();
        self.unread_batch
            .iter()
            .map(move |(id, note)| (id, self.is_erased(id) || note.is_some_and(|note| explained[&note])))
    }

    pub fn has(&self, subject: &Subject) -> bool {
        self.states.contains_key(subject)
    }

    /// Whether it has seen nothing but policy.
    pub fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    /// In the order in which they were first prepared.
    pub fn effects(&self) -> impl Iterator<Item = EffectReport> {
        let report =
            |id: &EffectId| Some(EffectReport::of(id, self.states.get(&Subject::Effect(id.clone()))?.effect()?));
        self.order.iter().filter_map(report)
    }
}
