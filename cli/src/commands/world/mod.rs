//! `world`, `run --world` and `audit`.

mod audit;
mod runs;

use std::path::PathBuf;

use sendonce_core::outcome::Outcome;
use sendonce_core::pack::Scope;
use sendonce_core::record::Subject;
use sendonce_core::{Result, text};
use sendonce_ledger::Checked;

use super::effect::{EffectFile, exit_code, exit_for};
use super::{Context, milliseconds};
use crate::files;
use crate::ops::effect;
use crate::ops::world::explore::{Coverage, Covered, List, Open, Place};
use crate::ops::world::record::{Record, Replay, Run};
use crate::ops::world::store::{self, Name};
use crate::output::{Present, count, progress, tell};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Records runs, and explores or replays them with no live traffic.
    #[command(subcommand)]
    World(World),
    Audit(Box<audit::Audit>),
}

#[derive(clap::Subcommand)]
pub enum World {
    /// Runs an effect for real, as `run` does. Once it is sent, what was seen is kept in the world.
    Record {
        #[command(flatten)]
        effect: EffectFile,
        /// The world. It is made if it is new.
        #[arg(long)]
        name: Name,
        /// Wait this long for an approver, such as 10m.
        #[arg(long, value_name = "DURATION", value_parser = milliseconds)]
        wait: Option<u64>,
    },
    List(List),
    Open(Open),
    Coverage(Coverage),
    /// Writes a pack of a world and the effects that were recorded in it.
    Pack {
        world: Name,
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    Replay(runs::Replay),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::World(command) => command.run(context).await,
            Self::Audit(audit) => audit.run(context).await,
        }
    }
}

impl World {
    async fn run(self, context: &Context) -> Result<u8> {
        let output = context.output;
        match self {
            Self::Record { effect, name, wait } => {
                context.catch_interrupts();
                let run = effect::Run { wait_ms: wait.unwrap_or(0), ..effect.load()? };
                let effect = context.call(Record(Run::new(name.clone(), run))).await?;
                output.print(&effect);
                tell([match effect.outcome.is_some_and(Outcome::follows_a_lease) {
                    true => format!("It is in the world {name}. Replay it with: sendonce run FILE --world {name}"),
                    false => "Nothing is recorded until this same command sends the write.".into(),
                }]);
                Ok(exit_code(&effect))
            }
            Self::List(list) => {
                let all = context.call(list).await?;
                let names = all.worlds.iter().map(|name| format!("  {name}"));
                Ok(output.print_as(&all, || [count(all.worlds.len(), "world")].into_iter().chain(names).collect()))
            }
            Self::Open(open) => Ok(output.print(&context.call(open).await?)),
            Self::Coverage(coverage) => Ok(output.print(&context.call(coverage).await?)),
            Self::Pack { world, out } => {
                let graph = store::load(&context.host()?.ledger, &world)?;
                let effects = graph.recordings.values().map(|recording| Subject::Effect(recording.spec.id.clone()));
                let packed = pack(context, effects.chain([Subject::Topic(store::topic(&world))]), &out)?;
                let wrote = format!("Wrote {world} and {} to {}.", count(packed.effects, "effect"), out.display());
                Ok(output.print_as(&packed, || vec![wrote]))
            }
            Self::Replay(replay) => replay.run(output),
        }
    }
}

fn pack(context: &Context, subjects: impl Iterator<Item = Subject>, out: &std::path::Path) -> Result<Checked> {
    let subjects = subjects.collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    files::write(out, |out| context.host()?.ledger.pack(Scope::Subjects(subjects), out, progress("Packing")))
}

/// `run FILE --world NAME`.
pub async fn replay(context: &Context, run: effect::Run, world: String) -> Result<u8> {
    let replay = context.call(Run::new(world.try_into()?, run)).await?;
    context.output.print(&replay);
    Ok(exit_for(replay.outcome))
}

impl Present for Replay {
    fn lines(&self) -> Vec<String> {
        let head = format!("{}: {} in the world {}. Nothing was sent.", self.id, self.outcome, self.world);
        let recorded = self.recorded_as.iter().map(|id| format!("  recorded  as {id}"));
        let request = self.request.iter().map(|request| format!("  request   {}", text::clip(&request.to_string())));
        let answer = self.response.iter().map(|it| format!("  answer    {} {}", it.status, text::clip(it.body.trim())));
        let error = self.error.iter().flat_map(|error| [format!("  cause     {error}"), error.hint.clone()]);
        [head].into_iter().chain(recorded).chain(request).chain(answer).chain(error).collect()
    }
}

impl Present for Place {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("{} in the world {}", self.state, self.world)];
        lines.extend(self.url.clone());
        lines.extend(self.outline.iter().flat_map(|outline| outline.text.lines()).map(|line| format!("  {line}")));
        let more = self.outline.iter().flat_map(|outline| &outline.continuation);
        lines.extend(more.map(|continuation| format!("More: --continuation {continuation}")));
        lines.extend(self.write.iter().flat_map(|write| &write.request).map(|request| format!("Sent: {request}")));
        lines.extend(self.edges.iter().map(|way| format!("To {}: {}", way.to, way.edge)));
        lines
    }
}

impl Present for Covered {
    fn lines(&self) -> Vec<String> {
        let counts = [(self.recordings, "recording"), (self.states, "state"), (self.ends.len(), "end")];
        let mut lines = vec![format!("{}: {}", self.world, counts.map(|(n, noun)| count(n, noun)).join(", "))];
        for page in &self.pages {
            lines.push(format!("{}: {} used", page.url, count(page.tried, "control")));
            lines.extend(page.untried.iter().map(|control| format!("  untried  {control}")));
        }
        lines
    }
}
