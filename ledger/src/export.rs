//! What reads the whole log: making a pack, and checking the ledger.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use schemars::JsonSchema;
use sendonce_core::pack::{Scope, Writer};
use sendonce_core::proof::Trust;
use sendonce_core::record::{Event, Stored, Subject};
use sendonce_core::rules::Shared;
use sendonce_core::verify::{Audit, Entry};
use sendonce_core::{Error, Result, batch, rules};
use serde::{Deserialize, Serialize};

use crate::fold::inconsistent;
use crate::ledger::Ledger;
use crate::log::{Frame, damaged};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Checked {
    pub records: u64,
    pub effects: u64,
}

impl Checked {
    fn count(&mut self, stored: &Stored) {
        self.records += 1;
        self.effects += u64::from(matches!(stored.record.subject, Subject::Effect(_)) && stored.record.prev.is_none());
    }
}

impl Ledger {
    pub fn trust(&self) -> Result<Trust> {
        let first = self.0.log.frame(0)?.stored;
        let (mut trust, mut latest) = (Trust::of(&rules::found(&first)?), first.record.at);
        if self.shared()?.retired.is_empty() {
            return Ok(trust);
        }
        let (end, shared) = self.settled_end()?;
        let mut frames = (0..).zip(self.0.log.between(0, end));
        while trust.rotations.len() < shared.retired.len() {
            let (number, frame) = frames.next().ok_or_else(|| damaged("the log lacks a rotation of the host's key"))?;
            let record = frame?.stored.record;
            latest = latest.max(record.at);
            if let Event::Rotated { host, .. } = record.event {
                trust.rotate(host, number, latest);
            }
        }
        Ok(trust)
    }

    /// `progress` hears what share of the log is done.
    pub fn pack(&self, scope: Scope, out: impl Write, progress: impl FnMut(f64)) -> Result<Checked> {
        self.pack_with(true, scope, out, progress)
    }

    pub fn pack_with(
        &self,
        content: bool,
        scope: Scope,
        out: impl Write,
        mut progress: impl FnMut(f64),
    ) -> Result<Checked> {
        let unwritable =
            |why| Error::new("pack_unwritable", format!("the pack cannot be written: {why}"), "Check --out.");
        // The host signs only what is on disk, so that no later checkpoint can contradict this one.
        let (end, shared) = self.settled_end()?;
        let key = self.keys(&shared)?.signing();
        let (wanted, has_gaps) = (self.wanted(&scope, end)?, matches!(scope, Scope::Subjects(_)));
        let mut writer = Writer::new(out, scope, self.now(), content).map_err(unwritable)?;
        let (mut frames, mut packed) = (self.0.log.between(0, end), Checked::default());
        while let Some(frame) = frames.next().transpose()? {
            progress(frame.position as f64 / end as f64);
            let record = &frame.stored.record;
            let is_wanted = wanted.as_ref().is_none_or(|wanted| match &record.event {
                // A batch shows all its effects, so it goes only where they all do.
                Event::Noted { kind, about } if kind == batch::KIND => {
                    let mut members = about.iter().map(|id| wanted.contains(&Subject::Effect(id.clone())));
                    if has_gaps {
                        members.all(|wanted| wanted)
                    } else {
                        wanted.contains(&record.subject) || members.any(|wanted| wanted)
                    }
                }
                _ => record.subject == Subject::Ledger || wanted.contains(&record.subject),
            });
            if has_gaps && !is_wanted {
                writer.leave_out(frame.stored.id);
                continue;
            }
            let payloads =
                if is_wanted && content { self.or_erased(&frame, frames.payloads(&frame)?)? } else { Vec::new() };
            if is_wanted {
                packed.count(&frame.stored);
            }
            writer.record(frame.stored.id, frame.stored.bytes, payloads).map_err(unwritable)?;
        }
        writer.finish(&shared, &key).and_then(|mut out| out.flush()).map_err(unwritable)?;
        Ok(packed)
    }

    /// The subjects whose content a pack holds. `None` for all.
    fn wanted(&self, scope: &Scope, end: u64) -> Result<Option<HashSet<Subject>>> {
        let known = |subject: &Subject| {
            let absent =
                || Error::new("unknown_effect", format!("there is no {subject}"), "`sendonce list` shows the ids.");
            self.chain(subject)?.map(|_| subject.clone()).ok_or_else(absent)
        };
        let in_period = |frame: Frame| scope.spans(frame.stored.record.at).then_some(frame.stored.record.subject);
        match scope {
            Scope::Ledger => Ok(None),
            Scope::Subjects(subjects) => subjects.iter().map(known).collect::<Result<_>>().map(Some),
            Scope::Period { .. } => self
                .0
                .log
                .between(0, end)
                .filter_map(|frame| frame.map(in_period).transpose())
                .collect::<Result<_>>()
                .map(Some),
        }
    }

    /// Checks every checksum and every rule, as an auditor would, and that the index leads to every effect.
    pub fn fsck(&self, mut progress: impl FnMut(f64)) -> Result<Checked> {
        let (end, _) = self.settled_end()?;
        let first = self.0.log.frame(0)?;
        let (mut frames, mut records, mut damage) = (self.0.log.between(first.end(), end), 1, Ok(()));
        let mut next = || {
            let Some(frame) = frames.next().transpose()? else { return Ok(None) };
            progress(frame.position as f64 / end as f64);
            let payloads = self.or_erased(&frame, frames.payloads(&frame)?)?;
            records += 1;
            Ok(Some(Entry { bytes: frame.stored.bytes, payloads, tag: () }))
        };
        let entries = std::iter::from_fn(|| next().map_err(|error: Error| damage = Err(error)).ok().flatten());
        let audit = Audit::of(&first.stored, &Scope::Ledger, entries, |_, _| Ok(())).map_err(inconsistent)?;
        damage?;
        for id in audit.effects().ids(|_| true) {
            self.find(id)?.ok_or_else(|| damaged(format!("the index does not lead to {id}")))?;
        }
        Ok(Checked { records, effects: audit.effects().len() as u64 })
    }

    fn settled_end(&self) -> Result<(u64, Arc<Shared>)> {
        self.recover()?;
        let settled = self.fold().map(|fold| (fold.end(), fold.shared.clone()))?;
        self.sync().map(|()| settled)
    }
}
