//! What a view of waiting effects reads: the log's new records, and an effect's earlier attempts.

use sendonce_core::Result;
use sendonce_core::evidence::Rehearsal;
use sendonce_core::id::{EffectId, RecordId, Time};
use sendonce_core::record::{Event, Stored, Subject};

use crate::ledger::{Ledger, unknown};

impl Ledger {
    /// Hands over each record from `position` on, and returns the position to go on from. The log starts at 0.
    pub fn follow(&self, position: u64, mut visit: impl FnMut(&Stored)) -> Result<u64> {
        let end = self.fold()?.end();
        for frame in self.0.log.between(position, end) {
            visit(&frame?.stored);
        }
        Ok(end)
    }

    /// The effect's last rehearsal before this record, and its time.
    pub fn rehearsal_before(&self, id: &EffectId, record: RecordId) -> Result<Option<(Time, Rehearsal)>> {
        let chain = self.chain(&Subject::Effect(id.clone()))?.ok_or_else(|| unknown(id))?;
        for (earlier, position) in chain.records.iter().rev().skip_while(|(it, _)| *it != record).skip(1) {
            let record = self.0.log.frame(*position)?.stored.record;
            if matches!(record.event, Event::Rehearsed { .. }) {
                return Ok(Some((record.at, self.content(id, *earlier)?)));
            }
        }
        Ok(None)
    }
}
