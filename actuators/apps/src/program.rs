//! The command that runs an app, and what its jail must read for that.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use sendonce_core::app::{Folder, Runtime};
use sendonce_core::{Error, Result, text};
use sendonce_python::Interpreter;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::cell::{Cell, PROGRAMS};
use crate::folders::resolved;

/// The Python that runs apps.
pub async fn interpreter() -> Result<&'static Interpreter> {
    static PYTHON: OnceCell<Interpreter> = OnceCell::const_new();
    PYTHON.get_or_try_init(Interpreter::find).await
}

pub async fn of(cell: &mut Cell) -> Result<Command> {
    let given = cell.jail.readable.len();
    let command = choose(cell).await?;
    // Python is run outside the jail to find its libraries, so an app that could change them could get out.
    for path in cell.jail.readable[given..].iter().filter(|path| !path.starts_with(&cell.code)) {
        let (real, mut writable) = (resolved(path), cell.app.folders.iter().filter(|folder| folder.write));
        let meets =
            |it: &&Folder| path.starts_with(&it.path) || real.starts_with(&it.path) || it.path.starts_with(&real);
        if let Some(folder) = writable.find(meets) {
            let message =
                format!("writing to {} would let it change {}, which runs it", folder.path.display(), path.display());
            return Err(Error::new("program_writable", message, "Give it a folder apart from its installed programs."));
        }
    }
    Ok(command)
}

async fn choose(cell: &mut Cell) -> Result<Command> {
    match cell.app.runtime.clone() {
        Runtime::Python => python(cell, &["-m", "berth_sdk.runtime"]).await,
        Runtime::Node { entry } => {
            let program = node(cell)?;
            Ok(command(cell, &program, [entry]))
        }
        Runtime::Mcp { command: words, variables } => {
            cell.variables.extend(variables);
            let (name, arguments) = words.split_first().ok_or_else(|| absent(""))?;
            let program = cell.code.join(name);
            cell.jail.readable.push(program.clone());
            let interpreter = runner(cell, &program).await?;
            // An installed script is of no use without the packages beside it.
            for path in [name].into_iter().chain(arguments.first()).map(Path::new).filter(|it| it.is_absolute()) {
                let real = path.canonicalize().unwrap_or_default();
                let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
                cell.jail.readable.extend(packages.map(Into::into));
            }
            let script = interpreter.as_ref().map(|_| program.to_string_lossy().into());
            Ok(command(cell, &interpreter.unwrap_or(program), script.iter().chain(arguments)))
        }
    }
}

pub async fn python(cell: &mut Cell, arguments: &[&str]) -> Result<Command> {
    let python = interpreter().await?;
    cell.jail.readable.extend_from_slice(&python.readable);
    cell.set(&["PYTHONPATH"], "src");
    let own = cell.installed.as_ref().map(|installed| installed.environment().join("bin/python"));
    Ok(command(cell, own.as_ref().unwrap_or(&python.program), ["-B", "-u"].iter().chain(arguments)))
}

fn node(cell: &mut Cell) -> Result<PathBuf> {
    let program = on_path("node")?;
    prepare_node(cell, &program);
    Ok(program)
}

fn prepare_node(cell: &mut Cell, program: &Path) {
    // Distributions keep some of Node's own modules outside it, and it stops if it cannot read OpenSSL's settings.
    let libraries = program.canonicalize().ok().and_then(|real| Some(real.parent()?.parent()?.join("lib")));
    cell.jail.readable.extend([program.into(), "/usr/share/nodejs".into()].into_iter().chain(libraries));
    cell.set(&["OPENSSL_CONF"], "/dev/null");
}

/// Opens the jail to the Python or Node that a program is, or names in its first line. Only the second is returned.
async fn runner(cell: &mut Cell, program: &Path) -> Result<Option<PathBuf>> {
    let mut start = Vec::new();
    let read = std::fs::File::open(program).and_then(|file| file.take(512).read_to_end(&mut start));
    read.map_err(|_| absent(&program.to_string_lossy()))?;
    let start = String::from_utf8_lossy(&start);
    let line = start.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    let named = line.split_whitespace().find(|word| !word.ends_with("/env") && !word.starts_with('-'));
    let named = named.map(on_path).transpose()?;
    let runner = named.as_deref().unwrap_or(program);
    // A server's own files may not choose what the jail reads, or what runs outside it to find its libraries.
    let is_copied = program.starts_with(&cell.code);
    match runner.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
        "node" if is_copied => return named.map(|_| node(cell)).transpose(),
        "node" => prepare_node(cell, runner),
        name if name.starts_with("python") => {
            let python =
                if is_copied { interpreter().await?.clone() } else { Interpreter::named(runner.into()).await? };
            cell.jail.readable.extend(python.readable);
            return Ok(named.map(|_| python.program));
        }
        _ if is_copied => {}
        _ => cell.jail.readable.push(runner.into()),
    }
    Ok(named)
}

/// A name with a slash in it is a path already.
pub fn on_path(name: &str) -> Result<PathBuf> {
    if name.contains('/') {
        return Ok(name.into());
    }
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut places = std::env::split_paths(&folders).map(|folder| folder.join(name));
    places.find(|path| path.is_absolute() && path.is_file()).ok_or_else(|| absent(name))
}

fn absent(name: &str) -> Error {
    Error::new("start_failed", format!("there is no program {}", text::quote(name)), "Install it, or put it on PATH.")
}

fn command(cell: &Cell, program: &Path, arguments: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> Command {
    let mut command = Command::new(program);
    // A hook that calls `pip`, `python3` or `npm` means the one that goes with the app's program.
    let folders = program.parent().into_iter().chain(PROGRAMS.map(Path::new));
    command.env("PATH", std::env::join_paths(folders).unwrap_or_else(|_| PROGRAMS.join(":").into()));
    command.args(arguments).current_dir(&cell.code).envs(cell.variables.iter().cloned());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}
