//! The desktop's commands, and `run` for procedures.
//!
//! `tree`, `find` and `record` are for the person at the desktop, who can see it anyway, and need no ledger or rule.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use sendonce_core::document::Document;
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::{MAX_FILE, Parameters};
use sendonce_core::step::desktop::Mode;
use sendonce_core::{Error, Result, text};
use sendonce_desktop::{Desk, Procedure, Redact, Tree as Elements, find_procedure, record};
use tokio::task::block_in_place;

use super::Context;
use super::effect::{RunOptions, exit_code, raw};
use crate::files;
use crate::ops::desktop::{Find, Procedures, Ran, Remote, Revoke, Run, Tree, USER_ACTION, terms};
use crate::output::{Present, count, tell};

const NOT_CONFIRMED_BY_THE_USER: u8 = 130;

#[derive(clap::Subcommand)]
pub enum Command {
    Tree {
        #[command(flatten)]
        tree: Tree,
        /// The frontmost app, as when none is named.
        #[arg(long, conflicts_with = "app")]
        frontmost: bool,
    },
    Find(Find),
    /// Lists the procedures that `run` finds by name.
    Procedures,
    /// Writes your clicks and typing in an app as a procedure, until Ctrl-C or the app's end.
    Record {
        /// Its name, or a part of it.
        app: String,
        /// The procedure file to write.
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Takes the mouse and keyboard from the procedure that has them.
    Revoke,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Desktop procedures")]
pub struct ProcedureOptions {
    /// You have done what the procedure's prompt asks.
    #[arg(long, short)]
    yes: bool,
    /// Run it once under this id, however often it is asked for.
    #[arg(long)]
    id: Option<EffectId>,
    /// Whether a failed verifier stops the steps, where the file does not say.
    #[arg(long, value_name = "soft|hard", value_parser = super::named::<Mode>)]
    verify_mode: Option<Mode>,
    /// The WebSocket server that holds the procedure.
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    /// The secret that holds that server's key.
    #[arg(long, value_name = "NAME", requires = "remote")]
    remote_secret: Option<String>,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let output = context.output;
        match self {
            Self::Tree { tree, .. } => {
                let listed = elements(context, tree.app.as_deref())?.list(&tree.limits());
                let more = listed
                    .truncated
                    .then(|| "Some are not listed: raise --depth, --max-children or --max-nodes.".into());
                Ok(output.print_as(&listed, || listed.tree.lines().into_iter().chain(more).collect()))
            }
            Self::Find(find) => {
                let found = elements(context, find.app.as_deref())?.find(&find.query());
                let total = count(found.matches.len(), "element") + if found.truncated { ", and more" } else { "" };
                Ok(output.print_as(&found, || {
                    found.matches.iter().map(|it| raw(&it.r#ref).to_string()).chain([total]).collect()
                }))
            }
            Self::Procedures => {
                let catalogue = Procedures::list();
                let none = catalogue
                    .procedures
                    .is_empty()
                    .then(|| "No procedures. Put them under ~/.case/procedures/.".into());
                let lines =
                    catalogue.procedures.iter().map(|it| format!("{}  {}", it.name, text::clip(&it.description)));
                Ok(output.print_as(&catalogue, || lines.chain(none).collect()))
            }
            Self::Record { app, out } => {
                let (stop, redact) = (context.catch_interrupts(), redactor(context)?);
                let started = || tracing::info!("Recording. Ctrl-C ends it.");
                let procedure = block_in_place(|| record(&app, &redact, started, || stop.is_cancelled()))?;
                files::write_bytes(&out, format!("{procedure:#}\n").as_bytes())?;
                Ok(output.print_as(&procedure, || vec![format!("Wrote {}", out.display())]))
            }
            Self::Revoke => {
                let answer = Revoke::now().await?;
                Ok(output.print_as(&answer, || {
                    vec![if answer.revoked { "Revoked." } else { "No procedure had them." }.into()]
                }))
            }
        }
    }
}

/// Where there is a ledger, its secrets stay hidden.
fn redactor(context: &Context) -> Result<Redact> {
    if !sendonce_ledger::is_ledger(&context.dir) {
        return Ok(Box::new(str::to_owned));
    }
    Ok(terms(context.host()?, &Default::default())?.redact)
}

fn elements(context: &Context, app: Option<&str>) -> Result<Elements> {
    let mut tree = block_in_place(|| Desk::open().tree(app, |_| Ok(())))?;
    tree.redact(redactor(context)?);
    Ok(tree)
}

/// For `doctor`. A machine with no desktop is at fault only if its policy speaks of one.
pub fn diagnose(context: &Context) -> [(&'static str, Result<String>); 2] {
    let rules = context.host().and_then(|host| host.ledger.shared()).map(|shared| shared.policy.rules.clone());
    let is_used = rules.iter().flatten().any(|rule| rule.pattern.to_string().starts_with("desktop:"));
    let mut desk = Desk::open();
    let apps = desk.running().map(|apps| format!("{}: {}", count(apps.len(), "app"), apps.join(", ")));
    let input = desk.check_input().map(|()| "the mouse and keyboard can be driven".into());
    let unneeded =
        |error: Error| if is_used { Err(error) } else { Ok(format!("unused; {}. {}", error.message, error.hint)) };
    [("desktop accessibility", apps.or_else(unneeded)), ("desktop input", input.or_else(unneeded))]
}

/// `run PROCEDURE`. `None` if the name is an effect file's.
pub async fn run_procedure(context: &Context, run: &RunOptions) -> Option<Result<u8>> {
    let (file, options) = (&run.effect.file, &run.procedure);
    let parameters: Parameters = run.effect.parameters.iter().cloned().collect();
    let (id, wait_ms) = (options.id.clone(), run.wait.unwrap_or(0));
    let source = if options.remote.is_none() { procedure_in(file) } else { None };
    let misuse = |message| Some(Err(Error::new("bad_usage", message, "See docs/desktop.md.")));
    let ran = match (source, options.remote.clone()) {
        (None, None) if file.extension().is_some_and(|it| it == "py") => {
            return misuse("a Python procedure runs with `python -m sendonce.procedures FILE`");
        }
        (None, None) if id.is_some() => return misuse("--id is for procedures; an effect file has its own"),
        (None, None) => return None,
        _ if run.world.is_some() => return misuse("a world cannot replay the desktop"),
        (_, Some(server)) => {
            let params = parameters.into_iter().map(|(name, value)| (name, value.into())).collect();
            let (procedure, secret) = (file.display().to_string(), options.remote_secret.clone());
            context.call(Remote { server, procedure, params, secret, id, wait_ms }).await
        }
        (Some(source), None) => {
            let attempt = |user_action_confirmed| {
                let (procedure, params) = (raw(&source), Some(raw(&parameters)));
                context.call(Run {
                    procedure,
                    params,
                    id: id.clone(),
                    verify_mode: options.verify_mode,
                    user_action_confirmed,
                    wait_ms,
                })
            };
            match attempt(options.yes).await {
                Err(error) if error.code == USER_ACTION && is_confirmed(context, &error.message).await => {
                    attempt(true).await
                }
                ran => ran,
            }
        }
    };
    Some(match ran {
        Ok(Ran { effect: Some(mut effect), result, .. }) => {
            // The effect's own line would clip the result, so it comes last instead, and whole.
            let recorded = effect.result.take();
            let lines = effect.lines().into_iter().chain(result.map(|result| result.to_string())).collect();
            effect.result = recorded;
            Ok(context.output.print_as(&effect, || lines).max(exit_code(&effect)))
        }
        Ok(ran) => Ok(context.output.print(&ran).max(match ran.outcome {
            Some(Outcome::Confirmed) => 0,
            Some(Outcome::NotSent | Outcome::Rejected) => 4,
            Some(Outcome::Contradicted) => 5,
            _ => 6,
        })),
        Err(error) if error.code == USER_ACTION => Ok(context.output.error(&error).max(NOT_CONFIRMED_BY_THE_USER)),
        Err(error) => Err(error),
    })
}

/// The text of the procedure that has this path or name. A file that cannot be read is left for `run` to report.
fn procedure_in(file: &Path) -> Option<String> {
    if !file.is_file() {
        return files::read_text(&find_procedure(file.to_str()?).ok()?, MAX_FILE).ok();
    }
    let source = files::read_text(file, MAX_FILE).ok()?;
    Procedure::is_one(&Document::parse(&source).ok()?).then_some(source)
}

async fn is_confirmed(context: &Context, prompt: &str) -> bool {
    if !std::io::stdin().is_terminal() {
        return false;
    }
    tell([prompt, "Then press Enter."]);
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().is_some_and(|line| line.is_ok()));
    matches!(context.catch_interrupts().run_until_cancelled(line).await, Some(Ok(true)))
}

impl Present for Ran {
    fn lines(&self) -> Vec<String> {
        let cause = self.error.iter().flat_map(|error| [format!("  cause     {error}"), error.hint.clone()]);
        self.outcome
            .iter()
            .map(ToString::to_string)
            .chain(cause)
            .chain(self.result.iter().map(ToString::to_string))
            .collect()
    }
}
