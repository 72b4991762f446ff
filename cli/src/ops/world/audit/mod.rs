//! Audits: each scenario in each environment is a recording under the audit's topic, and a last note sums them up.

pub mod compare;
pub mod contract;
mod scenario;

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use sendonce_actuators::browser::Options;
use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::record::Subject;
use sendonce_core::spec::{Files, Parameters};
use sendonce_core::{Error, Result, cbor, text};
use sendonce_ledger::random;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::contract::Contract;
use super::store::{self, Name};
use crate::host::Call;
use crate::ops::effect::{document, parameters};
use crate::ops::machine::project::{self, Project};
use crate::ops::{operation, surface};

/// The kind of the note that holds an [`Audit`].
const SUMMARY: &str = "audit";

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Audit {
    pub id: Name,
    pub name: Name,
    pub verdict: Status,
    /// The BLAKE3 of the contract as it was run.
    pub contract: String,
    /// Null outside a Git repository.
    pub project: Option<Project>,
    /// The receipts of each linked surface.
    pub receipts: BTreeMap<String, Vec<RecordId>>,
    pub cases: Vec<Case>,
}

/// One scenario in one environment.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Case {
    pub scenario: Name,
    pub environment: Name,
    pub options: Options,
    pub status: Status,
    pub error: Option<Error>,
    pub effect: Option<EffectId>,
    pub recording: RecordId,
    /// In a comparison, how it differs from the reference.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    /// Nothing was found wrong, but it could not be checked.
    Incomplete,
    Failed,
}

impl Status {
    fn of(cases: &[Case]) -> Self {
        cases.iter().map(|case| case.status).max().unwrap_or(Self::Incomplete)
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Runs a contract's scenarios in its environments, under the policy.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// The contract, or the text of its file.
    #[schemars(with = "serde_json::Value")]
    pub contract: Box<RawValue>,
    #[serde(default)]
    #[schemars(with = "Option<Parameters>")]
    pub params: Option<Box<RawValue>>,
    /// Only these. The default is all.
    #[serde(default)]
    pub environments: Vec<Name>,
    /// Surfaces whose receipts to link.
    #[serde(default)]
    pub surfaces: Vec<String>,
    /// The base64 of each upload.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// How long each write waits for an approver.
    #[serde(default)]
    pub wait_ms: u64,
}

operation!(Run, "audit.run", Agents, async |this, call| -> Audit {
    let contract =
        Contract::read(&document(&this.contract)?, &parameters(this.params.as_deref())?, &this.environments)?;
    let files = call.files(contract.uploads(), &this.files)?;
    Auditor { call, files, wait_ms: this.wait_ms }.audit(contract, &project::folder(), this.surfaces).await
});

pub struct Auditor<'a> {
    pub call: &'a Call,
    pub files: Files,
    pub wait_ms: u64,
}

impl Auditor<'_> {
    pub async fn audit(&self, mut contract: Contract, repository: &Path, surfaces: Vec<String>) -> Result<Audit> {
        let (host, ledger) = (&self.call.host, &self.call.host.ledger);
        for scenario in &mut contract.scenarios {
            host.web.withhold_credentials(scenario.spec.all_steps_mut(), ledger)?;
        }
        let linked = |surface: String| match ledger.notes(&surface::topic_of(&surface))? {
            receipts if receipts.is_empty() => {
                let message = format!("the surface {} has no receipt", text::quote(&text::clip(&surface)));
                Err(Error::new("bad_params", message, "Name a surface of this ledger on which something was done."))
            }
            receipts => Ok((surface, receipts)),
        };
        let receipts = surfaces.into_iter().map(linked).collect::<Result<_>>()?;
        let project = project::pin(repository, ledger.dir()).await?;
        let (id, mut cases): (Name, _) = (hex::encode(random::<8>()).try_into()?, Vec::new());
        for (environment, options) in &contract.environments {
            for scenario in &contract.scenarios {
                tracing::info!("{} in {environment}", scenario.name);
                let label = format!("{}: {} in {environment}", contract.name, scenario.name);
                let (status, recording, pictures) = self.play(scenario, &label, options).await?;
                let effect = scenario.writes.then(|| recording.spec.id.clone());
                cases.push(Case {
                    scenario: scenario.name.clone(),
                    environment: environment.clone(),
                    options: options.clone(),
                    status,
                    recording: store::keep(ledger, &topic(&id), effect.as_slice(), &recording, &pictures)?,
                    error: recording.report.error,
                    effect,
                    changes: Vec::new(),
                });
            }
        }
        let digest = blake3::hash(&cbor::encode(&contract)).to_string();
        let verdict = Status::of(&cases);
        let audit = Audit { id, name: contract.name, verdict, contract: digest, project, receipts, cases };
        // An error may quote an effect, so it stays in the recording, which is erased with that effect.
        let cases = audit.cases.iter().map(|case| Case { error: None, ..case.clone() }).collect();
        ledger.note(&topic(&audit.id), SUMMARY, &Audit { cases, ..audit.clone() }, &[])?;
        Ok(audit)
    }
}

fn topic(audit: &Name) -> String {
    format!("audit/{audit}")
}

impl Audit {
    /// What its pack holds.
    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        let topics = self.receipts.keys().map(|surface| surface::topic_of(surface)).chain([topic(&self.id)]);
        let effects = self.cases.iter().filter_map(|case| case.effect.clone());
        topics.map(Subject::Topic).chain(effects.map(Subject::Effect))
    }
}
