//! An effect as callers see it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use sendonce_core::effect::{Effect, Stage};
use sendonce_core::evidence::{Passage, Rehearsal, Report, Response};
use sendonce_core::id::{EffectId, RecordId, Time};
use sendonce_core::outcome::Outcome;
use sendonce_core::record::Subject;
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
    pub grant_expires: Option<Time>,
    /// What else its last run tried to write, and what became of that.
    pub traffic: Vec<Passage>,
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
    RawValue::from_string(json.get().replace(['\n', '\r'], " ")).ok()
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    /// Oldest first, without `response`, `request` and `traffic`.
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
        let rehearsal: Option<Rehearsal> = effect.rehearsed.map(|it| self.content(id, it.record)).transpose()?;
        let report = self.report(id, &effect)?;
        let (purpose, request, rehearsed) = match rehearsal {
            Some(Rehearsal { purpose, request, traffic, .. }) => (purpose, Some(request), traffic),
            None => (self.spec(id)?.purpose, None, Vec::new()),
        };
        Ok(EffectView {
            id: id.clone(),
            state: effect.stage(),
            outcome: effect.outcome(),
            receipt: effect.ending.as_ref().map(|ending| ending.receipt),
            response: report.response.map(Answer::from),
            result: report.result.as_deref().and_then(one_line),
            error: report.error,
            purpose,
            updated: effect.updated,
            request,
            approved_by: effect.grants.iter().map(|grant| grant.approver.clone()).collect(),
            grant_expires: effect.grants.iter().map(|grant| grant.expires).min(),
            traffic: if effect.ending.is_some() { report.traffic } else { rehearsed },
            asked_by: effect.asked_by,
        })
    }

    fn report(&self, id: &EffectId, effect: &Effect) -> Result<Report> {
        let Some(ending) = &effect.ending else { return Ok(Report::default()) };
        let Some(approver) = &ending.denied_by else { return self.content(id, ending.receipt) };
        let payloads = self.payloads(&Subject::Effect(id.clone()), ending.receipt)?;
        let signed = payloads.first().map(|text| statement::as_signed(text.content())).transpose()?;
        let reason = signed.as_deref().and_then(statement::reason).unwrap_or_default();
        let message = format!("{approver} denied it: {}", text::quote(&reason));
        Ok(Report {
            error: Some(Error::new("denied", message, "A changed effect needs a new id.")),
            ..Report::default()
        })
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
            if state.is_some() && Some(self.effect(id)?.stage()) != state {
                continue;
            }
            if listing.effects.len() == limit {
                listing.earlier = listing.effects.last().map(|last| last.id.clone());
                break;
            }
            listing.effects.push(EffectView { response: None, request: None, traffic: Vec::new(), ..self.show(id)? });
        }
        listing.effects.reverse();
        Ok(listing)
    }
}
