//! The programs that the host runs. No app is started, since starting one can do things.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sendonce_actuators::browser::Browser;
use sendonce_actuators::web::Session;
use sendonce_apps::{Runtime, Version};
use sendonce_core::spec::Files;
use sendonce_core::{Result, text};
use sendonce_python::jail::Jail;
use sendonce_python::{Bounds, Interpreter, Process};
use tokio_util::sync::CancellationToken;

use super::{Diagnosis, fault};
use crate::host::Host;

const PATIENCE: Duration = Duration::from_secs(60);
/// Each with what needs it, and Debian's package.
const TOOLS: [(&str, &str, &str); 3] = [
    ("ssh-keygen", "signing with any but a plain Ed25519 key", "openssh-client"),
    ("git", "pinning a project in sessions and audits", "git"),
    ("sqlite3", "checking a database in a desktop procedure", "sqlite3"),
];

pub async fn examine(host: Option<&Arc<Host>>, diagnosis: &mut Diagnosis) {
    diagnosis.require("chromium", chromium(host).await);
    if nix::unistd::geteuid().is_root() {
        let fix = "Run the host as a user of its own: systemctl enable --now sendonce";
        diagnosis.advise("user", Err(fault("as root, Chromium runs without its sandbox", fix)));
    }
    let apps = host.map_or(Ok(Vec::new()), |host| host.apps.fleet(host).apps());
    let apps = apps.inspect_err(|error| diagnosis.require("apps", Err(error.clone()))).unwrap_or_default();

    let python = Python::probe().await;
    let is_needed =
        std::env::var_os("SENDONCE_PYTHON").is_some() || apps.iter().any(|app| app.runtime == Runtime::Python);
    let works = |python: &Python| format!("{} runs in a jail that holds", python.program);
    diagnosis.add("python", python.as_ref().map(works).map_err(Clone::clone), is_needed);
    for app in apps {
        diagnosis.require(format!("app {}", app.name), can_start(&app, &python));
    }
    for (name, needed_for, package) in TOOLS {
        diagnosis.advise(name, program(name, needed_for, format!("apt install {package}")));
    }
}

async fn chromium(host: Option<&Arc<Host>>) -> Result<String> {
    let path = Browser::find()?.display().to_string();
    let Some(host) = host else { return Ok(path) };
    Session::new(&host.web, &host.ledger, &[])?.open_page().await?;
    Ok(format!("{path} opens a page behind the gate"))
}

fn program(name: &str, needed_for: &str, fix: String) -> Result<String> {
    let absent = |_| fault(format!("there is no program {}, which {needed_for} needs", text::quote(name)), fix);
    which::which(name).map(|path| path.display().to_string()).map_err(absent)
}

struct Python {
    program: String,
    has_app_sdk: bool,
}

impl Python {
    async fn probe() -> Result<Self> {
        let fix = "apt install python3, or export SENDONCE_PYTHON=PATH_OF_PYTHON";
        let interpreter = Interpreter::find().await.map_err(|error| fault(error.message, fix))?;
        let mut process = Process::start(&interpreter, Jail::default()).await.map_err(|error| {
            let fix = "Boot Linux 5.13 or later with `landlock` in its lsm= option. See: cat /sys/kernel/security/lsm";
            if error.code == "jail_unavailable" { fault(error.message, fix) } else { error }
        })?;
        let bounds = Bounds { time: PATIENCE, cancel: &CancellationToken::new() };
        let ran = process.run(include_str!("probe.py"), &Files::new(), bounds).await?;
        let program = interpreter.program.display().to_string();
        match ran.error {
            None => Ok(Self { program, has_app_sdk: ran.stdout.trim() == "True" }),
            Some(why) => Err(fault(format!("{program} fails in the jail: {}", why.lines().last().unwrap_or("")), fix)),
        }
    }
}

fn can_start(app: &Version, python: &Result<Python>) -> Result<String> {
    // A start makes the folders that it may write to.
    if let Some(folder) = app.folders.iter().find(|folder| !folder.write && !folder.path.exists()) {
        let path = folder.path.to_string_lossy();
        return Err(fault(format!("{path}, which it reads, is missing"), format!("mkdir -p {}", text::shell(&path))));
    }
    let runner = match &app.runtime {
        Runtime::Python => {
            let Python { program, has_app_sdk } = python.as_ref().map_err(Clone::clone)?;
            if !has_app_sdk {
                let fix = format!("{} -m pip install berthos-sdk", text::shell(program));
                return Err(fault(format!("{program} lacks berthos-sdk"), fix));
            }
            program.clone()
        }
        Runtime::Node { .. } => program("node", "it", "apt install nodejs".into())?,
        Runtime::Mcp { command, .. } => match command.first().filter(|name| Path::new(name).is_absolute()) {
            Some(name) => program(name, "it", format!("Install it again, or: sendonce app remove {}", app.name))?,
            None => "its own copy of the code".into(),
        },
    };
    Ok(format!("runs on {runner}"))
}
