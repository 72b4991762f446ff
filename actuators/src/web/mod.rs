//! The actuator for pages and `http` steps.
//!
//! Every request meets a [`Filter`], which passes reads and hands each write to whoever runs the steps. A rehearsal lets
//! them all drop; a commit sends the one that was signed.
//!
//! An effect's path is `rehearse` or `commit`, `session` for each step, `filter` for each request, `write` for the send,
//! and `watch` for what the page then shows.

mod approach;
mod by_hand;
mod check;
mod commit;
mod credentials;
mod early;
mod ending;
mod filter;
mod http_step;
mod pictures;
mod profile;
mod rehearse;
mod seat;
mod session;
mod shows;
mod stages;
mod watch;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use sendonce_core::Result;
use sendonce_core::rules::Shared;
use sendonce_core::step::Step;
use sendonce_ledger::{Actuator, Attempt, Ending, Job, Reading, Rehearsed};

pub use self::approach::LOGIN_FAILED;
pub(crate) use self::approach::patience;
pub(crate) use self::commit::Release;
pub use self::early::EARLY;
pub use self::ending::ending;
pub(crate) use self::ending::lost;
pub(crate) use self::ending::unmet;
pub use self::filter::Filter;
pub(crate) use self::rehearse::{CALM_AFTER_FETCH, choose, competes, follow_ups};
pub use self::session::Session;
pub use self::watch::Watch;
pub use self::write::{Sent, Write};
use crate::browser::{Browser, Options};
use crate::gate::Authority;
use crate::secrets::Secrets;
use crate::upstream::Upstream;

/// One for each process. Chromium starts when a step first needs it.
#[derive(Clone, Default)]
pub struct Web(Arc<Inner>, Variation);

/// What one caller wants done differently.
#[derive(Clone, Default)]
pub struct Variation {
    pub options: Options,
    pub witness: Option<Arc<dyn Witness>>,
}

/// Sees each run of steps, for a recording.
pub trait Witness: Send + Sync {
    /// Called before each step, and with no step when a commit has its outcome. No write is held at those times.
    fn see<'a>(&'a self, session: &'a Session, next: Option<&'a Step>) -> BoxFuture<'a, ()>;
}

#[derive(Default)]
struct Inner {
    chromium: tokio::sync::Mutex<Option<Arc<Chromium>>>,
    means: Mutex<Option<(u32, Means)>>,
    credentials: Mutex<HashMap<String, Secrets>>,
}

struct Chromium {
    browser: Browser,
    authority: Arc<Authority>,
    spares: Mutex<Vec<seat::Spare>>,
}

/// What one version of the policy gives requests to work with.
#[derive(Clone)]
pub struct Means {
    pub secrets: Arc<Secrets>,
    pub upstream: Upstream,
}

impl Web {
    /// The same Chromium, used another way.
    pub fn with(&self, variation: Variation) -> Self {
        Self(self.0.clone(), variation)
    }

    fn unwitnessed(&self) -> Self {
        self.with(Variation { witness: None, ..self.1.clone() })
    }

    pub fn means(&self, shared: &Shared) -> Result<Means> {
        let mut cached = self.0.means.lock();
        if let Some((_, means)) = cached.as_ref().filter(|(version, _)| *version == shared.version) {
            return Ok(means.clone());
        }
        let named = shared.policy.secrets.iter();
        let secrets = named.map(|(name, to)| (name.clone(), to.iter().cloned().collect(), std::env::var(name).ok()));
        let means =
            Means { secrets: Secrets::new(secrets).into(), upstream: Upstream::new(&shared.policy.certificates)? };
        Ok(cached.insert((shared.version, means)).1.clone())
    }

    async fn chromium(&self) -> Result<Arc<Chromium>> {
        let mut running = self.0.chromium.lock().await;
        if let Some(chromium) = running.as_ref().filter(|chromium| chromium.browser.is_alive()) {
            return Ok(chromium.clone());
        }
        tracing::info!("Starting Chromium");
        let authority = Arc::new(Authority::ephemeral()?);
        let browser = Browser::launch(&authority.spki()).await?;
        Ok(running.insert(Chromium { browser, authority, spares: Mutex::default() }.into()).clone())
    }

    /// Ends Chromium, if it was started.
    pub async fn close(&self) {
        if let Some(chromium) = self.0.chromium.lock().await.take() {
            chromium.browser.close().await;
        }
    }
}

impl Actuator for Web {
    fn rehearse<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Rehearsed, Ending>> {
        rehearse::rehearse(self, job).boxed()
    }

    fn commit<'a>(&'a self, job: &'a Job, attempt: &'a Attempt) -> BoxFuture<'a, Ending> {
        commit::commit(self, job, attempt).boxed()
    }

    fn check<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Option<Reading>> {
        check::afterwards(self, job).boxed()
    }
}
