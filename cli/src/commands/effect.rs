//! The agent's commands: `run`, its stages, `show` and `list`.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sendonce_core::document::Document;
use sendonce_core::effect::Stage;
use sendonce_core::evidence::Fate;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::{MAX_FILE, MAX_UPLOADS, Parameters, Spec};
use sendonce_core::{Error, Result, text};
use sendonce_ledger::{EffectView, Listing};
use serde_json::value::{RawValue, to_raw_value};

use super::{Context, milliseconds, pair};
use crate::files;
use crate::ops::effect::{Commit, List, Prepare, Rehearse, Run, Screenshot, Seal, Show};
use crate::output::Present;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Takes an effect as far as it can go. Always safe to repeat.
    Run(RunOptions),
    /// Records an effect without running any step.
    Prepare(EffectFile),
    Rehearse(Rehearse),
    Commit(Commit),
    Seal(Seal),
    /// Shows an effect: its state, outcome and request.
    #[group(skip)]
    Show {
        #[command(flatten)]
        show: Show,
        /// Save the latest picture of its page as a PNG file.
        #[arg(long, value_name = "FILE")]
        screenshot: Option<PathBuf>,
    },
    List(List),
}

#[derive(clap::Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub effect: EffectFile,
    /// Wait this long for an approver, such as 10m.
    #[arg(long, value_name = "DURATION", value_parser = milliseconds)]
    pub wait: Option<u64>,
    /// Run it once for each row of a CSV file, with the columns as parameters.
    #[arg(long, value_name = "ROWS.csv", conflicts_with = "world")]
    pub each: Option<PathBuf>,
    /// How many rows to run at once. Use more than one only where the site keeps no draft for each user.
    #[arg(long, default_value = "1", requires = "each")]
    pub jobs: std::num::NonZeroUsize,
    /// Replay it in a recorded world, with no live traffic.
    #[arg(long, value_name = "NAME")]
    pub world: Option<String>,
    #[command(flatten)]
    pub procedure: super::desktop::ProcedureOptions,
}

#[derive(clap::Args)]
pub struct EffectFile {
    /// An effect in JSON or YAML.
    pub file: PathBuf,
    /// A value for `${NAME}` in the file.
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = pair)]
    pub parameters: Vec<(String, String)>,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        if matches!(self, Self::Run(_) | Self::Rehearse(_) | Self::Commit(_)) {
            context.catch_interrupts();
        }
        let (effect, exit): (_, fn(&EffectView) -> u8) = match self {
            Self::Run(options) => {
                if let Some(sheet) = &options.each {
                    return super::each::run(context, &options, sheet).await;
                }
                if let Some(exit) = super::desktop::run_procedure(context, &options).await {
                    return exit;
                }
                let run = Run { wait_ms: options.wait.unwrap_or(0), ..options.effect.load()? };
                match options.world {
                    Some(world) => return super::world::replay(context, run, world).await,
                    None => (context.call(run).await?, exit_code),
                }
            }
            Self::Commit(commit) => (context.call(commit).await?, exit_code),
            Self::Prepare(effect) => (context.call(Prepare(effect.load()?)).await?, |_| 0),
            Self::Rehearse(rehearse) => (context.call(rehearse).await?, |effect| match effect.outcome {
                Some(Outcome::NotSent | Outcome::Rejected) => exit_code(effect),
                _ => 0,
            }),
            Self::Seal(seal) => (context.call(seal).await?, |_| 0),
            Self::Show { show, screenshot } => {
                if let Some(path) = screenshot {
                    let picture = context.call(Screenshot { id: show.id.clone() }).await?;
                    files::write_bytes(&path, &STANDARD.decode(picture.base64).unwrap_or_default())?;
                }
                (context.call(show).await?, |_| 0)
            }
            Self::List(list) => return Ok(context.output.print(&context.call(list).await?)),
        };
        context.output.print(&effect);
        Ok(exit(&effect))
    }
}

impl EffectFile {
    pub fn load(self) -> Result<Run> {
        let source = files::read_text(&self.file, MAX_FILE)?;
        let place = |error: Error| error.at(self.file.display());
        self.with(&source, &Document::parse(&source).map_err(place)?, &self.parameters.iter().cloned().collect())
            .map_err(place)
    }

    /// The operation for the file's text and these parameters, with the files that it uploads.
    pub fn with(&self, source: &str, document: &Document, parameters: &Parameters) -> Result<Run> {
        let spec = Spec::from_document(document, parameters)?;
        let folder = self.file.parent().unwrap_or(Path::new(""));
        // One that is gone is no fault yet: the ledger may have it from an earlier run.
        let present =
            spec.uploads().into_iter().map(|name| (name, folder.join(name))).filter(|(_, path)| path.exists());
        let files = present.map(|(name, path)| Ok((name.into(), STANDARD.encode(files::read(&path, MAX_UPLOADS)?))));
        Ok(Run {
            effect: raw(&source),
            params: Some(raw(&parameters)),
            files: files.collect::<Result<_>>()?,
            wait_ms: 0,
        })
    }
}

pub fn raw(value: &impl serde::Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("text and maps of text are JSON")
}

pub fn exit_code(effect: &EffectView) -> u8 {
    effect.outcome.map_or(if effect.state == Stage::Sending { 6 } else { 3 }, exit_for)
}

pub fn exit_for(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Confirmed | Outcome::AlreadySatisfied => 0,
        Outcome::NotSent | Outcome::Rejected => 4,
        Outcome::Contradicted => 5,
        Outcome::NotObserved | Outcome::Ambiguous | Outcome::OutcomeUnknown => 6,
    }
}

pub fn standing(effect: &EffectView) -> String {
    effect.state.or(effect.outcome)
}

impl Present for EffectView {
    fn lines(&self) -> Vec<String> {
        let command = |verb| self.id.command(verb, &[]);
        let mut lines = vec![format!("{}: {}", self.id, standing(self))];
        lines.extend((!self.purpose.is_empty()).then(|| format!("  purpose   {}", text::clip(&self.purpose))));
        lines.extend(self.request.iter().map(|request| format!("  request   {}", text::clip(&request.to_string()))));
        lines.extend((!self.approved_by.is_empty()).then(|| format!("  approver  {}", self.approved_by.join(", "))));
        lines.extend(
            self.response
                .iter()
                .map(|response| format!("  answer    {} {}", response.status, text::clip(response.body.trim()))),
        );
        lines.extend(self.result.iter().map(|result| {
            let shown = text::clip(result.get());
            format!("  result    {shown}{}", if shown == result.get() { "" } else { " (--json gives all of it)" })
        }));
        let stopped = self.traffic.iter().filter(|passage| passage.fate == Fate::Stopped).take(5);
        lines.extend(stopped.map(|passage| format!("  stopped   {} ({})", passage.capability, passage.detail)));
        lines.extend(self.approvals_needed.iter().map(|needs| format!("  needs     {needs} approvers")));
        lines.extend(self.standing_grant.iter().map(|name| format!("  under     the standing grant {name}")));
        lines.extend(self.settled.iter().map(|settled| format!("  check     confirmed it; it was {}", settled.was)));
        let reason = text::quote(self.finding_reason.as_deref().unwrap_or_default());
        lines.extend(self.finding.iter().map(|finding| format!("  finding   {finding}: {reason}")));
        lines.extend(self.erased.then(|| "  content   erased".into()));
        lines.extend(self.warnings.iter().map(|warning| format!("  warning   {warning}")));
        lines.extend(
            (self.has_screenshot && self.error.is_some())
                .then(|| format!("  picture   {}", self.id.command("show", &["--screenshot", "page.png"]))),
        );
        lines.extend(self.receipt.iter().map(|receipt| format!("  receipt   {receipt}")));
        lines.extend(match (&self.error, self.state) {
            (Some(error), _) => vec![format!("  cause     {error}"), error.hint.clone()],
            (None, Stage::Prepared) => vec![format!("Next: {}", command("rehearse"))],
            (None, Stage::WaitingApproval) => {
                vec![format!("Nothing was sent. Next, an approver: {}", self.id.approval_command())]
            }
            (None, Stage::Approved) => vec![format!("Next: run it again, or {}", command("commit"))],
            (None, Stage::Sending) => vec![format!("It is being sent. To wait for the result: {}", command("commit"))],
            (None, Stage::Finished | Stage::Sealed) => Vec::new(),
        });
        lines
    }
}

impl Present for Listing {
    fn lines(&self) -> Vec<String> {
        if self.effects.is_empty() {
            return vec!["No effects to list.".into()];
        }
        let width = self.effects.iter().map(|effect| effect.id.as_str().chars().count()).max().unwrap_or(0).min(40);
        let row = |it: &EffectView| {
            format!(
                "{:width$}  {:17}  {:.19}Z  {}",
                it.id,
                standing(it),
                it.updated.to_string(),
                text::clip(&it.purpose)
            )
        };
        let earlier =
            self.earlier.iter().map(|id| format!("Earlier ones: sendonce list --before={}", text::shell(id.as_str())));
        self.effects.iter().map(row).chain(earlier).collect()
    }
}
