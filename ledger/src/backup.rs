//! A backup is one file, which is no ledger until `restore` has made it safe.
//!
//! ```text
//! "sendonce backup 1\n" | head length u32 | head | the log | BLAKE3 of all before it [32]
//! ```

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use schemars::JsonSchema;
use sendonce_core::evidence::Report;
use sendonce_core::id::{EffectId, Time};
use sendonce_core::record::{Event, Subject};
use sendonce_core::{Error, Result, cbor};
use serde::{Deserialize, Serialize};

use crate::append::Draft;
use crate::claim::unknown;
use crate::folder::{self, LOG, open_private};
use crate::keys::Keys;
use crate::ledger::Ledger;
use crate::log::disk_error;

const MAGIC: &[u8] = b"sendonce backup 1\n";
const CHECK: u64 = 32;

#[derive(Serialize, Deserialize)]
struct Head {
    at: Time,
    keys: Keys,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Backup {
    /// It holds all that happened before this.
    pub at: Time,
    pub records: u64,
}

#[derive(Serialize)]
pub struct Restored {
    pub backup: Time,
    /// The effects that were open or being sent in the backup. None of them is ever sent again.
    pub unknown: Vec<EffectId>,
}

impl Ledger {
    /// Takes no lock, so other processes go on meanwhile.
    pub fn backup(&self, mut out: impl Write, mut progress: impl FnMut(f64)) -> Result<Backup> {
        let mut check = blake3::Hasher::new();
        let mut write = |bytes: &[u8]| {
            check.update(bytes);
            out.write_all(bytes).map_err(unwritable)
        };
        let mut backup = Backup { at: self.now(), records: 0 };
        let (mut end, shared) = self.fold().map(|fold| (fold.end(), fold.shared.clone()))?;
        let head = cbor::encode(&Head { at: backup.at, keys: self.keys(&shared)? });
        write(&[MAGIC, &(head.len() as u32).to_be_bytes(), &head].concat())?;
        let mut start = 0;
        while start < end {
            self.sync()?;
            let (mut frames, mut has_gaps) = (self.0.log.between(start, end), false);
            while let Some(frame) = frames.next().transpose()? {
                progress(frame.position as f64 / end as f64);
                // Before the content is checked, so that an erasure cannot come between the check and the copy.
                write(frames.raw(&frame)?)?;
                has_gaps |=
                    self.or_erased(&frame, frames.payloads(&frame)?)?.len() < frame.stored.record.payloads.len();
                backup.records += 1;
            }
            // The erasure that explains a gap may have been recorded meanwhile.
            (start, end) = (end, if has_gaps { self.fold()?.end() } else { end });
        }
        if self.known().shared.host != shared.host {
            return Err(
                Error::new("key_retired", "the host's key was rotated during the backup", "Run it again.").retryable()
            );
        }
        out.write_all(check.finalize().as_bytes()).map_err(unwritable)?;
        Ok(backup)
    }

    /// Makes `dir`, which appears only once it is checked and on hold.
    pub fn restore(dir: &Path, backup: File, progress: impl FnMut(f64)) -> Result<Restored> {
        folder::require_no_ledger(dir)?;
        if fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::new(
                "bad_folder",
                format!("{} is not empty", dir.display()),
                "Pass --dir for a new one.",
            ));
        }
        let dir = std::path::absolute(dir).map_err(disk_error)?;
        let parent = dir.parent().unwrap_or(&dir);
        fs::create_dir_all(parent).map_err(disk_error)?;
        let mut builder = tempfile::Builder::new();
        let draft = builder.permissions(Permissions::from_mode(0o700)).tempdir_in(parent).map_err(disk_error)?;
        let at = unpack(backup, draft.path())?;
        let ledger = Self::open(draft.path())?;
        let sending = ledger.known().sending.clone();
        ledger.fsck(progress)?;
        let mut restored = ledger.put_on_hold(at)?;
        restored.unknown.extend(sending);
        drop(ledger);
        folder::rename(parent, draft.path(), &dir).map(|()| restored)
    }

    fn put_on_hold(&self, backup: Time) -> Result<Restored> {
        self.append(&Subject::Ledger, |_| Ok(Draft::bare(Event::Restored { backup })))?;
        let error = unknown(&format!("the ledger was restored from a backup of {backup}, when it had not ended"));
        let report = Report { error: Some(error), ..Report::default() };
        let unknown = self.open_effects()?;
        for id in &unknown {
            self.append(&Subject::Effect(id.clone()), |_| Ok(Draft::new(Event::Lost, &report)))?;
        }
        self.sync().map(|()| Restored { backup, unknown })
    }

    fn open_effects(&self) -> Result<Vec<EffectId>> {
        let mut open = std::collections::BTreeMap::new();
        self.follow(0, |stored| {
            if let Subject::Effect(id) = &stored.record.subject
                && let before = open.remove(id)
                && (before.is_some() || stored.record.prev.is_none())
            {
                let effect = sendonce_core::effect::Effect::after(before, stored);
                open.extend((!effect.is_closed()).then(|| (id.clone(), effect)));
            }
        })?;
        Ok(open.into_keys().collect())
    }
}

pub fn is_backup(mut file: impl Read) -> bool {
    let mut start = [0; MAGIC.len()];
    file.read_exact(&mut start).is_ok() && start == MAGIC
}

/// Returns the backup's time.
fn unpack(mut backup: File, dir: &Path) -> Result<Time> {
    let mut checked = || {
        let length = backup.metadata()?.len().saturating_sub(CHECK);
        let (found, mut check) = (blake3::Hasher::new().update_reader((&backup).take(length))?.finalize(), [0; 32]);
        backup.read_exact(&mut check)?;
        backup.rewind()?;
        io::Result::Ok((found == check).then_some(length))
    };
    let refuse = || {
        let hint = "Give a whole file that `sendonce backup` wrote.";
        Error::new("bad_backup", "the file is not a backup, or is altered or cut short", hint)
    };
    let length = checked().ok().flatten().ok_or_else(refuse)?;
    let mut backup = BufReader::new(backup.take(length));
    let mut bytes = |length: usize| {
        let mut bytes = Vec::new();
        backup.by_ref().take(length as u64).read_to_end(&mut bytes).map(|_| bytes).map_err(disk_error)
    };
    let start = bytes(MAGIC.len() + 4)?;
    let length = start.strip_prefix(MAGIC).and_then(|length| length.try_into().ok()).ok_or_else(refuse)?;
    let head: Head = cbor::decode(&bytes(u32::from_be_bytes(length) as usize)?)?;
    head.keys.write(dir)?;
    folder::keep_out_of_git(dir)?;
    io::copy(&mut backup, &mut open_private(&dir.join(LOG))?).map_err(disk_error)?;
    Ok(head.at)
}

fn unwritable(why: io::Error) -> Error {
    Error::new("backup_unwritable", format!("the backup cannot be written: {why}"), "Check --out.")
}
