//! What waits for approval, kept current by following the log.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sendonce_core::effect::{Effect, Grant, Stage};
use sendonce_core::evidence::Rehearsal;
use sendonce_core::id::{EffectId, RecordId, Time};
use sendonce_core::policy::Policy;
use sendonce_core::record::Subject;
use sendonce_core::request::{Field, Place};
use sendonce_core::rules::Shared;
use sendonce_core::{Result, text};
use sendonce_ledger::Ledger;
use serde::Serialize;
use tokio::sync::watch;

use super::Inbox;

const POLL: Duration = Duration::from_millis(100);

/// One waiting effect, in brief.
#[derive(Serialize)]
pub struct Row {
    pub id: EffectId,
    pub rehearsal: RecordId,
    pub purpose: String,
    request: String,
    /// The first few values, which tell one of many similar effects from the next.
    values: String,
    asked_by: String,
    pub updated: Time,
    needs: u8,
    #[serde(skip)]
    pub grants: Vec<Grant>,
    /// Whether a standing grant had room for it, so that it will probably leave by itself.
    #[serde(skip)]
    pub may_draw: bool,
    /// The approvers with limits who may sign it.
    #[serde(skip)]
    within: BTreeSet<String>,
    #[serde(skip)]
    searched: String,
}

#[derive(Clone, Default)]
pub struct Rows {
    /// Where the log ended when these last changed. It is 0 until the log has been read.
    pub revision: u64,
    /// By when each was first prepared.
    rows: BTreeMap<u64, Arc<Row>>,
}

pub struct Waiting {
    ledger: Ledger,
    reader: Mutex<Reader>,
    pub rows: watch::Sender<Arc<Rows>>,
}

#[derive(Default)]
struct Reader {
    position: u64,
    prepared: u64,
    policy: u32,
    /// The effects that may yet be sent, each with its place in the list.
    open: HashMap<EffectId, (u64, Effect)>,
}

impl Inbox {
    pub async fn keep_current(self: &Arc<Self>) -> Result<Infallible> {
        loop {
            self.apart(|inbox| inbox.waiting.current()).await?;
            tokio::time::sleep(POLL).await;
        }
    }
}

impl Waiting {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, reader: Mutex::default(), rows: watch::Sender::default() }
    }

    /// Reads only the records that are new since the last call.
    pub fn current(&self) -> Result<Arc<Rows>> {
        let mut reader = self.reader.lock();
        let (mut changed, closed) = reader.read(&self.ledger)?;
        let shared = self.ledger.shared()?;
        let is_new_policy = std::mem::replace(&mut reader.policy, shared.version) != shared.version;
        if is_new_policy {
            changed.extend(reader.open.keys().cloned());
        }
        let before = self.rows.borrow().clone();
        let mut edits: Vec<_> = closed.into_iter().map(|place| (place, None)).collect();
        for id in changed {
            let (place, effect) = &reader.open[&id];
            edits.push((*place, self.row(id, effect, &shared)));
        }
        edits.retain(|(place, row)| row.is_some() || before.rows.contains_key(place));
        if edits.is_empty() && !is_new_policy {
            return Ok(before);
        }
        let mut next = Rows { revision: reader.position.max(before.revision + 1), rows: before.rows.clone() };
        for (place, row) in edits {
            next.rows.remove(&place);
            next.rows.extend(row.map(|row| (place, row.into())));
        }
        let next = Arc::new(next);
        self.rows.send_replace(next.clone());
        Ok(next)
    }

    fn row(&self, id: EffectId, effect: &Effect, shared: &Shared) -> Option<Row> {
        let rehearsed = effect.rehearsed.filter(|_| effect.stage() == Stage::WaitingApproval)?;
        // One effect's damaged content must not hide the others.
        let content = self.ledger.content(&id, rehearsed.record);
        let Rehearsal { purpose, request, .. } =
            content.inspect_err(|error| tracing::warn!("{id} is left out of the inbox: {error}")).ok()?;
        let brief = |whole: &str| text::visible(&text::clip(whole)).into_owned();
        let value = |field: &Field| format!("{} {}", field.name.trim_start_matches('/'), text::clip(&field.shown()));
        let values =
            request.fields.iter().filter(|it| it.value.is_some() && !matches!(it.place, Place::Header | Place::Query));
        let values = brief(&values.take(4).map(value).collect::<Vec<_>>().join(" · "));
        let limited = shared.policy.limits.iter().map(|limit| &limit.approver);
        let (purpose, line) = (brief(&purpose), brief(&request.to_string()));
        Some(Row {
            searched: format!("{id}\n{purpose}\n{line}\n{values}\n{}", effect.asked_by).to_lowercase(),
            within: limited.filter(|name| shared.policy.may_sign(name, &request) == Ok(true)).cloned().collect(),
            may_draw: shared.draw_for(&request, self.ledger.now()).is_some(),
            id,
            rehearsal: rehearsed.record,
            purpose,
            request: line,
            values,
            asked_by: brief(&effect.asked_by),
            updated: effect.updated,
            needs: rehearsed.needs,
            grants: effect.grants.clone(),
        })
    }
}

impl Reader {
    /// Gives the open effects that have new records, and the places of those that were open and have closed.
    fn read(&mut self, ledger: &Ledger) -> Result<(HashSet<EffectId>, Vec<u64>)> {
        let (mut changed, mut closed, known) = (HashSet::new(), Vec::new(), self.prepared);
        self.position = ledger.follow(self.position, |stored| {
            let Subject::Effect(id) = &stored.record.subject else { return };
            let (place, before) = match self.open.remove(id) {
                Some((place, effect)) => (place, Some(effect)),
                None if stored.record.prev.is_some() => return,
                None => {
                    self.prepared += 1;
                    (self.prepared, None)
                }
            };
            let effect = Effect::after(before, stored);
            if effect.is_closed() {
                changed.remove(id);
                closed.extend((place <= known).then_some(place));
            } else {
                changed.insert(id.clone());
                self.open.insert(id.clone(), (place, effect));
            }
        })?;
        Ok((changed, closed))
    }
}

impl Rows {
    pub fn all(&self) -> impl Iterator<Item = &Arc<Row>> {
        self.rows.values()
    }

    /// Those that are within this approver's limits.
    pub fn of(&self, approver: &str, policy: &Policy) -> impl Iterator<Item = &Arc<Row>> {
        let is_limited = policy.is_limited(approver);
        self.all().filter(move |row| !is_limited || row.within.contains(approver))
    }
}

impl Row {
    /// `words` are in lower case.
    pub fn has(&self, words: &str) -> bool {
        words.split_whitespace().all(|word| self.searched.contains(word))
    }
}
