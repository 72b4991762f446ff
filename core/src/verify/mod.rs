//! Verifies a pack offline.

mod audit;
mod judge;
mod report;

use std::collections::HashSet;
use std::io::Read;

pub use self::audit::Audit;
pub use self::report::{Authority, EffectReport, Tree, Verdict, Verification};
use crate::id::{Time, TreeHash};
use crate::outcome::Outcome;
use crate::pack::{Item, Reader, Scope, damaged};
use crate::proof::{self, Range, Trust};
use crate::record::{Payload, Stored, Subject};
use crate::{Result, cbor};

#[derive(Clone, Debug, Default)]
pub struct Demands {
    pub trust: Option<Trust>,
    /// The outcome that every effect must have.
    pub require: Option<Outcome>,
    /// An earlier pack's tree, which this one must continue.
    pub extends: Option<Tree>,
}

pub fn verify(pack: impl Read, demands: &Demands) -> Verification {
    verify_each(pack, demands, |_, _| {})
}

/// Also hands over each record as it passes. Use nothing from them before the verdict is in.
pub fn verify_each(pack: impl Read, demands: &Demands, visit: impl FnMut(Stored, Vec<Payload>)) -> Verification {
    let mut report = Verification::default();
    match read(pack, demands.extends, visit) {
        Ok(contents) => report.judge(&contents, demands),
        Err(error) => report.find(Verdict::Rejected, damaged(&error.code, &error.message)),
    }
    report
}

struct Contents {
    audit: Audit,
    scope: Scope,
    made: Time,
    has_content: bool,
    /// For a period, the subjects that have a record in it.
    active: HashSet<Subject>,
    checkpoint: String,
    tree: Tree,
    /// The tree's root when it had as many records as the earlier pack's.
    then: Option<TreeHash>,
}

impl Contents {
    fn is_about(&self, subject: &Subject) -> bool {
        !matches!(self.scope, Scope::Period { .. }) || self.active.contains(subject)
    }
}

/// Checks all that the pack can show by itself: its bytes, its order and the rules.
fn read(pack: impl Read, earlier: Option<Tree>, mut visit: impl FnMut(Stored, Vec<Payload>)) -> Result<Contents> {
    let altered = |message| damaged("pack_altered", message);
    let mut reader = Reader::new(pack)?;
    let mut next = || cbor::decode::<Item>(&reader.item()?);
    let (Item::Head { scope, content: has_content, at }, Item::Record { bytes, .. }) = (next()?, next()?) else {
        return Err(altered("the pack does not start with the ledger's first record"));
    };
    let first = Stored::decode(bytes)?;
    let (mut audit, mut range, mut active, mut then) = (Audit::new(&first)?, Range::default(), HashSet::new(), None);
    range.push_record(first.id);
    visit(first, Vec::new());
    let checkpoint = loop {
        if earlier.is_some_and(|earlier| earlier.records == range.end()) {
            then = range.root();
        }
        match next()? {
            Item::Record { bytes, payloads } => {
                let stored = Stored::decode(bytes)?;
                audit.record(&stored, &payloads)?;
                range.push_record(stored.id);
                if scope.spans(stored.record.at) {
                    active.insert(stored.record.subject.clone());
                }
                visit(stored, payloads);
            }
            Item::Gap(subtree) if matches!(scope, Scope::Subjects(_)) && range.push(subtree) => {}
            Item::Gap(_) => return Err(altered("records are left out where none may be")),
            Item::Head { .. } => return Err(altered("the pack has a second head")),
            Item::Checkpoint(note) => break note,
        }
    };
    let root = range.root().filter(|_| proof::checkpoint_holds(&audit.shared, &range, &checkpoint));
    let root = root.ok_or_else(|| altered("the records do not add up to the host's signed checkpoint"))?;
    reader.finish(audit.shared.host)?;
    Ok(Contents {
        audit,
        scope,
        made: at,
        has_content,
        active,
        checkpoint,
        tree: Tree { records: range.end(), root },
        then,
    })
}
