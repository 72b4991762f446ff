//! What operators give auditors, and check for themselves.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use sendonce_core::id::{EffectId, Time};
use sendonce_core::pack::Scope;
use sendonce_core::record::Subject;
use sendonce_core::{Error, Result, proof, text};
use sendonce_ledger::Checked;
use serde::{Deserialize, Serialize};

use super::{entries, operation};
use crate::files;
use crate::output::progress;

entries!(Pack, Trust, Fsck);

/// Writes one file of evidence: those effects, or with no id the whole ledger.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Pack {
    #[arg(value_name = "ID", conflicts_with_all = ["from", "to"])]
    #[serde(default)]
    pub ids: Vec<EffectId>,
    /// The first day (in UTC) or moment of a period, all of whose effects the pack holds.
    #[arg(long, value_name = "DATE")]
    pub from: Option<String>,
    /// The period's last day, which is included, or the moment that it ends.
    #[arg(long, value_name = "DATE")]
    pub to: Option<String>,
    /// Leave out all content: purposes, requests, answers and pictures.
    #[arg(long)]
    #[serde(default)]
    pub no_content: bool,
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
}

operation!(Pack, "ledger.pack", Operators, async |Pack { ids, from, to, no_content, out }, call| -> Checked {
    let scope = match (from, to) {
        (None, None) if ids.is_empty() => Scope::Ledger,
        (None, None) => Scope::Subjects(ids.into_iter().map(Subject::Effect).collect()),
        (from, to) => period(from.as_deref().unwrap_or("1970-01-01"), to.as_deref().unwrap_or("9999-01-01"))?,
    };
    files::write(&out, |out| call.host.ledger.pack_with(!no_content, scope, out, progress("Packing")))
});

fn period(from: &str, to: &str) -> Result<Scope> {
    let hint = "Write a day as 2027-03-31, or a moment as 2027-03-31T18:00:00Z.";
    let moment = |date: &str, days: u64| match format!("{date}T00:00:00Z").parse::<Time>() {
        Ok(midnight) => Ok(midnight + Duration::from_secs(days * 24 * 3600)),
        Err(_) => {
            date.parse().map_err(|_| Error::new("bad_date", format!("{} is not a date", text::quote(date)), hint))
        }
    };
    let (from, before) = (moment(from, 0)?, moment(to, 1)?);
    if from < before {
        Ok(Scope::Period { from, before })
    } else {
        Err(Error::new("bad_date", "the period ends before it starts", hint))
    }
}

/// Writes the host's public identity, which an auditor gets apart from any pack.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Trust {
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
}

operation!(Trust, "ledger.trust", Operators, async |Trust { out }, call| -> proof::Trust {
    let trust = call.host.ledger.trust()?;
    files::write_bytes(&out, (serde_json::to_string_pretty(&trust).unwrap_or_default() + "\n").as_bytes())?;
    Ok(trust)
});

/// Checks every record of the ledger against its checksum and the rules.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Fsck {}

operation!(Fsck, "ledger.fsck", Operators, async |_, call| -> Checked { call.host.ledger.fsck(progress("Checking")) });
