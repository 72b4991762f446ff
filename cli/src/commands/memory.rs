//! `session`.

use sendonce_core::Result;

use super::Context;
use crate::ops::machine::exchange::{ExportTo, ImportFrom};
use crate::ops::machine::revision::Revision;
use crate::ops::machine::session::{Inspect, List, Session, Sessions};
use crate::output::{Present, count};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists, exports and imports saved Python sessions.
    #[command(subcommand)]
    Session(Verb),
}

#[derive(clap::Subcommand)]
pub enum Verb {
    List(List),
    Inspect(Inspect),
    Export(ExportTo),
    Import(ImportFrom),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let (Self::Session(verb), output) = (self, context.output);
        Ok(match verb {
            Verb::List(list) => output.print(&context.call(list).await?),
            Verb::Inspect(inspect) => output.print(&context.call(inspect).await?),
            Verb::Export(export) => {
                let out = export.out.display().to_string();
                let session = context.call(export).await?;
                let wrote = format!("Wrote {} to {out}.", count(session.revisions.len(), "revision"));
                let next = format!("Another ledger takes it with: sendonce session import {out} --trust TRUST_FILE");
                let gone = session.effects.iter().filter(|effect| effect.handed_off.is_some());
                let gone =
                    gone.map(|it| format!("{} goes with it. Import it on one ledger only, and run it there.", it.id));
                output.print_as(&session, || [wrote, next].into_iter().chain(gone).collect())
            }
            Verb::Import(import) => output.print(&context.call(import).await?),
        })
    }
}

impl Present for Sessions {
    fn lines(&self) -> Vec<String> {
        let rows = self.sessions.iter().map(|latest| format!("  {}: {}", latest.name, row(latest)));
        [count(self.sessions.len(), "session")].into_iter().chain(rows).collect()
    }
}

impl Present for Session {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("{}: {}", self.name, count(self.revisions.len(), "revision"))];
        for revision in &self.revisions {
            lines.push(format!("  {}", row(revision)));
            lines.extend(revision.content.unsaved.iter().map(|(name, why)| format!("    not saved: {name}: {why}")));
        }
        lines.extend(self.effects.iter().map(|effect| match effect.taken_by {
            Some(ledger) => format!("Effect {}: approved or sent on the ledger {ledger}", effect.id),
            None if effect.handed_off.is_some() => {
                format!("Effect {}: handed off, for the importer to send", effect.id)
            }
            None => format!("Effect {}: not sent", effect.id),
        }));
        lines
    }
}

fn row(Revision { revision, at, content, .. }: &Revision) -> String {
    let (variables, bytes) = (count(content.variables.len(), "variable"), count(content.bytes, "byte"));
    format!("{revision} {at}, {variables}, {bytes}{}", if content.completed { ", completed" } else { "" })
}
