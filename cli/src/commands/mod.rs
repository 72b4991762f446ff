//! The command line.

mod app;
mod approve;
mod call;
mod context;
mod demo;
mod describe;
mod desktop;
mod doctor;
mod each;
mod effect;
mod evidence;
mod gate;
mod inbox;
mod memory;
mod policy;
mod profile;
mod report;
mod serve;
mod storage;
mod world;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use sendonce_core::Result;

pub use self::context::Context;

/// Rehearse an effect, sign the exact request, send it at most once, and verify the evidence offline.
#[derive(Parser)]
#[command(name = "sendonce", version, after_help = "Start with `sendonce demo`.")]
pub struct Cli {
    /// The ledger's folder.
    #[arg(long, global = true, env = "SENDONCE_DIR", default_value = "./.sendonce")]
    pub dir: PathBuf,
    /// Ask the host that listens on this socket, instead of opening the ledger's folder.
    #[arg(long, global = true, env = "SENDONCE_SOCKET", value_name = "PATH")]
    pub socket: Option<PathBuf>,
    /// Print one JSON object.
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Policy(policy::Command),
    #[command(flatten)]
    Effect(effect::Command),
    #[command(flatten)]
    Approve(approve::Command),
    #[command(flatten)]
    Evidence(evidence::Command),
    #[command(flatten)]
    Storage(storage::Command),
    #[command(flatten)]
    Serve(serve::Command),
    #[command(flatten)]
    Gate(gate::Command),
    #[command(flatten)]
    Memory(memory::Command),
    #[command(flatten)]
    World(world::Command),
    #[command(flatten)]
    Desktop(desktop::Command),
    #[command(flatten)]
    App(app::Command),
    #[command(flatten)]
    Inbox(inbox::Command),
    #[command(flatten)]
    Report(report::Command),
    #[command(flatten)]
    Call(call::Command),
    #[command(flatten)]
    Describe(describe::Command),
    /// Keeps logins between runs.
    #[command(subcommand)]
    Profile(profile::Command),
    /// Checks the set-up, with no effect on the world.
    Doctor,
    /// Tells the whole story on a built-in shop.
    Demo,
}

impl Command {
    /// Returns the exit code.
    pub async fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Policy(command) => command.run(context).await,
            Self::Effect(command) => command.run(context).await,
            Self::Approve(command) => command.run(context).await,
            Self::Evidence(command) => command.run(context).await,
            Self::Storage(command) => command.run(context).await,
            Self::Serve(command) => command.run(context).await,
            Self::Gate(command) => command.run(context).await,
            Self::Memory(command) => command.run(context).await,
            Self::World(command) => command.run(context).await,
            Self::Desktop(command) => command.run(context).await,
            Self::App(command) => command.run(context).await,
            Self::Inbox(command) => command.run(context).await,
            Self::Report(command) => command.run(context).await,
            Self::Call(command) => command.run(context).await,
            Self::Describe(command) => Ok(command.run(context)),
            Self::Profile(command) => command.run(context).await,
            Self::Doctor => Ok(doctor::run(context).await),
            Self::Demo => demo::run(context).await,
        }
    }
}

/// Parses an option's value as one of an enum's names.
pub fn named<T: serde::de::DeserializeOwned>(name: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(name.into())
}

/// Parses `NAME=VALUE`.
fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// Parses `90s`, `15m` or `1h30m` into milliseconds. A bare number is seconds.
fn milliseconds(text: &str) -> Result<u64, humantime::DurationError> {
    let unit = if text.bytes().all(|byte| byte.is_ascii_digit()) { "s" } else { "" };
    Ok(humantime::parse_duration(&format!("{text}{unit}"))?.as_millis().try_into().unwrap_or(u64::MAX))
}

#[test]
fn the_commands_are_declared_consistently() {
    <Cli as clap::CommandFactory>::command().debug_assert();
}
