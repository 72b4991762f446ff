//! What every command has: the ledger's folder, a way to call operations, and a way to print.

use std::path::PathBuf;
use std::sync::{Arc, Once, OnceLock};

use sendonce_core::{Error, Result};
use serde_json::value::{RawValue, to_raw_value};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::doors::remote::{LOST, NO_HOST, Remote};
use crate::doors::resident::{Options, Resident, socket_of};
use crate::host::{Call, Host, caller};
use crate::ops::effect::{Commit, Run, Show};
use crate::ops::table::Entry;
use crate::ops::{Audience, Operation};
use crate::output::Output;

pub struct Context {
    pub dir: PathBuf,
    pub output: Output,
    /// The socket that the user named.
    pub socket: Option<PathBuf>,
    pub(super) resident: tokio::sync::Mutex<Option<Resident>>,
    host: OnceLock<Arc<Host>>,
    call: OnceLock<Call>,
    remote: OnceLock<Remote>,
    interrupted: CancellationToken,
    listening: Once,
}

impl Context {
    pub fn new(dir: PathBuf, output: Output) -> Self {
        let (socket, resident, host, call, remote, interrupted) = Default::default();
        Self { dir, output, socket, resident, host, call, remote, interrupted, listening: Once::new() }
    }

    /// This process's own host.
    pub fn host(&self) -> Result<&Arc<Host>> {
        match self.host.get() {
            Some(host) => Ok(host),
            None => Host::open(&self.dir).map(|host| self.host.get_or_init(|| host)),
        }
    }

    /// An agent's operation goes to the folder's long-running host, if there is one.
    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        let unreadable = |why| {
            Error::new("host_differs", format!("{}: {why}", O::NAME), "Run the same version of sendonce as the host.")
        };
        if self.may_forward(O::AUDIENCE)
            && let Some(answer) = self.forward(O::NAME, &to_raw_value(&operation).map_err(unreadable)?).await
        {
            return serde_json::from_str(answer?.get()).map_err(unreadable);
        }
        self.here()?.perform(operation).await
    }

    pub async fn call_by_name(&self, entry: &Entry, params: &RawValue) -> Result<Box<RawValue>> {
        if self.may_forward(entry.audience)
            && let Some(answer) = self.forward(entry.name, params).await
        {
            return answer;
        }
        (entry.perform)(&self.here()?, params).await
    }

    fn may_forward(&self, audience: Audience) -> bool {
        let is_resident = self.host.get().is_some_and(|host| host.options.get().is_some());
        audience == Audience::Agents && !is_resident && (self.socket.is_some() || socket_of(&self.dir).exists())
    }

    /// `None` if the request reached no host, and this process may do the work.
    async fn forward(&self, method: &str, params: &RawValue) -> Option<Result<Box<RawValue>>> {
        let remote = self.remote.get_or_init(|| Remote::new(self.socket.as_ref().unwrap_or(&socket_of(&self.dir))));
        match remote.call(method, params, &self.interrupted, &CancellationToken::new()).await {
            Err(error) if self.socket.is_some() => Some(Err(error)),
            Err(error) if error.code == NO_HOST => None,
            Err(error) if error.code == LOST => Some(self.sent_before_loss(method, params).await.ok_or(error)),
            answer => Some(answer),
        }
    }

    /// The effect as the ledger has it, if the host that died had got as far as its lease.
    async fn sent_before_loss(&self, method: &str, params: &RawValue) -> Option<Box<RawValue>> {
        let call = self.here().ok()?;
        let ledger = &call.host.ledger;
        let id = match method {
            Commit::NAME => serde_json::from_str::<Commit>(params.get()).ok()?.id,
            Run::NAME => {
                let spec = serde_json::from_str::<Run>(params.get()).ok()?.submission(&call).ok()?.spec;
                (ledger.spec(&spec.id).ok()? == spec).then_some(spec.id)?
            }
            _ => return None,
        };
        ledger.claim(&id, &call.cancel).await.ok()?;
        let effect = call.perform(Show { id }).await.ok()?;
        to_raw_value(&effect).ok().filter(|_| effect.outcome.is_some_and(|outcome| outcome.follows_a_lease()))
    }

    /// A call on this process's own host. All of a command's calls count as one client's.
    pub fn here(&self) -> Result<Call> {
        let host = self.host()?;
        Ok(self.call.get_or_init(|| self.call_from("cli", host)).clone())
    }

    fn call_from(&self, door: &str, host: &Arc<Host>) -> Call {
        Call::new(host.clone(), caller(door, nix::unistd::getuid().as_raw()), &self.interrupted)
    }

    /// Makes this process a host of the folder until the command returns. A signal fires the call's `cancel`.
    pub async fn reside(&self, door: &str, options: Options) -> Result<Call> {
        self.catch_interrupts();
        let resident = Resident::start(self.call_from(door, self.host()?), options).await?;
        *self.resident.lock().await = Some(resident);
        Ok(self.call_from(door, self.host()?))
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
        if let Some(resident) = self.resident.lock().await.take() {
            resident.close().await;
        }
        if let Some(host) = self.host.get() {
            host.close().await;
        }
    }
}
