//! `run --each`: one effect for each row of a spreadsheet.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use sendonce_core::document::Document;
use sendonce_core::effect::Stage;
use sendonce_core::id::EffectId;
use sendonce_core::spec::{MAX_FILE, Parameters, Spec, parameter_names};
use sendonce_core::{Error, Result, text};
use sendonce_ledger::EffectView;
use serde::Serialize;

use super::Context;
use super::effect::{RunOptions, exit_code, standing};
use crate::ops::effect::{Prepare, Run};
use crate::output::{Present, count, progress};
use crate::{files, rows};

/// People see this many of the rows that need attention. `--json` has them all.
const SHOWN: usize = 10;

#[derive(Serialize)]
struct Batch {
    effects: Vec<EffectView>,
}

pub async fn run(context: &Context, options: &RunOptions, sheet: &Path) -> Result<u8> {
    let file = &options.effect;
    let source = files::read_text(&file.file, MAX_FILE)?;
    let document = Document::parse(&source).map_err(|error| error.at(file.file.display()))?;
    let given: Parameters = file.parameters.iter().cloned().collect();
    let needed = parameter_names(&document).into_iter().filter(|name| !given.contains_key(name)).collect();
    let rows = rows::read(&files::read_text(sheet, rows::LARGEST_FILE)?, &needed)
        .map_err(|error| error.at(sheet.display()))?;
    let place = |row: &rows::Row| format!("{} line {}", sheet.display(), row.line);
    let parameters = |row: &rows::Row| given.clone().into_iter().chain(row.values.clone()).collect::<Parameters>();
    let load = |row: &rows::Row| file.with(&source, &document, &parameters(row)).map_err(|error| error.at(place(row)));

    // Every row is read, and then every id is taken, before any step runs.
    let mut lines = HashMap::<EffectId, u64>::new();
    for row in &rows {
        let id = Spec::from_document(&document, &parameters(row)).map_err(|error| error.at(place(row)))?.id;
        check(row, &document, &id, &mut lines).map_err(|error| error.at(place(row)))?;
    }
    let prepare = async |row| context.call(Prepare(load(row)?)).await.map(drop).map_err(|error| error.at(place(row)));
    stream::iter(&rows).map(prepare).buffered(16).try_collect::<()>().await?;

    let (interrupted, deadline) =
        (context.catch_interrupts(), Instant::now() + Duration::from_millis(options.wait.unwrap_or(0)));
    let pass = async |rows: Vec<&rows::Row>, wait: bool| {
        let (mut tell, total) = (progress("Running the rows"), rows.len() as f64);
        let run = async |row| {
            if interrupted.is_cancelled() {
                return Err(Error::new(
                    "cancelled",
                    "it was interrupted",
                    "Run it again to go on: no row is sent twice.",
                ));
            }
            let wait_ms = if wait { deadline.saturating_duration_since(Instant::now()).as_millis() as u64 } else { 0 };
            context.call(Run { wait_ms, ..load(row)? }).await.map_err(|error| error.at(place(row)))
        };
        // The first row goes alone, so that the others find its login.
        let (first, others) = rows.split_at(rows.len().min(1));
        let effects = stream::iter(first.to_vec())
            .then(run)
            .chain(stream::iter(others.to_vec()).map(run).buffered(options.jobs.into()));
        // An error must not drop the rows that are in flight, so all are collected first.
        let effects = effects.enumerate().map(|(done, effect)| (tell(done as f64 / total), effect).1);
        effects.collect::<Vec<_>>().await.into_iter().collect::<Result<Vec<_>>>()
    };
    let mut effects = pass(rows.iter().collect(), false).await?;
    if options.wait.is_some() {
        let waiting: Vec<_> = (0..rows.len()).filter(|at| effects[*at].state == Stage::WaitingApproval).collect();
        for (effect, at) in pass(waiting.iter().map(|at| &rows[*at]).collect(), true).await?.into_iter().zip(&waiting) {
            effects[*at] = effect;
        }
    }
    let exit = effects.iter().map(exit_code).max().unwrap_or(0);
    context.output.print(&Batch { effects });
    Ok(exit)
}

fn check(row: &rows::Row, document: &Document, id: &EffectId, lines: &mut HashMap<EffectId, u64>) -> Result<()> {
    let in_the_id = document.get("id").map(parameter_names).unwrap_or_default();
    if let Some((name, _)) =
        row.values.iter().find(|(name, value)| in_the_id.contains(*name) && value.trim().is_empty())
    {
        return Err(Error::new(
            "bad_rows",
            format!("the column {} is empty, and the id needs it", text::quote(name)),
            "Fill it in, or take out the row.",
        ));
    }
    match lines.insert(id.clone(), row.line) {
        Some(first) => Err(Error::new(
            "bad_rows",
            format!("it has the id {id}, as line {first} does"),
            "Put a column that differs in every row into the effect's `id`.",
        )),
        None => Ok(()),
    }
}

impl Present for Batch {
    fn lines(&self) -> Vec<String> {
        let mut totals = BTreeMap::<String, usize>::new();
        self.effects.iter().for_each(|effect| *totals.entry(standing(effect)).or_default() += 1);
        let totals: Vec<_> = totals.into_iter().map(|(standing, number)| format!("{number} {standing}")).collect();
        let mut lines = vec![format!("{}: {}", count(self.effects.len(), "effect"), totals.join(", "))];
        let troubled = self.effects.iter().filter_map(|effect| Some((effect, effect.error.as_ref()?)));
        lines.extend(
            troubled.take(SHOWN).map(|(effect, error)| format!("  {}: {}: {error}", effect.id, standing(effect))),
        );
        if self.effects.iter().any(|effect| effect.state == Stage::WaitingApproval) {
            lines.push(
                "Next, an approver: sendonce approve --waiting --key PRIVATE_KEY (--except ID leaves one out)".into(),
            );
        }
        lines
    }
}
