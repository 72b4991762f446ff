//! A tool for each export of each app. They are read from the ledger each time, as apps come and go.

use rmcp::model::CallToolResult;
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

pub async fn tools(route: &Route) -> Result<Vec<Tool>> {
    let listing = route.call(ListApps::NAME, no_params(), &route.stop).await?;
    let apps = serde_json::from_str(listing.get()).map_or_else(|_| Vec::new(), |it: AppListing| it.apps);
    let all = apps.iter().flat_map(|app| app.exports.iter().map(move |export| tool(app, export)));
    Ok(all.filter(|tool| tool.definition.name.len() <= LONGEST_NAME).collect())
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
