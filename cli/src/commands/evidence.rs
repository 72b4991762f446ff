//! `pack`, `trust`, `verify` and `fsck`.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use sendonce_core::outcome::Outcome;
use sendonce_core::proof;
use sendonce_core::record::{Payload, Stored};
use sendonce_core::verify::{Demands, EffectReport, Verdict, Verification, verify, verify_each};
use sendonce_core::{Error, Result};

use super::{Context, named};
use crate::files;
use crate::ops::evidence::{Fsck, Pack, Trust};
use crate::output::{Present, count, progress};

/// People see this many effects, the exceptions first. `--json` has them all.
const SHOWN: usize = 20;

#[derive(clap::Subcommand)]
pub enum Command {
    Pack(Pack),
    Trust(Trust),
    /// Checks a pack. It needs no ledger, browser or network.
    Verify(Verify),
    Fsck(Fsck),
}

#[derive(clap::Args)]
pub struct Verify {
    pub pack: PathBuf,
    /// The host's identity, from `sendonce trust`. Without it the verdict is at best `incomplete`.
    #[arg(long, value_name = "FILE")]
    pub trust: Option<PathBuf>,
    /// Reject the pack unless every effect has this outcome, such as `confirmed`.
    #[arg(long, value_name = "OUTCOME", value_parser = named::<Outcome>)]
    pub require: Option<Outcome>,
    /// Reject the pack unless it continues this earlier one, which catches a rewritten history.
    #[arg(long, value_name = "EARLIER_PACK")]
    pub extends: Option<PathBuf>,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let output = context.output;
        Ok(match self {
            Self::Pack(pack) => {
                let out = pack.out.display().to_string();
                let packed = context.call(pack).await?;
                let next = format!("An auditor checks it with: sendonce verify {out} --trust TRUST_FILE");
                output.print_as(&packed, || vec![format!("Wrote {} to {out}.", count(packed.effects, "effect")), next])
            }
            Self::Trust(trust) => {
                let wrote = format!("Wrote {}. Give it to auditors apart from any pack.", trust.out.display());
                output.print_as(&context.call(trust).await?, || vec![wrote])
            }
            Self::Fsck(fsck) => {
                let checked = context.call(fsck).await?;
                let (records, effects) = (count(checked.records, "record"), count(checked.effects, "effect"));
                output.print_as(&checked, || vec![format!("The ledger is whole: {records}, {effects}.")])
            }
            Self::Verify(verify) => {
                let verification = verify.run()?;
                output.print(&verification);
                exit_code(verification.verdict)
            }
        })
    }
}

pub fn exit_code(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Verified => 0,
        Verdict::Rejected => 1,
        Verdict::Incomplete => 2,
    }
}

impl Verify {
    pub fn run(&self) -> Result<Verification> {
        let demands = self.demands()?;
        Ok(verify(read(&self.pack)?, &demands))
    }

    pub fn run_with(&self, visit: impl FnMut(Stored, Vec<Payload>)) -> Result<Verification> {
        let demands = self.demands()?;
        Ok(verify_each(read(&self.pack)?, &demands, visit))
    }

    fn demands(&self) -> Result<Demands> {
        let trust = |path: &PathBuf| {
            proof::Trust::parse(&files::read(path, files::SMALL)?).map_err(|error| error.at(path.display()))
        };
        let mut demands = Demands { trust: self.trust.as_ref().map(trust).transpose()?, ..Demands::default() };
        if let Some(path) = &self.extends {
            let earlier = verify(read(path)?, &demands);
            let cause = earlier.findings.last().map(ToString::to_string).unwrap_or_default();
            let refused = || {
                Error::new("bad_pack", format!("{} is rejected: {cause}", path.display()), "Give a pack that verifies.")
            };
            demands.extends = Some(earlier.tree.filter(|_| earlier.verdict != Verdict::Rejected).ok_or_else(refused)?);
        }
        Ok(Demands { require: self.require, ..demands })
    }
}

/// A pack's bytes, with word of how far the reading is.
pub fn read(path: &Path) -> Result<impl Read> {
    let file = files::open(path)?;
    let size = file.metadata().map_or(0, |about| about.len()).max(1);
    Ok(BufReader::with_capacity(1 << 18, Watched { source: file, read: 0, size, tell: progress("Verifying") }))
}

struct Watched<R, F> {
    source: R,
    read: u64,
    size: u64,
    tell: F,
}

impl<R: Read, F: FnMut(f64)> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        (self.tell)(self.read as f64 / self.size as f64);
        self.source.read(buffer).inspect(|more| self.read += *more as u64)
    }
}

impl Present for Verification {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("{}: {}", self.verdict, count(self.effects.len(), "effect"))];
        let confirmed =
            |wanted| self.effects.ids(move |effect| (effect.outcome() == Some(Outcome::Confirmed)) == wanted);
        let shown = confirmed(false).chain(confirmed(true)).take(SHOWN).filter_map(|id| self.effects.get(id));
        lines.extend(shown.map(|effect| row(&effect)));
        lines.extend(
            (self.effects.len() > SHOWN).then(|| format!("  and {} more (see --json)", self.effects.len() - SHOWN)),
        );
        let sections =
            [("Proved", &self.proved), ("Asserted by the host", &self.asserted), ("Not checked", &self.not_checked)];
        for (title, claims) in sections.into_iter().filter(|_| self.verdict != Verdict::Rejected) {
            lines.push(format!("{title}:"));
            lines.extend(claims.iter().map(|claim| format!("  {claim}")));
        }
        lines.extend(self.findings.iter().flat_map(|finding| [format!("Finding: {finding}"), finding.hint.clone()]));
        lines
    }
}

fn row(effect: &EffectReport) -> String {
    let mut row = format!("  {}: {}; asked by {}; {}", effect.id, effect.standing(), effect.asked_by, effect.basis());
    row.extend(effect.before_check.iter().map(|was| format!("; {was} until its check")));
    row.extend(effect.finding.iter().map(|finding| format!("; {finding}")));
    row + if effect.erased { "; erased" } else { "" }
}
