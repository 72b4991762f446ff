//! Verifies a pack offline.

mod audit;
mod report;

use std::io::Read;

pub use self::audit::Audit;
pub use self::report::{Authority, EffectReport, Verdict, Verification};
use crate::outcome::Outcome;
use crate::pack::{Item, Reader, Scope, damaged};
use crate::proof::{self, Range, Trust};
use crate::record::{Payload, Stored};
use crate::{Error, Result, cbor};

#[derive(Clone, Debug, Default)]
pub struct Demands {
    pub trust: Option<Trust>,
    /// The outcome that every effect must have.
    pub require: Option<Outcome>,
}

pub fn verify(pack: impl Read, demands: &Demands) -> Verification {
    verify_each(pack, demands, |_, _| {})
}

/// Also hands over each record as it passes. Use nothing from them before the verdict is in.
pub fn verify_each(pack: impl Read, demands: &Demands, visit: impl FnMut(Stored, Vec<Payload>)) -> Verification {
    let mut report = Verification::default();
    match read(pack, visit) {
        Ok(contents) => judge(contents, demands, &mut report),
        Err(error) => report.find(Verdict::Rejected, damaged(&error.code, &error.message)),
    }
    report
}

struct Contents {
    audit: Audit,
    scope: Scope,
    checkpoint: String,
    records: u64,
}

/// Checks all that the pack can show by itself: its bytes, its order and the rules.
fn read(pack: impl Read, mut visit: impl FnMut(Stored, Vec<Payload>)) -> Result<Contents> {
    let altered = |message| damaged("pack_altered", message);
    let mut reader = Reader::new(pack)?;
    let mut next = || cbor::decode::<Item>(&reader.item()?);
    let (Item::Head { scope, .. }, Item::Record { bytes, .. }) = (next()?, next()?) else {
        return Err(altered("the pack does not start with the ledger's first record"));
    };
    let first = Stored::decode(bytes)?;
    let (mut audit, mut tree) = (Audit::new(&first)?, Range::default());
    tree.push_record(first.id);
    visit(first, Vec::new());
    let checkpoint = loop {
        match next()? {
            Item::Record { bytes, payloads } => {
                let stored = Stored::decode(bytes)?;
                audit.record(&stored, &payloads)?;
                tree.push_record(stored.id);
                visit(stored, payloads);
            }
            Item::Gap(subtree) if scope != Scope::Ledger && tree.push(subtree) => {}
            Item::Gap(_) => return Err(altered("records are left out where none may be")),
            Item::Head { .. } => return Err(altered("the pack has a second head")),
            Item::Checkpoint(note) => break note,
        }
    };
    if !proof::checkpoint_holds(&audit.shared, &tree, &checkpoint) {
        return Err(altered("the records do not add up to the host's signed checkpoint"));
    }
    reader.finish(audit.shared.host)?;
    Ok(Contents { audit, scope, checkpoint, records: tree.end() })
}

fn judge(Contents { audit, scope, checkpoint, records }: Contents, demands: &Demands, report: &mut Verification) {
    match &demands.trust {
        Some(trust) if *trust == audit.trust => {
            report.proved.push("The host of the trust file signed every byte.".into())
        }
        Some(_) => {
            let hint = "Check that the pack and the trust file are from the same host.";
            let finding = Error::new("another_host", "the pack is not from the host of the trust file", hint);
            return report.find(Verdict::Rejected, finding);
        }
        None => {
            let hint = "Get the host's trust file apart from the pack, and pass --trust FILE.";
            report.find(Verdict::Incomplete, Error::new("no_trust", "nothing says whose pack this is", hint));
            report.not_checked.push("Who made the pack: anyone can make a ledger and its approvers.".into());
        }
    }
    (report.effects, report.checkpoint) = (audit.effects().collect(), Some(checkpoint));
    if audit.is_empty() {
        report.find(Verdict::Rejected, damaged("pack_empty", "the pack holds no effect"));
    }
    match &scope {
        Scope::Ledger => report.proved.push(format!("None of the {records} records up to the checkpoint is missing.")),
        Scope::Subjects(subjects) => {
            if let Some(id) = subjects.iter().find(|subject| !audit.has(subject)) {
                report.find(Verdict::Rejected, damaged("effect_missing", &format!("the pack names {id} but lacks it")));
            }
            report.proved.push(format!("These records are among the {records} up to the checkpoint."));
            report.asserted.push("These are the latest records of each effect, and of the policy.".into());
            report.not_checked.push("The ledger's other effects.".into());
        }
    }
    report.proved.push("No effect was leased twice, and each lease had a live grant or an allow rule.".into());
    report.proved.push("Each grant is an approver's signature of the request that was leased.".into());
    report.asserted.push("What left the machine, the answers, the times, and who asked.".into());
    report.not_checked.push("What happened after the checkpoint, or outside sendonce.".into());
    if let Some(wanted) = demands.require {
        if report.effects.is_empty() {
            report.find(Verdict::Rejected, damaged("requirement_unmet", &format!("the pack holds no {wanted} effect")));
        }
        let unmet: Vec<_> = report.effects.iter().filter(|effect| effect.outcome != Some(wanted)).collect();
        if let Some(first) = unmet.first() {
            let is = first.outcome.map_or(first.state.to_string(), |outcome| outcome.to_string());
            let message = format!("{} of the effects are not {wanted}: {} is {is}", unmet.len(), first.id);
            report
                .find(Verdict::Rejected, Error::new("requirement_unmet", message, "Ask the host about those effects."));
        }
    }
}
