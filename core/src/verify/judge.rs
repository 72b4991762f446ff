//! From a pack that holds together to a verdict, and to what that verdict does and does not say.

use super::{Contents, Demands, Verdict, Verification};
use crate::effect::Effect;
use crate::id::EffectId;
use crate::outcome::Outcome;
use crate::pack::{Scope, damaged};
use crate::record::Subject;
use crate::trust::{Rotation, Trust};
use crate::{Error, Result};

impl Verification {
    pub(super) fn of(pack: Result<Contents>, demands: &Demands) -> Self {
        let mut report = Self::default();
        match pack {
            Ok(contents) => report.judge(contents, demands),
            Err(error) => report.find(Verdict::Rejected, damaged(&error.code, &error.message)),
        }
        report
    }

    fn judge(&mut self, mut pack: Contents, demands: &Demands) {
        if let Err(finding) = self.judge_host(&mut pack, demands.trust.as_ref()) {
            return self.find(Verdict::Rejected, finding);
        }
        self.effects = std::mem::take(&mut pack.audit.effects);
        let pack = &pack;
        (self.checkpoint, self.tree) = (Some(pack.checkpoint.clone()), Some(pack.tree));
        self.judge_scope(pack);
        self.proved.push(
            "No effect was leased twice, and each lease had live grants, a standing grant or an allow rule.".into(),
        );
        self.judge_content(pack);
        if pack.audit.common.apps.changes > 0 {
            self.proved
                .push("Each app that was given anything, and each governor's removal, has its signatures.".into());
        }
        self.asserted.push("What left the machine, the answers, the times, and who asked.".into());
        self.not_checked.push(format!("What happened outside sendonce, or after the pack was made at {}.", pack.made));
        self.restored = pack.audit.common.restored.clone();
        self.not_checked.extend(self.restored.iter().map(ToString::to_string));
        if let Some(earlier) = demands.extends {
            self.judge_history(pack, earlier);
        }
        if let Some(wanted) = demands.require {
            self.require(wanted);
        }
    }

    fn judge_host(&mut self, pack: &mut Contents, trust: Option<&Trust>) -> Result<()> {
        let Some(trust) = trust else {
            let hint = "Get the host's trust file apart from the pack, and pass --trust FILE.";
            self.find(Verdict::Incomplete, Error::new("no_trust", "nothing says whose pack this is", hint));
            self.not_checked.push("Who made the pack: anyone can make a ledger and its approvers.".into());
            return Ok(());
        };
        if !trust.has_the_founder_of(&pack.founder) {
            let hint = "Check that the pack and the trust file are from the same host.";
            return Err(Error::new("another_host", "the pack is not from the host of the trust file", hint));
        }
        let shared = &pack.audit.common.shared;
        if let Some(Rotation { at, .. }) = trust.retirement(shared, pack.tree.records, pack.audit.latest)? {
            // Or it could vouch that nothing happened in a later period.
            pack.made = pack.made.min(*at);
            self.not_checked.push(format!("That the pack is older than {at}, when its key was retired. A thief of that key could have made it since."));
        }
        if shared.retired.len() > trust.rotations.len() {
            let claim =
                "That the host chose the pack's key, which an earlier key signed. A newer trust file would tell.";
            self.not_checked.push(claim.into());
        }
        self.proved.push("The host of the trust file signed every byte.".into());
        Ok(())
    }

    fn judge_scope(&mut self, pack: &Contents) {
        let records = pack.tree.records;
        if !self.effects.has_any() && pack.audit.common.topics.is_empty() {
            self.find(Verdict::Rejected, damaged("pack_empty", "the pack holds no effect"));
        }
        match &pack.scope {
            Scope::Ledger => {
                self.proved.push(format!("None of the {records} records up to the checkpoint is missing."))
            }
            Scope::Period { from, before } => {
                let until = pack.made.min(*before);
                self.proved.push(format!("These are all the effects that have a record from {from} until {until}."));
                if until < *before {
                    self.not_checked.push("The rest of the period, which had not ended when the pack was made.".into());
                }
                self.not_checked.push("The content of effects outside the period.".into());
            }
            Scope::Subjects(subjects) => {
                let has = |subject: &Subject| match subject {
                    Subject::Effect(id) => self.effects.get(id).is_some(),
                    other => pack.audit.common.topics.contains_key(other),
                };
                if let Some(absent) = subjects.iter().find(|subject| !has(subject)) {
                    self.find(
                        Verdict::Rejected,
                        damaged("effect_missing", &format!("the pack names {absent} but lacks it")),
                    );
                }
                self.proved.push(format!("These records are among the {records} up to the checkpoint."));
                self.asserted.push("These are the latest records of each effect, and of the policy.".into());
                self.not_checked.push("The ledger's other effects.".into());
                let drew = |effect: &Effect| effect.lease.as_ref().is_some_and(|lease| lease.standing.is_some());
                if self.effects.ids(drew).next().is_some() {
                    self.not_checked.push("What those took from the same standing grants.".into());
                }
            }
        }
    }

    fn judge_content(&mut self, pack: &Contents) {
        let lost = "that the signed text and the policy's decision fit the request, and that this request was leased";
        if !pack.has_content {
            self.not_checked.push(format!("Without content: {lost}."));
            let hint = "Ask for a pack made without --no-content.";
            return self.find(Verdict::Incomplete, Error::new("no_content", "the pack was made without content", hint));
        }
        let common = &pack.audit.common;
        if let Some(subject) =
            self.effects.unexplained().cloned().map(Subject::Effect).as_ref().or(common.unexplained())
        {
            let message = format!("content of {subject} is missing, and no approver signed its erasure");
            self.find(Verdict::Rejected, damaged("content_missing", &message));
        }
        let erased = some_of(self.effects.ids(|effect| effect.erased.is_some()));
        self.not_checked.extend(erased.iter().map(|ids| format!("For what was erased ({ids}): {lost}.")));
        let unread: Vec<_> =
            pack.audit.unread_batches.iter().filter(|(id, _)| self.effects.get(id).is_some()).collect();
        let ids = some_of(unread.iter().map(|(id, _)| id));
        self.not_checked.extend(ids.map(|ids| format!("That the batch which was signed lists the request of {ids}.")));
        let excused = common.erased_batches();
        if unread.iter().any(|(id, note)| !common.any_is_erased([id]) && !note.is_some_and(|it| excused.contains(&it)))
        {
            let message = "a grant is part of a batch whose text is left out, since it shows other effects";
            self.find(
                Verdict::Incomplete,
                Error::new("batch_withheld", message, "Ask for a pack with the whole batch."),
            );
        }
        let but = if erased.is_none() && unread.is_empty() { "" } else { ", but for those listed as not checked" };
        self.proved.push(format!("Each grant is an approver's signature of the request that was leased{but}."));
    }

    fn judge_history(&mut self, pack: &Contents, earlier: super::Tree) {
        match pack.then {
            Some(root) if root == earlier.root => {
                self.proved.push(format!("Its first {} records are the earlier pack's.", earlier.records))
            }
            None if pack.tree.records > earlier.records => {
                let message = "the earlier pack ends among records that this one leaves out";
                self.find(
                    Verdict::Incomplete,
                    Error::new("history_unchecked", message, "Ask for a pack of the whole ledger."),
                );
            }
            _ => {
                let cause = self.restored.last().map(|it| format!(", and was restored from a backup of {}", it.backup));
                let message = format!("the pack does not continue the earlier one{}", cause.unwrap_or_default());
                self.find(Verdict::Rejected, damaged("history_rewritten", &message))
            }
        }
    }

    fn require(&mut self, wanted: Outcome) {
        let message = match some_of(self.effects.ids(|effect| effect.outcome() != Some(wanted))) {
            _ if self.effects.is_empty() => format!("the pack holds no {wanted} effect"),
            None => return,
            Some(unmet) => format!("not {wanted}: {unmet}"),
        };
        self.find(Verdict::Rejected, Error::new("requirement_unmet", message, "Ask the host about those effects."));
    }
}

/// `None` if there are none.
fn some_of<'a>(mut ids: impl Iterator<Item = &'a EffectId>) -> Option<String> {
    let first = ids.by_ref().take(5).map(EffectId::as_str).collect::<Vec<_>>().join(", ");
    match ids.count() {
        _ if first.is_empty() => None,
        0 => Some(first),
        more => Some(format!("{first} and {more} more")),
    }
}
