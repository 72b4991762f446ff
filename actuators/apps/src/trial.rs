//! Tries an app that nobody has signed for. It gets an empty workspace and stand-in secrets, and reaches nothing else.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sendonce_core::{Error, Result};
use serde::Serialize;
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::bus::Bus;
use crate::cell::{self, Cell};
use crate::code::Code;
use crate::process::{Process, START_TIME, SUCCEEDED};
use crate::version::{Export, Runtime, Version, resolved};
use crate::{manifest, program};

const STUB: &str = "sendonce-test-stub";
const CALL_TIME: Duration = Duration::from_secs(30);
const SUITE_TIME: Duration = Duration::from_secs(600);
/// Keeps pytest from looking above the app's folder, or writing in it.
const PYTEST: &[&str] = &["-m", "pytest", "-q", "-p", "no:cacheprovider", "--rootdir=.", "--confcutdir=.", "tests"];

#[derive(Serialize)]
pub struct Finding {
    /// `start`, an export's name, or `tests/`.
    pub check: String,
    pub problem: Option<String>,
}

pub fn place() -> Result<TempDir> {
    tempfile::tempdir().map_err(cell::failed)
}

pub fn cell(app: Arc<Version>, code: &Code, place: &Path) -> Result<Cell> {
    let mut cell = Cell::new(app.clone(), code, place, CancellationToken::new())?;
    app.folders.iter().filter(|it| it.path.starts_with(resolved(place))).try_for_each(|folder| cell.open(folder))?;
    app.secrets.iter().for_each(|name| cell.set(&[name], STUB));
    Bus::default().connect(&mut cell).map(|()| cell)
}

/// Starts the app, calls each export with a stub, and runs its own tests.
pub async fn test(folder: &Path) -> Result<Vec<Finding>> {
    let (code, place) = (Code::read(folder)?, place()?);
    let workspace = resolved(place.path()).join("workspace");
    std::fs::create_dir(&workspace).map_err(cell::failed)?;
    let app = Arc::new(manifest::read(&code, &workspace)?);
    let new_cell = || cell(app.clone(), &code, place.path());
    let finding = |check: &str, result: Result<(), String>| Finding { check: check.into(), problem: result.err() };
    let process = match Process::start(new_cell()?, false).await {
        Err(Error { code, message, hint, .. }) if code == "start_failed" => {
            return Ok(vec![finding("start", Err(format!("{message}. {hint}")))]);
        }
        started => started?,
    };
    let (mut findings, is_python) = (vec![finding("start", Ok(()))], app.runtime == Runtime::Python);
    let stubs = if is_python { python_stubs(new_cell()?).await? } else { Value::Null };
    for export in &app.exports {
        let input = stubs.get(&export.name).cloned().unwrap_or_else(|| stub(export));
        findings.push(finding(&export.name, try_export(&process, export, &input).await));
    }
    process.kill("the test is over");
    process.ended().await;
    if is_python && folder.join("tests").is_dir() {
        let suite = python(new_cell()?, PYTEST, true).await?;
        let why = timeout(SUITE_TIME, suite.ended()).await.unwrap_or_else(|_| "it took over ten minutes".into());
        findings.push(finding("tests/", if suite.cause() == SUCCEEDED { Ok(()) } else { Err(why) }));
    }
    Ok(findings)
}

async fn python(mut cell: Cell, arguments: &[&str], echo: bool) -> Result<Process> {
    let command = program::python(&mut cell, arguments).await?;
    Process::spawn(cell, command, echo)
}

async fn python_stubs(cell: Cell) -> Result<Value> {
    let process = python(cell, &["-c", include_str!("guest/stubs.py")], false).await?;
    let Ok(Ok(Ok(stubs))) = timeout(START_TIME, process.invoke("", "null")).await else { return Ok(Value::Null) };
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
    let answer = timeout(CALL_TIME, process.invoke(&export.name, &input.to_string())).await;
    let result = answer.map_err(|_| "it did not answer within 30 seconds")???;
    let result: Value = serde_json::from_str(&result).map_err(|_| "its result is not JSON")?;
    let fits = |name: &str, kind: &str| std::mem::discriminant(&result[name]) == std::mem::discriminant(&sample(kind));
    // An optional field may be null, but not left out.
    let unfit = export.output.iter().find(|(name, kind)| !fits(name, kind) && result.get(name) != Some(&Value::Null));
    unfit.map_or(Ok(()), |(name, kind)| Err(format!("berth.yml says that its result has the {kind} {name}")))
}
