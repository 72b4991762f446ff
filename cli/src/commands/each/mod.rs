//! `run --each`: one effect for each row of a spreadsheet.

mod ids;
mod tally;

use std::cell::Cell;
use std::collections::HashSet;
use std::path::Path;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use sendonce_actuators::web::LOGIN_FAILED;
use sendonce_core::document::Document;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::{MAX_FILE, Parameters, Spec, parameter_names};
use sendonce_core::{Error, Result};
use sendonce_ledger::EffectView;
use tokio_util::sync::CancellationToken;

use self::ids::Ids;
use self::tally::Tally;
use super::Context;
use super::effect::RunOptions;
use crate::ops::effect::{Prepare, Run};
use crate::output::progress;
use crate::{files, rows};

/// An unknown outcome uses up its id, so a server that has stopped answering must not get every row.
const MOST_UNKNOWN: usize = 10;
const GO_ON: &str = "Run it again to go on with the remaining rows. None is sent twice.";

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
    let mut ids = Ids::new(&document);
    for row in &rows {
        let id = Spec::from_document(&document, &parameters(row)).map_err(|error| error.at(place(row)))?.id;
        ids.add(row, id).map_err(|error| error.at(place(row)))?;
    }
    ids.refuse_rewritten(context, place).await?;
    drop(ids);
    let prepare = async |row| {
        let effect = context.call(Prepare(load(row)?)).await.map_err(|error| error.at(place(row)))?;
        Ok::<_, Error>(effect.outcome.filter(|outcome| outcome.follows_a_lease()).map(|_| row.line))
    };
    let ended = stream::iter(&rows).map(prepare).buffered(16).try_filter_map(async |line| Ok(line));
    let ended: HashSet<usize> = ended.try_collect().await?;

    let (interrupted, halted) = (context.catch_interrupts(), CancellationToken::new());
    let deadline = options.wait.map(|ms| Instant::now() + Duration::from_millis(ms));
    let (unknown, trouble) = (Cell::new(0), Cell::new(None));
    let attempt = async |row: &rows::Row, wait: Duration| {
        let effect = context.call(Run { wait_ms: wait.as_millis() as u64, ..load(row)? }).await?;
        // What an earlier run left in doubt says nothing about the server now.
        if effect.receipt.is_some() && !ended.contains(&row.line) {
            unknown.set(if effect.outcome == Some(Outcome::OutcomeUnknown) { unknown.get() + 1 } else { 0 });
        }
        Ok::<_, Error>(effect)
    };
    // An error must not drop the rows that are in flight, so it only keeps further ones from starting.
    let run = async |row: &rows::Row, wait| {
        if halted.is_cancelled() {
            return None;
        }
        let attempted = attempt(row, wait).await;
        let reason = match &attempted {
            _ if interrupted.is_cancelled() => Some(Error::new("cancelled", "it was interrupted", GO_ON).retryable()),
            Err(error) => Some(error.clone()),
            // Another wrong password for each row would get the account locked.
            Ok(EffectView { error: Some(error), .. }) if error.code == LOGIN_FAILED => Some(error.clone()),
            Ok(_) => (unknown.get() >= MOST_UNKNOWN).then(|| {
                Error::new("batch_halted", format!("{MOST_UNKNOWN} rows in turn got no usable answer"), GO_ON)
            }),
        };
        if let Some(reason) = reason.filter(|_| !halted.is_cancelled()) {
            halted.cancel();
            trouble.set(Some(reason.at(place(row))));
        }
        attempted.ok()
    };
    let pass = async |until: Option<Instant>, report: &mut dyn FnMut(EffectView)| {
        let run = |row| run(row, until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now())));
        // The first row goes alone, so that the others find its login.
        let others = stream::iter(&rows[1..]).map(run).buffered(options.jobs.into());
        let (mut effects, mut tell) =
            (pin!(stream::once(run(&rows[0])).chain(others).enumerate()), progress("Running the rows"));
        while let Some((done, effect)) = effects.next().await {
            effect.into_iter().for_each(&mut *report);
            tell((done + 1) as f64 / rows.len() as f64);
        }
    };
    let mut tally = Tally::new(context.output);
    if deadline.is_some() {
        // The approver needs them all before the first one waits.
        pass(None, &mut drop).await;
    }
    pass(deadline, &mut |effect| tally.add(&effect)).await;
    tally.finish(trouble.take())
}
