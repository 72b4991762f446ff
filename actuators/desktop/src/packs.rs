//! The folders in which procedures are found by name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sendonce_core::{Error, Result, text};

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];
const DEEPEST_FOLDER: usize = 8;

fn packs() -> Vec<PathBuf> {
    let listed = std::env::var_os("CASE_SDK_PROCEDURES_PATH").unwrap_or_default();
    let at_home = std::env::home_dir()
        .into_iter()
        .flat_map(|home| [".case", ".case-sdk"].map(|name| home.join(name).join("procedures")));
    std::env::split_paths(&listed).filter(|folder| !folder.as_os_str().is_empty()).chain(at_home).collect()
}

/// Every procedure's name and file. An earlier pack hides a later one's of the same name.
pub fn catalogue() -> BTreeMap<String, PathBuf> {
    fn walk(folder: &Path, prefix: &str, depth: usize, found: &mut BTreeMap<String, PathBuf>) {
        let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        for path in paths {
            let Some(name) = path.file_name().and_then(|name| name.to_str()).filter(|name| !name.starts_with('.'))
            else {
                continue;
            };
            match name.rsplit_once('.') {
                _ if path.is_dir() && depth < DEEPEST_FOLDER => {
                    walk(&path, &format!("{prefix}{name}/"), depth + 1, found)
                }
                Some((stem, extension)) if EXTENSIONS.contains(&extension) && path.is_file() => {
                    found.entry(format!("{prefix}{stem}")).or_insert(path);
                }
                _ => {}
            }
        }
    }
    let mut found = BTreeMap::new();
    packs().iter().for_each(|pack| walk(pack, "", 0, &mut found));
    found
}

/// Only a name from the catalogue finds a file, so no name reaches outside the packs.
pub fn find_procedure(name: &str) -> Result<PathBuf> {
    catalogue().remove(name).ok_or_else(|| {
        let message = format!("no pack has a procedure {}", text::quote(&text::clip(name)));
        Error::new("bad_procedure", message, "`sendonce procedures` lists them.")
    })
}
