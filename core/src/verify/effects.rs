//! The effects that an audit met. Their reports are made as they are asked for: a million would not fit in memory.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use super::kept::Kept;
use super::report::EffectReport;
use crate::effect::Effect;
use crate::id::EffectId;

/// Enough to keep the cores of a large machine busy. It is the same on all, and so is everything that depends on it.
pub const SHARDS: usize = 64;

pub fn shard_of(id: &str) -> usize {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id) as usize % SHARDS
}

/// One shard's effects, in the order in which they came.
pub type Slots = IndexMap<EffectId, Slot>;

pub struct Slot {
    pub kept: Kept,
    /// Whether the pack speaks for it. A period's does so only for those with a record in the period.
    pub in_scope: bool,
    pub lacks_content: bool,
    /// The erasure's own text is never destroyed, so nothing explains its absence.
    pub lacks_its_erasure: bool,
}

impl Slot {
    pub fn new(kept: Kept) -> Self {
        Self { kept, in_scope: false, lacks_content: false, lacks_its_erasure: false }
    }
}

/// Those in the pack's scope, in the order in which they were first prepared.
#[derive(Default)]
pub struct Effects {
    shards: Vec<Slots>,
    /// The shard of each effect in turn.
    order: Vec<u8>,
    in_scope: usize,
}

impl Effects {
    pub fn len(&self) -> usize {
        self.in_scope
    }

    pub fn is_empty(&self) -> bool {
        self.in_scope == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = EffectReport> {
        self.slots().map(|(id, slot)| slot.kept.report(id))
    }

    pub fn get(&self, id: &EffectId) -> Option<EffectReport> {
        self.shards.get(shard_of(id.as_str()))?.get(id).filter(|slot| slot.in_scope).map(|slot| slot.kept.report(id))
    }

    /// Much cheaper than a search through the reports. `wanted` must not read the state's record ids and times.
    pub fn ids(&self, wanted: impl Fn(&Effect) -> bool) -> impl Iterator<Item = &EffectId> {
        self.slots().filter(move |(_, slot)| wanted(slot.kept.outline())).map(|(id, _)| id)
    }

    pub(super) fn count(&mut self, shard: u8) {
        self.order.push(shard);
    }

    pub(super) fn fill(&mut self, shards: Vec<Slots>) {
        self.in_scope = shards.iter().flat_map(Slots::values).filter(|slot| slot.in_scope).count();
        self.shards = shards;
    }

    /// In scope or not.
    pub(super) fn has_any(&self) -> bool {
        !self.order.is_empty()
    }

    /// The first that lacks content with no signed erasure to explain it.
    pub(super) fn unexplained(&self) -> Option<&EffectId> {
        let lacks = |it: &Slot| it.lacks_its_erasure || (it.lacks_content && it.kept.outline().erased.is_none());
        self.slots().find(|(_, slot)| lacks(slot)).map(|(id, _)| id)
    }

    fn slots(&self) -> impl Iterator<Item = (&EffectId, &Slot)> {
        let mut shards: Vec<_> = self.shards.iter().map(Slots::iter).collect();
        self.order.iter().filter_map(move |shard| shards[usize::from(*shard)].next()).filter(|(_, slot)| slot.in_scope)
    }
}

impl<'a> IntoIterator for &'a Effects {
    type Item = EffectReport;
    type IntoIter = Box<dyn Iterator<Item = EffectReport> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}

impl Serialize for Effects {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self)
    }
}

impl fmt::Debug for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}
