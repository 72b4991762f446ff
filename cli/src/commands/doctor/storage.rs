//! The ledger's folder, and the disks.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::sys::statfs::{NFS_SUPER_MAGIC, Statfs, TMPFS_MAGIC, statfs};
use sendonce_core::{Result, text};

use super::{Diagnosis, fault};

/// Room for one effect at the limits of its uploads and its request.
const LEAST_FREE_MIB: u64 = 256;

pub fn privacy(dir: &Path) -> Result<String> {
    let is_open = |name: &&str| dir.join(name).metadata().is_ok_and(|about| about.permissions().mode() & 0o077 != 0);
    match ["log", "store.json", "host.key", "gate.key"].into_iter().find(is_open) {
        Some(name) => Err(fault(format!("other users can open its {name}"), format!("chmod -R go= {}", word(dir)))),
        None if sendonce_ledger::is_in_postgres(dir) => {
            Ok(format!("{}, with its records in PostgreSQL", dir.display()))
        }
        None => Ok(dir.display().to_string()),
    }
}

pub fn examine(dir: &Path, diagnosis: &mut Diagnosis) {
    if let Ok(disk) = statfs(dir) {
        diagnosis.require("disk", room(dir, &disk));
        diagnosis.advise("file system", kind(dir, &disk));
    }
    let temp = std::env::temp_dir();
    let unwritable = |why| fault(format!("{} cannot be written: {why}", temp.display()), "export TMPDIR=/tmp");
    diagnosis.require("temporary folder", write_in(&temp).map(|()| temp.display().to_string()).map_err(unwritable));
}

fn room(dir: &Path, disk: &Statfs) -> Result<String> {
    let free = disk.blocks_available().saturating_mul(disk.block_size().try_into().unwrap_or(0)) >> 20;
    if free < LEAST_FREE_MIB {
        let fix =
            format!("Free {LEAST_FREE_MIB} MiB, outside the ledger's folder, on the disk in: df -h {}", word(dir));
        return Err(fault(format!("only {free} MiB are free"), fix));
    }
    let fix = format!("chown -R \"$USER\" {0} && chmod -R u+w {0}", word(dir));
    write_in(dir).map_err(|why| fault(format!("a file cannot be written and synced: {why}"), fix))?;
    Ok(format!("{free} MiB free"))
}

fn kind(dir: &Path, disk: &Statfs) -> Result<String> {
    let trouble = match disk.filesystem_type() {
        TMPFS_MAGIC => "the folder is in memory, so a restart of the machine loses it",
        NFS_SUPER_MAGIC => "the folder is on NFS, where locks and syncs may not hold",
        _ => return Ok("neither in memory nor on NFS".into()),
    };
    Err(fault(trouble, format!("Stop the host, and move it to a local disk: mv {} FOLDER", word(dir))))
}

/// The file has no name, so nothing is left of it.
fn write_in(folder: &Path) -> Result<(), std::io::ErrorKind> {
    let write = |mut file: std::fs::File| file.write_all(b"doctor").and_then(|()| file.sync_data());
    tempfile::tempfile_in(folder).and_then(write).map_err(|why| why.kind())
}

fn word(path: &Path) -> String {
    text::shell(&path.to_string_lossy()).into()
}
