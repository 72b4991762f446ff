//! The newest effects, read from the log's end backwards.

use std::collections::HashMap;

use schemars::JsonSchema;
use sendonce_core::Result;
use sendonce_core::effect::Stage;
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::record::Subject;
use serde::{Deserialize, Serialize};

use crate::fold::Chain;
use crate::ledger::{Ledger, unknown};
use crate::log::Frame;
use crate::view::{EffectView, Purpose};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    /// Oldest first, and of their content only the purpose and any error.
    pub effects: Vec<EffectView>,
    /// Pass it as `before` for the earlier ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EffectId>,
}

impl Ledger {
    /// The newest `limit` effects that were first prepared before `before`. It reads the log only that far.
    pub fn list(&self, state: Option<Stage>, before: Option<&EffectId>, limit: usize) -> Result<Listing> {
        self.recover()?;
        let end = match before {
            Some(id) => self.chain(&Subject::Effect(id.clone()))?.ok_or_else(|| unknown(id))?.records[0].1,
            None => self.known().end(),
        };
        let mut listing = Listing { effects: Vec::new(), earlier: None };
        let (mut frames, mut later) = (self.0.log.before(end, 64 << 10), HashMap::<EffectId, Vec<Frame>>::new());
        while let Some(frame) = frames.next().transpose()? {
            let Subject::Effect(id) = &frame.stored.record.subject else { continue };
            if frame.stored.record.prev.is_some() {
                later.entry(id.clone()).or_default().push(frame);
                continue;
            }
            let rest = later.remove(id).unwrap_or_default();
            // From the very end, all of an effect's records were passed on the way here, and the index is not needed.
            let effect = if before.is_some() {
                self.known_effect(id)?
            } else {
                let first = Chain::extended(None, &frame)?;
                let chain = rest.iter().rev().try_fold(first, |chain, next| Chain::extended(Some(chain), next))?;
                chain.state.effect().cloned().ok_or_else(|| unknown(id))?
            };
            if state.is_some_and(|state| state != effect.stage()) {
                continue;
            }
            if listing.effects.len() == limit {
                listing.earlier = listing.effects.last().map(|last| last.id.clone());
                break;
            }
            let mut view = EffectView::bare(id, &effect);
            if effect.erased.is_none() {
                let at_hand = frames.payloads(&frame)?.filter(|_| effect.prepared == frame.stored.id);
                let Purpose { purpose } = match at_hand.as_ref().and_then(|payloads| payloads.first()) {
                    Some(content) => content.decode()?,
                    None => self.content(id, effect.prepared)?,
                };
                view.purpose = purpose;
                if effect.outcome().is_some_and(|outcome| outcome != Outcome::Confirmed) {
                    view.error = self.show(id)?.error;
                }
            }
            listing.effects.push(view);
        }
        listing.effects.reverse();
        Ok(listing)
    }
}
