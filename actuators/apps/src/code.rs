//! An app's files, as the ledger keeps them.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use sendonce_core::{Error, Result, app, text};
use serde::{Deserialize, Serialize};

const MOST_BYTES: u64 = 100 << 20;
const MOST_ENTRIES: usize = 50_000;

/// By path from the app's folder.
#[derive(Default, Serialize, Deserialize)]
pub struct Code(BTreeMap<String, File>);

#[derive(Serialize, Deserialize)]
struct File {
    executable: bool,
    #[serde(with = "serde_bytes")]
    content: Vec<u8>,
}

impl Code {
    pub fn read(folder: &Path) -> Result<Self> {
        let (mut files, mut room) = (BTreeMap::new(), MOST_BYTES);
        for (name, about) in walk(folder).map_err(|why| refuse(folder, why))? {
            let (path, mut content) = (folder.join(&name), Vec::new());
            let read = fs::File::open(&path).and_then(|file| file.take(room + 1).read_to_end(&mut content));
            let size = read.map_err(|why| refuse(&path, why))? as u64;
            room = room.checked_sub(size).ok_or_else(|| refuse(folder, "it holds over 100 MiB"))?;
            // Packages ship sample keys, which are no secret.
            if is_private_key(&content) && !name.split('/').any(|part| part == "node_modules") {
                let message = format!("{} is a private key, and would be in every pack of the ledger", path.display());
                return Err(Error::new("bad_app", message, "Move it out. Give an app its keys under `secrets`."));
            }
            files.insert(name, File { executable: about.permissions().mode() & 0o100 != 0, content });
        }
        Ok(Self(files))
    }

    pub fn file(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name).map(|file| &*file.content)
    }

    pub fn digest(&self) -> String {
        app::digest(self)
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for (name, file) in &self.0 {
            let path = folder.join(name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(&path, &file.content)?;
            if file.executable {
                fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
            }
        }
        Ok(())
    }
}

/// Differs after an edit, and costs no reading of files.
pub fn stamp(folder: &Path) -> Vec<(String, u64, Option<SystemTime>)> {
    let files = walk(folder).unwrap_or_default();
    files.into_iter().map(|(name, about)| (name, about.len(), about.modified().ok())).collect()
}

/// Leaves out what starts with a dot, which is where keys, history and the ledger itself tend to be.
fn walk(root: &Path) -> io::Result<BTreeMap<String, Metadata>> {
    let (mut files, mut folders, mut seen) = (BTreeMap::new(), vec![String::new()], 0);
    while let Some(folder) = folders.pop() {
        if sendonce_ledger::is_ledger(&root.join(&folder)) {
            continue;
        }
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let name = entry.file_name().into_string().map_err(|_| io::Error::other("a file's name is not UTF-8"))?;
            let (path, about) = (format!("{folder}{name}"), entry.metadata()?);
            seen += 1;
            match about.file_type() {
                _ if seen > MOST_ENTRIES => return Err(io::Error::other("it holds over 50,000 files")),
                _ if name.starts_with('.') || name == "__pycache__" => {}
                kind if kind.is_dir() => folders.push(path + "/"),
                kind if kind.is_file() => drop(files.insert(path, about)),
                _ => return Err(io::Error::other(format!("{} is a link or a special file", text::quote(&path)))),
            }
        }
    }
    Ok(files)
}

/// A PEM or OpenSSH key, by itself, among certificates or in a cloud account's JSON file.
fn is_private_key(content: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(content).map(str::trim_start) else { return false };
    (text.starts_with("-----BEGIN ") || (text.starts_with('{') && text.contains("\"private_key\"")))
        && text.contains("PRIVATE KEY-----")
}

fn refuse(path: &Path, why: impl std::fmt::Display) -> Error {
    let hint = "Give a folder of plain files. Names that start with a dot are left out.";
    Error::new("bad_app", format!("{} cannot be copied: {why}", path.display()), hint)
}
