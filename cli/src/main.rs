//! The `sendonce` command. Each subcommand reads its files, calls an operation from [`ops`], and prints the answer.

mod commands;
mod doors;
mod files;
mod host;
mod keys;
mod metrics;
mod ops;
mod output;
mod rows;

use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches};
use sendonce_core::Error;
use tokio::runtime::Builder;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use crate::commands::{Cli, Context};
use crate::output::Output;

/// The system's allocator took a tenth of an effect's time, and more of a verification on many threads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = match parse() {
        Ok(cli) => cli,
        Err(error) => return usage(&error),
    };
    log_to_stderr();
    let output = Output { json: cli.json };
    // The browser, Python and apps need the other cores, and an idle worker is woken for nothing at each step of an effect.
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    let runtime = Builder::new_multi_thread().worker_threads(workers).enable_all().build();
    let runtime = runtime.expect("the system can start threads");
    let code = runtime.block_on(async {
        let mut context = Context::new(cli.dir, output);
        context.socket = cli.socket;
        let result = cli.command.run(&context).await;
        context.close().await;
        result.unwrap_or_else(|error| output.error(&error))
    });
    runtime.shutdown_background();
    code.into()
}

/// A ledger named with `--dir` comes before a socket in the environment, whose ledger may not know what was sent.
fn parse() -> Result<Cli, clap::Error> {
    let given = Cli::command().try_get_matches()?;
    let is_typed = |option| given.value_source(option) == Some(ValueSource::CommandLine);
    let cli = Cli::from_arg_matches(&given)?;
    Ok(Cli { socket: cli.socket.filter(|_| is_typed("socket") || !is_typed("dir")), ..cli })
}

fn usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    if std::env::args_os().any(|argument| argument == "--json") {
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        Output { json: true }.error(&Error::new("bad_usage", cause, "See `sendonce --help`."));
    }
    output::BAD_INPUT.into()
}

/// Only our own events are logged: a library's may hold a request, secrets and all.
fn log_to_stderr() {
    let level = std::env::var("SENDONCE_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::INFO);
    let format =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let format = match level {
        LevelFilter::DEBUG | LevelFilter::TRACE => format.with_span_events(FmtSpan::CLOSE).boxed(),
        _ => format.without_time().with_level(false).boxed(),
    };
    tracing_subscriber::registry().with(format).with(Targets::new().with_target("sendonce", level)).init();
}
