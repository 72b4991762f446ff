//! Which apps a ledger has: a fold over the notes of one topic. Each version's files are a topic of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use sendonce_core::id::RecordId;
use sendonce_core::rules::Shared;
use sendonce_core::signature::{Namespace, Proof, Signed};
use sendonce_core::{Error, Result, text};
use sendonce_ledger::Ledger;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::code::Code;
use crate::manifest::{self, WORKSPACE};
use crate::mcp::Server;
use crate::version::{Version, resolved};
use crate::{Fleet, cell};

const TOPIC: &str = "apps";
const MOST_APPS: usize = 256;

/// What an operator wants changed. Paths are whole ones.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Change {
    Add { folder: PathBuf, workspace: Option<PathBuf>, timeout_ms: Option<u64> },
    Wrap(Server),
    Remove { name: String },
}

#[derive(Serialize, Deserialize)]
struct Entry {
    name: String,
    /// `None` removes it.
    app: Option<Version>,
    statement: String,
    signed: Vec<Signed>,
}

#[derive(Clone, Default)]
pub struct Registry {
    pub head: Option<RecordId>,
    read: usize,
    pub apps: BTreeMap<String, Arc<Version>>,
}

impl Registry {
    /// Catches up with what this process or another has recorded.
    pub fn follow(self: &mut Arc<Self>, ledger: &Ledger) -> Result<()> {
        for id in ledger.notes(TOPIC)?.into_iter().skip(self.read) {
            let (Entry { name, app, .. }, this) = (content(ledger, TOPIC, Some(id))?, Arc::make_mut(self));
            (this.head, this.read) = (Some(id), this.read + 1);
            this.apps.remove(&name);
            this.apps.extend(app.map(|app| (name, app.into())));
        }
        Ok(())
    }

    pub fn app(&self, name: &str) -> Result<&Arc<Version>> {
        self.apps.get(name).ok_or_else(|| {
            let message = format!("there is no app {}", text::quote(&text::clip(name)));
            Error::new("unknown_app", message, "`sendonce app list` shows them, and `sendonce app add DIR` adds one.")
        })
    }
}

fn content<T: DeserializeOwned>(ledger: &Ledger, topic: &str, id: Option<RecordId>) -> Result<T> {
    let payload =
        id.map(|id| ledger.read_note(topic, id)).transpose()?.and_then(|note| note.payloads.into_iter().next());
    payload.ok_or_else(|| Error::new("app_lost", format!("{topic} has no content"), "Run `sendonce fsck`."))?.decode()
}

fn topic_of(digest: &str) -> String {
    format!("app-code:{digest}")
}

pub fn code_of(ledger: &Ledger, app: &Version) -> Result<Code> {
    let Some(topic) = app.code.as_deref().map(topic_of) else { return Ok(Code::default()) };
    content(ledger, &topic, ledger.notes(&topic)?.pop())
}

/// A change that is worked out and not yet recorded.
pub struct Proposal {
    pub statement: String,
    /// How many approvers must sign the statement.
    pub needs: usize,
    /// The version that is added, or the one that is removed.
    pub app: Version,
    /// `None` for a removal.
    code: Option<Code>,
    is_new: bool,
    head: Option<RecordId>,
    shared: Arc<Shared>,
}

impl Fleet {
    pub async fn propose(&self, change: Change) -> Result<Proposal> {
        let (registry, shared) = (self.registry()?, self.ledger.shared()?);
        let (app, code) = match change {
            Change::Add { folder, workspace, timeout_ms } => {
                let code = tokio::task::block_in_place(|| Code::read(&folder))?;
                let app = manifest::read(&code, &resolved(workspace.as_deref().unwrap_or(Path::new(WORKSPACE))))?;
                (Version { timeout_ms: timeout_ms.unwrap_or(app.timeout_ms), ..app }, Some(code))
            }
            Change::Wrap(server) => server.examine(self.ledger.dir()).await.map(|(app, code)| (app, Some(code)))?,
            Change::Remove { name } => (Version::clone(registry.app(&name)?), None),
        };
        let (old, adds) = (registry.apps.get(&app.name), code.is_some());
        if adds {
            self.admit(&app, &shared, registry.apps.len() + usize::from(old.is_none()))?;
        }
        let is_new = !adds || old.is_none_or(|old| **old != app);
        let ends_a_governor = old.is_some_and(|old| old.governs);
        let loosens = ends_a_governor || (adds && !app.powers().is_empty());
        let needs = if is_new && loosens { shared.policy.needs_for_a_change() } else { 0 };
        let statement = statement(&app, adds, ends_a_governor, &shared, registry.head);
        Ok(Proposal { statement, needs, app, code, is_new, head: registry.head, shared })
    }

    fn admit(&self, app: &Version, shared: &Shared, count: usize) -> Result<()> {
        if count > MOST_APPS {
            return Err(Error::new("too_many_apps", format!("a ledger has {MOST_APPS} apps at most"), "Remove one."));
        }
        let ledger = resolved(&std::path::absolute(self.ledger.dir()).map_err(cell::failed)?);
        if let Some(folder) = app.folders.iter().find(|it| it.path.is_relative() || it.path.starts_with(&ledger)) {
            let message = format!("an app cannot be given {}", folder.path.display());
            return Err(Error::new("bad_app", message, "Give a whole path outside the ledger's folder."));
        }
        app.secrets.iter().try_for_each(|name| cell::home_of(name, &shared.policy).map(drop))
    }

    pub fn record(&self, proposal: Proposal, proofs: Vec<Proof>) -> Result<Version> {
        let Proposal { statement, needs, app, code, is_new, head, shared } = proposal;
        if !is_new {
            return Ok(app);
        }
        let policy = &shared.policy;
        let checked = |proof| {
            let signed = Signed::new(statement.as_bytes(), proof, policy)?;
            signed.verify(Namespace::Policy, policy).map(|()| signed)
        };
        let signed = proofs.into_iter().map(checked).collect::<Result<Vec<_>>>()?;
        let signers: BTreeSet<_> = signed.iter().map(|it| &it.approver).filter(|it| !policy.is_limited(it)).collect();
        if signers.len() < needs {
            let message = format!("this takes {needs} of the approvers without limits, and {} signed", signers.len());
            let hint = "Get the text with --print, have the others sign it, and pass each with --signature.";
            return Err(Error::new("signature_required", message, hint));
        }
        if let Some((code, topic)) = code.as_ref().zip(app.code.as_deref().map(topic_of))
            && self.ledger.notes(&topic)?.is_empty()
        {
            self.ledger.note(&topic, "code", code, &[])?;
        }
        let entry = Entry { name: app.name.clone(), app: code.map(|_| app.clone()), statement, signed };
        self.ledger.note_after(TOPIC, head, if entry.app.is_some() { "added" } else { "removed" }, &entry, &[])?;
        Ok(app)
    }
}

/// It names the topic's head, so that a signature serves once.
fn statement(app: &Version, adds: bool, ends_a_governor: bool, shared: &Shared, head: Option<RecordId>) -> String {
    let mut lines = vec!["sendonce app change, version 1".into(), String::new()];
    let release = if app.version.is_empty() { String::new() } else { format!(" {}", app.version) };
    lines.push(format!("{} the app {}{release}.", if adds { "Add" } else { "Remove" }, app.name));
    lines.extend(ends_a_governor.then(|| "The governor of that name stops being asked.".into()));
    let powers = if adds { app.powers() } else { Vec::new() };
    lines.extend((!powers.is_empty()).then(|| "It may:".into()));
    lines.extend(powers.iter().map(|power| format!("  {power}")));
    lines.extend([
        String::new(),
        format!("App: {}", app.digest()),
        format!("Ledger: {}", shared.ledger),
        format!("Policy: version {}", shared.version),
        format!("After: {}", head.map_or("nothing".into(), |head| head.to_string())),
    ]);
    lines.iter().map(|line| format!("{}\n", text::visible(line))).collect()
}
