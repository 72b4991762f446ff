//! An effect as callers see it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use sendonce_core::document::Document;
use sendonce_core::effect::{Effect, Finding, Stage};
use sendonce_core::evidence::{Fate, Passage, Rehearsal, Report, Response};
use sendonce_core::id::{EffectId, RecordId, Time};
use sendonce_core::outcome::Outcome;
use sendonce_core::record::{Payload, Subject};
use sendonce_core::request::Request;
use sendonce_core::{Error, Result, statement, text};
use serde::{Deserialize, Serialize};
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

/// The text if it is JSON. There a line break can only be white space, and a message must stay on one line.
fn one_line(text: &str) -> Option<Box<RawValue>> {
    let json = serde_json::from_str::<&RawValue>(text.trim_start_matches('\u{feff}')).ok()?;
    // Callers' parsers give up on deeper nesting, and would lose the whole answer.
    Document::fits_depth(json.get()).then_some(())?;
    RawValue::from_string(json.get().replace(['\n', '\r'], " ")).ok()
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    /// Oldest first, and of their content only the purpose and any error.
    pub effects: Vec<EffectView>,
    /// Pass it as `before` for the earlier ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EffectId>,
}

impl Ledger {
    pub fn show(&self, id: &EffectId) -> Result<EffectView> {
        if self.effect(id)?.stage() == Stage::Sending {
            self.try_claim(id)?;
        }
        let effect = self.effect(id)?;
        let mut view = self.summary(id, &effect)?;
        if effect.erased.is_none() {
            view.warnings = self.warnings(id)?;
            self.add_content(&mut view, &effect)?;
        }
        Ok(view)
    }

    fn summary(&self, id: &EffectId, effect: &Effect) -> Result<EffectView> {
        let erased = effect.erased.is_some();
        Ok(EffectView {
            id: id.clone(),
            state: effect.stage(),
            outcome: effect.outcome(),
            receipt: effect.ending.as_ref().map(|ending| ending.receipt),
            response: None,
            result: None,
            error: None,
            purpose: if erased { String::new() } else { self.spec(id)?.purpose },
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
            erased,
        })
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

    /// The newest `limit` effects that were first prepared before `before`. It reads the log backwards, only that far.
    pub fn list(&self, state: Option<Stage>, before: Option<&EffectId>, limit: usize) -> Result<Listing> {
        self.recover()?;
        let mut end = match before {
            Some(id) => {
                self.chain(&Subject::Effect(id.clone()))?.ok_or_else(|| crate::ledger::unknown(id))?.records[0].1
            }
            None => self.fold()?.end(),
        };
        let mut listing = Listing { effects: Vec::new(), earlier: None };
        while end > 0 {
            let frame = self.0.log.frame_before(end)?;
            end = frame.position;
            let (Subject::Effect(id), None) = (&frame.stored.record.subject, frame.stored.record.prev) else {
                continue;
            };
            let effect = self.effect(id)?;
            if state.is_some_and(|state| state != effect.stage()) {
                continue;
            }
            if listing.effects.len() == limit {
                listing.earlier = listing.effects.last().map(|last| last.id.clone());
                break;
            }
            let mut summary = self.summary(id, &effect)?;
            if effect.erased.is_none() && effect.outcome().is_some_and(|outcome| outcome != Outcome::Confirmed) {
                summary.error = self.show(id)?.error;
            }
            listing.effects.push(summary);
        }
        listing.effects.reverse();
        Ok(listing)
    }
}
