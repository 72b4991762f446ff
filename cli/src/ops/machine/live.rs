//! The running Python, and the forks that it can go back to.

use std::collections::{HashMap, VecDeque};

use sendonce_core::id::RecordId;
use sendonce_core::spec::Files;
use sendonce_core::{Error, Result};
use sendonce_ledger::{Ledger, random};
use sendonce_python::jail::{Jail, Limits};
use sendonce_python::{Bounds, Interpreter, Process, Ran};
use serde::Serialize;

use super::Checkpointed;
use super::history::History;
use super::revision::Name;

const MOST_CHECKPOINTS: usize = 128;
const MEMORY: &str = "SENDONCE_PYTHON_MEMORY_MB";

#[derive(Default)]
pub struct Live {
    /// Never runs code. Every other process descends from it.
    empty: Option<Process>,
    pub python: Option<Interpreter>,
    worker: Option<Process>,
    /// The least recently used comes first.
    checkpoints: VecDeque<(RecordId, Process)>,
    /// What the worker was last saved as or made from, and so where it goes back to if it dies.
    base: Option<RecordId>,
    /// The copy of `base`, where that is a revision and no checkpoint.
    revision: Option<Process>,
    history: History,
    /// Each host records its checkpoints under a topic of its own, which keeps the chains short.
    topic: Option<String>,
    /// The head of each session that this state was opened from or saved as, when it was.
    pub heads: HashMap<Name, RecordId>,
    /// The session that it did so with most recently.
    pub session: Option<Name>,
}

#[derive(Serialize)]
struct Recorded<'a> {
    by: &'a str,
    history: &'a History,
}

impl Live {
    pub async fn run(&mut self, ledger: &Ledger, code: &str, files: &Files, bounds: Bounds<'_>) -> Result<Ran> {
        let ran = self.worker(ledger).await?.run(code, files, bounds).await;
        self.history.add(code, files, !ran.as_ref().is_ok_and(|ran| ran.error.is_none()));
        ran.map_err(|error| self.after(error))
    }

    /// An exact copy of the state as it is.
    pub async fn fork(&mut self, ledger: &Ledger) -> Result<Process> {
        self.worker(ledger).await?.fork().await.map_err(|error| self.after(error))
    }

    /// The same, sharing no open file with it.
    pub async fn throwaway(&mut self, ledger: &Ledger) -> Result<Process> {
        self.worker(ledger).await?.throwaway().await.map_err(|error| self.after(error))
    }

    pub async fn checkpoint(&mut self, ledger: &Ledger, by: &str) -> Result<Checkpointed> {
        let copy = self.fork(ledger).await?;
        let checkpoint = self.record(ledger, by)?;
        self.checkpoints.push_back((checkpoint, copy));
        (self.base, self.revision) = (Some(checkpoint), None);
        let dropped = (self.checkpoints.len() > MOST_CHECKPOINTS).then(|| self.checkpoints.pop_front()).flatten();
        Ok(Checkpointed { checkpoint, dropped: dropped.map(|(id, _)| id) })
    }

    /// Records how the state came about.
    pub fn record(&mut self, ledger: &Ledger, by: &str) -> Result<RecordId> {
        let topic = self.topic.get_or_insert_with(|| format!("machine/{}", hex::encode(random::<16>())));
        let id = ledger.note(topic, "checkpoint", &Recorded { by, history: &self.history }, &[])?;
        self.history = History::since(Some(id));
        Ok(id)
    }

    /// The worker's state is now that revision of a session, whose head is `head`.
    pub fn entered(&mut self, name: Name, head: RecordId, revision: RecordId, copy: Process) {
        (self.base, self.revision, self.history) = (Some(revision), Some(copy), History::since(Some(revision)));
        self.heads.insert(name.clone(), head);
        self.session = Some(name);
    }

    pub fn kept(&mut self, id: RecordId) -> Option<&mut Process> {
        let found = self.checkpoints.remove(self.checkpoints.iter().position(|(kept, _)| *kept == id)?)?;
        self.checkpoints.push_back(found);
        self.checkpoints.back_mut().map(|(_, process)| process)
    }

    pub async fn restore(&mut self, id: RecordId) -> Result<()> {
        let worker = self.fork_of(id).await?;
        self.replace(Some(worker), Some(id));
        Ok(())
    }

    async fn fork_of(&mut self, id: RecordId) -> Result<Process> {
        self.kept(id).ok_or_else(|| unknown_checkpoint(id))?.fork().await
    }

    pub fn reset(&mut self) {
        self.replace(None, None);
        self.session = None;
    }

    pub fn replace(&mut self, worker: Option<Process>, base: Option<RecordId>) {
        (self.worker, self.base, self.revision, self.history) = (worker, base, None, History::since(base));
    }

    /// A new process with no variables.
    pub async fn blank(&mut self, ledger: &Ledger) -> Result<Process> {
        if let Some(empty) = &mut self.empty
            && let Ok(blank) = empty.fork().await
        {
            return Ok(blank);
        }
        let jail = Jail { hidden: vec![ledger.dir().into()], limits: limits()?, ..Jail::default() };
        let python = self.python.insert(Interpreter::find().await?);
        self.empty.insert(Process::start(python, jail).await?).fork().await
    }

    async fn worker(&mut self, ledger: &Ledger) -> Result<&mut Process> {
        let worker = match (self.worker.take(), self.base) {
            (Some(worker), _) => worker,
            (None, None) => self.blank(ledger).await?,
            (None, Some(base)) => {
                let revived = match &mut self.revision {
                    Some(copy) => copy.fork().await,
                    None => self.fork_of(base).await,
                };
                let hint = "The machine is now empty. Restore another checkpoint, or open a session.";
                revived.map_err(|error| Error { hint: hint.into(), ..error }).inspect_err(|_| self.reset())?
            }
        };
        Ok(self.worker.insert(worker))
    }

    /// Tells the caller what has become of the state.
    fn after(&mut self, error: Error) -> Error {
        let fate = if self.worker.as_ref().is_some_and(Process::is_alive) {
            "The variables are as the code left them.".into()
        } else {
            (self.worker, self.history) = (None, History::since(self.base));
            self.base.map_or("The machine is now empty.".into(), |base| format!("The machine is back at {base}."))
        };
        Error { hint: format!("{fate} {}", error.hint), ..error }
    }
}

fn limits() -> Result<Limits> {
    let Some(text) = std::env::var_os(MEMORY) else { return Ok(Limits::default()) };
    let megabytes = text.to_str().and_then(|text| text.parse::<u32>().ok()).filter(|megabytes| *megabytes >= 32);
    let refuse = || Error::new("bad_setting", format!("{MEMORY} is not a number from 32 up"), "Set it to 4096, say.");
    Ok(Limits { memory_bytes: u64::from(megabytes.ok_or_else(refuse)?) << 20, ..Limits::default() })
}

pub fn unknown_checkpoint(id: impl std::fmt::Display) -> Error {
    let hint = "A host keeps its 128 most recently used checkpoints while it runs. Use a session to keep state longer.";
    Error::new("unknown_checkpoint", format!("this host has no checkpoint {id}"), hint)
}
