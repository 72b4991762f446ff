//! Runs the host's rules over a stream of records.

use std::collections::HashMap;

use super::report::EffectReport;
use crate::evidence::Rehearsal;
use crate::id::EffectId;
use crate::pack::damaged;
use crate::proof::Trust;
use crate::record::{Event, Payload, Stored, Subject};
use crate::rules::{self, Shared, State};
use crate::{Result, content};

pub struct Audit {
    pub shared: Shared,
    pub trust: Trust,
    states: HashMap<Subject, State>,
    /// The rehearsals of effects that may yet be granted or sent.
    rehearsals: HashMap<Subject, Rehearsal>,
    order: Vec<EffectId>,
}

impl Audit {
    pub fn new(first: &Stored) -> Result<Self> {
        let shared = rules::found(first)?;
        Ok(Self {
            trust: Trust::of(&shared),
            shared,
            states: HashMap::new(),
            rehearsals: HashMap::new(),
            order: Vec::new(),
        })
    }

    pub fn record(&mut self, stored: &Stored, payloads: &[Payload]) -> Result<()> {
        self.follow(stored, payloads).map_err(|error| error.at(&stored.record.subject))
    }

    fn follow(&mut self, stored: &Stored, payloads: &[Payload]) -> Result<()> {
        let (record, subject) = (&stored.record, &stored.record.subject);
        let state = rules::apply(&self.shared, self.states.get(subject), stored)?;
        if !record.names(payloads) {
            return Err(damaged("content_altered", "a record's content is altered or missing"));
        }
        if let (Some(effect), Some(content)) = (state.effect(), payloads.first()) {
            content::check(&self.shared, effect, record, content, self.rehearsals.get(subject))?;
            if matches!(record.event, Event::Rehearsed { .. }) {
                self.rehearsals.insert(subject.clone(), content.decode()?);
            } else if effect.is_closed() && effect.ending.is_some() {
                self.rehearsals.remove(subject);
            }
        }
        if let (Subject::Effect(id), None) = (subject, record.prev) {
            self.order.push(id.clone());
        }
        match state {
            State::Ledger(shared) => self.shared = *shared,
            state => drop(self.states.insert(subject.clone(), state)),
        }
        Ok(())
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
