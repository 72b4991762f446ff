//! A ledger's folder: making it, and opening its files.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use ed25519_dalek::SigningKey;
use sendonce_core::id::{HostKey, Time};
use sendonce_core::policy::Policy;
use sendonce_core::record::{Event, FORMAT, Record, Stored, Subject};
use sendonce_core::{Error, Result};

use crate::log::{Disk, Log, damaged, disk_error};

const LOG: &str = "log";
const NOTE: &str = "log.length";
const KEY: &str = "host.key";
pub const CLAIMS: &str = "claims";

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    bytes
}

pub fn open_private(path: &Path) -> Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path).map_err(disk_error)
}

pub fn is_ledger(dir: &Path) -> bool {
    dir.join(NOTE).exists() || (dir.join(LOG).exists() && dir.join(KEY).exists())
}

/// The log gets its name last, so a folder either is a whole ledger or can be made again.
pub fn create(dir: &Path, policy: Policy, at: Time) -> Result<()> {
    let place = |error: Error| error.at(dir.display());
    DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(disk_error).map_err(place)?;
    let lock = open_private(&dir.join(CLAIMS)).map_err(place)?;
    lock.lock().map_err(disk_error)?;
    if is_ledger(dir) || dir.join(LOG).exists() {
        let hint = "Change it with `sendonce policy add`, or pass --dir for another one.";
        return Err(Error::new("ledger_exists", format!("{} already holds a ledger", dir.display()), hint));
    }
    let key = SigningKey::from_bytes(&random());
    let mut key_file = open_private(&dir.join(KEY))?;
    key_file.write_all(key.as_bytes()).and_then(|()| key_file.sync_all()).map_err(disk_error)?;

    let drafts = [LOG, NOTE].map(|name| dir.join(format!("{name}.new")));
    drafts.iter().for_each(|draft| drop(fs::remove_file(draft)));
    let log = Log::new(Box::new(open_private(&drafts[0])?), Box::new(open_private(&drafts[1])?));
    let event = Event::Founded { format: FORMAT, host: HostKey(key.verifying_key().to_bytes()), policy };
    let first = Stored::new(Record { at, subject: Subject::Ledger, prev: None, event, payloads: Vec::new() });
    log.sync(log.append(0, first, &[])?.map_or(0, |frame| frame.end()))?;
    for (draft, name) in drafts.iter().zip([LOG, NOTE]) {
        fs::rename(draft, dir.join(name)).map_err(disk_error)?;
    }
    let whole_path = fs::canonicalize(dir).map_err(disk_error)?;
    whole_path.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all()).map_err(disk_error)
}

pub fn open(dir: &Path, disk: impl Fn(File) -> Box<dyn Disk>) -> Result<(Log, SigningKey)> {
    let file = OpenOptions::new().read(true).write(true).open(dir.join(LOG)).map_err(|why| match why.kind() {
        std::io::ErrorKind::NotFound if dir.join(NOTE).exists() => {
            damaged(format!("{} has lost its log", dir.display()))
        }
        std::io::ErrorKind::NotFound => {
            let hint = "Make one with `sendonce init`, or name yours with --dir or SENDONCE_DIR.";
            Error::new("no_ledger", format!("{} holds no ledger", dir.display()), hint)
        }
        _ => disk_error(why).at(dir.display()),
    })?;
    let key = fs::read(dir.join(KEY)).ok().and_then(|seed| seed.try_into().ok()).ok_or_else(wrong_key)?;
    Ok((Log::new(disk(file), disk(open_private(&dir.join(NOTE))?)), SigningKey::from_bytes(&key)))
}

pub fn wrong_key() -> Error {
    damaged(format!("{KEY} is missing, or is not this ledger's key"))
}
