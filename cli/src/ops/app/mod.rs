//! `app.*`: resident apps and wrapped MCP servers.

use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use sendonce_apps::{Ask, Asked, Change, Fleet, Runtime, Version};
use sendonce_core::id::EffectId;
use sendonce_core::signature::Proof;
use sendonce_core::spec::Spec;
use sendonce_core::step::Step;
use sendonce_core::text;
use sendonce_ledger::{Actuator, EffectView, cancelled};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{effect, entries, operation};
use crate::host::Host;

entries!(CallApp, ListApps, ProposeApp, ChangeApp);

#[derive(Default)]
pub struct Apps(OnceLock<Fleet>);

impl Apps {
    pub fn fleet(&self, host: &Host) -> &Fleet {
        let is_resident = host.options.get().is_some();
        self.0
            .get_or_init(|| Fleet::new(host.ledger.clone(), host.web.clone(), host.surfaces.holds.clone(), is_resident))
    }

    /// The actuator for an effect that calls an app.
    pub fn actuator(&self, host: &Arc<Host>, spec: &Spec) -> Option<Box<dyn Actuator>> {
        spec.steps.iter().any(|step| matches!(step, Step::Call(_))).then(|| Box::new(self.fleet(host).clone()) as _)
    }

    pub async fn close(&self) {
        if let Some(fleet) = self.0.get() {
            fleet.close().await;
        }
    }
}

/// Calls an export of an app, at most once. Its answer is the effect's `result`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallApp {
    pub app: String,
    pub export: String,
    #[serde(default)]
    #[schemars(with = "Option<Value>")]
    pub input: Option<Box<RawValue>>,
    /// With an id it is always safe to repeat.
    #[serde(default)]
    pub id: Option<EffectId>,
    /// What the approver reads first.
    #[serde(default)]
    pub purpose: String,
    /// How long to wait for an approver.
    #[serde(default)]
    pub wait_ms: u64,
}

operation!(CallApp, "app.call", Agents, async |this, call| -> EffectView {
    let (fleet, step) = (call.host.apps.fleet(&call.host), Ask::step(this.app, this.export, this.input.as_deref())?);
    let ask = Ask { step, id: this.id, purpose: this.purpose, asked_by: call.caller.clone() };
    match fleet.ask(ask, &call.cancel).await? {
        Asked::Read(done) => Ok(*done),
        Asked::Effect(it) => effect::run(call, &it, &*call.host.actuator(&it.spec), this.wait_ms).await,
    }
});

/// Lists the apps, with their exports.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListApps {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AppListing {
    pub apps: Vec<AppView>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AppView {
    pub name: String,
    pub version: String,
    /// `python`, `node` or `mcp`.
    pub runtime: String,
    /// Covers its code and all that it may do.
    pub digest: String,
    pub may: Vec<String>,
    /// The `resources` that it is held to.
    #[serde(default)]
    pub limits: Vec<String>,
    /// Its commands under `on_install` and `on_agent_ready`, shown when it is added.
    #[serde(default)]
    pub hooks: Vec<String>,
    /// The capabilities that it declares and does not get.
    pub not_provided: Vec<String>,
    pub exports: Vec<ExportView>,
    /// Whether it has a say on calls to other apps.
    #[serde(default)]
    pub governs: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ExportView {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub input: Map<String, Value>,
}

pub const MCP: &str = "mcp";

impl From<&Version> for AppView {
    fn from(app: &Version) -> Self {
        let runtime = match app.runtime {
            Runtime::Python => "python",
            Runtime::Node { .. } => "node",
            Runtime::Mcp { .. } => MCP,
        };
        let exports = app.exports.iter().map(|export| ExportView {
            name: export.name.clone(),
            description: export.description.clone(),
            input: serde_json::from_str(&export.schema).unwrap_or_default(),
        });
        let limits = [
            app.millicores.map(|share| format!("cpu {}", f64::from(share) / 1000.0)),
            app.memory_mb.map(|size| format!("memory_mb {size}")),
            app.pids.map(|count| format!("pids {count}")),
        ];
        let hooks = [("on_install", &app.on_install), ("on_agent_ready", &app.on_agent_ready)];
        let hooks =
            hooks.iter().flat_map(|(hook, all)| all.iter().map(move |it| format!("{hook} {}", text::quote(it))));
        Self {
            name: app.name.clone(),
            version: app.version.clone(),
            runtime: runtime.into(),
            digest: app.digest(),
            may: app.powers(),
            limits: limits.into_iter().flatten().collect(),
            hooks: hooks.collect(),
            not_provided: app.unmet.clone(),
            exports: exports.collect(),
            governs: app.governs,
        }
    }
}

operation!(ListApps, "app.list", Agents, async |_, call| -> AppListing {
    let apps = call.host.apps.fleet(&call.host).apps()?;
    // Command lines and variables are the operator's own.
    let shown = |app: &Arc<Version>| AppView { may: app.grants(), hooks: Vec::new(), ..AppView::from(&**app) };
    Ok(AppListing { apps: apps.iter().map(shown).collect() })
});

/// Gives the exact text whose signature adds or removes an app.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProposeApp {
    pub change: Change,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AppProposal {
    pub statement: String,
    /// How many approvers must sign it.
    pub needs: usize,
    /// For them to read beside it.
    #[serde(default)]
    pub warnings: Vec<String>,
}

operation!(ProposeApp, "app.statement", Operators, async |ProposeApp { change }, call| -> AppProposal {
    let proposal = call.host.apps.fleet(&call.host).propose(change).await?;
    Ok(AppProposal { statement: proposal.entry.statement, needs: proposal.needs, warnings: proposal.warnings })
});

/// Adds, replaces or removes an app. One that is given anything takes the signatures that a change of policy does.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangeApp {
    pub change: Change,
    pub proofs: Vec<Proof>,
}

operation!(ChangeApp, "app.change", Operators, async |ChangeApp { change, proofs }, call| -> AppView {
    let fleet = call.host.apps.fleet(&call.host);
    let changing = async { fleet.record(fleet.propose(change).await?, proofs).await };
    Ok(AppView::from(&*call.cancel.run_until_cancelled(changing).await.ok_or_else(cancelled)??))
});
