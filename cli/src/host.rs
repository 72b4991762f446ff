//! A ledger with its actuators: what every operation works on.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use sendonce_actuators::web::Web;
use sendonce_core::spec::{Files, Spec};
use sendonce_core::{Error, Result};
use sendonce_ledger::{Actuator, Ledger, is_in_postgres, is_ledger};
use tokio_util::sync::CancellationToken;

use crate::doors::resident::Options;
use crate::doors::uploads;
use crate::metrics::Metrics;
use crate::ops::Operation;
use crate::ops::app::Apps;
use crate::ops::desktop::Desktop;
use crate::ops::effect::decode_files;
use crate::ops::machine::Machine;
use crate::ops::surface::Surfaces;

pub struct Host {
    pub ledger: Ledger,
    pub web: Web,
    pub surfaces: Surfaces,
    pub machine: Machine,
    pub desktop: Desktop,
    pub apps: Apps,
    /// Set by a long-running command.
    pub options: OnceLock<Options>,
    pub metrics: OnceLock<Arc<Metrics>>,
}

impl Host {
    pub fn open(dir: &Path) -> Result<Arc<Self>> {
        if std::env::var_os("SENDONCE_STORE").is_some() && is_ledger(dir) && !is_in_postgres(dir) {
            let message = format!("SENDONCE_STORE is set, but the ledger in {} is in a file of its own", dir.display());
            let hint =
                "To join a ledger in PostgreSQL, copy the folder of one of its hosts. Otherwise unset the variable.";
            return Err(Error::new("bad_store", message, hint));
        }
        let (web, surfaces, machine, desktop, apps, options, metrics) = Default::default();
        Ok(Self { ledger: Ledger::open(dir)?, web, surfaces, machine, desktop, apps, options, metrics }.into())
    }

    /// How long to keep what belongs to a client that has gone.
    pub fn grace(&self) -> Duration {
        self.options.get().map_or(Duration::ZERO, |options| options.grace)
    }

    /// What runs this effect's steps.
    pub fn actuator(self: &Arc<Self>, spec: &Spec) -> Box<dyn Actuator> {
        self.actuator_with(spec, Box::new(self.web.clone()))
    }

    /// The same, with `web` for pages and `http` steps.
    pub fn actuator_with(self: &Arc<Self>, spec: &Spec, web: Box<dyn Actuator>) -> Box<dyn Actuator> {
        let other = self
            .surfaces
            .actuator(self, spec)
            .or_else(|| self.apps.actuator(self, spec))
            .or_else(|| self.desktop.actuator(self, spec));
        self.machine.around(self, other.unwrap_or(web))
    }

    pub async fn close(&self) {
        tokio::join!(self.surfaces.close(), self.machine.close(), self.desktop.close(), self.apps.close());
        self.web.close().await;
    }
}

/// One caller's request to a host.
#[derive(Clone)]
pub struct Call {
    pub host: Arc<Host>,
    /// The door and the user, as the ledger records who asked.
    pub caller: String,
    pub cancel: CancellationToken,
    pub connection: Connection,
    /// Whether the client may hand in an approver's signatures, beside what agents may do.
    pub takes_approvals: bool,
}

/// The client that a call came from.
#[derive(Clone)]
pub struct Connection {
    /// Fires when the client will ask no more. Its open requests are still answered.
    pub gone: CancellationToken,
}

impl Call {
    /// The first call of a new client. Cancelling it leaves `stop` alone.
    pub fn new(host: Arc<Host>, caller: String, stop: &CancellationToken) -> Self {
        let connection = Connection { gone: CancellationToken::new() };
        Self { host, caller, cancel: stop.child_token(), connection, takes_approvals: false }
    }

    /// The files for `upload` steps: those given in base64, and other `names` from the operator's `--uploads` folder.
    pub fn files<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        given: &BTreeMap<String, String>,
    ) -> Result<Files> {
        let mut files = decode_files(given)?;
        if let Some(folder) = self.host.options.get().and_then(|options| options.uploads.as_deref()) {
            uploads::add(folder, names, &mut files)?;
        }
        Ok(files)
    }

    /// No answer, not even an error, is given before what it rests on is on disk.
    pub async fn perform<O: Operation>(&self, operation: O) -> Result<O::Output> {
        let began = Instant::now();
        let result = operation.perform(self).await;
        let done = Instant::now();
        let result = self.host.ledger.durable().await.and(result);
        if let Some(metrics) = self.host.metrics.get() {
            metrics.observe(O::NAME, began.elapsed(), done.elapsed(), result.as_ref().err());
        }
        result
    }
}

/// Such as `cli:ana`.
pub fn caller(door: &str, uid: u32) -> String {
    let user = nix::unistd::User::from_uid(uid.into()).ok().flatten();
    format!("{door}:{}", user.map_or_else(|| uid.to_string(), |user| user.name))
}
