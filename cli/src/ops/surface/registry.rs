//! The open surfaces: whose each is, and when it ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use parking_lot::Mutex;
use sendonce_actuators::live::{Holds, Page};
use sendonce_core::spec::Spec;
use sendonce_core::{Error, Result, text};
use sendonce_ledger::{Actuator, random};

use super::news::Backlog;
use super::seam::{Surface, unsuitable};
use super::seen::Seen;
use crate::host::{Call, Connection, Host};

const MOST_OPEN: usize = 32;
const IDLE_TIME: Duration = Duration::from_secs(30 * 60);
/// While it holds a write, it waits for a person.
const HOLDING_TIME: Duration = Duration::from_secs(24 * 3600);
const SWEEP: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Surfaces {
    pub holds: Holds,
    open: Mutex<BTreeMap<String, Arc<Open>>>,
}

pub struct Open {
    pub id: String,
    pub surface: Arc<dyn Surface>,
    pub seen: Mutex<Seen>,
    pub backlog: Mutex<Backlog>,
    caller: String,
    task: Option<String>,
    owner: Mutex<Owner>,
}

/// The client that used a surface last.
struct Owner {
    connection: Connection,
    used: Instant,
}

impl Surfaces {
    /// The actuator for an effect whose write is held, or was.
    pub fn actuator(&self, _host: &Arc<Host>, spec: &Spec) -> Option<Box<dyn Actuator>> {
        (spec.held_by.is_some() || self.holds.has(&spec.id)).then(|| Box::new(self.holds.clone()) as _)
    }

    /// Gives the surface an id that nobody can guess. One that does not fit is closed.
    pub async fn add(&self, call: &Call, surface: Arc<dyn Surface>, task: Option<String>) -> Result<Arc<Open>> {
        let open = Arc::new(Open {
            id: format!("s-{}", hex::encode(random::<8>())),
            surface,
            seen: Mutex::default(),
            backlog: Mutex::default(),
            caller: call.caller.clone(),
            task,
            owner: Owner { connection: call.connection.clone(), used: Instant::now() }.into(),
        });
        let fits = {
            let mut all = self.open.lock();
            all.len() < MOST_OPEN && all.insert(open.id.clone(), open.clone()).is_none()
        };
        if !fits {
            open.surface.close().await;
            let (message, hint) = (format!("{MOST_OPEN} surfaces are open"), "Close one with `surface.close`.");
            return Err(Error::new("too_many_surfaces", message, hint).retryable());
        }
        tokio::spawn(close_when_abandoned(call.host.clone(), open.id.clone()));
        Ok(open)
    }

    /// Makes the caller its owner, which is all that coming back to it takes.
    pub fn get(&self, call: &Call, id: &str) -> Result<Arc<Open>> {
        let all = self.open.lock();
        let Some(open) = all.get(id) else {
            let hint =
                "It was closed, left too long, or its host ended. Open the page again, on a running `serve` or `mcp`.";
            return Err(Error::new(
                "unknown_surface",
                format!("no surface {} is open", text::quote(&text::clip(id))),
                hint,
            ));
        };
        *open.owner.lock() = Owner { connection: call.connection.clone(), used: Instant::now() };
        Ok(open.clone())
    }

    pub fn page(&self, call: &Call, id: &str) -> Result<Arc<Page>> {
        self.get(call, id)?.surface.page().cloned().ok_or_else(|| unsuitable("page"))
    }

    /// Closes the surfaces that this caller opened for a task.
    pub async fn close_task(&self, call: &Call, task: &str) -> Vec<String> {
        self.close_each(|open| open.caller == call.caller && open.task.as_deref() == Some(task)).await
    }

    pub async fn close_each(&self, doomed: impl Fn(&Open) -> bool) -> Vec<String> {
        let mut closing = Vec::new();
        self.open.lock().retain(|_, open| {
            let goes = doomed(open);
            closing.extend(goes.then(|| open.clone()));
            !goes
        });
        join_all(closing.iter().map(|open| open.surface.close())).await;
        closing.iter().map(|open| open.id.clone()).collect()
    }

    pub async fn close(&self) {
        self.close_each(|_| true).await;
    }
}

async fn close_when_abandoned(host: Arc<Host>, id: String) {
    let mut attended = Instant::now();
    loop {
        tokio::time::sleep(SWEEP).await;
        let Some(open) = host.surfaces.open.lock().get(&id).cloned() else { return };
        let is_holding = open.surface.page().is_some_and(|page| !page.held().is_empty());
        let is_abandoned = {
            let mut owner = open.owner.lock();
            // Beside the registry and this function, only a call that is under way has it.
            if Arc::strong_count(&open) > 2 {
                owner.used = Instant::now();
            }
            attended = if owner.connection.gone.is_cancelled() { attended.max(owner.used) } else { Instant::now() };
            attended.elapsed() > host.grace() + SWEEP
                || owner.used.elapsed() > if is_holding { HOLDING_TIME } else { IDLE_TIME }
        };
        if is_abandoned {
            host.surfaces.close_each(|open| open.id == id).await;
        }
    }
}
