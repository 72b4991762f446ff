//! Calls between apps. The host answers at each declared sibling's socket, so these are effects like any other call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sendonce_core::app::Version;
use sendonce_core::effect::Stage;
use sendonce_core::outcome::Outcome;
use sendonce_core::{Error, Result};
use sendonce_ledger::EffectView;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio_util::sync::CancellationToken;

use crate::call::as_caller;
use crate::cell::Cell;
use crate::errands::{Errands, HELD_TIME};
use crate::log::read_line;
use crate::process::LONGEST_LINE;
use crate::{Ask, Asked, Fleet};

/// How often a held call looks for an approver's decision, which another process may record.
const POLL: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
struct Line {
    id: Option<Box<RawValue>>,
    export: String,
    input: Option<Box<RawValue>>,
}

/// One app's way to one other.
#[derive(Clone)]
struct Link {
    fleet: Fleet,
    from: Arc<Version>,
    to: String,
    errands: Errands,
    stop: CancellationToken,
}

impl Fleet {
    pub(crate) fn open_siblings(&self, cell: &mut Cell) -> Result<()> {
        let from = cell.app.clone();
        for to in &from.siblings {
            let (errands, stop) = (cell.errands.clone(), cell.stop.clone());
            let link = Link { fleet: self.clone(), from: from.clone(), to: to.clone(), errands, stop };
            let path = format!("/run/berth/{to}/peers/{}/rpc.sock", from.name);
            cell.listen(&path, move |stream| link.clone().serve(stream))?;
        }
        Ok(())
    }
}

impl Link {
    async fn serve(self, stream: UnixStream) {
        let mut stream = BufReader::new(stream);
        while let Some((line, true)) = read_line(&mut stream, LONGEST_LINE).await {
            let reply = match serde_json::from_str(&line) {
                _ if line.trim().is_empty() => continue,
                Ok(line) => self.answer(line).await,
                Err(why) => json!({ "id": null, "error": format!("that is not a call: {why}") }).to_string(),
            };
            if stream.write_all((reply + "\n").as_bytes()).await.is_err() {
                return;
            }
        }
    }

    async fn answer(&self, Line { id, export, input }: Line) -> String {
        // The caller may die meanwhile, and the outcome must still be recorded.
        let done = self.fleet.see_through(self.clone().carry_out(export, input)).await;
        let id = id.as_deref().map_or("null", RawValue::get);
        let error = match done.unwrap_or_else(|_| Err(sendonce_ledger::cancelled())) {
            Ok(EffectView { outcome: Some(Outcome::Confirmed), result, .. }) => {
                return format!(r#"{{"id":{id},"result":{}}}"#, result.as_deref().map_or("null", RawValue::get));
            }
            Ok(EffectView { error: Some(error), .. }) | Err(error) => error,
            Ok(effect) => Error::new("waiting_approval", format!("{} still waits for an approver", effect.id), ""),
        };
        format!(r#"{{"id":{id},"error":{}}}"#, json!(error.to_string()))
    }

    /// One that needs a grant is held, as the gate holds a write.
    async fn carry_out(self, export: String, input: Option<Box<RawValue>>) -> Result<EffectView> {
        let (ledger, since) = (&self.fleet.ledger, Instant::now());
        if !self.fleet.registry()?.app(&self.from.name).is_ok_and(|now| now.siblings.contains(&self.to)) {
            let message =
                format!("{} cannot call {}: it is under `app test`, or was replaced", self.from.name, self.to);
            return Err(Error::new("sibling_undeclared", message, ""));
        }
        let step = Ask::step(self.to.clone(), export, input.as_deref())?;
        let ask = Ask { step, id: None, purpose: String::new(), asked_by: as_caller(&self.from) };
        let effect = match self.fleet.ask(ask, &self.stop).await? {
            Asked::Read(done) => *done,
            Asked::Effect(submission) => {
                let id = &submission.spec.id;
                self.errands.tell(id, &self.stop);
                let waits = || ledger.effect(id).map(|effect| effect.stage() == Stage::WaitingApproval);
                ledger.run(&submission, &self.fleet, &self.stop).await?;
                if waits()? {
                    ledger.durable().await?;
                    tracing::info!("Held: {}", id.approval_command());
                    while waits()? && since.elapsed() < HELD_TIME && !self.stop.is_cancelled() {
                        tokio::time::sleep(POLL).await;
                    }
                    if !self.stop.is_cancelled() {
                        ledger.run(&submission, &self.fleet, &self.stop).await?;
                    }
                }
                ledger.show(id)?
            }
        };
        ledger.durable().await.map(|()| effect)
    }
}
