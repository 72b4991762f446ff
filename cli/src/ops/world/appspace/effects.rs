//! An app's effects. The caller describes them and the ledger sends them; the page only hears how they stand.

use schemars::JsonSchema;
use sendonce_core::id::EffectId;
use sendonce_core::{Error, Result, effect::Stage as State};
use sendonce_ledger::EffectView;
use serde::{Deserialize, Serialize};

use super::app::App;
use super::space::{Change, Space};
use crate::host::Call;
use crate::ops::effect::{Commit, Prepare, Rehearse, Run, Seal};
use crate::ops::operation;
use crate::ops::params::with_an_effect;
use crate::ops::world::store::Name;

with_an_effect! {
    /// Prepares and rehearses an effect, and tells the app. Nothing is sent, whatever the policy allows.
    pub struct Stage {
        pub surface: String,
        pub world: Name,
        ..effect,
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Told {
    pub effect: EffectView,
    /// Why the app could not be told. The effect stands all the same.
    pub app_error: Option<Error>,
}

operation!(Stage, "appspace.stage", Agents, async |Stage { surface, world, effect, params, files }, call| -> Told {
    let (ledger, app) = (&call.host.ledger, App::on(call, &surface).await?);
    let mut effect = Prepare(Run { effect, params, files, wait_ms: 0 }).perform(call).await?;
    // Rehearsing again would void the statement that an approver may be reading.
    if effect.state != State::WaitingApproval && !ledger.effect(&effect.id)?.may_commit() {
        effect = Rehearse { id: effect.id }.perform(call).await?;
    }
    if !Space::read(ledger, &world)?.effects(&app.identity).contains(&effect.id) {
        let staged = Change::Staged { app: app.identity.clone(), effect: effect.id.clone() };
        Space::change(ledger, &world, &staged, |_| Ok(()))?;
    }
    tell(call, &app, effect).await
});

/// Sends a staged effect once it is approved or allowed, and tells the app. Always safe to repeat.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Finalize {
    pub surface: String,
    pub world: Name,
    pub id: EffectId,
    /// How long to wait for an approver.
    #[serde(default)]
    pub wait_ms: u64,
}

operation!(Finalize, "appspace.finalize", Agents, async |Finalize { surface, world, id, wait_ms }, call| -> Told {
    let (ledger, app) = (&call.host.ledger, App::on(call, &surface).await?);
    if !Space::read(ledger, &world)?.effects(&app.identity).contains(&id) {
        return Err(Error::new(
            "not_staged",
            format!("{id} is not staged for this app"),
            "Call `appspace.stage` first.",
        ));
    }
    let mut effect = Commit { id: id.clone(), wait_ms }.perform(call).await?;
    if ledger.effect(&id)?.is_closed() {
        effect = Seal { id }.perform(call).await?;
    }
    tell(call, &app, effect).await
});

/// The page is a caller too, so it hears nothing that is not on disk.
async fn tell(call: &Call, app: &App, effect: EffectView) -> Result<Told> {
    call.host.ledger.durable().await?;
    Ok(Told { app_error: app.tell(&call.host.ledger, std::slice::from_ref(&effect.id)).await.err(), effect })
}
