//! The apps that this process runs: started when they are needed, and again after they die.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use sendonce_actuators::live::Holds;
use sendonce_actuators::web::Web;
use sendonce_core::app::{Registry, Runtime, Version};
use sendonce_core::id::RecordId;
use sendonce_core::policy::Policy;
use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;
use tokio::sync::{OwnedSemaphorePermit, RwLock, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::bus::Bus;
use crate::cell;
use crate::network::Access;
use crate::process::Process;
use crate::registry::{self, code_of};

const WATCH_EVERY: Duration = Duration::from_millis(200);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A call waits out a pause this short, and is not sent during a longer one.
const SHORT_PAUSE: Duration = Duration::from_secs(2);
/// How long a call waits for the other apps to be listening on the bus.
const WAKING_TIME: Duration = Duration::from_secs(15);
const CLOSING_TIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Fleet(Arc<Inner>);

pub struct Inner {
    pub(crate) ledger: Ledger,
    pub(crate) web: Web,
    pub(crate) holds: Holds,
    /// Whether the host outlives one call, so that apps are worth keeping up.
    is_resident: bool,
    pub(crate) echo: AtomicBool,
    pub(crate) bus: Bus,
    registry: Mutex<Arc<Registry>>,
    slots: Mutex<HashMap<String, Arc<Slot>>>,
    /// The registry's head when all apps were last started.
    woken: tokio::sync::Mutex<Option<RecordId>>,
    watching: Once,
    pub(crate) stop: CancellationToken,
    /// Held for reading by work that must reach the ledger before the host ends.
    pub(crate) busy: Arc<RwLock<()>>,
}

/// One version's place in the fleet.
struct Slot {
    app: Arc<Version>,
    /// Kept, since a server's covers all its schemas.
    digest: String,
    turns: Arc<Semaphore>,
    run: Arc<tokio::sync::Mutex<Run>>,
}

#[derive(Default)]
struct Run {
    /// With when it started, and the policy that its secrets and its gate come from.
    process: Option<(Arc<Process>, Instant, Policy)>,
    failures: u32,
    /// Why it is down, and when it may start again.
    down: Option<(Error, Instant)>,
}

/// A running app that is free to take a call.
pub struct Turn {
    pub process: Arc<Process>,
    pub _permit: OwnedSemaphorePermit,
}

impl Deref for Fleet {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

impl Fleet {
    pub fn new(ledger: Ledger, web: Web, holds: Holds, is_resident: bool) -> Self {
        let (echo, bus, registry, slots, woken, stop, busy) = Default::default();
        let watching = Once::new();
        Self(Inner { ledger, web, holds, is_resident, echo, bus, registry, slots, woken, watching, stop, busy }.into())
    }

    /// From now on, what apps print is shown.
    pub fn echo(&self) {
        self.echo.store(true, Ordering::Relaxed);
    }

    pub(crate) fn registry(&self) -> Result<Arc<Registry>> {
        let mut registry = self.registry.lock();
        registry::follow(&mut registry, &self.ledger).map(|()| registry.clone())
    }

    pub fn apps(&self) -> Result<Vec<Arc<Version>>> {
        Ok(self.registry()?.apps.values().cloned().collect())
    }

    /// Calls queue here, before their lease, so that one that never reached a dying app is not left in doubt.
    pub(crate) async fn turn(&self, app: &Arc<Version>) -> Result<Turn> {
        let slot = self.slot(app);
        let permit = timeout(app.timeout(), slot.turns.clone().acquire_owned()).await.ok().and_then(Result::ok);
        let busy = || Error::new("app_busy", format!("{} is busy with other calls", app.name), "Run it again.");
        let _permit = permit.ok_or_else(|| busy().retryable())?;
        Ok(Turn { process: self.running(&slot).await?, _permit })
    }

    pub(crate) fn digest(&self, app: &Arc<Version>) -> String {
        self.slot(app).digest.clone()
    }

    fn slot(&self, app: &Arc<Version>) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.get(&app.name).filter(|slot| Arc::ptr_eq(&slot.app, app)) {
            return slot.clone();
        }
        // The Python SDK reads one call at a time.
        let turns = Semaphore::new(if app.runtime == Runtime::Python { 1 } else { 16 }).into();
        let slot = Arc::new(Slot { app: app.clone(), digest: app.digest(), turns, run: Arc::default() });
        slots.insert(app.name.clone(), slot.clone());
        slot
    }

    /// A start is a task of its own, so that a caller who stops waiting does not undo it.
    async fn running(&self, slot: &Slot) -> Result<Arc<Process>> {
        let (mut run, policy) = (slot.run.clone().lock_owned().await, &self.ledger.shared()?.policy);
        let is_current = |old: &Policy| (&old.secrets, &old.certificates) == (&policy.secrets, &policy.certificates);
        match &run.process {
            Some((process, _, old)) if process.is_alive() && is_current(old) => return Ok(process.clone()),
            Some((process, since, _)) if !process.is_alive() => {
                let died =
                    Error::new("app_down", format!("{} is down: {}", slot.app.name, process.cause()), "Run it again.");
                run.failures = if since.elapsed() > LONGEST_PAUSE { 0 } else { run.failures };
                run.fail(died);
            }
            _ => run.process = None,
        }
        if let Some((error, until)) = &run.down {
            let pause = until.saturating_duration_since(Instant::now());
            if pause > SHORT_PAUSE {
                return Err(error.clone().retryable());
            }
            sleep(pause).await;
        }
        let (fleet, app, policy) = (self.clone(), slot.app.clone(), policy.clone());
        let starting = tokio::spawn(async move {
            let process = Arc::new(fleet.start(app).await.inspect_err(|error| run.fail(error.clone()))?);
            (run.process, run.down) = (Some((process.clone(), Instant::now(), policy)), None);
            Ok(process)
        });
        starting.await.unwrap_or_else(|_| Err(sendonce_ledger::cancelled()))
    }

    /// Boxed, because what it starts can call a sibling, and so come back here.
    fn start(&self, app: Arc<Version>) -> BoxFuture<'_, Result<Process>> {
        let start = async move {
            let mut cell = self.cell(&app, &code_of(&self.ledger, &app)?).await?;
            let shared = self.ledger.shared()?;
            cell.open_folders()?;
            for name in &app.secrets {
                cell.set(&[name], cell.log.secrets.value(name, &cell::home_of(name, &shared.policy)?)?);
            }
            self.open_gate(&mut cell, app.hosts.clone(), Access::All).await?;
            if !app.is_server() {
                self.bus.connect(&mut cell)?;
                self.open_siblings(&mut cell)?;
            }
            Process::start(cell).await
        };
        start.boxed()
    }

    /// In a long-running host, starts every app that could be a subscriber, and keeps them up from then on.
    pub async fn wake(&self) -> Result<()> {
        if !self.is_resident {
            return Ok(());
        }
        let (mut woken, head) = (self.woken.lock().await, self.registry()?.head);
        if *woken != head {
            let _ = timeout(WAKING_TIME, join_all(self.tend()?)).await;
            *woken = head;
        }
        self.watching.call_once(|| {
            let fleet = self.clone();
            tokio::spawn(self.stop.clone().run_until_cancelled_owned(async move {
                while fleet.tend().inspect_err(|error| tracing::warn!("apps are no longer kept up: {error}")).is_ok() {
                    sleep(WATCH_EVERY).await;
                }
            }));
        });
        Ok(())
    }

    /// Lets go of the versions that are gone, which end with their last call, and starts those that are down.
    fn tend(&self) -> Result<Vec<tokio::task::JoinHandle<()>>> {
        let registry = self.registry()?;
        self.slots.lock().retain(|name, _| registry.apps.contains_key(name));
        let slots = registry.apps.values().map(|app| self.slot(app)).filter(|slot| !slot.app.is_server());
        let keep_up = |slot: Arc<Slot>| {
            let fleet = self.clone();
            tokio::spawn(async move { drop(timeout(WAKING_TIME, fleet.running(&slot)).await) })
        };
        Ok(slots.map(keep_up).collect())
    }

    pub(crate) fn see_through<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<T> {
        let busy = self.busy.clone().try_read_owned();
        tokio::spawn(async move { (work.await, busy).0 })
    }

    /// Ends the apps, and waits until what they had under way has its outcome.
    pub async fn close(&self) {
        self.stop.cancel();
        self.slots.lock().clear();
        let _ = timeout(CLOSING_TIME, self.busy.write()).await;
        let _ = self.ledger.durable().await;
    }
}

impl Run {
    fn fail(&mut self, error: Error) {
        tracing::info!("{error}");
        let pause = FIRST_PAUSE.saturating_mul(1 << self.failures.min(16)).min(LONGEST_PAUSE);
        *self = Self { process: None, failures: self.failures + 1, down: Some((error, Instant::now() + pause)) };
    }
}
