//! Governors are asked just before a call's lease. They can stop what policy lets through, and nothing more.

use std::sync::Arc;
use std::time::Duration;

use sendonce_core::app::Version;
use sendonce_core::{Error, Result, text};
use serde::Deserialize;
use serde_json::json;

use crate::Fleet;
use crate::call::Call;
use crate::process::HOST;

pub const EVALUATE: &str = "evaluate_action";
pub const DENIED: &str = "governor_denied";
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Verdict {
    allowed: bool,
    reason: Option<String>,
}

impl Fleet {
    pub(crate) async fn govern(&self, call: &Call) -> Result<()> {
        let (registry, Call { app, export, input, caller, .. }) = (self.registry()?, call);
        for governor in registry.apps.values().filter(|it| it.governs && it.name != app.name && !app.exempt) {
            let (name, export, caller) = (json!(app.name), json!(export), json!(caller.as_deref().unwrap_or(HOST)));
            let action = format!(r#"{{"app":{name},"export":{export},"input":{input},"caller":{caller}}}"#);
            let (why, hint) = match self.verdict(governor, &action).await {
                Ok(Verdict { allowed: true, .. }) => continue,
                Ok(Verdict { reason, .. }) => (
                    format!("refused it: {}", text::quote(&text::clip(&reason.unwrap_or_default()))),
                    "Change the call.",
                ),
                Err(why) => (format!("gave no verdict: {why}"), "Run it again, or have the governor repaired."),
            };
            return Err(Error::new(DENIED, format!("the governor {} {why}", governor.name), hint));
        }
        Ok(())
    }

    async fn verdict(&self, governor: &Arc<Version>, action: &str) -> Result<Verdict, String> {
        let turn = self.turn(governor).await.map_err(|error| error.message)?;
        let Ok(answer) = tokio::time::timeout(PATIENCE, turn.process.invoke(EVALUATE, action, None)).await else {
            let why = "it did not answer within 5 seconds";
            turn.process.kill(why);
            return Err(why.into());
        };
        let result = answer?.map_err(|error| format!("it raised {}", text::quote(&text::clip(&error))))?;
        // A list would be read as the fields in order.
        let verdict = serde_json::from_str(&result).ok().filter(|_| result.starts_with('{'));
        verdict.ok_or_else(|| "its answer has no `allowed` that is true or false".into())
    }
}
