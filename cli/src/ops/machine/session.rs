//! `session.*`: the machine's state as revisions, which outlive the host.

use std::time::Duration;

use schemars::JsonSchema;
use sendonce_core::id::RecordId;
use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;
use sendonce_python::{Bounds, Process, Saved};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::chunks::{Manifest, Reader};
use super::custody::Computed;
use super::live::Live;
use super::project;
use super::revision::{Content, Name, Revision};
use crate::host::Call;
use crate::ops::operation;

/// For saving or loading.
const MOST_TIME: Duration = Duration::from_secs(1800);
/// The second try has left out all that fails alone. A later one is for values that fail only together.
const MOST_TRIES: usize = 8;

/// Starts a session, with Python's present state as its first revision.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    pub name: Name,
}

operation!(Create, "session.create", Agents, async |Create { name }, call| -> Revision {
    let mut live = call.host.machine.turn(&call.cancel).await?;
    if !name.ids(&call.host.ledger)?.is_empty() {
        let hint = "Open it with `session.open`, or choose another name.";
        return Err(Error::new("session_exists", format!("there is a session {name} already"), hint));
    }
    publish(call, &mut live, name, None, false).await
});

/// Saves Python's state as a session's next revision. `unsaved` lists what it could not keep.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub name: Name,
}

operation!(Checkpoint, "session.checkpoint", Agents, async |this, call| -> Revision {
    advance(call, this.name, false).await
});

/// Saves a session's last revision.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Complete {
    pub name: Name,
}

operation!(Complete, "session.complete", Agents, async |this, call| -> Revision {
    advance(call, this.name, true).await
});

async fn advance(call: &Call, name: Name, completed: bool) -> Result<Revision> {
    let (mut live, ledger) = (call.host.machine.turn(&call.cancel).await?, &call.host.ledger);
    let head = name.head(ledger)?;
    if name.read(ledger, head)?.0.content.completed {
        let hint = "Go on from its state with `session.create`, under another name.";
        return Err(Error::new("session_completed", format!("the session {name} is completed"), hint));
    }
    // The append compares again. This saves storing an image that cannot become the head.
    let hint = "Keep this state with `session.create` under another name, or drop it with `session.open`.";
    match live.heads.get(&name) {
        Some(seen) if *seen == head => publish(call, &mut live, name, Some(head), completed).await,
        Some(_) => Err(Error::new("head_moved", format!("another writer has moved {name} on to {head}"), hint)),
        None => Err(Error::new("session_not_open", format!("the machine's state is not that of {name}"), hint)),
    }
}

async fn publish(
    call: &Call,
    live: &mut Live,
    name: Name,
    after: Option<RecordId>,
    completed: bool,
) -> Result<Revision> {
    let (ledger, folder) = (&call.host.ledger, project::folder());
    let saver = live.throwaway(ledger).await?;
    let (image, copy, project) =
        tokio::join!(save(call, &name, saver), live.fork(ledger), project::pin(&folder, ledger.dir()));
    let (Image { saved, manifest, bytes, added_bytes }, copy, project) = (image?, copy?, project?);
    let content = Content {
        by: call.caller.clone(),
        checkpoint: live.record(ledger, &call.caller)?,
        project,
        python: live.python.iter().map(|python| format!("{}.{}", python.version.0, python.version.1)).collect(),
        variables: saved.names,
        unsaved: saved.unsaved,
        bytes,
        added_bytes,
        completed,
        origin: None,
    };
    let revision = name.append(ledger, after, &content, &manifest)?;
    live.entered(name, revision.revision, revision.revision, copy);
    Ok(revision)
}

struct Image {
    saved: Saved,
    manifest: Manifest,
    bytes: u64,
    added_bytes: u64,
}

async fn save(call: &Call, name: &Name, mut saver: Process) -> Result<Image> {
    let mut store = name.store(&call.host.ledger)?;
    let bounds = Bounds { time: MOST_TIME, cancel: &call.cancel };
    for _ in 0..MOST_TRIES {
        let (taken, saved);
        ((taken, store), saved) = saver.save(move |image| (store.take_in(image), store), bounds).await?;
        let ((digests, bytes), saved) = (taken?, saved?);
        if saved.whole {
            return Ok(Image { saved, manifest: store.manifest(digests)?, bytes, added_bytes: store.added });
        }
    }
    let hint = "Delete the variables that hold open resources, and try again.";
    Err(Error::new("image_unsavable", "the state fails to save in a new way each time", hint))
}

/// Replaces Python's state with a session's latest revision, or an earlier one.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Open {
    pub name: Name,
    pub revision: Option<RecordId>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Opened {
    #[serde(flatten)]
    pub revision: Revision,
    /// Whether the project now differs from the one that the revision pins.
    pub project_changed: bool,
}

operation!(Open, "session.open", Agents, async |Open { name, revision }, call| -> Opened {
    let (mut live, ledger) = (call.host.machine.turn(&call.cancel).await?, &call.host.ledger);
    let head = name.head(ledger)?;
    let wanted = revision.unwrap_or(head);
    let unknown =
        || Error::new("unknown_revision", format!("{name} has no revision {wanted}"), "`session.inspect` lists them.");
    let (revision, manifest) = name.read(ledger, name.find(ledger, wanted)?.ok_or_else(unknown)?)?;
    let (image, folder) = (name.image(ledger, manifest), project::folder());
    let loaded = async { load(image, live.blank(ledger).await?, &call.cancel).await };
    let (worker, project) = tokio::join!(loaded, project::pin(&folder, ledger.dir()));
    let (project_changed, mut worker) = (project? != revision.content.project, worker?);
    let copy = worker.fork().await?;
    live.replace(Some(worker), Some(revision.revision));
    // Another caller's next save would put this session's data into its own.
    live.heads.clear();
    live.entered(name, head, revision.revision, copy);
    Ok(Opened { revision, project_changed })
});

pub(super) async fn load(image: Reader, mut blank: Process, cancel: &CancellationToken) -> Result<Process> {
    blank.load(move |out| image.write_to(out), Bounds { time: MOST_TIME, cancel }).await?;
    Ok(blank)
}

/// Lists the sessions, each as its latest revision.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct List {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Sessions {
    pub sessions: Vec<Revision>,
}

operation!(List, "session.list", Agents, async |_, call| -> Sessions {
    let ledger = &call.host.ledger;
    let latest = |name: &Name| Ok(name.read(ledger, name.head(ledger)?)?.0);
    Ok(Sessions { sessions: Name::all(ledger)?.iter().map(latest).collect::<Result<_>>()? })
});

/// Shows a session's revisions, and the effects that were computed from it.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Inspect {
    pub name: Name,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Session {
    pub name: Name,
    pub head: RecordId,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    pub effects: Vec<Computed>,
}

impl Session {
    pub fn of(ledger: &Ledger, name: Name) -> Result<Self> {
        let (head, revisions) = (name.head(ledger)?, name.revisions(ledger)?);
        Ok(Self { head, revisions, effects: Computed::all(ledger, &name)?, name })
    }
}

operation!(Inspect, "session.inspect", Agents, async |this, call| -> Session {
    Session::of(&call.host.ledger, this.name)
});
