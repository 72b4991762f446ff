//! An effect's state during an audit, in little memory once it is over.
//!
//! Most effects end alike but for two record ids and a time. So those three are kept, beside a shared pattern of the rest.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use super::report::EffectReport;
use crate::effect::Effect;
use crate::evidence::Rehearsal;
use crate::id::{EffectId, RecordId, Time};
use crate::rules::State;

const BLANK: RecordId = RecordId([0; 32]);

pub enum Kept {
    Live(Box<Live>),
    /// Closed and sealed. A check, a finding or an erasure can still wake it.
    Over {
        head: RecordId,
        receipt: RecordId,
        leased: Time,
        pattern: Arc<Effect>,
    },
}

pub struct Live {
    pub state: State,
    /// For as long as it may be granted or sent.
    pub rehearsal: Option<Rehearsal>,
}

impl Live {
    pub fn effect(&self) -> &Effect {
        self.state.effect().expect("the rules give an effect the state of an effect")
    }
}

#[derive(Default)]
pub struct Patterns(HashMap<u64, Vec<Arc<Effect>>>);

impl Kept {
    /// How it stands. Its ids and times may be blank.
    pub fn outline(&self) -> &Effect {
        match self {
            Self::Live(live) => live.effect(),
            Self::Over { pattern, .. } => pattern,
        }
    }

    pub fn report(&self, id: &EffectId) -> EffectReport {
        let report = EffectReport::of(id, self.outline());
        let Self::Over { receipt, leased, .. } = self else { return report };
        EffectReport { receipt: Some(*receipt), sent_at: report.sent_at.map(|_| *leased), ..report }
    }

    pub fn wake(&mut self) -> &mut Live {
        if let Self::Over { head, receipt, leased, pattern } = self {
            let mut effect = Effect { head: *head, ..Effect::clone(pattern) };
            effect.ending.iter_mut().for_each(|ending| ending.receipt = *receipt);
            effect.lease.iter_mut().for_each(|lease| lease.at = *leased);
            *self = Self::Live(Live { state: State::Effect(effect.into()), rehearsal: None }.into());
        }
        let Self::Live(live) = self else { unreachable!("it was just woken") };
        live
    }

    /// Lets go of what neither a rule nor a report reads once an effect is closed and has ended.
    pub fn rest(&mut self, patterns: &mut Patterns) {
        let Self::Live(live) = self else { return };
        let State::Effect(effect) = &mut live.state else { return };
        let is_closed = effect.is_closed();
        let Some(ending) = effect.ending.as_mut().filter(|_| is_closed) else { return };
        live.rehearsal = None;
        // A finding's record is reported, so no two effects with one are alike.
        if !effect.sealed || effect.finding.is_some() {
            return;
        }
        let (head, receipt) = (effect.head, std::mem::replace(&mut ending.receipt, BLANK));
        let leased = effect.lease.as_ref().map_or(Time(0), |lease| lease.at);
        ending.before_check.iter_mut().for_each(|(_, receipt)| *receipt = BLANK);
        (effect.head, effect.prepared, effect.updated) = (BLANK, BLANK, Time(0));
        (effect.rehearsed, effect.accepted, effect.erased) = (None, Vec::new(), effect.erased.map(|_| BLANK));
        effect.grants.iter_mut().for_each(|grant| grant.expires = Time(0));
        effect.lease.iter_mut().for_each(|it| (it.at, it.followed_up, it.step) = (Time(0), Vec::new(), 0));
        *self = Self::Over { head, receipt, leased, pattern: patterns.like(effect) };
    }
}

impl Patterns {
    fn like(&mut self, effect: &Effect) -> Arc<Effect> {
        // With all its text in the hash, only a few patterns can share one.
        let mut hasher = self.0.hasher().build_hasher();
        let standing = effect.lease.as_ref().map(|lease| &lease.standing);
        (&effect.asked_by, standing, effect.ending.as_ref().map(|ending| &ending.denied_by)).hash(&mut hasher);
        effect.grants.iter().for_each(|grant| (&grant.approver, &grant.key).hash(&mut hasher));
        let alike = self.0.entry(hasher.finish()).or_default();
        alike.iter().find(|pattern| ***pattern == *effect).cloned().unwrap_or_else(|| {
            let pattern = Arc::new(effect.clone());
            alike.push(pattern.clone());
            pattern
        })
    }
}
