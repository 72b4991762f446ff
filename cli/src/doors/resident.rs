//! Being the host of a ledger's folder.
//!
//! Long-running commands work side by side on the one ledger. The one that holds `host.lock` listens on `host.sock`,
//! and when it ends, however it ends, the kernel gives the lock to another.

use std::fs::{File, OpenOptions};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use nix::unistd::Gid;
use sendonce_core::{Error, Result};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::socket::Listener;
use super::uploads;
use crate::host::Call;
use crate::metrics::Metrics;

const LOCK: &str = "host.lock";
const POLL: Duration = Duration::from_millis(50);

/// What every long-running command takes.
#[derive(Clone, clap::Args)]
#[group(id = "host")]
pub struct Options {
    /// The one folder in which agents' `upload` steps may name files.
    #[arg(long, value_name = "FOLDER")]
    pub uploads: Option<PathBuf>,
    /// How long to keep the pages of a client that has gone, so that it can come back to them.
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    pub grace: Duration,
    /// Answer Prometheus at this address, such as 127.0.0.1:9464.
    #[arg(long, value_name = "ADDR")]
    pub metrics: Option<SocketAddr>,
}

pub fn socket_of(dir: &Path) -> PathBuf {
    dir.join("host.sock")
}

/// Whether a long-running command is working on the folder.
pub fn is_held(dir: &Path) -> bool {
    File::open(dir.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_err())
}

pub struct Resident {
    call: Call,
    closing: CancellationToken,
    listeners: JoinSet<()>,
}

impl Resident {
    /// `call.cancel` stops it all.
    pub async fn start(call: Call, mut options: Options) -> Result<Self> {
        let ledger = &call.host.ledger;
        options.uploads = options.uploads.map(|folder| uploads::folder(&folder, ledger.dir())).transpose()?;
        let metrics = call.host.options.get_or_init(|| options).metrics;
        ledger.stay_resident();
        ledger.recover()?;
        let path = ledger.dir().join(LOCK);
        let lock = OpenOptions::new().append(true).create(true).mode(0o600).open(&path).map_err(|why| {
            Error::new("cannot_listen", format!("{}: {why}", path.display()), "Check the folder's permissions.")
        })?;
        let mut this = Self { closing: call.cancel.child_token(), call: call.clone(), listeners: JoinSet::new() };
        if let Some(address) = metrics {
            let metrics = Arc::new(Metrics::new(ledger)?);
            let scrapes = call.host.metrics.get_or_init(|| metrics).clone().serve(ledger.clone(), address).await?;
            this.listeners.spawn(this.closing.clone().run_until_cancelled_owned(scrapes).map(drop));
        }
        if lock.try_lock().is_ok() {
            let listener = Listener::bind(&socket_of(ledger.dir()), None).await?;
            this.listeners.spawn(listener.serve(call, this.closing.clone(), Some(lock)));
        } else {
            tracing::info!("Another host has this folder's socket. This one works beside it, and takes over after it.");
            this.listeners.spawn(succeed(call, this.closing.clone(), lock));
        }
        Ok(this)
    }

    /// Listens on one more socket, such as one that other users can reach.
    pub async fn listen(&mut self, path: &Path, group: Option<Gid>) -> Result<()> {
        let listener = Listener::bind(path, group).await?;
        self.listeners.spawn(listener.serve(self.call.clone(), self.closing.clone(), None));
        Ok(())
    }

    /// Takes no more requests, and answers those that it has.
    pub async fn close(mut self) {
        self.closing.cancel();
        while self.listeners.join_next().await.is_some() {}
    }
}

/// Takes over when the folder's present host has gone.
async fn succeed(call: Call, closing: CancellationToken, lock: File) {
    let ledger = call.host.ledger.clone();
    let turn = async {
        while lock.try_lock().is_err() {
            tokio::time::sleep(POLL).await;
        }
        ledger.recover()?;
        Listener::bind(&socket_of(ledger.dir()), None).await
    };
    match closing.run_until_cancelled(turn).await {
        Some(Ok(listener)) => listener.serve(call, closing, Some(lock)).await,
        Some(Err(error)) => tracing::warn!("This host cannot take over the folder's socket: {error}"),
        None => {}
    }
}
