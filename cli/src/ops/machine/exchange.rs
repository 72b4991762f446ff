//! The doors of a handoff. An operator names any file. An agent has only the folder that the operator set aside.

use std::io::BufReader;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use sendonce_core::id::RecordId;
use sendonce_core::pack::{Item, Reader};
use sendonce_core::record::record_id;
use sendonce_core::{Error, Result, cbor, text};
use sendonce_ledger::Ledger;
use serde::{Deserialize, Serialize};

use super::handoff;
use super::revision::Name;
use super::session::Session;
use crate::files::{self, read_trust};
use crate::host::Call;
use crate::ops::operation;

const FOLDER: &str = "SENDONCE_HANDOFFS";

/// Writes a session to the host's handoff folder, for another ledger.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Export {
    pub name: Name,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Exported {
    /// What to pass to `session.import`.
    pub file: String,
}

operation!(Export, "session.export", Agents, async |Export { name }, call| -> Exported {
    // The name is the agent's text, so it is no part of the path.
    let file = format!("{:.32}.pack", call.host.ledger.fingerprint(&name.topic()).to_string());
    let out = folder()?.join(&file);
    aside(call, move |ledger| handoff::export(ledger, name, &out)).await.map(|_| Exported { file })
});

/// Takes a session from the host's handoff folder, if the operator trusts the host that wrote it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Import {
    pub file: String,
    /// Another name to give the session here.
    pub name: Option<Name>,
}

operation!(Import, "session.import", Agents, async |Import { file, name }, call| -> Session {
    let folder = folder()?;
    let Some(pack) = files_in(&folder, "pack").find(|path| path.file_name().is_some_and(|it| *it == *file)) else {
        let message = format!("the handoff folder has no pack {}", text::quote(&text::clip(&file)));
        return Err(Error::new("bad_file", message, "Pass the `file` that `session.export` gave."));
    };
    let source = source_of(&pack);
    let mut trusted = files_in(&folder, "trust").filter_map(|path| read_trust(&path).ok());
    let Some(trust) = trusted.find(|trust| Some(trust.ledger) == source) else {
        let hint = "An operator puts that host's file from `sendonce trust` in the handoff folder, as NAME.trust.";
        return Err(Error::new("handoff_rejected", "the pack is not from a host that is trusted here", hint));
    };
    aside(call, move |ledger| handoff::import(ledger, &pack, &trust, name)).await
});

/// Writes a session, with all its revisions, as a pack for another ledger.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct ExportTo {
    pub name: Name,
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
}

operation!(ExportTo, "session.export_to", Operators, async |this, call| -> Session {
    handoff::export(&call.host.ledger, this.name, &this.out)
});

/// Verifies a handoff, and adds the revisions that this ledger lacks. It runs no Python.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct ImportFrom {
    pub pack: PathBuf,
    /// The identity of the host that exported it, from `sendonce trust`.
    #[arg(long, value_name = "FILE")]
    pub trust: PathBuf,
    /// Another name to give the session here.
    #[arg(long)]
    pub name: Option<Name>,
}

operation!(ImportFrom, "session.import_from", Operators, async |this, call| -> Session {
    handoff::import(&call.host.ledger, &this.pack, &read_trust(&this.trust)?, this.name)
});

fn folder() -> Result<PathBuf> {
    let hint = format!("An operator names one in {FOLDER}, or uses `sendonce session export` and `import`.");
    let folder = std::env::var_os(FOLDER).map(PathBuf::from).filter(|folder| folder.is_dir());
    folder.ok_or_else(|| Error::new("no_handoffs", "this host has no handoff folder", hint))
}

/// Plain files only, so that a link leads nowhere.
fn files_in(folder: &Path, extension: &str) -> impl Iterator<Item = PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let plain = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file())).map(|entry| entry.path());
    plain.filter(move |path| path.extension().is_some_and(|it| it == extension))
}

/// The ledger that a pack claims to be from. It only picks the trust file to verify against.
fn source_of(pack: &Path) -> Option<RecordId> {
    let mut reader = Reader::new(BufReader::new(files::open(pack).ok()?)).ok()?;
    match reader.item().and_then(|_| cbor::decode(&reader.item()?)).ok()? {
        Item::Record { bytes, .. } => Some(record_id(&bytes)),
        _ => None,
    }
}

/// A large handoff must not hold up the host's other calls.
async fn aside(call: &Call, work: impl FnOnce(&Ledger) -> Result<Session> + Send + 'static) -> Result<Session> {
    let ledger = call.host.ledger.clone();
    let failed = |why| Error::new("internal", format!("the handoff did not finish: {why}"), "Report this.");
    tokio::task::spawn_blocking(move || work(&ledger)).await.map_err(failed)?
}
