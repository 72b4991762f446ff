//! What reads the whole log: making a pack, and checking the ledger.

use std::collections::HashSet;
use std::io::Write;

use schemars::JsonSchema;
use sendonce_core::pack::{Scope, Writer};
use sendonce_core::proof::Trust;
use sendonce_core::record::{Stored, Subject};
use sendonce_core::verify::Audit;
use sendonce_core::{Error, Result, rules};
use serde::{Deserialize, Serialize};

use crate::fold::inconsistent;
use crate::ledger::{Ledger, content_damaged};
use crate::log::damaged;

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
        rules::found(&self.0.log.frame(0)?.stored).map(|first| Trust::of(&first))
    }

    /// `progress` hears what share of the log is done.
    pub fn pack(&self, scope: Scope, out: impl Write, mut progress: impl FnMut(f64)) -> Result<Checked> {
        let unwritable =
            |why| Error::new("pack_unwritable", format!("the pack cannot be written: {why}"), "Check --out.");
        let wanted: Option<HashSet<Subject>> = match &scope {
            Scope::Ledger => None,
            Scope::Subjects(subjects) => Some(subjects.iter().cloned().collect()),
        };
        for subject in wanted.iter().flatten() {
            let absent =
                || Error::new("unknown_effect", format!("there is no {subject}"), "`sendonce list` shows the ids.");
            self.chain(subject)?.ok_or_else(absent)?;
        }
        // The host signs only what is on disk, so that no later checkpoint can contradict this one.
        let end = self.settled_end()?;
        let (mut writer, mut packed) = (Writer::new(out, scope, self.now()).map_err(unwritable)?, Checked::default());
        let mut frames = self.0.log.between(0, end);
        while let Some(frame) = frames.next().transpose()? {
            progress(frame.position as f64 / end as f64);
            let subject = &frame.stored.record.subject;
            if *subject == Subject::Ledger || wanted.as_ref().is_none_or(|wanted| wanted.contains(subject)) {
                let payloads = frames.payloads(&frame)?.ok_or_else(|| content_damaged(&frame))?;
                packed.count(&frame.stored);
                writer.record(frame.stored.id, frame.stored.bytes, payloads).map_err(unwritable)?;
            } else {
                writer.leave_out(frame.stored.id);
            }
        }
        writer.finish(&*self.shared()?, &self.0.key).and_then(|mut out| out.flush()).map_err(unwritable)?;
        Ok(packed)
    }

    /// Checks every checksum and every rule, as an auditor would, and that the index leads to every effect.
    pub fn fsck(&self, mut progress: impl FnMut(f64)) -> Result<Checked> {
        let end = self.settled_end()?;
        let first = self.0.log.frame(0)?;
        let (mut audit, mut checked) = (Audit::new(&first.stored)?, Checked { records: 1, effects: 0 });
        let mut frames = self.0.log.between(first.end(), end);
        while let Some(frame) = frames.next().transpose()? {
            progress(frame.position as f64 / end as f64);
            let payloads = frames.payloads(&frame)?.ok_or_else(|| content_damaged(&frame))?;
            let stored = Stored::decode(frame.stored.bytes).map_err(inconsistent)?;
            audit.record(&stored, &payloads).map_err(inconsistent)?;
            checked.count(&stored);
        }
        for effect in audit.effects() {
            self.find(&effect.id)?.ok_or_else(|| damaged(format!("the index does not lead to {}", effect.id)))?;
        }
        Ok(checked)
    }

    fn settled_end(&self) -> Result<u64> {
        self.recover()?;
        let end = self.fold()?.end();
        self.sync()?;
        Ok(end)
    }
}
