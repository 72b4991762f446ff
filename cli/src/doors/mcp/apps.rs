//! A tool for each export of each app. The client is told when they change.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::CallToolResult;
use sendonce_apps::EVALUATE;
use sendonce_core::Result;
use sendonce_ledger::EffectView;
use serde_json::value::{RawValue, to_raw_value};

use super::answer;
use super::tools::{Tool, Work};
use crate::doors::route::Route;
use crate::doors::wire::no_params;
use crate::ops::Operation;
use crate::ops::app::{AppListing, AppView, CallApp, ExportView, ListApps, MCP};

/// The most that strict clients take. An export with a longer name is reached through `app.call`.
const LONGEST_NAME: usize = 64;
/// Another process may change the apps, so they are looked at again this often.
const WATCH_EVERY: Duration = Duration::from_secs(1);

pub struct Exports {
    route: Route,
    latest: Mutex<Arc<Offer>>,
    /// The apps that the client knows of, by digest.
    listed: Mutex<Option<Vec<String>>>,
}

#[derive(Default)]
pub struct Offer {
    digests: Vec<String>,
    pub tools: Vec<Tool>,
}

impl Exports {
    pub fn new(route: Route) -> Arc<Self> {
        Self { route, latest: Mutex::default(), listed: Mutex::default() }.into()
    }

    /// A host that cannot be reached yet has no exports, and calling a built-in tool says what is wrong.
    pub async fn list(&self) -> Arc<Offer> {
        let offer = self.read().await.unwrap_or_default();
        *self.listed.lock() = Some(offer.digests.clone());
        offer
    }

    /// Where to look for a tool. One that is known already is not read again, as `app.call` checks it anyway.
    pub async fn with(&self, name: &str) -> Result<Arc<Offer>> {
        let latest = self.latest.lock().clone();
        let is_known = !name.contains("__") || latest.tools.iter().any(|tool| tool.definition.name == name);
        if is_known { Ok(latest) } else { self.read().await }
    }

    /// Calls `tell` whenever the client's list falls behind, until the client has gone.
    pub async fn watch<F: Future>(&self, tell: impl Fn() -> F) {
        let watching = async {
            let mut told = None;
            loop {
                if let Ok(Offer { digests, .. }) = self.read().await.as_deref() {
                    let is_behind = self.listed.lock().get_or_insert_with(|| digests.clone()) != digests;
                    let was_told = std::mem::replace(&mut told, is_behind.then(|| digests.clone())) == told;
                    if is_behind && !was_told {
                        tell().await;
                    }
                }
                tokio::time::sleep(WATCH_EVERY).await;
            }
        };
        self.route.gone.run_until_cancelled(watching).await;
    }

    async fn read(&self) -> Result<Arc<Offer>> {
        let listing = self.route.call(ListApps::NAME, no_params(), &self.route.stop).await?;
        let apps = serde_json::from_str(listing.get()).map_or_else(|_| Vec::new(), |it: AppListing| it.apps);
        let mut exports: Vec<_> = apps.iter().flat_map(|app| app.exports.iter().map(move |it| (app, it))).collect();
        exports.retain(|(app, export)| !(app.governs && export.name == EVALUATE));
        // A dot becomes an underscore, and the export that is spelled so keeps the name.
        exports.sort_by_key(|(_, export)| export.name.contains('.'));
        let mut names = HashSet::new();
        let fits =
            |tool: &Tool| tool.definition.name.len() <= LONGEST_NAME && names.insert(tool.definition.name.clone());
        let tools = exports.into_iter().map(|(app, export)| tool(app, export)).filter(fits).collect();
        let offer = Arc::new(Offer { digests: apps.into_iter().map(|app| app.digest).collect(), tools });
        self.latest.lock().clone_from(&offer);
        Ok(offer)
    }
}

/// No app's name has an underscore, so these names meet neither each other's nor the built-in ones.
fn tool(app: &AppView, export: &ExportView) -> Tool {
    let (name, own) = (app.name.clone(), export.name.clone());
    let about = format!("{} (An export of the app {name}. A call may wait for an approver.)", export.description);
    let work = move |arguments: &RawValue| {
        let (app, export, input) = (name.clone(), own.clone(), Some(arguments.to_owned()));
        let call = CallApp { app, export, input, id: None, purpose: String::new(), wait_ms: 0 };
        Ok(Work::Perform { method: CallApp::NAME.into(), params: to_raw_value(&call).expect("its parts are JSON") })
    };
    let tool =
        Tool::with_schema(&format!("{}__{}", app.name, export.name), about.trim().into(), export.input.clone(), work);
    Tool { present: if app.runtime == MCP { passed_on } else { flagged }, ..tool }
}

/// The effect, marked as an error unless the call worked or waits.
fn flagged(method: &str, effect: &RawValue) -> CallToolResult {
    let mut result = answer::result(method, effect);
    result.is_error = Some(serde_json::from_str(effect.get()).is_ok_and(|it: EffectView| it.error.is_some()));
    result
}

/// A wrapped server's answer as it gave it, pictures and all.
fn passed_on(method: &str, effect: &RawValue) -> CallToolResult {
    let result = serde_json::from_str(effect.get()).ok().and_then(|it: EffectView| it.result);
    let theirs = result.and_then(|json| serde_json::from_str::<CallToolResult>(json.get()).ok());
    let mut ours = flagged(method, effect);
    if let Some(CallToolResult { content, structured_content, .. }) = theirs {
        (ours.content, ours.structured_content) = (content, structured_content);
    }
    ours
}
