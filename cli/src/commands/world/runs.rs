//! `world replay`: a pack's runs, step by step.

use std::path::{Path, PathBuf};

use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::request::Request;
use sendonce_core::step::Step;
use sendonce_core::verify::Verdict;
use sendonce_core::world::Recording;
use sendonce_core::{Error, Result, text};
use sendonce_ledger::Answer;
use serde::Serialize;

use crate::files;
use crate::ops::world::packed::{Packed, Shown};
use crate::output::{Output, Present, count};

/// Verifies a pack, then goes through its runs step by step. It needs no ledger, browser or network.
#[derive(clap::Args)]
pub struct Replay {
    pack: PathBuf,
    /// Only these runs.
    #[arg(value_name = "ID")]
    ids: Vec<EffectId>,
    /// The host's identity. Without it the exit code is 2.
    #[arg(long, value_name = "FILE")]
    trust: Vec<PathBuf>,
    /// Write each step's picture into this folder.
    #[arg(long, value_name = "FOLDER")]
    pictures: Option<PathBuf>,
}

#[derive(Serialize)]
struct Runs {
    verdict: Verdict,
    runs: Vec<Run>,
}

#[derive(Serialize)]
struct Run {
    id: EffectId,
    /// Such as `world/shop`.
    recorded_in: Option<String>,
    purpose: String,
    steps: Vec<Moment>,
    request: Option<Request>,
    response: Option<Answer>,
    outcome: Option<Outcome>,
    error: Option<Error>,
}

#[derive(Serialize)]
struct Moment {
    step: Step,
    url: Option<String>,
    /// The outline, if it was recorded.
    seen: Option<Vec<String>>,
    picture: Option<PathBuf>,
}

impl Replay {
    pub fn run(self, output: Output) -> Result<u8> {
        let packed = Packed::read(&self.pack, &self.trust)?;
        let mut runs = packed.runs()?;
        if let Some(id) = self.ids.iter().find(|id| runs.iter().all(|run| run.recording.spec.id != **id)) {
            return Err(Error::new("unknown_effect", format!("the pack shows no run {id}"), "Leave out the ids."));
        }
        runs.retain(|run| self.ids.is_empty() || self.ids.contains(&run.recording.spec.id));
        let runs = runs.into_iter().zip(1..).map(|(shown, number)| Run::of(shown, number, self.pictures.as_deref()));
        output.print(&Runs { verdict: packed.verdict, runs: runs.collect::<Result<_>>()? });
        Ok(if packed.verdict == Verdict::Verified { 0 } else { 2 })
    }
}

impl Run {
    fn of(Shown { topic, recording, pictures }: Shown, number: usize, folder: Option<&Path>) -> Result<Self> {
        let Recording { spec, seen, request, outcome, report, .. } = recording;
        let mut steps = Vec::new();
        for (index, (step, sight)) in spec.steps.into_iter().zip(seen).enumerate() {
            let mut picture = None;
            if let Some((folder, png)) = folder.zip(pictures.get(index).filter(|png| !png.is_empty())) {
                // If this fails, so does the write, which says why.
                let _ = std::fs::create_dir_all(folder);
                files::write_bytes(picture.insert(folder.join(format!("run-{number}-step-{}.png", index + 1))), png)?;
            }
            let sight = sight.filter(|sight| !sight.url.is_empty());
            let seen = sight.as_ref().map(|sight| sight.lines().collect());
            steps.push(Moment { step, url: sight.map(|sight| sight.url), seen, picture });
        }
        let (response, error) = (report.response.map(Answer::from), report.error);
        Ok(Self { id: spec.id, recorded_in: topic, purpose: spec.purpose, steps, request, response, outcome, error })
    }
}

impl Present for Runs {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("{}: {}", self.verdict, count(self.runs.len(), "run"))];
        for run in &self.runs {
            lines.push(format!("{}: {}", run.id, text::clip(&run.purpose)));
            for (moment, number) in run.steps.iter().zip(1..) {
                lines.push(format!("  {number}. {}", serde_json::to_string(&moment.step).unwrap_or_default()));
                let picture = moment.picture.iter().map(|path| path.display().to_string());
                let shown = moment.url.iter().chain(moment.seen.iter().flatten()).cloned().chain(picture);
                lines.extend(shown.map(|line| format!("       {line}")));
            }
            lines.extend(run.request.iter().map(|request| format!("  request   {request}")));
            lines.extend(run.response.iter().map(|answer| format!("  answer    {}", answer.status)));
            lines.extend(run.outcome.iter().map(|outcome| format!("  outcome   {outcome}")));
            lines.extend(run.error.iter().map(|error| format!("  cause     {error}")));
        }
        lines
    }
}
