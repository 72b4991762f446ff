//! From a pack that holds together to a verdict, and to what that verdict does and does not say.

use super::{Authority, Contents, Demands, Verdict, Verification};
use crate::Error;
use crate::outcome::Outcome;
use crate::pack::{Scope, damaged};
use crate::record::Subject;

impl Verification {
    pub(super) fn judge(&mut self, pack: &Contents, demands: &Demands) {
        match &demands.trust {
            Some(trust) if *trust == pack.audit.trust => {
                self.proved.push("The host of the trust file signed every byte.".into())
            }
            Some(_) => {
                let hint = "Check that the pack and the trust file are from the same host.";
                return self.find(
                    Verdict::Rejected,
                    Error::new("another_host", "the pack is not from the host of the trust file", hint),
                );
            }
            None => {
                let hint = "Get the host's trust file apart from the pack, and pass --trust FILE.";
                self.find(Verdict::Incomplete, Error::new("no_trust", "nothing says whose pack this is", hint));
                self.not_checked.push("Who made the pack: anyone can make a ledger and its approvers.".into());
            }
        }
        self.effects =
            pack.audit.effects().filter(|effect| pack.is_about(&Subject::Effect(effect.id.clone()))).collect();
        (self.checkpoint, self.tree) = (Some(pack.checkpoint.clone()), Some(pack.tree));
        self.judge_scope(pack);
        self.proved.push(
            "No effect was leased twice, and each lease had live grants, a standing grant or an allow rule.".into(),
        );
        self.judge_content(pack);
        self.asserted.push("What left the machine, the answers, the times, and who asked.".into());
        self.not_checked.push(format!("What happened outside sendonce, or after the pack was made at {}.", pack.made));
        if let Some(earlier) = demands.extends {
            self.judge_history(pack, earlier);
        }
        if let Some(wanted) = demands.require {
            self.require(wanted);
        }
    }

    fn judge_scope(&mut self, pack: &Contents) {
        let records = pack.tree.records;
        if pack.audit.is_empty() {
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
                if let Some(absent) = subjects.iter().find(|subject| !pack.audit.has(subject)) {
                    self.find(
                        Verdict::Rejected,
                        damaged("effect_missing", &format!("the pack names {absent} but lacks it")),
                    );
                }
                self.proved.push(format!("These records are among the {records} up to the checkpoint."));
                self.asserted.push("These are the latest records of each effect, and of the policy.".into());
                self.not_checked.push("The ledger's other effects.".into());
                if self.effects.iter().any(|effect| effect.authority == Some(Authority::StandingGrant)) {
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
        if let Some(subject) = pack.audit.unexplained().find(|subject| pack.is_about(subject)) {
            let message = format!("content of {subject} is missing, and no approver signed its erasure");
            self.find(Verdict::Rejected, damaged("content_missing", &message));
        }
        let erased: Vec<_> =
            self.effects.iter().filter(|effect| effect.erased).map(|effect| effect.id.clone()).collect();
        if !erased.is_empty() {
            self.not_checked.push(format!("For what was erased ({}): {lost}.", some_of(&erased)));
        }
        let unread: Vec<_> =
            pack.audit.in_unread_batches().filter(|(id, _)| pack.is_about(&Subject::Effect((*id).clone()))).collect();
        if !unread.is_empty() {
            let ids: Vec<_> = unread.iter().map(|(id, _)| *id).collect();
            self.not_checked.push(format!("That the batch which was signed lists the request of {}.", some_of(&ids)));
        }
        if unread.iter().any(|(_, erased)| !erased) {
            let message = "a grant is part of a batch whose text is left out, since it shows other effects";
            self.find(
                Verdict::Incomplete,
                Error::new("batch_withheld", message, "Ask for a pack with the whole batch."),
            );
        }
        let but = if erased.is_empty() && unread.is_empty() { "" } else { ", but for those listed as not checked" };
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
                self.find(Verdict::Rejected, damaged("history_rewritten", "the pack does not continue the earlier one"))
            }
        }
    }

    fn require(&mut self, wanted: Outcome) {
        let unmet: Vec<_> =
            self.effects.iter().filter(|effect| effect.outcome != Some(wanted)).map(|effect| &effect.id).collect();
        let message = match unmet.len() {
            _ if self.effects.is_empty() => format!("the pack holds no {wanted} effect"),
            0 => return,
            _ => format!("not {wanted}: {}", some_of(&unmet)),
        };
        self.find(Verdict::Rejected, Error::new("requirement_unmet", message, "Ask the host about those effects."));
    }
}

fn some_of(ids: &[impl ToString]) -> String {
    let first = ids.iter().take(5).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if ids.len() > 5 { format!("{first} and {} more", ids.len() - 5) } else { first }
}
