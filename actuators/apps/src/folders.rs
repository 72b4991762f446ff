//! The host's folders that an app is given.

use std::path::{Path, PathBuf};

use sendonce_core::app::{Folder, Version};
use sendonce_core::{Error, Result};

pub fn folder(path: &Path, write: bool) -> Folder {
    Folder { path: resolved(path), write }
}

/// With no link in the part that exists, so that the approver reads where it leads.
pub fn resolved(path: &Path) -> PathBuf {
    let found =
        path.ancestors().find_map(|known| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?)));
    found.as_deref().unwrap_or(path).components().collect()
}

/// An app gets into another's writable folder only by naming it, or a part of it. Returns a warning for each such case.
pub fn shared(app: &Version, other: &Version) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (guest, owner) in [(app, other), (other, app)] {
        for kept in owner.folders.iter().filter(|it| it.write) {
            let (guest_name, path) = (&guest.name, kept.path.display());
            let is_named =
                |wide: &Folder| guest.folders.iter().any(|it| it.path == kept.path && it.write >= wide.write);
            for given in &guest.folders {
                if given.path.starts_with(&kept.path) {
                    let verb = if given.write { "write" } else { "read" };
                    warnings.push(format!(
                        "{guest_name} can {verb} {}, where {} writes.",
                        given.path.display(),
                        owner.name
                    ));
                } else if kept.path.starts_with(&given.path) && !is_named(given) {
                    let wide = given.path.display();
                    let message =
                        format!("{guest_name} would reach {path}, where {} writes, through {wide}", owner.name);
                    let hint = format!(
                        "Give them folders apart, as with --workspace. To share it, have {guest_name} declare that folder too."
                    );
                    return Err(Error::new("folder_taken", message, hint));
                }
            }
        }
    }
    Ok(warnings)
}
