//! What approvers do: grant, deny, and change the policy. The ledger makes the text; the key stays with the approver.

use std::time::Duration;

use sendonce_core::id::{EffectId, Time};
use sendonce_core::policy::Policy;
use sendonce_core::record::{Event, Subject};
use sendonce_core::rules::{self, LONGEST_GRANT};
use sendonce_core::signature::{Proof, Signed};
use sendonce_core::statement::{self, Terms};
use sendonce_core::{Error, Result};

use crate::folder::random;
use crate::ledger::{Draft, Ledger};

impl Ledger {
    /// The text whose signature lets the effect's rehearsed request leave within `lasting`.
    pub fn statement(&self, id: &EffectId, lasting: Duration) -> Result<String> {
        if lasting.is_zero() || lasting > LONGEST_GRANT {
            return Err(Error::new(
                "bad_duration",
                "a grant lasts more than 0 s and at most 24 h",
                "Try --expires 1h.",
            ));
        }
        let effect = self.effect(id)?;
        let rehearsed = rules::may_grant(&effect)?.record;
        let terms = Terms { expires: self.now() + lasting, nonce: random() };
        Ok(statement::grant(&*self.shared()?, id, rehearsed, &self.content(id, rehearsed)?, terms))
    }

    pub fn grant(&self, id: &EffectId, text: &[u8], proof: &Proof) -> Result<()> {
        let rehearsal = rules::may_grant(&self.effect(id)?)?.record;
        let expires: Time = Terms::of(&statement::as_signed(text)?)?.expires;
        let granted = self.append(&Subject::Effect(id.clone()), |shared| {
            let signed = Signed::new(text, proof.clone(), &shared.policy)?;
            Ok(Draft::bare(Event::Granted { rehearsal, policy: shared.version, expires, signed }).with([text]))
        });
        granted.map(drop)
    }

    pub fn denial(&self, id: &EffectId, reason: &str) -> Result<String> {
        rules::is_open(&self.effect(id)?)?;
        Ok(statement::denial(&*self.shared()?, id, reason))
    }

    /// Takes no claim, so it works while a commit is running. Whichever of the denial and the lease is first wins.
    pub fn deny(&self, id: &EffectId, text: &[u8], proof: &Proof) -> Result<()> {
        let denied = self.append(&Subject::Effect(id.clone()), |shared| {
            Ok(Draft::bare(Event::Denied { signed: Signed::new(text, proof.clone(), &shared.policy)? }).with([text]))
        });
        denied.map(drop)
    }

    /// `proof` signs [`statement::policy_change`]. A ledger with no approver needs none.
    pub fn change_policy(&self, policy: &Policy, proof: Option<&Proof>) -> Result<()> {
        let changed = self.append(&Subject::Ledger, |shared| {
            let text = statement::policy_change(shared, policy);
            let signed = proof.map(|proof| Signed::new(text.as_bytes(), proof.clone(), &shared.policy)).transpose()?;
            Ok(Draft::bare(Event::PolicyChanged { policy: policy.clone(), signed }))
        });
        changed.map(drop)
    }
}
