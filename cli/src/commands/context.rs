//! What every command has: the ledger's folder, a way to call operations, and a way to print.

use std::path::PathBuf;
use std::sync::{Arc, Once, OnceLock};

use sendonce_core::Result;
use serde_json::value::RawValue;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::host::{Call, Host, caller};
use crate::ops::Operation;
use crate::ops::table::Entry;
use crate::output::Output;

pub struct Context {
    pub dir: PathBuf,
    pub output: Output,
    host: OnceLock<Arc<Host>>,
    interrupted: CancellationToken,
    listening: Once,
}

impl Context {
    pub fn new(dir: PathBuf, output: Output) -> Self {
        Self { dir, output, host: OnceLock::new(), interrupted: CancellationToken::new(), listening: Once::new() }
    }

    /// This process's own host.
    pub fn host(&self) -> Result<&Arc<Host>> {
        match self.host.get() {
            Some(host) => Ok(host),
            None => Host::open(&self.dir).map(|host| self.host.get_or_init(|| host)),
        }
    }

    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        self.here()?.perform(operation).await
    }

    pub async fn call_by_name(&self, entry: &Entry, params: &RawValue) -> Result<Box<RawValue>> {
        (entry.perform)(&self.here()?, params).await
    }

    fn here(&self) -> Result<Call> {
        let caller = caller("cli", nix::unistd::getuid().as_raw());
        Ok(Call { host: self.host()?.clone(), caller, cancel: self.interrupted.clone() })
    }

    /// From now on, a first interrupt or termination signal cancels the work, so that it can end honestly.
    pub fn catch_interrupts(&self) -> &CancellationToken {
        self.listening.call_once(|| {
            for mut signals in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().flat_map(signal) {
                let interrupted = self.interrupted.clone();
                tokio::spawn(async move {
                    signals.recv().await;
                    interrupted.cancel();
                    signals.recv().await;
                    std::process::exit(130);
                });
            }
        });
        &self.interrupted
    }

    pub async fn close(&self) {
        if let Some(host) = self.host.get() {
            host.close().await;
        }
    }
}
