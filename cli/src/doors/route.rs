//! Where one client's requests go, whichever protocol it speaks, and how many it may have open.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use sendonce_core::{Error, Result};
use serde_json::value::RawValue;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::remote::Remote;
use crate::host::Call;
use crate::ops::table::Entry;

/// Further requests wait their turn, and can be cancelled meanwhile.
const MAX_RUNNING: usize = 256;
/// Open requests are counted in these, so one limit bounds both their number and their size.
const UNIT: usize = 16 << 10;
const MAX_UNITS: usize = 16_384;
/// How long work goes on for a client that has gone, and then how long it has to end once cancelled.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Route {
    /// Cancels all of the client's requests.
    pub stop: CancellationToken,
    /// Fires when the client will ask no more.
    pub gone: CancellationToken,
    to: Destination,
    running: Arc<Semaphore>,
    room: Arc<Semaphore>,
}

#[derive(Clone)]
enum Destination {
    Here(Call),
    There(Arc<Remote>),
}

impl Route {
    pub fn here(call: Call) -> Self {
        Self::new(call.cancel.clone(), call.connection.gone.clone(), Destination::Here(call))
    }

    pub fn there(remote: Remote, stop: CancellationToken) -> Self {
        Self::new(stop, CancellationToken::new(), Destination::There(remote.into()))
    }

    fn new(stop: CancellationToken, gone: CancellationToken, to: Destination) -> Self {
        Self { stop, gone, to, running: Semaphore::new(MAX_RUNNING).into(), room: Semaphore::new(MAX_UNITS).into() }
    }

    /// Makes room for a request of that many bytes, for as long as the permit is held.
    pub fn admit(&self, size: usize) -> Result<OwnedSemaphorePermit> {
        let units = u32::try_from(size.div_ceil(UNIT)).unwrap_or(u32::MAX);
        self.room.clone().try_acquire_many_owned(units).map_err(|_| {
            let message =
                format!("{MAX_UNITS} requests, or {} MiB of them, are open already", (MAX_UNITS * UNIT) >> 20);
            Error::new("too_busy", message, "Wait for some answers, then send it again.").retryable()
        })
    }

    /// After `cancel` it still waits, because only the operation knows what has left.
    pub async fn call(&self, method: &str, params: &RawValue, cancel: &CancellationToken) -> Result<Box<RawValue>> {
        let Some(_turn) = cancel.run_until_cancelled(self.running.acquire()).await else {
            return Err(Error::new("cancelled", "it was cancelled before it began", "Send it again.").retryable());
        };
        match &self.to {
            Destination::There(remote) => remote.call(method, params, cancel, &self.gone).await,
            Destination::Here(call) => {
                let call = Call { cancel: cancel.clone(), ..call.clone() };
                let work = (Entry::offered(method, &call)?.perform)(&call, params);
                AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| {
                    let hint = "Report this. `effect.show` tells whether an effect was sent.";
                    Err(Error::new("internal", format!("{method} failed on a fault in sendonce"), hint))
                })
            }
        }
    }

    /// Does the work to its end, and fires `cancel` if `event` comes first.
    pub async fn cancel_on<T>(event: impl Future, cancel: &CancellationToken, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        tokio::select! {
            biased;
            _ = event => cancel.cancel(),
            done = &mut work => return done,
        }
        work.await
    }

    /// Returns when no request is open.
    pub async fn idle(&self) {
        let _ = self.room.acquire_many(MAX_UNITS as u32).await;
    }

    /// The client will ask no more.
    pub fn leave(&self) {
        self.gone.cancel();
    }

    /// Waits for a conversation to end, but not for ever once its client has gone.
    pub async fn see_out<T>(&self, conversation: impl Future<Output = T>) -> Option<T> {
        let limit = async {
            let abandoned = async {
                self.gone.cancelled().await;
                tokio::time::sleep(PATIENCE).await;
            };
            self.stop.run_until_cancelled(abandoned).await;
            self.stop.cancel();
            tokio::time::sleep(PATIENCE).await;
        };
        let _gone = self.gone.clone().drop_guard();
        tokio::select! {
            ended = conversation => Some(ended),
            () = limit => None,
        }
    }
}
