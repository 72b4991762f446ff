//! A ledger with its actuators: what every operation works on.

use std::path::Path;
use std::sync::Arc;

use sendonce_actuators::web::Web;
use sendonce_core::Result;
use sendonce_core::spec::Spec;
use sendonce_ledger::{Actuator, Ledger};
use tokio_util::sync::CancellationToken;

use crate::ops::Operation;
use crate::ops::app::Apps;
use crate::ops::desktop::Desktop;
use crate::ops::machine::Machine;
use crate::ops::surface::Surfaces;
use crate::ops::world::Worlds;

pub struct Host {
    pub ledger: Ledger,
    pub web: Web,
    pub surfaces: Surfaces,
    pub machine: Machine,
    pub worlds: Worlds,
    pub desktop: Desktop,
    pub apps: Apps,
}

impl Host {
    pub fn open(dir: &Path) -> Result<Arc<Self>> {
        let (web, surfaces, machine, worlds, desktop, apps) = Default::default();
        Ok(Self { ledger: Ledger::open(dir)?, web, surfaces, machine, worlds, desktop, apps }.into())
    }

    /// What runs this effect's steps.
    pub fn actuator(self: &Arc<Self>, spec: &Spec) -> Box<dyn Actuator> {
        let other = self
            .surfaces
            .actuator(self, spec)
            .or_else(|| self.apps.actuator(self, spec))
            .or_else(|| self.desktop.actuator(self, spec));
        self.machine.around(self, other.unwrap_or_else(|| Box::new(self.web.clone())))
    }

    pub async fn close(&self) {
        tokio::join!(
            self.surfaces.close(),
            self.machine.close(),
            self.worlds.close(),
            self.desktop.close(),
            self.apps.close()
        );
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
}

impl Call {
    /// No answer, not even an error, is given before what it rests on is on disk.
    pub async fn perform<O: Operation>(&self, operation: O) -> Result<O::Output> {
        let result = operation.perform(self).await;
        self.host.ledger.durable().await?;
        result
    }
}

/// Such as `cli:ana`.
pub fn caller(door: &str, uid: u32) -> String {
    let user = nix::unistd::User::from_uid(uid.into()).ok().flatten();
    format!("{door}:{}", user.map_or_else(|| uid.to_string(), |user| user.name))
}
