//! Looking after the ledger: backups, and the host's key.

use std::path::PathBuf;

use schemars::JsonSchema;
use sendonce_core::id::HostKey;
use serde::{Deserialize, Serialize};

use super::{entries, operation};
use crate::files;
use crate::output::progress;

entries!(Backup, RotateKey);

/// Writes the records and the host's key to one file, while hosts go on working.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
}

operation!(Backup, "ledger.backup", Operators, async |Backup { out }, call| -> sendonce_ledger::Backup {
    files::write(&out, |out| call.host.ledger.backup(out, progress("Backing up")))
});

/// Replaces the host's key. Earlier packs and trust files stay good.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct RotateKey {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Rotated {
    /// The new public key.
    pub key: HostKey,
}

operation!(RotateKey, "ledger.rotate_key", Operators, async |_, call| -> Rotated {
    call.host.ledger.rotate_key().map(|key| Rotated { key })
});
