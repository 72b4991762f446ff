//! The one folder from which an agent's `upload` steps may name files.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use sendonce_core::spec::{Files, MAX_UPLOADS};
use sendonce_core::{Error, Result, text};

/// The folder's whole path. It must lie apart from the ledger, whose key an upload could otherwise carry off.
pub fn folder(path: &Path, ledger: &Path) -> Result<PathBuf> {
    let refuse = |why: &dyn std::fmt::Display| {
        Error::new("bad_uploads", format!("--uploads {}: {why}", path.display()), "Name a folder of its own.")
    };
    let [folder, ledger] = [path, ledger].map(|path| path.canonicalize().map_err(|why| refuse(&why)));
    match (folder?, ledger?) {
        (folder, _) if !folder.is_dir() => Err(refuse(&"it is not a folder")),
        (folder, ledger) if ledger.starts_with(&folder) || folder.starts_with(&ledger) => {
            Err(refuse(&"it overlaps the ledger's folder"))
        }
        (folder, _) => Ok(folder),
    }
}

/// Adds the named files that `files` lacks. One that is not there is left out: the ledger may have it from before.
pub fn add<'a>(folder: &Path, names: impl IntoIterator<Item = &'a str>, files: &mut Files) -> Result<()> {
    let mut room = MAX_UPLOADS;
    for name in names {
        if files.contains_key(name) {
            continue;
        }
        let refuse = |why: &dyn std::fmt::Display| {
            let hint = "Name a plain file inside the host's uploads folder, with no `..` and no link on the way.";
            Error::new("bad_file", format!("{} cannot be uploaded: {why}", text::quote(&text::clip(name))), hint)
        };
        let file = match open_beneath(folder, Path::new(name)) {
            Ok(file) if file.metadata().is_ok_and(|about| about.is_file()) => file,
            Ok(_) => return Err(refuse(&"it is not a plain file")),
            Err(Errno::ENOENT) => continue,
            Err(Errno::ELOOP) => return Err(refuse(&"its path leaves the uploads folder, or goes through a link")),
            Err(why) => return Err(refuse(&why.desc())),
        };
        let mut bytes = Vec::new();
        file.take(room as u64 + 1).read_to_end(&mut bytes).map_err(|why| refuse(&why))?;
        room = room.checked_sub(bytes.len()).ok_or_else(|| refuse(&"the uploads are over 100 MiB together"))?;
        files.insert(name.into(), bytes);
    }
    Ok(())
}

/// Opens one part at a time, so a link that appears meanwhile is not followed either.
fn open_beneath(folder: &Path, name: &Path) -> nix::Result<File> {
    let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let opened = name.components().try_fold(nix::fcntl::open(folder, flags, Mode::empty())?, |at, part| match part {
        Component::Normal(part) => openat(&at, part, flags, Mode::empty()),
        Component::CurDir => Ok(at),
        _ => Err(Errno::ELOOP),
    });
    opened.map(File::from)
}
