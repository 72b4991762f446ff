//! `app`: resident apps and wrapped MCP servers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sendonce_apps::{Change, Finding, Server};
use sendonce_core::id::EffectId;
use sendonce_core::{Error, Result};
use serde::Serialize;
use serde_json::value::RawValue;

use super::effect::exit_code;
use super::policy::Signing;
use super::{Context, milliseconds, pair};
use crate::doors::resident::Options;
use crate::ops::app::{AppListing, AppView, CallApp, ChangeApp, ListApps, ProposeApp};
use crate::ops::approval::ToSign;
use crate::output::{Present, tell};

const WATCH_EVERY: Duration = Duration::from_millis(250);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Runs resident apps and MCP servers in a jail, with each call an effect.
    #[command(subcommand)]
    App(Box<Action>),
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Adds the app in a folder, or a new version of it.
    Add(Source),
    /// Adds a stdio MCP server as an app, with its tools as exports.
    Wrap(Wrap),
    /// Lists the apps, with their exports and what each may do.
    List,
    /// Removes an app. Its calls stay in the ledger.
    Remove {
        name: String,
        #[command(flatten)]
        signing: Signing,
    },
    /// Calls an export, at most once.
    Call(Calling),
    /// Starts the app in a folder with none of its powers, calls each export with a stub, and runs its tests.
    Test {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// A host that its on_install may download from.
        #[arg(long, value_name = "HOST")]
        install_from: Vec<String>,
    },
    /// Serves as a host, shows what apps print, and adds the app in a folder again whenever it changes.
    Dev {
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(clap::Args)]
pub struct Source {
    /// The folder with berth.yml.
    #[arg(value_name = "DIR", value_parser = whole)]
    folder: PathBuf,
    /// The folder that stands for /workspace in its capabilities. A new version keeps the last one's.
    #[arg(long, value_name = "FOLDER", value_parser = whole)]
    workspace: Option<PathBuf>,
    /// A host that its on_install may download from, under policy.
    #[arg(long, value_name = "HOST")]
    install_from: Vec<String>,
    #[command(flatten)]
    terms: Terms,
}

#[derive(clap::Args)]
pub struct Terms {
    /// How long one call may take. Default 5m.
    #[arg(long, value_name = "DURATION", value_parser = milliseconds)]
    timeout: Option<u64>,
    #[command(flatten)]
    signing: Signing,
}

#[derive(clap::Args)]
pub struct Wrap {
    name: String,
    /// A folder to copy and pin, in which the command runs.
    #[arg(long, value_name = "FOLDER", value_parser = whole)]
    code: Option<PathBuf>,
    /// A file or folder that it may read.
    #[arg(long, value_name = "PATH", value_parser = whole)]
    read: Vec<PathBuf>,
    /// A file or folder that it may read and write.
    #[arg(long, value_name = "PATH", value_parser = whole)]
    write: Vec<PathBuf>,
    /// A host that it may reach through the gate, under policy.
    #[arg(long = "host", value_name = "HOST")]
    hosts: Vec<String>,
    /// One of the policy's secrets, which it gets as a variable.
    #[arg(long = "secret", value_name = "NAME")]
    secrets: Vec<String>,
    /// A variable that is no secret.
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = pair)]
    variables: Vec<(String, String)>,
    /// Let it start programs inside its jail.
    #[arg(long)]
    processes: bool,
    #[command(flatten)]
    terms: Terms,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub struct Calling {
    name: String,
    export: String,
    #[arg(long, value_name = "JSON", value_parser = |text: &str| RawValue::from_string(text.into()))]
    input: Option<Box<RawValue>>,
    /// An idempotency key, with which the command is always safe to repeat.
    #[arg(long)]
    id: Option<EffectId>,
    /// What the approver reads first.
    #[arg(long, value_name = "TEXT", default_value = "")]
    purpose: String,
    /// Wait this long for an approver, such as 10m.
    #[arg(long, value_name = "DURATION", value_parser = milliseconds)]
    wait: Option<u64>,
}

#[derive(Serialize)]
struct Tested {
    passed: bool,
    checks: Vec<Finding>,
}

fn whole(path: &str) -> std::io::Result<PathBuf> {
    Path::new(path).canonicalize().or_else(|_| std::path::absolute(path))
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let Self::App(action) = self;
        match *action {
            Action::Add(source) => source.add(context).await,
            Action::Wrap(Wrap { name, code, read, write, hosts, secrets, variables, processes, terms, command }) => {
                let (variables, timeout_ms) = (variables.into_iter().collect(), terms.timeout);
                let server =
                    Server { name, command, code, read, write, hosts, secrets, variables, processes, timeout_ms };
                change(context, Change::Wrap(server), &terms.signing).await
            }
            Action::Remove { name, signing } => change(context, Change::Remove { name }, &signing).await,
            Action::List => Ok(context.output.print(&context.call(ListApps {}).await?)),
            Action::Call(Calling { name, export, input, id, purpose, wait }) => {
                context.catch_interrupts();
                let call = CallApp { app: name, export, input, id, purpose, wait_ms: wait.unwrap_or(0) };
                let effect = context.call(call).await?;
                context.output.print(&effect);
                Ok(exit_code(&effect))
            }
            Action::Test { folder, install_from } => {
                let checks = sendonce_apps::test(&folder, &install_from).await?;
                let tested = Tested { passed: checks.iter().all(|check| check.problem.is_none()), checks };
                Ok(context.output.print(&tested) + u8::from(!tested.passed))
            }
            Action::Dev { source, options } => source.develop(context, options).await,
        }
    }
}

impl Source {
    async fn add(&self, context: &Context) -> Result<u8> {
        let (folder, workspace, install_from) =
            (self.folder.clone(), self.workspace.clone(), self.install_from.clone());
        change(
            context,
            Change::Add { folder, workspace, timeout_ms: self.terms.timeout, install_from },
            &self.terms.signing,
        )
        .await
    }

    async fn develop(&self, context: &Context, options: Options) -> Result<u8> {
        let call = context.reside("dev", options).await?;
        let fleet = call.host.apps.fleet(&call.host);
        fleet.echo();
        let mut seen = sendonce_apps::stamp(&self.folder);
        self.add(context).await?;
        while call.cancel.run_until_cancelled(fleet.wake()).await.transpose()?.is_some() {
            tokio::time::sleep(WATCH_EVERY).await;
            let now = sendonce_apps::stamp(&self.folder);
            // A fault in a half-made edit leaves the last good version running.
            if std::mem::replace(&mut seen, now) != seen
                && let Err(error) = self.add(context).await
            {
                context.output.error(&error);
            }
        }
        Ok(0)
    }
}

async fn change(context: &Context, change: Change, signing: &Signing) -> Result<u8> {
    let proposal = context.call(ProposeApp { change: change.clone() }).await?;
    let text = ToSign { statement: proposal.statement, warnings: proposal.warnings };
    let lines = || text.statement.lines().chain(text.warnings.iter().map(String::as_str));
    let shown = |error: &Error| tell(lines().filter(|_| error.code == "bad_usage"));
    let Some(proofs) = signing.proofs(context, &text, proposal.needs > 0).inspect_err(shown)? else { return Ok(0) };
    let removes = matches!(change, Change::Remove { .. });
    let app = context.call(ChangeApp { change, proofs }).await?;
    Ok(context.output.print_as(&app, || if removes { vec![format!("Removed {}.", app.name)] } else { app.lines() }))
}

impl Present for AppView {
    fn lines(&self) -> Vec<String> {
        let exports: Vec<_> = self.exports.iter().map(|export| &*export.name).collect();
        let mut lines = vec![format!("{} ({})", format!("{} {}", self.name, self.version).trim(), self.runtime)];
        lines.extend([format!("  digest    {}", self.digest), format!("  exports   {}", exports.join(", "))]);
        for (label, all) in
            [("may", &self.may), ("limit", &self.limits), ("runs", &self.hooks), ("not given", &self.not_provided)]
        {
            lines.extend(all.iter().map(|item| format!("  {label:10}{item}")));
        }
        lines
    }
}

impl Present for AppListing {
    fn lines(&self) -> Vec<String> {
        let none = self.apps.is_empty().then(|| "No apps. Add one with `sendonce app add DIR`.".into());
        self.apps.iter().flat_map(Present::lines).chain(none).collect()
    }
}

impl Present for Tested {
    fn lines(&self) -> Vec<String> {
        let line = |Finding { check, problem }: &Finding| match problem {
            Some(problem) => format!("FAILED  {check}: {problem}"),
            None => format!("ok      {check}"),
        };
        self.checks.iter().map(line).collect()
    }
}
