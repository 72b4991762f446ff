//! A procedure that a server holds, and sends over a WebSocket a step at a time.

use std::collections::HashMap;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use http::header::AUTHORIZATION;
use http::{HeaderMap, Method};
use schemars::JsonSchema;
use sendonce_actuators::upstream::{Message, Outgoing, Socket};
use sendonce_core::capability::{Capability, parse_url};
use sendonce_core::id::EffectId;
use sendonce_core::outcome::Outcome;
use sendonce_core::policy::Decision;
use sendonce_core::{Error, Result, text};
use sendonce_ledger::{cancelled, random};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::Ran;
use super::stepwise::{Begin, End, Next};
use crate::host::Call;
use crate::ops::operation;

const LARGEST_MESSAGE: usize = 1 << 20;
/// How long the server may take to send its next step. Pings do not count.
const PATIENCE: Duration = Duration::from_secs(30);
const MOST_MESSAGES: usize = 20_000;

/// Runs a desktop procedure that a server holds. Each step that it asks for passes the policy here.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remote {
    /// A ws or wss URL.
    pub server: String,
    pub procedure: String,
    #[serde(default)]
    pub params: Map<String, Value>,
    /// The name of the secret that holds the server's key.
    pub secret: Option<String>,
    /// With one, it runs once however often it is asked for.
    pub id: Option<EffectId>,
    /// How long each step waits for an approver.
    #[serde(default)]
    pub wait_ms: u64,
}

#[derive(Deserialize)]
struct Envelope {
    r#type: String,
    #[serde(default)]
    step_id: u64,
    #[serde(default)]
    payload: Payload,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    name: String,
    args: Map<String, Value>,
    success: Option<bool>,
    result: Option<Value>,
    #[serde(alias = "message")]
    reason: String,
}

struct Link {
    socket: Socket,
    session: String,
}

fn broken(why: impl std::fmt::Display) -> Error {
    let hint = "Run it again: it goes on from where it was, and no step is repeated.";
    Error::new("remote_failed", format!("the procedure's server failed: {}", text::clip(&why.to_string())), hint)
        .retryable()
}

operation!(Remote, "desktop.remote", Agents, async |this, call| -> Ran {
    let mut link = call.cancel.run_until_cancelled(this.connect(call)).await.ok_or_else(cancelled)??;
    let hello = json!({ "procedure": this.procedure, "params": this.params });
    let run = match this.id.clone() {
        Some(id) => id,
        None => Begin { name: format!("{} {hello}", this.server) }.perform(call).await?.run,
    };
    link.send("hello", 0, hello).await?;
    let secrets = call.host.web.means(&*call.host.ledger.shared()?)?.secrets;
    let mut answers: HashMap<u64, Value> = HashMap::new();
    let mut number = 0;
    for _ in 0..MOST_MESSAGES {
        let next =
            call.cancel.run_until_cancelled(tokio::time::timeout(PATIENCE, link.receive(|text| secrets.redact(text))));
        let Envelope { r#type: kind, step_id, payload } = next.await.ok_or_else(cancelled)?.map_err(broken)??;
        match kind.as_str() {
            "done" | "error" => return Ok(finished(End { run }.perform(call).await?, kind == "done", payload)),
            "action" | "sensor" | "verify" if answers.contains_key(&step_id) => {}
            "action" | "sensor" | "verify" => {
                let answer = match this.take(&run, number + 1, &kind, payload, call).await {
                    Ok(ran) if ran.halts() => return Ok(ran),
                    Err(error) => return Err(error.at(format!("the server's step {}", number + 1))),
                    Ok(ran) => answer(ran),
                };
                answers.insert(step_id, answer);
                number += 1;
            }
            other => return Err(broken(format!("it sent a message of type {}", text::quote(other)))),
        }
        link.send("result", step_id, answers[&step_id].clone()).await?;
    }
    Err(broken(format!("it sent over {MOST_MESSAGES} messages")))
});

/// A verifier that does not hold has still answered, and the server decides what follows.
fn answer(Ran { result, error, .. }: Ran) -> Value {
    match (error, result) {
        (Some(error), None) => {
            json!({ "ok": false, "observation": {}, "error": format!("{}: {}", error.code, error.message) })
        }
        (_, result) => json!({ "ok": true, "observation": result.unwrap_or_else(|| json!({ "ok": true })) }),
    }
}

/// The server's word can take confirmation away, and never give it.
fn finished(ran: Ran, is_done: bool, Payload { success, result, reason, .. }: Payload) -> Ran {
    if ran.outcome != Some(Outcome::Confirmed) || (is_done && success != Some(false)) {
        return Ran { result, ..ran };
    }
    let error = Error::new(
        "procedure_failed",
        format!("the server says it failed: {}", text::quote(&text::clip(&reason))),
        "Look at the app.",
    );
    Ran { outcome: Some(Outcome::Contradicted), result, error: Some(error), effect: None }
}

impl Remote {
    async fn take(&self, run: &EffectId, number: usize, kind: &str, payload: Payload, call: &Call) -> Result<Ran> {
        let mut step = payload.args;
        step.retain(|key, _| !["action", "sensor", "verify"].contains(&key.as_str()));
        step.insert(kind.into(), payload.name.into());
        let purpose = format!("Step {number} of {} from {}", self.procedure, self.server);
        let next = Next { run: run.clone(), number, step: RawValue::NULL.to_owned(), purpose, wait_ms: self.wait_ms };
        // A server's text is only text: it can name no secret.
        next.take(&Value::Object(step).to_string().replace("${", "${$}{"), call).await
    }

    async fn connect(&self, call: &Call) -> Result<Link> {
        let base = self.server.trim_end_matches('/').trim_end_matches("/ws");
        let url =
            parse_url(&format!("{}/ws", base.strip_prefix("http").map_or(base.into(), |rest| format!("ws{rest}"))))?;
        let shared = call.host.ledger.shared()?;
        let ruling = shared.policy.rule_on(Capability::new("ws", "send", url.as_str())?, false);
        if ruling.decision != Decision::Read {
            return Err(ruling.denial());
        }
        let (means, site) = (call.host.web.means(&shared)?, parse_url(&url.as_str().replacen("ws", "http", 1))?);
        let mut headers = HeaderMap::new();
        if let Some(name) = &self.secret {
            let bearer = format!("Bearer {}", means.secrets.value(name, &site)?);
            headers.insert(AUTHORIZATION, bearer.try_into().map_err(broken)?);
        }
        let handshake = Outgoing { method: Method::GET, url, headers, body: Default::default() };
        let (response, socket) = means.upstream.socket(handshake, ruling.reach, LARGEST_MESSAGE).await?;
        let socket = socket.ok_or_else(|| {
            let message = format!("the procedure's server answered {}", response.status());
            Error::new("remote_refused", message, "Check its URL, and the secret that holds its key.")
        })?;
        Ok(Link { socket, session: hex::encode(random::<16>()) })
    }
}

impl Link {
    async fn send(&mut self, kind: &str, step_id: u64, payload: Value) -> Result<()> {
        let envelope =
            json!({ "v": 1, "type": kind, "session_id": self.session, "step_id": step_id, "payload": payload });
        tokio::time::timeout(PATIENCE, self.socket.send(Message::text(envelope.to_string())))
            .await
            .map_err(broken)?
            .map_err(broken)
    }

    async fn receive(&mut self, redact: impl Fn(&str) -> String) -> Result<Envelope> {
        loop {
            let Message::Text(text) = self.socket.next().await.ok_or_else(|| broken("it hung up"))?.map_err(broken)?
            else {
                continue;
            };
            match serde_json::from_str::<Envelope>(&redact(&text)).map_err(broken)? {
                envelope if envelope.r#type == "ping" => self.send("pong", 0, json!({})).await?,
                envelope => return Ok(envelope),
            }
        }
    }
}
