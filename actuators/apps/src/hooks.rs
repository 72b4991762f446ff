//! Runs the commands of a manifest's hooks, each in a jail like the app's own.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use sendonce_core::{Error, Result, text};
use sendonce_python::jail::Jail;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::cell::{self, Cell, PROGRAMS};
use crate::log::{Log, ending};

/// Manifests list this, though it is no command. Here the bus knows an app by its socket.
pub const REGISTER: &str = "register_with_context_bus";
const LONGEST: Duration = Duration::from_secs(600);

pub struct Shell {
    jail: Jail,
    folder: PathBuf,
    variables: Vec<(std::ffi::OsString, std::ffi::OsString)>,
    log: Arc<Log>,
    stop: CancellationToken,
}

impl Shell {
    /// `app` is the command that runs the app, whose variables a hook gets too.
    pub fn beside(cell: &Cell, app: &Command) -> Self {
        let mut jail = Jail { processes: true, ..cell.jail.clone() };
        // pip stops if it sees these and cannot read them.
        let releases = ["/etc/debian_version", "/etc/os-release"];
        jail.readable.extend(PROGRAMS.iter().chain(&releases).map(Into::into));
        let variables = app.as_std().get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        Self {
            jail,
            folder: cell.code.clone(),
            variables: variables.collect(),
            log: cell.log.clone(),
            stop: cell.stop.clone(),
        }
    }

    /// In order, up to the first that fails.
    pub async fn run(&self, hook: &str, commands: &[String]) -> Result<()> {
        for line in commands {
            let what = format!("{hook} {}", text::quote(&text::clip(line)));
            self.program(&what, "/bin/bash", &["-e", "-o", "pipefail", "-c", line]).await?;
        }
        Ok(())
    }

    /// Whatever it leaves running ends with it.
    pub async fn program(&self, what: &str, program: impl AsRef<OsStr>, arguments: &[&str]) -> Result<()> {
        let (output, input) =
            pipe::pipe().and_then(|(to, from)| Ok((from, to.into_blocking_fd()?))).map_err(cell::failed)?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.folder).envs(self.variables.iter().cloned());
        command.stdin(Stdio::null()).stdout(input.try_clone().map_err(cell::failed)?).stderr(input);
        let mut jailed = self.jail.spawn(command)?;
        let running = async move {
            match self.stop.run_until_cancelled(tokio::time::timeout(LONGEST, jailed.child.wait())).await {
                Some(Ok(Ok(status))) if status.success() => Ok(()),
                Some(Ok(status)) => Err(ending(status)),
                Some(Err(_)) => Err("it took over ten minutes".into()),
                None => Err("it was stopped".into()),
            }
        };
        tokio::join!(running, self.log.read(output)).0.map_err(|why| {
            let mut hint = "Set SENDONCE_LOG=debug to see all that it prints.".to_owned();
            if what.starts_with("on_install") {
                hint +=
                    " To download, `on_install` needs --install-from HOST, and a policy that lets that host be read.";
            }
            Error::new("hook_failed", format!("{what} failed: {}", self.log.after(&why)), hint)
        })
    }
}
