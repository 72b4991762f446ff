//! `machine.*`: one persistent Python for each host. `session.*` keeps its state in the ledger.

mod chunks;
mod compute;
mod custody;
pub mod exchange;
mod handoff;
mod history;
mod live;
pub mod project;
pub mod revision;
pub mod session;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use sendonce_core::id::RecordId;
use sendonce_core::{Error, Result};
use sendonce_ledger::Actuator;
use sendonce_python::{Bounds, Ran};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use self::live::Live;
use super::{entries, operation};
use crate::host::{Call, Host};

entries!(
    Run,
    Checkpoint,
    Restore,
    Reset,
    session::Create,
    session::Checkpoint,
    session::Open,
    session::Complete,
    session::List,
    session::Inspect,
    exchange::Export,
    exchange::Import,
    exchange::ExportTo,
    exchange::ImportFrom,
);

const MOST_CODE: usize = 8 << 20;
const USUAL_TIME: Duration = Duration::from_secs(300);
const MOST_TIME: Duration = Duration::from_secs(24 * 3600);
/// Of the output that goes into an error.
const SHOWN_OUTPUT: usize = 4096;

#[derive(Default)]
pub struct Machine(Mutex<Live>);

impl Machine {
    /// Adds an effect's computation to its rehearsal.
    pub fn around(&self, host: &Arc<Host>, actuator: Box<dyn Actuator>) -> Box<dyn Actuator> {
        Box::new(compute::Computing { host: host.clone(), actuator })
    }

    pub async fn checkpoint(&self, call: &Call) -> Result<Checkpointed> {
        self.turn(&call.cancel).await?.checkpoint(&call.host.ledger, &call.caller).await
    }

    /// After an error nothing has changed.
    pub async fn restore(&self, call: &Call, checkpoint: RecordId) -> Result<()> {
        self.turn(&call.cancel).await?.restore(checkpoint).await
    }

    /// Code that still runs dies with the host.
    pub async fn close(&self) {
        if let Ok(mut live) = self.0.try_lock() {
            *live = Live::default();
        }
    }

    /// Calls take turns, in the order in which they came.
    async fn turn(&self, cancel: &CancellationToken) -> Result<MutexGuard<'_, Live>> {
        let cancelled = || Error::new("cancelled", "it was cancelled before it began", "Run it again.").retryable();
        let turn = cancel.run_until_cancelled(self.0.lock()).await;
        turn.filter(|_| !cancel.is_cancelled()).ok_or_else(cancelled)
    }
}

/// Runs Python that keeps its variables. It has no network and writes no files.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Run {
    pub code: String,
    /// Base64 by name. The code reads the bytes as files[NAME].
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// Names in the host's uploads folder, to add to `files`.
    #[serde(default)]
    pub uploads: Vec<String>,
    pub timeout_ms: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Evaluated {
    /// The `repr` of the last expression. Null if the code ends in a statement.
    pub value: Option<String>,
    pub stdout: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stderr: String,
}

operation!(Run, "machine.run", Agents, async |this, call| -> Evaluated {
    let time = this.timeout_ms.map_or(USUAL_TIME, Duration::from_millis);
    if this.code.len() > MOST_CODE || time.is_zero() || time > MOST_TIME {
        let message = "the code is over 8 MiB, or timeout_ms is not between 1 ms and 24 hours";
        return Err(Error::new("bad_params", message, "Pass data in `files`, and leave timeout_ms out."));
    }
    let files = call.files(this.uploads.iter().map(String::as_str), &this.files)?;
    if let Some(name) = this.uploads.iter().find(|name| !files.contains_key(*name)) {
        let message = format!("there is no upload {}", sendonce_core::text::quote(name));
        return Err(Error::new("bad_file", message, "Start the host with --uploads, or pass the bytes in `files`."));
    }
    let mut live = call.host.machine.turn(&call.cancel).await?;
    evaluated(live.run(&call.host.ledger, &this.code, &files, Bounds { time, cancel: &call.cancel }).await?)
});

fn evaluated(Ran { value, error, stdout, stderr }: Ran) -> Result<Evaluated> {
    let Some(mut message) = error else { return Ok(Evaluated { value, stdout, stderr }) };
    let printed = stdout + &stderr;
    if !printed.is_empty() {
        let start = (printed.len().saturating_sub(SHOWN_OUTPUT)..).find(|at| printed.is_char_boundary(*at));
        message = format!("{message}\nBefore that it printed:\n{}", &printed[start.unwrap_or_default()..]);
    }
    Err(Error::new(
        "python_error",
        message,
        "What ran before the exception stands. Fix the code, or restore a checkpoint.",
    ))
}

/// Keeps an exact copy of Python's state, for as long as this host runs.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Checkpointed {
    pub checkpoint: RecordId,
    /// The checkpoint that was let go to make room: the one that was used longest ago.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dropped: Option<RecordId>,
}

operation!(Checkpoint, "machine.checkpoint", Agents, async |_, call| -> Checkpointed {
    call.host.machine.checkpoint(call).await
});

/// Puts Python back to a checkpoint. Effects are neither undone nor repeated.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    pub checkpoint: RecordId,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Done {}

operation!(Restore, "machine.restore", Agents, async |this, call| -> Done {
    call.host.machine.restore(call, this.checkpoint).await.map(|()| Done {})
});

/// Empties Python's state. Checkpoints stay.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reset {}

operation!(Reset, "machine.reset", Agents, async |_, call| -> Done {
    call.host.machine.turn(&call.cancel).await?.reset();
    Ok(Done {})
});
