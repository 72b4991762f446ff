//! `effect.*`: the lifecycle, for whoever asks for an effect.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use sendonce_core::document::Document;
use sendonce_core::effect::Stage;
use sendonce_core::id::EffectId;
use sendonce_core::spec::{Files, MAX_FILE, Parameters, Spec};
use sendonce_core::{Error, Result, text};
use sendonce_ledger::{Actuator, EffectView, Listing, Submission};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::params::with_an_effect;
use super::{Attachment, entries, operation};
use crate::host::Call;

entries!(Run, Prepare, Rehearse, Commit, Seal, Show, Screenshot, List);

const POLL: Duration = Duration::from_millis(50);

with_an_effect! {
    /// Rehearses an effect and, once it is approved or allowed, sends its write once. Always safe to repeat.
    pub struct Run {
        ..effect,
        /// How long to wait for an approver.
        #[serde(default)]
        pub wait_ms: u64,
    }
}

operation!(Run, "effect.run", Agents, async |this, call| -> EffectView {
    let submission = this.submission(call)?;
    run(call, &submission, &*call.host.actuator(&submission.spec), this.wait_ms).await
});

pub async fn run(call: &Call, submission: &Submission, actuator: &dyn Actuator, wait_ms: u64) -> Result<EffectView> {
    let (ledger, id) = (&call.host.ledger, &submission.spec.id);
    ledger.run(submission, actuator, &call.cancel).await?;
    if await_approver(call, id, Duration::from_millis(wait_ms)).await? {
        ledger.run(submission, actuator, &call.cancel).await?;
    }
    ledger.show(id)
}

impl Run {
    pub fn submission(&self, call: &Call) -> Result<Submission> {
        let mut spec = Spec::from_document(&document(&self.effect)?, &parameters(self.params.as_deref())?)?;
        call.host.web.withhold_credentials(spec.all_steps_mut(), &call.host.ledger)?;
        let files = call.files(spec.uploads(), &self.files)?;
        Ok(Submission { spec, files, asked_by: call.caller.clone() })
    }
}

/// A JSON value, or a string of JSON or YAML.
pub fn document(value: &RawValue) -> Result<Document> {
    match Document::from_json(value.get())? {
        Document::Text(source) if source.len() <= MAX_FILE => Document::parse(source.trim_start_matches('\u{feff}')),
        document if value.get().len() <= MAX_FILE => Ok(document),
        _ => Err(Error::new("bad_effect", "the effect is over 8 MiB", "Send large content as an upload.")),
    }
}

/// Numbers keep the text that they were given in.
pub fn parameters(value: Option<&RawValue>) -> Result<Parameters> {
    let refuse =
        || Error::new("bad_parameter", "`params` is not an object of texts and numbers", "Pass {\"name\": \"value\"}.");
    let text = |(name, value): (String, Document)| {
        Ok((name, value.scalar().filter(|_| !value.is_null()).ok_or_else(refuse)?.into()))
    };
    match value.map(|value| Document::from_json(value.get())).transpose()? {
        None => Ok(Parameters::new()),
        Some(Document::Map(entries)) => entries.into_iter().map(text).collect(),
        Some(_) => Err(refuse()),
    }
}

pub fn decode_files(files: &BTreeMap<String, String>) -> Result<Files> {
    let decode = |(name, encoded): (&String, &String)| {
        let refuse =
            |_| Error::new("bad_file", format!("the file {} is not base64", text::quote(name)), "Encode its bytes.");
        Ok((name.clone(), STANDARD.decode(encoded).map_err(refuse)?))
    };
    files.iter().map(decode).collect()
}

/// Whether the effect was waiting, and something changed that in time.
pub async fn await_approver(call: &Call, id: &EffectId, most: Duration) -> Result<bool> {
    let ledger = &call.host.ledger;
    let is_waiting = || ledger.effect(id).map(|effect| effect.stage() == Stage::WaitingApproval);
    if most.is_zero() || !is_waiting()? {
        return Ok(false);
    }
    ledger.durable().await?;
    tracing::info!("Waiting for an approver: {}", id.approval_command());
    let version = ledger.shared()?.version;
    let change = async {
        while is_waiting()? && ledger.shared()?.version == version {
            tokio::time::sleep(POLL).await;
        }
        Ok(true)
    };
    let wait = call.connection.gone.run_until_cancelled(tokio::time::timeout(most, change));
    call.cancel.run_until_cancelled(wait).await.flatten().and_then(Result::ok).unwrap_or(Ok(false))
}

/// Records an effect without running any step.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Prepare(pub Run);

operation!(Prepare, "effect.prepare", Agents, async |Prepare(run), call| -> EffectView {
    let submission = run.submission(call)?;
    call.host.ledger.claim(&submission.spec.id, &call.cancel).await?.prepare(&submission)?;
    call.host.ledger.show(&submission.spec.id)
});

/// Runs a prepared effect's steps and captures its write. Nothing is sent.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Rehearse {
    pub id: EffectId,
}

operation!(Rehearse, "effect.rehearse", Agents, async |Rehearse { id }, call| -> EffectView {
    let claim = call.host.ledger.claim(&id, &call.cancel).await?;
    claim.rehearse(&*call.host.actuator(&call.host.ledger.spec(&id)?), &call.cancel).await?;
    call.host.ledger.show(&id)
});

/// Sends an approved effect's write once. Always safe to repeat.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    pub id: EffectId,
    /// How long to wait for an approver.
    #[serde(default)]
    #[arg(skip)]
    pub wait_ms: u64,
}

operation!(Commit, "effect.commit", Agents, async |Commit { id, wait_ms }, call| -> EffectView {
    await_approver(call, &id, Duration::from_millis(wait_ms)).await?;
    let claim = call.host.ledger.claim(&id, &call.cancel).await?;
    claim.commit(&*call.host.actuator(&call.host.ledger.spec(&id)?), &call.cancel).await?;
    call.host.ledger.show(&id)
});

/// Seals a finished effect's records.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Seal {
    pub id: EffectId,
}

operation!(Seal, "effect.seal", Agents, async |Seal { id }, call| -> EffectView {
    call.host.ledger.claim(&id, &call.cancel).await?.seal()?;
    call.host.ledger.show(&id)
});

/// Shows an effect: its state, outcome and request.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Show {
    pub id: EffectId,
}

operation!(Show, "effect.show", Agents, async |Show { id }, call| -> EffectView { call.host.ledger.show(&id) });

/// Gives the latest picture of an effect's page: before its write, or where it ended without success.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Screenshot {
    pub id: EffectId,
}

operation!(Screenshot, "effect.screenshot", Agents, async |Screenshot { id }, call| -> Attachment {
    let none =
        || Error::new("no_screenshot", format!("{id} has no picture"), "Only effects with browser steps have one.");
    Ok(Attachment::new("image/png", &call.host.ledger.screenshots(&id)?.pop().ok_or_else(none)?))
});

/// Lists the newest effects, oldest first.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Only those in this state, such as waiting_approval.
    #[arg(long, value_parser = crate::commands::named::<Stage>)]
    pub state: Option<Stage>,
    /// Only those from before this effect.
    #[arg(long)]
    pub before: Option<EffectId>,
    /// How many at most. Default 1,000.
    #[arg(long)]
    pub limit: Option<std::num::NonZeroUsize>,
}

operation!(List, "effect.list", Agents, async |List { state, before, limit }, call| -> Listing {
    tokio::task::block_in_place(|| call.host.ledger.list(state, before.as_ref(), limit.map_or(1000, Into::into)))
});
