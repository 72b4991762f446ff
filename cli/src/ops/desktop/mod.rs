//! `desktop.*`: other apps' windows, read through accessibility and driven under a lease.

mod actuator;
mod look;
mod remote;
mod run;
mod stepwise;
mod window;

use std::sync::Arc;

use sendonce_core::capability::Capability;
use sendonce_core::policy::Decision;
use sendonce_core::spec::Spec;
use sendonce_core::step::Step;
use sendonce_core::{Error, Result, text};
use sendonce_desktop::{Desk, Terms};
use sendonce_ledger::Actuator;
use tokio_util::sync::CancellationToken;

pub use self::look::{Find, Procedures, Tree};
pub use self::remote::Remote;
pub use self::run::{Ran, Revoke, Run, USER_ACTION};
use self::stepwise::{Begin, End, Next};
pub use self::window::open_window;
use crate::host::Host;

super::entries!(Tree, Find, Procedures, Run, Revoke, Begin, Next, End, Remote);

/// It keeps nothing between calls: apps come and go, and each call finds them anew.
#[derive(Default)]
pub struct Desktop;

impl Desktop {
    /// The actuator for an effect on the desktop.
    pub fn actuator(&self, host: &Arc<Host>, spec: &Spec) -> Option<Box<dyn Actuator>> {
        spec.steps.iter().any(Step::is_on_the_desktop).then(|| Box::new(actuator::OnDesktop(host.clone())) as _)
    }

    pub async fn close(&self) {}
}

/// Work on the desktop blocks, so it has a thread of its own.
async fn at_the_desk<T: Send + 'static>(work: impl FnOnce(&mut Desk) -> Result<T> + Send + 'static) -> Result<T> {
    let ended = tokio::task::spawn_blocking(|| work(&mut Desk::open())).await;
    ended.map_err(|why| Error::new("internal", format!("work on the desktop stopped: {why}"), "Report this."))?
}

pub fn terms(host: &Host, cancel: &CancellationToken) -> Result<Terms> {
    let (shared, cancel) = (host.ledger.shared()?, cancel.clone());
    let secrets = host.web.means(&shared)?.secrets;
    Ok(Terms {
        policy: shared.policy.clone(),
        redact: Box::new(move |text| secrets.redact(text)),
        is_cancelled: Box::new(move || cancel.is_cancelled()),
        ledger: host.ledger.dir().into(),
    })
}

/// What is read outside an effect has no approver, so it takes a rule that needs none.
fn may_read(ruling: sendonce_core::policy::Ruling) -> Result<()> {
    match (ruling.decision, &ruling.rule) {
        (Decision::Read | Decision::Allow, _) => Ok(()),
        (_, Some(_)) => Err(ruling.denial()),
        (_, None) => {
            let rule = format!("read {}", ruling.capability);
            let hint = format!("To permit it: sendonce policy add --rule {} --key PRIVATE_KEY", text::shell(&rule));
            Err(Error::new("policy_denied", format!("no rule lets {} pass", ruling.capability), hint))
        }
    }
}

fn may_read_app(terms: &Terms, app: &str) -> Result<()> {
    may_read(terms.policy.rule_on(Capability::new("desktop", "read", app)?, false))
}

/// An app's tree as an agent may see it.
async fn permitted_tree(terms: Terms, app: Option<String>) -> Result<sendonce_desktop::Tree> {
    at_the_desk(move |desk| {
        let mut tree = desk.tree(app.as_deref(), |name| may_read_app(&terms, name))?;
        tree.redact(&terms.redact);
        Ok(tree)
    })
    .await
}
