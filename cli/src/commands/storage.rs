//! `backup`, `restore`, `rotate-key` and `move`.

use std::path::PathBuf;

use sendonce_core::{Error, Result, text};
use sendonce_ledger::{Address, Ledger, Restored};

use super::Context;
use crate::doors::resident::is_held;
use crate::files;
use crate::ops::storage::{Backup, RotateKey};
use crate::output::{Present, count, progress};

#[derive(clap::Subcommand)]
pub enum Command {
    Backup(Backup),
    /// Makes a ledger in a new folder from a backup, so that nothing which left after the backup leaves again.
    Restore {
        backup: PathBuf,
    },
    RotateKey(RotateKey),
    /// Moves the ledger's records into PostgreSQL, where several hosts can share them.
    Move {
        #[arg(long, value_name = "postgres://…", env = "SENDONCE_STORE", hide_env_values = true)]
        store: String,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let output = context.output;
        Ok(match self {
            Self::Backup(backup) => {
                let out = backup.out.display().to_string();
                let made = context.call(backup).await?;
                let wrote = format!("Wrote {} to {out}.", count(made.records, "record"));
                output
                    .print_as(&made, || vec![wrote, "It holds all content and the host's key: keep it private.".into()])
            }
            Self::Restore { backup } => {
                output.print(&Ledger::restore(&context.dir, files::open(&backup)?, progress("Checking"))?)
            }
            Self::RotateKey(rotate) => {
                let rotated = context.call(rotate).await?;
                let next = "Next: give auditors a new `sendonce trust` file, make a backup, and copy host.key to any other host.";
                output.print_as(&rotated, || vec![format!("The host's key is now {}.", rotated.key), next.into()])
            }
            Self::Move { store } => {
                let store = Address::new(&store, &Ledger::open(&context.dir)?.shared()?.policy.certificates)?;
                if is_held(&context.dir) {
                    let hint = "Stop its serve, mcp, gate and inbox, move it, and start them again.";
                    return Err(Error::new("ledger_busy", "a host is running on this ledger", hint));
                }
                let checked = Ledger::move_to(&context.dir, &store, progress("Moving"))?.fsck(progress("Checking"))?;
                let moved = format!("PostgreSQL now holds the {}.", count(checked.records, "record"));
                let next =
                    format!("Another host joins with a new copy of {}. Use no earlier copy.", context.dir.display());
                output.print_as(&checked, || vec![moved, next])
            }
        })
    }
}

impl Present for Restored {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("Restored the ledger as it was at {}.", self.backup)];
        if !self.unknown.is_empty() {
            lines.push("These had not ended then. They are now outcome_unknown, and are never sent again:".into());
            lines.extend(self.unknown.iter().take(20).map(|id| format!("  {}", text::word(id.as_str()))));
            lines.extend((self.unknown.len() > 20).then(|| format!("  and {} more", self.unknown.len() - 20)));
        }
        let next = [
            "An id that was first used after that looks new, so every write now needs an approver.",
            "Next: stop every host of the old ledger for good, or both may send the same effect.",
            "Make again any change of policy, standing grant or erasure since the backup.",
            "Then, once no agent will repeat an id of the lost time, lift the hold:",
            "  sendonce policy remove --hold --key PRIVATE_KEY --dir THIS_FOLDER",
        ];
        lines.into_iter().chain(next.map(String::from)).collect()
    }
}
