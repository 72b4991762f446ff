//! What `run --each` prints.

use std::collections::BTreeMap;
use std::io::Write;

use sendonce_core::effect::Stage;
use sendonce_core::outcome::Outcome;
use sendonce_core::{Error, Result};
use sendonce_ledger::EffectView;
use serde::Serialize;

use crate::commands::effect::{exit_code, exit_for, standing};
use crate::output::{Output, count, write_json};

/// People see about this many lines on the rows that need attention. `--json` has them all.
const SHOWN: usize = 10;

/// Prints each effect as it ends and keeps only counts, so that memory does not grow with the answers.
pub struct Tally {
    output: Output,
    totals: BTreeMap<String, usize>,
    troubled: Vec<String>,
    exit: u8,
}

impl Tally {
    pub fn new(output: Output) -> Self {
        Self { output, totals: BTreeMap::new(), troubled: Vec::new(), exit: 0 }
    }

    pub fn add(&mut self, effect: &EffectView) {
        if self.output.json {
            print_part(if self.totals.is_empty() { r#"{"effects":["# } else { "," }, effect, "");
        }
        *self.totals.entry(standing(effect)).or_default() += 1;
        self.exit = self.exit.max(exit_code(effect));
        if let Some(error) = effect.error.as_ref().filter(|_| self.troubled.len() < SHOWN) {
            self.troubled.push(format!("  {}: {}: {error}", effect.id, standing(effect)));
            let hint = format!("    {}", error.hint);
            self.troubled.extend((!self.troubled.contains(&hint)).then_some(hint));
        }
    }

    /// `halt` is why the remaining rows were not run.
    pub fn finish(self, halt: Option<Error>) -> Result<u8> {
        if let Some(error) = halt.clone().filter(|_| self.totals.is_empty()) {
            return Err(error);
        }
        if self.output.json {
            print_part(r#"],"error":"#, &halt, "}\n");
        } else {
            let totals: Vec<_> = self.totals.iter().map(|(standing, number)| format!("{number} {standing}")).collect();
            let mut lines =
                vec![format!("{}: {}", count(self.totals.values().sum::<usize>(), "effect"), totals.join(", "))];
            lines.extend(self.troubled);
            if self.totals.contains_key(&Stage::WaitingApproval.to_string()) {
                lines.push(
                    "Next, an approver: sendonce approve --waiting --key PRIVATE_KEY (--except ID leaves one out)"
                        .into(),
                );
            }
            self.output.print_as(&(), || lines);
            halt.iter().for_each(|error| _ = self.output.error(error));
        }
        Ok(self.exit.max(halt.map_or(0, |_| exit_for(Outcome::NotSent))))
    }
}

/// A reader that has gone is no reason to stop half way.
fn print_part(before: &str, value: &impl Serialize, after: &str) {
    let mut part = Vec::from(before);
    write_json(&mut part, value);
    part.extend_from_slice(after.as_bytes());
    let _ = std::io::stdout().write_all(&part);
}
