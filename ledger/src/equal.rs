//! Finds effects by their request.

use std::time::Duration;

use sendonce_core::Result;
use sendonce_core::effect::{Effect, Stage};
use sendonce_core::id::{EffectId, Fingerprint};
use sendonce_core::outcome::Outcome;
use sendonce_core::request::Request;

use crate::index::Key;
use crate::ledger::Ledger;

fn is_unsettled(effect: &Effect) -> bool {
    effect.stage() == Stage::Sending || (effect.outcome() == Some(Outcome::OutcomeUnknown) && effect.finding.is_none())
}

impl Ledger {
    /// What an approver should know beside the statement: that an equal request has left, or may, under another id.
    pub fn warnings(&self, id: &EffectId) -> Result<Vec<String>> {
        let effect = self.effect(id)?;
        let Some(rehearsed) = effect.rehearsed.filter(|_| !effect.is_closed()) else { return Ok(Vec::new()) };
        let warning = |(other, effect): (EffectId, Effect)| {
            let standing = effect.stage().or(effect.outcome());
            let is_signed =
                other != *id && !effect.is_closed() && effect.grants.iter().any(|it| self.now() < it.expires);
            match effect.lease {
                Some(lease) => Some(format!("An equal request left at {} as {other}, which is {standing}.", lease.at)),
                None => {
                    is_signed.then(|| format!("An equal request is already signed for as {other}, and may leave too."))
                }
            }
        };
        let equal = self.equal(rehearsed.fingerprint)?.filter_map(|found| found.map(warning).transpose()).take(3);
        let hold = self.known().shared.policy.hold;
        let forgotten = hold.map(|hold| {
            format!("The ledger was restored, and {hold}. Check at the server that this did not happen then.")
        });
        forgotten.map(Ok).into_iter().chain(equal).collect()
    }

    /// The id for a write that came with none: that of an equal one that is waiting, in flight or unknown, or a new one.
    ///
    /// Callers that race with equal writes get the same new id, and so send one between them.
    pub fn id_for(&self, request: &Request, prefix: &str) -> Result<EffectId> {
        let fingerprint = self.fingerprint(&request.identity());
        let mut latest = None;
        for found in self.equal(fingerprint)? {
            let (id, effect) = found?;
            if is_unsettled(&effect) || (!effect.is_closed() && effect.outcome() != Some(Outcome::Rejected)) {
                return Ok(id);
            }
            latest.get_or_insert(id);
        }
        loop {
            let id = format!("{prefix}-{:.12}", self.fingerprint(&(fingerprint, latest)).to_string()).try_into()?;
            // The search above misses an effect that has since been rehearsed as another request, or closed with none.
            let is_another = |it: Effect| it.rehearsed.map_or(it.is_closed(), |it| it.fingerprint != fingerprint);
            if !self.find(&id)?.is_some_and(is_another) {
                return Ok(id);
            }
            latest = Some(id);
        }
    }

    /// An equal write that is in flight or unknown.
    pub fn unsettled(&self, request: &Request) -> Result<Option<EffectId>> {
        let mut equal = self.equal(self.fingerprint(&request.identity()))?;
        let found = equal.find(|found| found.as_ref().map_or(true, |(_, effect)| is_unsettled(effect)));
        Ok(found.transpose()?.map(|(id, _)| id))
    }

    /// The latest equal write with such an id, if it left `within` that time and is not sealed.
    pub fn unsealed(&self, request: &Request, prefix: &str, within: Duration) -> Result<Option<EffectId>> {
        let is_recent = |effect: &Effect| effect.lease.is_some() && self.now() < effect.updated + within;
        let latest = self.equal(self.fingerprint(&request.identity()))?.next().transpose()?;
        let unsealed = |(id, effect): &(EffectId, Effect)| {
            id.as_str().starts_with(prefix) && is_recent(effect) && !effect.sealed && effect.finding.is_none()
        };
        Ok(latest.filter(unsealed).map(|(id, _)| id))
    }

    /// The effects whose current request has this fingerprint, latest rehearsal first.
    fn equal(&self, fingerprint: Fingerprint) -> Result<impl Iterator<Item = Result<(EffectId, Effect)>>> {
        let positions = self.fold()?.positions(&self.0.log, Key::equal_to(fingerprint))?;
        let found = move |position| self.known().rehearsed_at(&self.0.log, position);
        Ok(positions.into_iter().rev().map(found).filter_map(Result::transpose))
    }
}
