//! What operators give auditors, and check for themselves.

use std::path::PathBuf;

use schemars::JsonSchema;
use sendonce_core::id::EffectId;
use sendonce_core::pack::Scope;
use sendonce_core::proof;
use sendonce_core::record::Subject;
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
    #[arg(value_name = "ID")]
    pub ids: Vec<EffectId>,
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
}

operation!(Pack, "ledger.pack", Operators, async |Pack { ids, out }, call| -> Checked {
    let scope =
        if ids.is_empty() { Scope::Ledger } else { Scope::Subjects(ids.into_iter().map(Subject::Effect).collect()) };
    files::write(&out, |out| call.host.ledger.pack(scope, out, progress("Packing")))
});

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
