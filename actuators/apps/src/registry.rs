//! Adds, replaces and removes apps.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use sendonce_core::app::{Entry, Registry, TOPIC, Version, code_topic};
use sendonce_core::id::RecordId;
use sendonce_core::rules::Shared;
use sendonce_core::signature::{Proof, Signed};
use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::code::Code;
use crate::folders::{self, resolved};
use crate::manifest::{self, WORKSPACE};
use crate::mcp::Server;
use crate::{Fleet, cell};

const MOST_APPS: usize = 256;

/// What an operator wants changed. Paths are whole ones.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Change {
    Add {
        folder: PathBuf,
        workspace: Option<PathBuf>,
        timeout_ms: Option<u64>,
        /// The hosts that `on_install` may download from.
        #[serde(default)]
        install_from: Vec<String>,
    },
    Wrap(Server),
    Remove {
        name: String,
    },
}

/// A change that is worked out and not yet recorded.
pub struct Proposal {
    pub entry: Entry,
    /// How many approvers must sign its statement.
    pub needs: usize,
    /// For them to read beside it.
    pub warnings: Vec<String>,
    /// The version that is added, or the one that is removed.
    app: Arc<Version>,
    code: Code,
    is_new: bool,
    before: Arc<Registry>,
}

/// Catches up with what this process or another has recorded.
pub fn follow(registry: &mut Arc<Registry>, ledger: &Ledger) -> Result<()> {
    for id in ledger.notes(TOPIC)?.into_iter().skip(registry.changes) {
        Arc::make_mut(registry).take(id, content(ledger, TOPIC, Some(id))?);
    }
    Ok(())
}

pub fn code_of(ledger: &Ledger, app: &Version) -> Result<Code> {
    let Some(topic) = app.code.as_deref().map(code_topic) else { return Ok(Code::default()) };
    content(ledger, &topic, ledger.notes(&topic)?.pop())
}

fn content<T: DeserializeOwned>(ledger: &Ledger, topic: &str, id: Option<RecordId>) -> Result<T> {
    let payload =
        id.map(|id| ledger.read_note(topic, id)).transpose()?.and_then(|note| note.payloads.into_iter().next());
    payload.ok_or_else(|| Error::new("app_lost", format!("{topic} has no content"), "Run `sendonce fsck`."))?.decode()
}

impl Fleet {
    pub async fn propose(&self, change: Change) -> Result<Proposal> {
        let adds = !matches!(change, Change::Remove { .. });
        let (app, code) = match change {
            Change::Add { folder, workspace, timeout_ms, install_from } => {
                let registry = self.registry()?;
                let workspace = |name: &str| {
                    let earlier = registry.apps.get(name).map(|old| &*old.workspace);
                    resolved(workspace.as_deref().or(earlier).unwrap_or(Path::new(WORKSPACE)))
                };
                let (app, code) = manifest::load(&folder, workspace, &install_from)?;
                (Version { timeout_ms: timeout_ms.unwrap_or(app.timeout_ms), ..app }, code)
            }
            Change::Wrap(server) => server.examine(self).await?,
            Change::Remove { name } => (Version::clone(self.registry()?.app(&name)?), Code::default()),
        };
        let (before, shared) = (self.registry()?, self.ledger.shared()?);
        let warnings = if adds { self.admit(&app, &shared, &before)? } else { Vec::new() };
        let is_new = !adds || before.apps.get(&app.name).is_none_or(|old| **old != app);
        let entry = before.propose(&shared, &app.name, adds.then(|| app.clone()))?;
        let needs = if is_new { before.needs(&shared, &entry) } else { 0 };
        Ok(Proposal { entry, needs, warnings, app: app.into(), code, is_new, before })
    }

    /// Returns what an approver should know of how it meets the other apps.
    fn admit(&self, app: &Version, shared: &Shared, registry: &Registry) -> Result<Vec<String>> {
        let others: Vec<_> = registry.apps.values().filter(|other| other.name != app.name).collect();
        if others.len() >= MOST_APPS {
            return Err(Error::new("too_many_apps", format!("a ledger has {MOST_APPS} apps at most"), "Remove one."));
        }
        let ledger = resolved(&std::path::absolute(self.ledger.dir()).map_err(cell::failed)?);
        if let Some(folder) = app.folders.iter().find(|it| it.path.is_relative() || it.path.starts_with(&ledger)) {
            let message = format!("an app cannot be given {}", folder.path.display());
            return Err(Error::new("bad_app", message, "Give a whole path outside the ledger's folder."));
        }
        // Keys tend to lie beside a ledger, and a jail can hide one only by forbidding new files around it.
        if let Some(folder) = app.folders.iter().find(|it| ledger.starts_with(&it.path)) {
            let message = format!("{} contains the ledger, {}", folder.path.display(), ledger.display());
            let hint =
                "Give the app a folder of its own, as with --workspace, that holds no ledger and no private key.";
            return Err(Error::new("bad_app", message, hint));
        }
        app.secrets.iter().try_for_each(|name| cell::home_of(name, &shared.policy).map(drop))?;
        let shares = others.into_iter().map(|other| folders::shared(app, other)).collect::<Result<Vec<_>>>()?;
        let takeover = registry.takes_over(&shared.policy, app).then(|| {
            format!(
                "It takes the place of the earlier {}, which an approver signed for or the policy trusts.",
                app.name
            )
        });
        Ok(shares.into_iter().flatten().chain(takeover).collect())
    }

    /// Nothing is recorded unless the signatures hold and `on_install` succeeds, in that order.
    pub async fn record(&self, proposal: Proposal, proofs: Vec<Proof>) -> Result<Arc<Version>> {
        let Proposal { mut entry, app, code, is_new, before, .. } = proposal;
        if !is_new {
            return Ok(app);
        }
        let shared = self.ledger.shared()?;
        let signed = proofs.into_iter().map(|proof| Signed::new(entry.statement.as_bytes(), proof, &shared.policy));
        entry.signed = signed.collect::<Result<_>>()?;
        let (check, adds) = (|shared: &Shared| before.check(shared, &entry), entry.app.is_some());
        check(&shared)?;
        let _installed = if adds { self.install(&app, &code).await? } else { None };
        if let Some(topic) = app.code.as_deref().map(code_topic).filter(|_| adds)
            && self.ledger.notes(&topic)?.is_empty()
        {
            self.ledger.note(&topic, "code", &code, &[])?;
        }
        self.ledger.note_if(TOPIC, before.head, if adds { "added" } else { "removed" }, &entry, &[], check)?;
        self.sweep_installs().map(|()| app)
    }
}
