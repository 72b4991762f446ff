//! What happened to each effect, gathered from a pack's records as they pass.

use std::collections::HashMap;
use std::rc::Rc;

use sendonce_core::evidence::{Rehearsal, Report};
use sendonce_core::id::{EffectId, RecordId, Time};
use sendonce_core::outcome::Outcome;
use sendonce_core::record::{Event, Payload, Stored, Subject};
use sendonce_core::spec::Spec;
use sendonce_core::verify::{EffectReport, Verdict, Verification};
use sendonce_core::{batch, statement, text};

/// Past this, a page gets too heavy to open, and later pictures stay in the pack.
const PICTURE_BUDGET: usize = 200 << 20;

#[derive(Default)]
pub struct Stories {
    effects: HashMap<EffectId, Story>,
    batches: HashMap<RecordId, Rc<str>>,
    picture_bytes: usize,
}

#[derive(Default)]
pub struct Story {
    pub purpose: String,
    pub request: String,
    /// The request field by field, where no signed text shows it.
    pub fields: Vec<String>,
    pub status: Option<u16>,
    pub timeline: Vec<(Time, String)>,
    pub signed: Vec<String>,
    /// The text of the batch that it was signed in, which many effects share.
    pub batch: Option<(RecordId, Rc<str>)>,
    pub pictures: Vec<Vec<u8>>,
    pub pictures_left_out: usize,
}

pub struct Told<'a> {
    pub effect: &'a EffectReport,
    pub story: Story,
}

impl Told<'_> {
    /// Whether an auditor should look at it before the others.
    pub fn is_exception(&self) -> bool {
        let went_well = matches!(self.effect.outcome, Some(Outcome::Confirmed | Outcome::AlreadySatisfied));
        !went_well || self.effect.erased || self.effect.before_check.is_some()
    }
}

impl Stories {
    pub fn add(&mut self, Stored { id, record, .. }: &Stored, payloads: &[Payload]) {
        let text = |at: usize| payloads.get(at).and_then(|it| statement::as_signed(it.content()).ok());
        let story = match (&record.subject, &record.event) {
            (Subject::Effect(effect), _) => self.effects.entry(effect.clone()).or_default(),
            (_, Event::Noted { kind, .. }) if kind == batch::KIND => {
                return self.batches.extend(text(1).map(|it| (*id, it.into())));
            }
            _ => return,
        };
        let content = payloads.first();
        let line = match &record.event {
            Event::Prepared { by } => {
                story.purpose =
                    content.and_then(|it| it.decode::<Spec>().ok()).map(|spec| spec.purpose).unwrap_or_default();
                format!("Asked for by {by}")
            }
            Event::Rehearsed { decision, policy, .. } => {
                if let Some(rehearsal) = content.and_then(|it| it.decode::<Rehearsal>().ok()) {
                    story.request = rehearsal.request.to_string();
                    story.fields =
                        rehearsal.request.fields.iter().map(|it| format!("{} = {}", it.label(), it.shown())).collect();
                }
                format!("Rehearsed; version {policy} of the policy says {decision}")
            }
            Event::Granted { signed, expires, batch, .. } => {
                story.batch = batch.and_then(|note| Some((note, self.batches.get(&note)?.clone())));
                if batch.is_none() {
                    story.fields.clear();
                }
                format!(
                    "Signed by {}{}, until {expires}",
                    signed.approver,
                    if batch.is_some() { " in a batch" } else { "" }
                )
            }
            Event::Denied { signed } => format!("Denied by {}", signed.approver),
            Event::Leased { draw: Some(draw), .. } => format!("Leased under the standing grant {}", draw.standing),
            Event::Leased { .. } => "Leased".into(),
            Event::FollowedUp { number, .. } => format!("Follow-up {} leased", u16::from(*number) + 1),
            Event::Reached { step } => format!("Step {step} begun"),
            Event::Finished { outcome, status, .. } => {
                story.status = *status;
                let cause = content
                    .and_then(|it| it.decode::<Report>().ok()?.error)
                    .map(|error| format!(": {}", error.message));
                format!(
                    "{outcome}{}",
                    cause.or(status.map(|status| format!(": the server answered {status}"))).unwrap_or_default()
                )
            }
            Event::Settled => "confirmed by its check".into(),
            Event::Attested { signed, happened } => {
                format!("In {}'s word, it {}", signed.approver, if *happened { "happened" } else { "did not happen" })
            }
            Event::Erased { signed } => format!("Content erased by {}", signed.approver),
            _ => return,
        };
        story.timeline.push((record.at, text::visible(&line).into()));
        match record.event {
            Event::Granted { .. } | Event::Denied { .. } | Event::Attested { .. } | Event::Erased { .. } => {
                story.signed.extend(text(0))
            }
            Event::Rehearsed { .. } | Event::Finished { .. } | Event::Settled => {
                for picture in payloads.iter().skip(1).map(Payload::content) {
                    self.picture_bytes += picture.len();
                    if self.picture_bytes > PICTURE_BUDGET {
                        story.pictures_left_out += 1
                    } else {
                        story.pictures.push(picture.into())
                    }
                }
            }
            _ => {}
        }
    }

    /// The exceptions first. Nothing is told of a pack that does not hold together.
    pub fn of(mut self, verification: &Verification) -> Vec<Told<'_>> {
        let only_unmet = verification.findings.iter().all(|finding| finding.code == "requirement_unmet");
        let effects = verification.effects.iter().filter(|_| verification.verdict != Verdict::Rejected || only_unmet);
        let mut all: Vec<_> =
            effects.map(|effect| Told { effect, story: self.effects.remove(&effect.id).unwrap_or_default() }).collect();
        all.sort_by_key(|told| !told.is_exception());
        all
    }
}
