//! A ledger with its actuators: what every operation works on.

use std::path::Path;
use std::sync::Arc;

use sendonce_actuators::web::Web;
use sendonce_core::Result;
use sendonce_ledger::Ledger;
use tokio_util::sync::CancellationToken;

use crate::ops::Operation;

pub struct Host {
    pub ledger: Ledger,
    pub web: Web,
}

impl Host {
    pub fn open(dir: &Path) -> Result<Arc<Self>> {
        Ok(Self { ledger: Ledger::open(dir)?, web: Web::default() }.into())
    }

    pub async fn close(&self) {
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
