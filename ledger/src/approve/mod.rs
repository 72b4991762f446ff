//! What approvers do. The ledger makes the text; the key stays with the approver.

mod follow;

use std::collections::HashSet;
use std::time::Duration;

use sendonce_core::batch::{self, Batch, MOST_MEMBERS};
use sendonce_core::id::{EffectId, RecordId, Time};
use sendonce_core::policy::{Enrolment, Policy};
use sendonce_core::record::{Event, Subject};
use sendonce_core::rules::{self, LONGEST_GRANT};
use sendonce_core::signature::{Namespace, Proof, Signed};
use sendonce_core::statement::{self, Act, Member, Terms};
use sendonce_core::{Error, Result};

use crate::append::Draft;
use crate::folder::random;
use crate::ledger::Ledger;

impl Ledger {
    /// The text whose signature lets these effects' rehearsed requests leave within `lasting`.
    pub fn statement(&self, ids: &[EffectId], lasting: Duration) -> Result<String> {
        if lasting.is_zero() || lasting > LONGEST_GRANT {
            return Err(Error::new(
                "bad_duration",
                "a grant lasts more than 0 s and at most 24 h",
                "Try --expires 1h.",
            ));
        }
        let (shared, terms) = (self.shared()?, Terms { expires: self.now() + lasting, nonce: random() });
        Ok(match &self.members(ids)?[..] {
            [Member { id, record, rehearsal }] => statement::grant(&shared, id, *record, rehearsal, terms),
            members => statement::batch(&shared, members, terms),
        })
    }

    /// `ids` are those that the statement was made for, in the same order.
    pub fn grant(&self, ids: &[EffectId], text: &[u8], proof: &Proof) -> Result<()> {
        let (members, shared) = (self.members(ids)?, self.shared()?);
        let signed = Signed::new(text, proof.clone(), &shared.policy)?;
        let granted = |rehearsal: RecordId, expires: Time, batch| {
            Draft::bare(Event::Granted { rehearsal, policy: shared.version, expires, signed: signed.clone(), batch })
        };
        if let [Member { id, record, .. }] = &members[..] {
            let expires = Terms::of(&statement::as_signed(text)?)?.expires;
            return self
                .append(&Subject::Effect(id.clone()), |_| Ok(granted(*record, expires, None).with([text])))
                .map(drop);
        }

        signed.verify(Namespace::Grant, &shared.policy)?;
        let batch = Batch::new(&shared, members.clone(), text)?;
        if let Some(member) =
            members.iter().find(|it| shared.policy.may_sign(&signed.approver, &it.rehearsal.request) != Ok(true))
        {
            let message = format!("{} is outside {}'s limits", member.id, signed.approver);
            return Err(Error::new("approver_limited", message, "Leave it out with --except."));
        }
        let topic = Subject::Topic(format!("batch/{:.16}", self.fingerprint(&signed.hash).to_string()));
        let note = self.append(&topic, |now| {
            let changed = || Error::new("policy_changed", "the policy has changed", "Sign a fresh statement.");
            let noted = Event::Noted { kind: batch::KIND.into(), about: ids.into() };
            (now.version == shared.version).then(|| Draft::new(noted, &members).with([text])).ok_or_else(changed)
        })?;
        for Member { id, record, .. } in &members {
            let draft = |_: &_| Ok(granted(*record, batch.expires, Some(note.head())));
            self.append_in(Some(&batch), &Subject::Effect(id.clone()), draft).map_err(|error| error.at(id))?;
        }
        Ok(())
    }

    fn members(&self, ids: &[EffectId]) -> Result<Vec<Member>> {
        if ids.is_empty() || ids.len() > MOST_MEMBERS || ids.iter().collect::<HashSet<_>>().len() < ids.len() {
            return Err(Error::new(
                "bad_usage",
                "a statement is for 1 to 10,000 different effects",
                "Name each id once.",
            ));
        }
        let member = |id: &EffectId| {
            let record = rules::may_grant(&self.effect(id)?).map_err(|error| error.at(id))?.record;
            Ok(Member { id: id.clone(), record, rehearsal: self.content(id, record)? })
        };
        ids.iter().map(member).collect()
    }

    pub fn act_statement(&self, act: Act, id: &EffectId, reason: &str) -> Result<String> {
        let effect = self.effect(id)?;
        match act {
            Act::Deny => rules::is_open(&effect)?,
            Act::Happened | Act::DidNotHappen => rules::is_in_doubt(&effect)?,
            Act::Erase => {}
        }
        Ok(act.statement(&*self.shared()?, id, reason))
    }

    /// A denial takes no claim, so it works while a commit is running: whichever of it and the lease is first wins.
    pub fn act(&self, act: Act, id: &EffectId, text: &[u8], proof: &Proof) -> Result<()> {
        self.recover()?;
        let record = || {
            let recorded = self.append(&Subject::Effect(id.clone()), |shared| {
                let signed = Signed::new(text, proof.clone(), &shared.policy)?;
                let event = match act {
                    Act::Deny => Event::Denied { signed },
                    Act::Erase => Event::Erased { signed },
                    Act::Happened | Act::DidNotHappen => Event::Attested { happened: act == Act::Happened, signed },
                };
                Ok(Draft::bare(event).with([text]))
            });
            recorded.map(drop)
        };
        if act == Act::Erase { self.erase(id, record) } else { record() }
    }

    /// Uses up an invitation. Of several who race with the same one, the first wins.
    pub fn enrol(&self, enrolment: &Enrolment) -> Result<()> {
        self.append(&Subject::Ledger, |_| Ok(Draft::bare(Event::Enrolled(enrolment.clone())))).map(drop)
    }

    /// Each proof signs [`statement::policy_change`]. A ledger with no approver needs none.
    pub fn change_policy(&self, policy: &Policy, proofs: &[Proof]) -> Result<()> {
        let policy = policy.clone().workable()?;
        let changed = self.append(&Subject::Ledger, |shared| {
            let text = statement::policy_change(shared, &policy);
            let signed = proofs.iter().map(|proof| Signed::new(text.as_bytes(), proof.clone(), &shared.policy));
            Ok(Draft::bare(Event::PolicyChanged { policy: policy.clone(), signed: signed.collect::<Result<_>>()? }))
        });
        changed.map(drop)
    }
}
