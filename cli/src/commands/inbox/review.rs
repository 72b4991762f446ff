//! What an approver reads before deciding: the statement, and the advice beside it.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sendonce_core::evidence::Rehearsal;
use sendonce_core::id::{EffectId, RecordId, Time};
use sendonce_core::record::Subject;
use sendonce_core::statement::{self, Line};
use sendonce_core::{Result, rules, text};
use sendonce_ledger::Ledger;
use serde::Serialize;

use crate::ops::approval::warnings;

/// Past this, the statement itself is the shorter read.
const MOST_CHANGES: usize = 200;

#[derive(Default, Serialize)]
pub struct Review {
    statement: String,
    warnings: Vec<String>,
    /// This and the rest are given for a single effect.
    rehearsal: Option<RecordId>,
    /// PNGs in base64.
    screenshots: Vec<String>,
    earlier: Option<Earlier>,
}

#[derive(Serialize)]
struct Earlier {
    at: Time,
    changes: Vec<Change>,
    /// Whether more changed than is listed.
    more: bool,
}

#[derive(Serialize)]
struct Change {
    what: String,
    was: Option<String>,
    now: Option<String>,
}

impl Review {
    pub fn of(ledger: &Ledger, ids: &[EffectId], lasting: Duration) -> Result<Self> {
        let (statement, warnings) = (ledger.statement(ids, lasting)?, warnings(ledger, ids, ids.len() > 1)?);
        let mut review = Self { statement, warnings, ..Self::default() };
        let [id] = ids else { return Ok(review) };
        let record = rules::may_grant(&ledger.effect(id)?)?.record;
        // It was rehearsed again just now, and the advice must be about the text beside it.
        if !review.statement.contains(&format!("\nRehearsal: {record}\n")) {
            return Self::of(ledger, ids, lasting);
        }
        let payloads = ledger.payloads(&Subject::Effect(id.clone()), record)?;
        review.rehearsal = Some(record);
        review.screenshots = payloads.iter().skip(1).map(|picture| STANDARD.encode(picture.content())).collect();
        if let Some((at, earlier)) = ledger.rehearsal_before(id, record)? {
            let mut changes = changes(&earlier, &ledger.content(id, record)?);
            let more = changes.len() > MOST_CHANGES;
            changes.truncate(MOST_CHANGES);
            review.earlier = Some(Earlier { at, changes, more });
        }
        Ok(review)
    }
}

/// Pairs the lines of two statements by their section, their label, and how many such came before.
fn changes(earlier: &Rehearsal, later: &Rehearsal) -> Vec<Change> {
    let keyed = |rehearsal: &Rehearsal| {
        let purpose = Line { section: "Purpose", label: String::new(), value: text::quote(&rehearsal.purpose) };
        let mut seen = HashMap::<_, usize>::new();
        let key = |Line { section, label, value }| {
            let count = seen.entry((section, String::clone(&label))).or_default();
            *count += 1;
            ((section, label, *count), value)
        };
        [purpose].into_iter().chain(statement::lines(rehearsal)).map(key).collect::<Vec<_>>()
    };
    let mut was: BTreeMap<_, _> = keyed(earlier).into_iter().collect();
    let change = |(section, label, _): (&str, String, usize), was, now| Change {
        what: if label.is_empty() { section.into() } else { label },
        was,
        now,
    };
    let mut changes = Vec::new();
    for (key, now) in keyed(later) {
        let before = was.remove(&key);
        changes.extend((before.as_ref() != Some(&now)).then(|| change(key, before, Some(now))));
    }
    changes.extend(was.into_iter().map(|(key, gone)| change(key, Some(gone), None)));
    changes
}
