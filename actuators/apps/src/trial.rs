//! Tries an app that nobody has signed for. It gets an empty workspace and stand-in secrets, and reaches nothing else.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sendonce_core::app::{Export, Runtime, Version};
use sendonce_core::policy::Policy;
use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use crate::cell::{self, Cell};
use crate::code::Code;
use crate::folders::resolved;
use crate::hooks::Shell;
use crate::process::{Process, START_TIME};
use crate::{Fleet, manifest, program};

const STUB: &str = "sendonce-test-stub";
const CALL_TIME: Duration = Duration::from_secs(30);
/// Keeps pytest from looking above the app's folder, or writing in it.
const PYTEST: &[&str] =
    &["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--rootdir=.", "--confcutdir=.", "tests"];

#[derive(Serialize)]
pub struct Finding {
    /// `start` (with its hooks), an export's name, or `tests/`.
    pub check: String,
    pub problem: Option<String>,
}

impl Fleet {
    pub(crate) async fn trial_cell(&self, app: &Arc<Version>, code: &Code) -> Result<Cell> {
        let mut cell = self.cell(app, code).await?;
        app.secrets.iter().for_each(|name| cell.set(&[name], STUB));
        Ok(cell)
    }

    async fn try_out(&self, app: &Arc<Version>, code: &Code, has_tests: bool) -> Result<Vec<Finding>> {
        let new_cell = async || {
            let mut cell = self.trial_cell(app, code).await?;
            cell.open_folders()?;
            self.bus.connect(&mut cell)?;
            // This ledger has no apps, so a call there is answered with why it cannot be made.
            self.open_siblings(&mut cell).map(|()| cell)
        };
        let finding = |check: &str, result: Result<(), String>| Finding { check: check.into(), problem: result.err() };
        let mut process = match async { Process::start(new_cell().await?).await }.await {
            Err(Error { code, message, hint, .. }) if ["start_failed", "hook_failed"].contains(&&*code) => {
                return Ok(vec![finding("start", Err(format!("{message}. {hint}")))]);
            }
            started => started?,
        };
        let (mut findings, is_python) = (vec![finding("start", Ok(()))], app.runtime == Runtime::Python);
        let stubs = if is_python { python_stubs(new_cell().await?).await? } else { Value::Null };
        for export in &app.exports {
            if !process.is_alive() {
                process = Process::start(new_cell().await?).await?;
            }
            let input = stubs.get(&export.name).cloned().unwrap_or_else(|| stub(export));
            findings.push(finding(&export.name, try_export(&process, export, &input).await));
        }
        process.kill("the test is over");
        process.ended().await;
        if is_python && has_tests {
            self.echo();
            let mut cell = new_cell().await?;
            let python = program::python(&mut cell, &[]).await?;
            let passed = Shell::beside(&cell, &python).program("pytest", python.as_std().get_program(), PYTEST).await;
            findings.push(finding("tests/", passed.map_err(|error| error.message)));
        }
        Ok(findings)
    }
}

/// Installs and starts the app, calls each export with a stub, and runs its own tests.
///
/// It has a ledger of its own for the time, whose policy lets `install_from` be read and nothing else.
pub async fn test(folder: &Path, install_from: &[String]) -> Result<Vec<Finding>> {
    let place = tempfile::tempdir().map_err(cell::failed)?;
    let workspace = resolved(place.path()).join("workspace");
    std::fs::create_dir(&workspace).map_err(cell::failed)?;
    let (mut app, code) = manifest::load(folder, |_| workspace.clone(), install_from)?;
    app.folders.retain(|folder| folder.path.starts_with(&workspace));
    app.hosts.clear();
    let origins = app.install_from.iter().map(|host| host.clone().try_into()).collect::<Result<_>>()?;
    let ledger = Ledger::create(&place.path().join("ledger"), Policy { origins, ..Policy::default() })?;
    let fleet = Fleet::new(ledger, Default::default(), Default::default(), false);
    let findings = fleet.try_out(&app.into(), &code, folder.join("tests").is_dir()).await;
    fleet.close().await;
    findings
}

async fn python_stubs(mut cell: Cell) -> Result<Value> {
    let command = program::python(&mut cell, &["-c", include_str!("guest/stubs.py")]).await?;
    let process = Process::spawn(cell, command)?;
    let Ok(Ok(Ok(stubs))) = timeout(START_TIME, process.invoke("", "null", None)).await else { return Ok(Value::Null) };
    Ok(serde_json::from_str(&stubs).unwrap_or_default())
}

fn sample(kind: &str) -> Value {
    match kind {
        "string" => json!(STUB),
        "number" => json!(1),
        "boolean" => json!(true),
        "array" => json!([]),
        _ => json!({}),
    }
}

/// From the types in the manifest.
fn stub(export: &Export) -> Value {
    let schema: Value = serde_json::from_str(&export.schema).unwrap_or_default();
    let field = |(name, about): (&String, &Value)| (name.clone(), sample(about["type"].as_str().unwrap_or_default()));
    schema["properties"].as_object().into_iter().flatten().map(field).collect::<Map<_, _>>().into()
}

async fn try_export(process: &Process, export: &Export, input: &Value) -> Result<(), String> {
    let answer = timeout(CALL_TIME, process.invoke(&export.name, &input.to_string(), None)).await;
    let late = "it did not answer within 30 seconds";
    let result = answer.map_err(|_| late).inspect_err(|why| process.kill(why))???;
    let result: Value = serde_json::from_str(&result).map_err(|_| "its result is not JSON")?;
    let fits = |name: &str, kind: &str| std::mem::discriminant(&result[name]) == std::mem::discriminant(&sample(kind));
    // An optional field may be null, but not left out.
    let unfit = export.output.iter().find(|(name, kind)| !fits(name, kind) && result.get(name) != Some(&Value::Null));
    unfit.map_or(Ok(()), |(name, kind)| Err(format!("berth.yml says that its result has the {kind} {name}")))
}
