//! The files that a command is given, and those that it writes.

use std::fs::File;
use std::io::{BufWriter, Read};
use std::path::Path;

use sendonce_core::proof::Trust;
use sendonce_core::{Error, Result, text};

pub fn open(path: &Path) -> Result<File> {
    let file = File::open(path).map_err(|why| unreadable(path, why))?;
    if file.metadata().is_ok_and(|about| about.is_dir()) { Err(unreadable(path, "it is a folder")) } else { Ok(file) }
}

pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    read_all(open(path)?, path, limit)
}

fn read_all(source: impl Read, path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|why| unreadable(path, why))?;
    if bytes.len() > limit {
        let message = format!("{} is over the limit of {} MiB", path.display(), limit >> 20);
        return Err(Error::new("bad_file", message, "Check that it is the right file, or split it."));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    text::decode(&read(path, limit)?).map(Into::into).map_err(|error| error.at(path.display()))
}

pub fn read_input(limit: usize) -> Result<String> {
    text::decode(&read_all(std::io::stdin(), Path::new("the standard input"), limit)?).map(Into::into)
}

pub fn read_trust(path: &Path) -> Result<Trust> {
    Trust::parse(&read(path, SMALL)?).map_err(|error| error.at(path.display()))
}

/// The folder that a file is in.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// For keys, certificates, signatures and trust files.
pub const SMALL: usize = 1 << 20;

fn unreadable(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::new("bad_file", format!("{} cannot be read: {why}", path.display()), "Check the path.")
}

/// The file appears whole or not at all, and never in place of a key, a backup or one of a ledger's own files.
pub fn write<T>(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<T>) -> Result<T> {
    let folder = folder_of(path);
    let is_a_key = || read_text(path, SMALL).is_ok_and(|text| text.starts_with("-----BEGIN"));
    if path.exists() && (!path.is_file() || sendonce_ledger::is_ledger(folder) || is_a_key()) {
        return Err(unwritable(path, "it is part of a ledger, a key, or not a plain file"));
    }
    let draft = tempfile::NamedTempFile::new_in(folder).map_err(|why| unwritable(path, why.kind()))?;
    let mut out = BufWriter::with_capacity(1 << 18, draft.as_file());
    let result = fill(&mut out)?;
    let holds_a_backup = |path: &Path| File::open(path).is_ok_and(sendonce_ledger::is_backup);
    std::io::Write::flush(&mut out).map_err(|why| unwritable(path, why))?;
    if holds_a_backup(path) && !holds_a_backup(draft.path()) {
        return Err(unwritable(path, "it is a backup"));
    }
    let flushed = out.into_inner().map_err(|why| why.into_error()).and_then(File::sync_all);
    flushed.and_then(|()| Ok(draft.persist(path)?)).map_err(|why| unwritable(path, why))?;
    Ok(result)
}

pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    write(path, |out| std::io::Write::write_all(out, bytes).map_err(|why| unwritable(path, why)))
}

pub fn unwritable(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::new("bad_file", format!("{} cannot be written: {why}", path.display()), "Choose another path.")
}
