//! The rows' ids. Sending once rests on them, and a spreadsheet that saves a file may rewrite the numbers in it.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use sendonce_core::document::Document;
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::spec::parameter_names;
use sendonce_core::{Error, Result, text};

use crate::commands::Context;
use crate::ops::effect::Show;
use crate::rows::Row;

/// Zeros are looked for in numbers of up to this many digits.
const WIDEST: usize = 10;
const AS_TEXT: &str = "A spreadsheet may have rewritten it. Take the file from before, and open its columns as text.";

pub struct Ids<'a> {
    /// The parameters that the id is made of.
    columns: BTreeSet<String>,
    lines: HashMap<EffectId, usize>,
    rows: Vec<(&'a Row, EffectId)>,
}

impl<'a> Ids<'a> {
    pub fn new(effect: &Document) -> Self {
        let columns = effect.get("id").map(parameter_names).unwrap_or_default();
        Self { columns, lines: HashMap::new(), rows: Vec::new() }
    }

    fn values(&self, row: &'a Row) -> impl Iterator<Item = (&'a String, &'a str)> {
        let own = row.values.iter().filter(|(name, _)| self.columns.contains(*name));
        own.map(|(name, value)| (name, value.trim()))
    }

    pub fn add(&mut self, row: &'a Row, id: EffectId) -> Result<()> {
        let refuse = |message: String, hint: &str| Err(Error::new("bad_rows", message, hint));
        for (name, value) in self.values(row) {
            if value.is_empty() {
                let message = format!("the column {} is empty, and the id needs it", text::quote(name));
                return refuse(message, "Fill it in, or take out the row.");
            }
            if value.contains("E+") && value.replace(',', ".").parse::<f64>().is_ok() {
                return refuse(format!("the id has the rounded number {value}"), AS_TEXT);
            }
        }
        if let Some(first) = self.lines.insert(id.clone(), row.line) {
            let hint = "Put a column that differs in every row into the effect's `id`.";
            return refuse(format!("it has the id {id}, as line {first} does"), hint);
        }
        self.rows.push((row, id));
        Ok(())
    }

    /// Refuses a new id that differs only by leading zeros from one that was sent or signed for.
    pub async fn refuse_rewritten(&self, context: &Context, place: impl Fn(&Row) -> String) -> Result<()> {
        let find = async |id: &EffectId| match context.call(Show { id: id.clone() }).await {
            Err(error) if error.code == "unknown_effect" => Ok(None),
            found => found.map(Some),
        };
        let check = async |(row, id, other): (&Row, &EffectId, EffectId)| {
            let Some(known) = find(&other).await? else { return Ok(()) };
            let was_sent = known.outcome.is_some_and(Outcome::follows_a_lease);
            if (was_sent || !known.approved_by.is_empty()) && find(id).await?.is_none() {
                let done = if was_sent { "sent" } else { "signed for" };
                let hint = format!("{AS_TEXT} If it is another effect, first `prepare` that row with --param.");
                return Err(Error::new("bad_rows", format!("{id} is new, but {other} was {done}"), hint).at(place(row)));
            }
            Ok(())
        };
        let pairs = self.rows.iter().flat_map(|(row, id)| self.respelled(row, id).map(move |other| (*row, id, other)));
        stream::iter(pairs).map(check).buffered(16).try_collect().await
    }

    /// The id with each other number of leading zeros, unless a row has that.
    fn respelled(&self, row: &'a Row, id: &EffectId) -> impl Iterator<Item = EffectId> {
        let (id, mut all) = (id.as_str(), Vec::new());
        for (_, number) in self.values(row).filter(|(_, value)| value.bytes().all(|byte| byte.is_ascii_digit())) {
            let digits = number.trim_start_matches('0');
            for (at, _) in id.match_indices(number) {
                let (before, after) = (&id[..at], &id[at + number.len()..]);
                all.extend((digits.len().max(1)..=WIDEST).map(|width| format!("{before}{digits:0>width$}{after}")));
            }
        }
        all.into_iter().filter_map(|other| other.parse().ok()).filter(|other| !self.lines.contains_key(other))
    }
}
