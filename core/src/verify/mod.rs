//! Verifies a pack offline.

mod audit;
mod common;
mod effects;
mod judge;
mod kept;
mod report;
mod shard;

use std::io::Read;

pub use self::audit::{Audit, Entry};
pub use self::effects::Effects;
pub use self::report::{Authority, EffectReport, Restored, Tree, Verdict, Verification};
use crate::id::{Time, TreeHash};
use crate::outcome::Outcome;
use crate::pack::{Item, Reader, Scope, damaged};
use crate::proof::{self, Range, Subtree, Trust};
use crate::record::{Payload, Stored};
use crate::{Error, Result, cbor};

#[derive(Clone, Debug, Default)]
pub struct Demands {
    pub trust: Option<Trust>,
    /// The outcome that every effect must have.
    pub require: Option<Outcome>,
    /// An earlier pack's tree, which this one must continue.
    pub extends: Option<Tree>,
}

pub fn verify(pack: impl Read, demands: &Demands) -> Verification {
    Verification::of(read(pack, demands.extends, |_, _| Ok(())), demands)
}

/// Also hands over each record as it passes. Use nothing from them before the verdict is in.
pub fn verify_each(pack: impl Read, demands: &Demands, mut visit: impl FnMut(Stored, Vec<Payload>)) -> Verification {
    let visit = |bytes, payloads| Stored::decode(bytes).map(|stored| visit(stored, payloads));
    Verification::of(read(pack, demands.extends, visit), demands)
}

struct Contents {
    audit: Audit,
    /// The host as its first record gives it.
    founder: Trust,
    scope: Scope,
    made: Time,
    has_content: bool,
    checkpoint: String,
    tree: Tree,
    /// The tree's root when it had as many records as the earlier pack's.
    then: Option<TreeHash>,
}

/// Checks all that the pack can show by itself: its bytes, its order and the rules.
fn read(
    pack: impl Read,
    earlier: Option<Tree>,
    mut visit: impl FnMut(Vec<u8>, Vec<Payload>) -> Result<()>,
) -> Result<Contents> {
    let mut items = Items { reader: Reader::new(pack)?, gap: Range::starting_at(1), may_have_gaps: false, end: None };
    let (Item::Head { scope, content: has_content, at }, Item::Record { bytes, .. }) = (items.read()?, items.read()?)
    else {
        return Err(altered("the pack does not start with the ledger's first record"));
    };
    items.may_have_gaps = matches!(scope, Scope::Subjects(_));
    let first = Stored::decode(bytes)?;
    let founder = Trust::of(&crate::rules::found(&first)?);
    let (mut range, mut then) = (Range::default(), None);
    let mut grow = |subtree: &Subtree| {
        let fits = range.push(*subtree);
        if earlier.is_some_and(|earlier| earlier.records == range.end()) {
            then = range.root();
        }
        if fits { Ok(()) } else { Err(misplaced_gap()) }
    };
    grow(&Subtree::leaf(first.id))?;
    visit(first.bytes.clone(), Vec::new())?;
    let audit = Audit::of(&first, &scope, &mut items, |leaf, Entry { bytes, payloads, tag: gap }| {
        gap.subtrees().iter().chain([&leaf]).try_for_each(&mut grow)?;
        visit(bytes, payloads)
    })?;
    let checkpoint = items.end.expect("the audit reads on until the items end")?;
    items.gap.subtrees().iter().try_for_each(grow)?;
    let shared = &audit.common.shared;
    let root = range.root().filter(|_| proof::checkpoint_holds(shared, &range, &checkpoint));
    let root = root.ok_or_else(|| altered("the records do not add up to the host's signed checkpoint"))?;
    items.reader.finish(shared.host)?;
    let tree = Tree { records: range.end(), root };
    Ok(Contents { audit, founder, scope, made: at, has_content, checkpoint, tree, then })
}

/// A pack's records, each with the gap before it.
struct Items<R> {
    reader: Reader<R>,
    /// What is left out since the last record.
    gap: Range,
    may_have_gaps: bool,
    /// The checkpoint, or what was wrong before it.
    end: Option<Result<String>>,
}

impl<R: Read> Items<R> {
    fn read(&mut self) -> Result<Item> {
        cbor::decode(&self.reader.item()?)
    }
}

impl<R: Read> Iterator for Items<R> {
    type Item = Entry<Range>;

    fn next(&mut self) -> Option<Entry<Range>> {
        while self.end.is_none() {
            self.end = Some(match self.read() {
                Ok(Item::Record { bytes, payloads }) => {
                    let next = Range::starting_at(self.gap.end().saturating_add(1));
                    return Some(Entry { bytes, payloads, tag: std::mem::replace(&mut self.gap, next) });
                }
                Ok(Item::Gap(subtree)) if self.may_have_gaps && self.gap.push(subtree) => continue,
                Ok(Item::Gap(_)) => Err(misplaced_gap()),
                Ok(Item::Head { .. }) => Err(altered("the pack has a second head")),
                Ok(Item::Checkpoint(note)) => Ok(note),
                Err(error) => Err(error),
            });
        }
        None
    }
}

fn misplaced_gap() -> Error {
    altered("records are left out where none may be")
}

fn altered(message: &str) -> Error {
    damaged("pack_altered", message)
}
