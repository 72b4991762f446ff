//! The one way to append: draft a record, run the rules over it, and add it if nobody else was first.

use sendonce_core::batch::Batch;
use sendonce_core::content::{self, Earlier};
use sendonce_core::evidence::Rehearsal;
use sendonce_core::id::RecordId;
use sendonce_core::record::{Event, Payload, Record, Stored, Subject};
use sendonce_core::rules::{self, Shared, State};
use sendonce_core::{Error, Result, cbor};
use serde::Serialize;

use crate::erase::content_damaged;
use crate::fold::{Chain, Fold};
use crate::folder::random;
use crate::ledger::{Ledger, no_record};

/// A record that is yet to be placed.
pub(crate) struct Draft {
    event: Event,
    payloads: Vec<Payload>,
    /// The head that it must follow, where that matters.
    after: Option<Option<RecordId>>,
}

impl Draft {
    pub fn bare(event: Event) -> Self {
        Self { event, payloads: Vec::new(), after: None }
    }

    pub fn new(event: Event, content: &impl Serialize) -> Self {
        Self::bare(event).with([cbor::encode(content)])
    }

    pub fn after(self, head: Option<RecordId>) -> Self {
        Self { after: Some(head), ..self }
    }

    pub fn with(mut self, more: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        self.payloads.extend(more.into_iter().map(|bytes| Payload::new(random(), bytes.as_ref())));
        self
    }
}

impl Ledger {
    /// Appends the record that `draft` makes of the latest state, if the rules allow it. It does not wait for the disk.
    pub(crate) fn append(&self, subject: &Subject, draft: impl FnMut(&Shared) -> Result<Draft>) -> Result<State> {
        self.append_in(None, subject, draft)
    }

    /// `batch` is the one that the record names, if it is a grant.
    pub(crate) fn append_in(
        &self,
        batch: Option<&Batch>,
        subject: &Subject,
        mut draft: impl FnMut(&Shared) -> Result<Draft>,
    ) -> Result<State> {
        // The store takes a record only at the log's end, so a first try on what is known can do no harm.
        let (mut fold, mut is_first) = (self.known(), true);
        loop {
            match draft(&fold.shared).and_then(|draft| self.judge(&mut fold, subject, draft, batch)) {
                Ok((stored, payloads, after)) => {
                    if let Some(frame) = self.0.log.append(fold.end(), stored, &payloads)? {
                        return fold.take_in_own(&frame, payloads).map(|()| after);
                    }
                }
                Err(_) if is_first => {}
                Err(error) => return Err(error),
            }
            fold.catch_up(&self.0.log)?;
            is_first = false;
        }
    }

    fn judge(
        &self,
        fold: &mut Fold,
        subject: &Subject,
        Draft { event, payloads, after }: Draft,
        batch: Option<&Batch>,
    ) -> Result<(Stored, Vec<Payload>, State)> {
        let chain = if *subject == Subject::Ledger { None } else { fold.chain(&self.0.log, subject)? };
        let before = chain.as_ref().map(|chain| &chain.state);
        let prev = if *subject == Subject::Ledger { Some(fold.shared.head) } else { before.map(State::head) };
        if after.is_some_and(|expected| expected != prev) {
            let hint = "Open its latest revision, and make the change again from there.";
            return Err(Error::new("head_moved", format!("another writer has moved {subject} on"), hint));
        }
        let named = payloads.iter().map(Payload::id).collect();
        let stored = Stored::new(Record { at: self.now(), subject: subject.clone(), prev, event, payloads: named });

        let state = rules::apply(&fold.shared, before, &stored)?;
        if let (Some(effect), Some(chain)) = (state.effect(), chain) {
            let rehearsed = effect.rehearsed.filter(|_| content::needs_rehearsal(&stored.record.event));
            let rehearsal = rehearsed.map(|it| self.rehearsal(fold, &chain, it.record)).transpose()?;
            let earlier = Earlier { rehearsal: rehearsal.as_ref(), batch };
            content::check(&fold.shared, effect, &stored.record, &payloads, earlier)?;
        }
        Ok((stored, payloads, state))
    }

    /// [`Ledger::content`] would take the lock that is held here.
    fn rehearsal(&self, fold: &Fold, chain: &Chain, record: RecordId) -> Result<Rehearsal> {
        let read = || {
            let position = chain.position(record).ok_or_else(|| no_record(record))?;
            let (frame, payloads) = self.0.log.frame_with_payloads(position)?;
            payloads.ok_or_else(|| content_damaged(&frame))
        };
        fold.kept(record).map_or_else(read, Ok)?.first().ok_or_else(|| no_record(record))?.decode()
    }
}
