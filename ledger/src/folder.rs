//! A ledger's folder: making it, and opening the store that it names.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use sendonce_core::id::Time;
use sendonce_core::policy::Policy;
use sendonce_core::record::{Event, FORMAT, Record, Stored, Subject};
use sendonce_core::{Error, Result};

use crate::keys::{KEY, Keys};
use crate::log::{Log, damaged, disk_error};
use crate::store::file::{Disk, LogFile};
use crate::store::postgres::{Address, Database};
use crate::store::{Extent, Store};

pub const LOG: &str = "log";
const NOTE: &str = "log.length";
const STORE: &str = "store.json";
const SEEN: &str = "store.seen";
pub const CLAIMS: &str = "claims";

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    bytes
}

pub fn open_private(path: &Path) -> Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path).map_err(disk_error)
}

/// The file is on disk when this returns, and is never there in part.
pub fn put(dir: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let draft = format!("{name}.new");
    let mut file = open_private(&dir.join(&draft))?;
    file.set_len(0).and_then(|()| file.write_all(bytes)).and_then(|()| file.sync_all()).map_err(disk_error)?;
    rename(dir, &draft, name)
}

pub fn rename(dir: &Path, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
    fs::rename(dir.join(from), dir.join(to)).and_then(|()| File::open(dir)?.sync_all()).map_err(disk_error)
}

pub fn is_ledger(dir: &Path) -> bool {
    dir.join(NOTE).exists() || is_in_postgres(dir) || (dir.join(LOG).exists() && dir.join(KEY).exists())
}

pub fn is_in_postgres(dir: &Path) -> bool {
    dir.join(STORE).exists() || dir.join(SEEN).exists()
}

pub fn require_no_ledger(dir: &Path) -> Result<()> {
    if is_ledger(dir) || dir.join(LOG).exists() {
        let hint = "Pass --dir for another one. `sendonce policy add` changes this one.";
        return Err(Error::new("ledger_exists", format!("{} already holds a ledger", dir.display()), hint));
    }
    Ok(())
}

/// The log gets its name last, so a folder either is a whole ledger or can be made again.
pub fn create(dir: &Path, policy: Policy, at: Time) -> Result<()> {
    let place = |error: Error| error.at(dir.display());
    DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(disk_error).map_err(place)?;
    let lock = open_private(&dir.join(CLAIMS)).map_err(place)?;
    lock.lock().map_err(disk_error)?;
    require_no_ledger(dir)?;
    let seed = random();
    put(dir, KEY, &seed)?;
    keep_out_of_git(dir)?;

    let drafts = [LOG, NOTE].map(|name| dir.join(format!("{name}.new")));
    drafts.iter().for_each(|draft| drop(fs::remove_file(draft)));
    let store = LogFile::new(Box::new(open_private(&drafts[0])?), Box::new(open_private(&drafts[1])?));
    let log = Log { store: Box::new(store) };
    let event = Event::Founded { format: FORMAT, host: Keys::first(seed).public(), policy };
    let first = Stored::new(Record { at, subject: Subject::Ledger, prev: None, event, payloads: Vec::new() });
    log.store.sync(log.append(0, first, &[])?.map_or(0, |frame| frame.end()))?;
    for (draft, name) in drafts.iter().zip([LOG, NOTE]) {
        fs::rename(draft, dir.join(name)).map_err(disk_error)?;
    }
    let whole_path = fs::canonicalize(dir).map_err(disk_error)?;
    whole_path.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all()).map_err(disk_error)
}

/// A commit would publish the key, and a checkout would take the log back to before a send.
pub fn keep_out_of_git(dir: &Path) -> Result<()> {
    match File::create_new(dir.join(".gitignore")) {
        Err(why) if why.kind() == ErrorKind::AlreadyExists => Ok(()),
        file => file.and_then(|mut file| file.write_all(b"*\n")).map_err(disk_error),
    }
}

pub fn open(dir: &Path, disk: impl Fn(File) -> Box<dyn Disk>) -> Result<Log> {
    let Some(address) = address(dir)? else { return Ok(Log { store: Box::new(open_file(dir, disk)?) }) };
    let database = Database::open(&address, Some(open_private(&dir.join(SEEN))?))?;
    if dir.join(LOG).exists() {
        finish_move(dir, &database)?;
    }
    Ok(Log { store: Box::new(database) })
}

/// Copies the log, and then names the database in the folder. The next [`open`] does the rest, after a crash too.
pub fn begin_move(dir: &Path, to: &Address, progress: impl FnMut(f64)) -> Result<()> {
    if address(dir)?.is_some() {
        let hint = format!("To change its address, edit {}.", dir.join(STORE).display());
        return Err(Error::new("already_moved", "the ledger is in PostgreSQL already", hint));
    }
    let file = open_file(dir, |file| Box::new(file))?;
    let synced = file.extent()?.sure;
    let database = Database::open(to, None)?;
    database.follow_erasures(&file)?;
    database.copy(&file, Extent { sure: synced, end: synced }, progress)?;
    put(dir, STORE, &serde_json::to_vec_pretty(to).expect("an address is only text"))
}

fn finish_move(dir: &Path, database: &Database) -> Result<()> {
    match open_file(dir, |file| Box::new(file)) {
        Ok(file) => file.retire(|extent| database.copy(&file, extent, |_| {}))?,
        // Another process has just done it.
        Err(_) if !dir.join(LOG).exists() => {}
        Err(error) => return Err(error),
    }
    [LOG, NOTE].iter().for_each(|name| drop(fs::remove_file(dir.join(name))));
    Ok(())
}

fn address(dir: &Path) -> Result<Option<Address>> {
    let hint = "Copy it from another host of this ledger.";
    let refuse =
        || Error::new("ledger_damaged", format!("{STORE} is missing, or does not hold a store's address"), hint);
    match fs::read(dir.join(STORE)) {
        Err(why) if why.kind() == ErrorKind::NotFound && dir.join(SEEN).exists() => Err(refuse()),
        Err(why) if why.kind() == ErrorKind::NotFound => Ok(None),
        read => {
            let bytes = read.map_err(|why| disk_error(why).at(dir.display()))?;
            serde_json::from_str(&sendonce_core::text::decode(&bytes)?).map(Some).map_err(|_| refuse())
        }
    }
}

fn open_file(dir: &Path, disk: impl Fn(File) -> Box<dyn Disk>) -> Result<LogFile> {
    let file = OpenOptions::new().read(true).write(true).open(dir.join(LOG)).map_err(|why| match why.kind() {
        ErrorKind::NotFound if dir.join(NOTE).exists() => damaged(format!("{} has lost its log", dir.display())),
        ErrorKind::NotFound => {
            let hint = "Make one with `sendonce init`, or name yours with --dir or SENDONCE_DIR.";
            Error::new("no_ledger", format!("{} holds no ledger", dir.display()), hint)
        }
        _ => disk_error(why).at(dir.display()),
    })?;
    Ok(LogFile::new(disk(file), disk(open_private(&dir.join(NOTE))?)))
}
