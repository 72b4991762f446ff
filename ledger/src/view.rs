//! An effect as callers see it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use sendonce_core::document::Document;
use sendonce_core::effect::{Effect, Finding, Stage};
use sendonce_core::evidence::{Fate, Passage, Rehearsal, Report, Response};
use sendonce_core::id::{EffectId, RecordId, Time};
use sendonce_core::outcome::Outcome;
use sendonce_core::record::{Payload, Subject};
use sendonce_core::request::{Field, Request};
use sendonce_core::{Error, Result, statement, text};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::ledger::Ledger;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EffectView {
    pub id: EffectId,
    pub state: Stage,
    pub outcome: Option<Outcome>,
    /// The record that holds the outcome.
    pub receipt: Option<RecordId>,
    pub response: Option<Answer>,
    /// What a call or a procedure returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<serde_json::Value>")]
    pub result: Option<Box<RawValue>>,
    pub error: Option<Error>,
    pub purpose: String,
    pub asked_by: String,
    pub updated: Time,
    /// The rehearsed request.
    #[serde(serialize_with = "without_part_headers")]
    #[schemars(with = "Option<Request>")]
    pub request: Option<Request>,
    pub approved_by: Vec<String>,
    /// Set where it is more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvals_needed: Option<u8>,
    pub grant_expires: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing_grant: Option<String>,
    /// What else its last run tried to write, and what became of that.
    pub traffic: Vec<Passage>,
    /// Whether `effect.screenshot` has a picture of how it ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_screenshot: bool,
    /// For the approver.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Set when the effect's `check` confirmed it after the send had left doubt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled: Option<Settlement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<Finding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding_reason: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Settlement {
    pub was: Outcome,
    /// The answer to the check's last `http` step.
    pub reading: Option<Answer>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// The body, if it is JSON, with its numbers as the server wrote them.
    #[schemars(with = "Option<serde_json::Value>")]
    pub json: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

impl From<Response> for Answer {
    fn from(Response { status, headers, body, truncated }: Response) -> Self {
        Self { status, headers, json: one_line(&body).filter(|_| !truncated), body, truncated }
    }
}

/// A multipart field's `spelling` is its part's headers, which are kept for comparing and only repeat its name.
fn without_part_headers<S: Serializer>(request: &Option<Request>, serializer: S) -> Result<S::Ok, S::Error> {
    let has_them = |field: &Field| {
        field.spelling.as_ref().is_some_and(|it| it.ends_with('\n') && it.contains("content-disposition: "))
    };
    let Some(request) = request.as_ref().filter(|it| it.fields.iter().any(has_them)) else {
        return request.serialize(serializer);
    };
    let mut request = request.clone();
    request.fields.iter_mut().filter(|field| has_them(field)).for_each(|field| field.spelling = None);
    serializer.serialize_some(&request)
}

/// The text if it is JSON. There a line break can only be white space, and a message must stay on one line.
fn one_line(text: &str) -> Option<Box<RawValue>> {
    let json = serde_json::from_str::<&RawValue>(text.trim_start_matches('\u{feff}')).ok()?;
    // Callers' parsers give up on deeper nesting, and would lose the whole answer.
    Document::fits_depth(json.get()).then_some(())?;
    RawValue::from_string(json.get().replace(['\n', '\r'], " ")).ok()
}

/// Of a prepared effect, the one part that every view has.
#[derive(Deserialize)]
pub(crate) struct Purpose {
    #[serde(default)]
    pub purpose: String,
}

impl EffectView {
    /// What the records say without their content.
    pub(crate) fn bare(id: &EffectId, effect: &Effect) -> Self {
        Self {
            id: id.clone(),
            state: effect.stage(),
            outcome: effect.outcome(),
            receipt: effect.ending.as_ref().map(|ending| ending.receipt),
            response: None,
            result: None,
            error: None,
            purpose: String::new(),
            asked_by: effect.asked_by.clone(),
            updated: effect.updated,
            request: None,
            approved_by: effect.grants.iter().map(|grant| grant.approver.clone()).collect(),
            approvals_needed: effect.rehearsed.map(|it| it.needs).filter(|needs| *needs > 1),
            grant_expires: effect.grants.iter().map(|grant| grant.expires).min(),
            standing_grant: effect.lease.as_ref().and_then(|lease| lease.standing.clone()),
            traffic: Vec::new(),
            has_screenshot: false,
            warnings: Vec::new(),
            settled: None,
            finding: effect.finding.clone(),
            finding_reason: None,
            erased: effect.erased.is_some(),
        }
    }
}

impl Ledger {
    pub fn show(&self, id: &EffectId) -> Result<EffectView> {
        let mut effect = self.effect(id)?;
        if effect.stage() == Stage::Sending && self.try_claim(id)?.is_some() {
            effect = self.known_effect(id)?;
        }
        let mut view = EffectView::bare(id, &effect);
        if effect.erased.is_none() {
            view.purpose = self.content::<Purpose>(id, effect.prepared)?.purpose;
            view.warnings = if effect.is_closed() { Vec::new() } else { self.warnings(id)? };
            self.add_content(&mut view, &effect)?;
        }
        Ok(view)
    }

    fn add_content(&self, view: &mut EffectView, effect: &Effect) -> Result<()> {
        let id = &view.id;
        if let Some(rehearsed) = effect.rehearsed {
            let Rehearsal { request, traffic, .. } = self.content(id, rehearsed.record)?;
            if effect.stage() == Stage::WaitingApproval {
                view.warnings.extend(self.shared()?.standing_refusals(&request, self.now()));
            }
            (view.request, view.traffic) = (Some(request), traffic);
        }
        view.finding_reason = effect.finding.as_ref().map(|finding| self.reason(id, finding.record)).transpose()?;
        let Some(ending) = &effect.ending else { return Ok(()) };
        if let Some(approver) = &ending.denied_by {
            let message = format!("{approver} denied it: {}", text::quote(&self.reason(id, ending.receipt)?));
            view.error = Some(Error::new("denied", message, "A changed effect needs a new id."));
            return Ok(());
        }
        let payloads = self.payloads(&Subject::Effect(id.clone()), ending.receipt)?;
        let mut report: Report = payloads.first().map(Payload::decode).transpose()?.unwrap_or_default();
        view.has_screenshot = payloads.len() > 1;
        if let Some((was, receipt)) = ending.before_check {
            view.settled = Some(Settlement { was, reading: report.response.map(Answer::from) });
            report = Report { error: None, ..self.content(id, receipt)? };
        }
        (view.response, view.result) = (report.response.map(Answer::from), report.result.as_deref().and_then(one_line));
        let stopped = report.traffic.iter().rfind(|it| it.fate == Fate::Stopped && it.detail.contains("follow-up"));
        let advised = |error: Error| match &effect.finding {
            Some(finding) if finding.happened => Error { hint: "Nothing is left to do.".into(), ..error },
            Some(_) => Error { hint: "To try again, use a new id.".into(), ..error },
            None => match stopped.filter(|_| error.code == "not_observed") {
                Some(Passage { capability, .. }) => {
                    let more = format!(
                        "The page may have needed {capability}, which was stopped: next time, list it in `follow_ups`."
                    );
                    Error { hint: format!("{} {more}", error.hint), ..error }
                }
                None => error,
            },
        };
        (view.error, view.traffic) = (report.error.map(advised), report.traffic);
        Ok(())
    }

    /// The reason in a text that an approver signed.
    fn reason(&self, id: &EffectId, record: RecordId) -> Result<String> {
        let payloads = self.payloads(&Subject::Effect(id.clone()), record)?;
        let signed = payloads.first().map(|text| statement::as_signed(text.content())).transpose()?;
        Ok(signed.as_deref().and_then(statement::reason).unwrap_or_default())
    }

    /// The pictures of an effect's latest rehearsal, or of how its latest attempt ended.
    pub fn screenshots(&self, id: &EffectId) -> Result<Vec<Vec<u8>>> {
        let effect = self.effect(id)?;
        let ended = effect.ending.filter(|ending| ending.denied_by.is_none()).map(|ending| ending.receipt);
        let mut pictures = Vec::new();
        for record in effect.rehearsed.map(|it| it.record).into_iter().chain(ended) {
            pictures.extend(
                self.payloads(&Subject::Effect(id.clone()), record)?.iter().skip(1).map(|it| it.content().to_vec()),
            );
        }
        Ok(pictures)
    }
}
