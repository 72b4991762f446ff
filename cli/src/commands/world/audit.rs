//! `audit` and `audit compare`, and what they write for CI.

use std::path::{Path, PathBuf};

use askama::Template;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sendonce_core::document::Document;
use sendonce_core::spec::{MAX_FILE, MAX_UPLOADS};
use sendonce_core::verify::Verdict;
use sendonce_core::{Error, Result, text};

use crate::commands::{Context, milliseconds, pair};
use crate::files;
use crate::ops::machine::project::Project;
use crate::ops::world::audit::compare::{Audited, Tolerance};
use crate::ops::world::audit::contract::Contract;
use crate::ops::world::audit::{Auditor, Case, Status};
use crate::ops::world::packed::Packed;
use crate::ops::world::store::Name;
use crate::output::{count, tell};

/// Runs a repository's scenarios in its environments, and writes a pack. Exits 1 on a failure, 2 if incomplete.
#[derive(clap::Args)]
#[command(subcommand_negates_reqs = true)]
pub struct Audit {
    #[command(subcommand)]
    compare: Option<Subcommand>,
    /// The contract, in JSON or YAML.
    #[arg(required = true)]
    contract: Option<PathBuf>,
    /// A value for `${NAME}` in the contract.
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = pair)]
    parameters: Vec<(String, String)>,
    /// Only this environment.
    #[arg(long = "env", value_name = "NAME")]
    environments: Vec<Name>,
    /// Link this surface's receipts.
    #[arg(long = "surface", value_name = "ID")]
    surfaces: Vec<String>,
    /// Wait this long for an approver at each write, such as 10m.
    #[arg(long, value_name = "DURATION", value_parser = milliseconds)]
    wait: Option<u64>,
    #[arg(long, value_name = "FILE", default_value = "audit.pack")]
    out: PathBuf,
    /// Also write JUnit XML.
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    Compare(Compare),
}

/// Says what changed between two audits' packs. It needs no ledger, browser or network.
#[derive(clap::Args)]
struct Compare {
    reference: PathBuf,
    current: PathBuf,
    /// The identity of each pack's host. Without it the verdict is at best `incomplete`.
    #[arg(long, value_name = "FILE")]
    trust: Vec<PathBuf>,
    #[command(flatten)]
    tolerance: Tolerance,
    /// Write a page with the pictures side by side.
    #[arg(long, value_name = "FILE.html")]
    out: Option<PathBuf>,
    /// Also write JUnit XML.
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

impl Audit {
    pub async fn run(self, context: &Context) -> Result<u8> {
        if let Some(Subcommand::Compare(compare)) = self.compare {
            return compare.run(context);
        }
        context.catch_interrupts();
        let path = self.contract.unwrap_or_default();
        let (source, parameters) = (files::read_text(&path, MAX_FILE)?, self.parameters.into_iter().collect());
        let contract = Document::parse(&source).and_then(|it| Contract::read(&it, &parameters, &self.environments));
        let contract = contract.map_err(|error| error.at(path.display()))?;
        let folder = files::folder_of(&path);
        let upload = |name: &str| Ok((name.into(), files::read(&folder.join(name), MAX_UPLOADS)?));
        let files = contract.uploads().into_iter().map(upload).collect::<Result<_>>()?;

        let auditor = Auditor { call: &context.here()?, files, wait_ms: self.wait.unwrap_or(0) };
        let audit = auditor.audit(contract, folder, self.surfaces).await?;
        super::pack(context, audit.subjects(), &self.out)?;
        let results = Results { name: &audit.name, verdict: audit.verdict, cases: &audit.cases };
        let notes = [format!("Project: {}", pinned(&audit.project)), format!("Wrote {}.", self.out.display())];
        results.conclude(context, &audit, self.junit.as_deref(), notes)
    }
}

impl Compare {
    fn run(self, context: &Context) -> Result<u8> {
        let read = |path: &Path| {
            let packed = Packed::read(path, &self.trust)?;
            Ok::<_, Error>((packed.verdict, Audited::read(packed.notes()).map_err(|error| error.at(path.display()))?))
        };
        let ((one, reference), (other, current)) = (read(&self.reference)?, read(&self.current)?);
        let mut comparison = current.compare(&reference, &self.tolerance);
        if one.max(other) != Verdict::Verified {
            tell(["A pack could not be checked in full. Pass each host's trust file with --trust."]);
            comparison.verdict = comparison.verdict.max(Status::Incomplete);
        }
        let results = Results { name: &comparison.name, verdict: comparison.verdict, cases: &comparison.cases };
        let notes = [("Reference", &comparison.reference), ("Current", &comparison.current)];
        let notes = notes.map(|(which, project)| format!("{which}: {}", pinned(project)));
        if let Some(out) = &self.out {
            write(out, &Page { results: &results, notes: &notes, reference: &reference, current: &current })?;
        }
        results.conclude(context, &comparison, self.junit.as_deref(), notes)
    }
}

fn pinned(project: &Option<Project>) -> String {
    let Some(Project { commit, diff, untracked, .. }) = project else { return "not in a Git repository".into() };
    let diff = diff.as_ref().map(|diff| format!(", with changes {diff:.12}")).unwrap_or_default();
    format!("{}{diff}{}", text::visible(commit), if *untracked { ", with untracked files" } else { "" })
}

#[derive(Template)]
#[template(path = "junit.xml")]
struct Results<'a> {
    name: &'a Name,
    verdict: Status,
    cases: &'a [Case],
}

#[derive(Template)]
#[template(path = "comparison.html")]
struct Page<'a> {
    results: &'a Results<'a>,
    notes: &'a [String],
    reference: &'a Audited,
    current: &'a Audited,
}

impl Page<'_> {
    /// The reference's and the current one in base64, where they differ.
    fn pictures(&self, case: &Case) -> Option<[String; 2]> {
        let both = [self.reference.picture(case), self.current.picture(case)];
        (both[0] != both[1]).then(|| both.map(|picture| STANDARD.encode(picture)))
    }
}

impl Results<'_> {
    fn with(&self, status: Status) -> usize {
        self.cases.iter().filter(|case| case.status == status).count()
    }

    /// Whether something other than a case is incomplete, which a CI server must not show as green.
    fn is_incomplete_as_a_whole(&self) -> bool {
        self.verdict == Status::Incomplete && self.with(Status::Incomplete) == 0
    }

    /// Why a case is as it is, in lines that hold nothing which XML forbids.
    fn reasons(&self, case: &Case) -> Vec<String> {
        let error = case.error.iter().flat_map(|error| [error.to_string(), error.hint.clone()]);
        let plain = |line: String| text::visible(&line).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
        case.changes.iter().cloned().chain(error).map(plain).collect()
    }

    fn conclude(
        &self,
        context: &Context,
        answer: &impl serde::Serialize,
        junit: Option<&Path>,
        notes: [String; 2],
    ) -> Result<u8> {
        junit.iter().try_for_each(|path| write(path, self))?;
        let passed = self.with(Status::Passed);
        let mut lines = vec![format!("{}: {passed} of {} passed", self.verdict, count(self.cases.len(), "case"))];
        for case in self.cases {
            lines.push(format!("  {} in {}: {}", case.scenario, case.environment, case.status));
            lines.extend(self.reasons(case).iter().map(|reason| format!("    {reason}")));
        }
        context.output.print_as(answer, || lines.into_iter().chain(notes).collect());
        Ok(match self.verdict {
            Status::Passed => 0,
            Status::Failed => 1,
            Status::Incomplete => 2,
        })
    }
}

fn write(path: &Path, template: &impl Template) -> Result<()> {
    let failed = |why| Error::new("internal", format!("{} cannot be made: {why}", path.display()), "Report this.");
    files::write_bytes(path, template.render().map_err(failed)?.as_bytes())
}
