//! `doctor`: checks each part of the set-up, and says how to fix what is wrong. It sends and records nothing.

mod policy;
mod programs;
mod storage;

use sendonce_core::{Error, Result};
use serde::Serialize;

use super::Context;
use super::effect::raw;
use crate::ops::table::Entry;
use crate::output::Present;

#[derive(Default, Serialize)]
struct Diagnosis {
    ok: bool,
    checks: Vec<Check>,
}

/// One that is `ok` and has a `fix` is a note.
#[derive(Serialize)]
struct Check {
    name: String,
    ok: bool,
    detail: String,
    fix: Option<String>,
}

impl Diagnosis {
    fn require(&mut self, name: impl Into<String>, result: Result<String>) {
        self.add(name, result, true);
    }

    /// For what this set-up can work without.
    fn advise(&mut self, name: impl Into<String>, result: Result<String>) {
        self.add(name, result, false);
    }

    fn add(&mut self, name: impl Into<String>, result: Result<String>, is_needed: bool) {
        let (ok, name) = (result.is_ok() || !is_needed, name.into());
        let (detail, fix) = result.map_or_else(|error| (error.message, Some(error.hint)), |detail| (detail, None));
        self.checks.push(Check { name, ok, detail, fix });
    }
}

fn fault(what: impl Into<String>, fix: impl Into<String>) -> Error {
    Error::new("unfit", what, fix)
}

pub async fn run(context: &Context) -> u8 {
    let mut diagnosis = Diagnosis::default();
    if let Some(socket) = &context.socket {
        let fix = "Start it (systemctl start sendonce), and join its group (usermod -aG sendonce-agents USER).";
        let advised = |error: Error| if error.code.starts_with("store_") { error } else { fault(error.message, fix) };
        let answer = ask_the_host(context).await.map_err(advised);
        diagnosis.require("host", answer.map(|()| format!("{} answers", socket.display())));
    }
    // An agent that has only a socket needs nothing else on its machine.
    if context.socket.is_none() || sendonce_ledger::is_ledger(&context.dir) {
        examine(context, &mut diagnosis).await;
    }
    diagnosis.ok = diagnosis.checks.iter().all(|check| check.ok);
    context.output.print(&diagnosis);
    (!diagnosis.ok).into()
}

async fn ask_the_host(context: &Context) -> Result<()> {
    context.call_by_name(Entry::named("app.list")?, &raw(&serde_json::json!({}))).await.map(drop)
}

async fn examine(context: &Context, diagnosis: &mut Diagnosis) {
    diagnosis.require("ledger", context.host().and_then(|host| storage::privacy(host.ledger.dir())));
    let host = context.host().ok();
    if let Some(host) = host {
        diagnosis.require("host's key", host.ledger.can_sign().map(|()| "it is the present one".into()));
    }
    storage::examine(&context.dir, diagnosis);
    if let Some(Err(error)) = host.map(|host| policy::examine(host, diagnosis)) {
        diagnosis.require("policy", Err(error));
    }
    programs::examine(host, diagnosis).await;
    for (name, result) in super::desktop::diagnose(context) {
        diagnosis.require(name, result);
    }
}

impl Present for Diagnosis {
    fn lines(&self) -> Vec<String> {
        let lines = |check: &Check| {
            let mark = match (check.ok, &check.fix) {
                (true, None) => "ok  ",
                (true, Some(_)) => "note",
                (false, _) => "FAIL",
            };
            let line = format!("{mark}  {}: {}", check.name, check.detail);
            [Some(line), check.fix.as_ref().map(|fix| format!("      {fix}"))]
        };
        self.checks.iter().flat_map(lines).flatten().collect()
    }
}
