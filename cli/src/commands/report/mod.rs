//! `report`: a pack as one page, or as a table, for an auditor.

mod page;
mod spool;
mod story;
mod table;

use std::path::PathBuf;

use sendonce_core::{Error, Result};
use serde_json::json;

use self::spool::Spool;
use self::story::{Stories, effects_of};
use super::Context;
use super::evidence::{Verify, exit_code};
use crate::files;
use crate::output::count;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Verifies a pack, and writes what it holds as one self-contained page or a CSV table.
    Report {
        #[command(flatten)]
        verify: Verify,
        /// A name that ends in .html or .csv.
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let Self::Report { verify, out } = self;
        let write = match out.extension().map(|it| it.to_ascii_lowercase()).as_ref().and_then(|it| it.to_str()) {
            Some("html" | "htm") => page::write,
            Some("csv") => table::write,
            _ => {
                return Err(Error::new(
                    "bad_usage",
                    "--out does not say which kind of report",
                    "End it in .html or .csv.",
                ));
            }
        };
        let unwritable = |why: std::io::Error| files::unwritable(&out, why.kind());
        let mut stories = Stories::new(Spool::beside(&out).map_err(unwritable)?);
        let verification = verify.run_with(|stored, payloads| stories.add(&stored, &payloads))?;
        files::write(&out, |file| {
            write(&verification, &stories, file).and_then(|()| stories.finish()).map_err(unwritable)
        })?;

        let answer = json!({ "verdict": verification.verdict, "findings": verification.findings, "out": out });
        let effects = effects_of(&verification).next().map_or(0, |_| verification.effects.len());
        let wrote = format!("{}: wrote {} to {}.", verification.verdict, count(effects, "effect"), out.display());
        let findings = verification.findings.iter().map(|finding| format!("Finding: {finding}"));
        context.output.print_as(&answer, || [wrote].into_iter().chain(findings).collect());
        Ok(exit_code(verification.verdict))
    }
}
