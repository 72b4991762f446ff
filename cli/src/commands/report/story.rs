//! What happened to each effect, gathered from a pack's records as they pass.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::io;

use sendonce_core::evidence::{Rehearsal, Report};
use sendonce_core::id::{EffectId, RecordId, Time};
use sendonce_core::outcome::Outcome;
use sendonce_core::record::{Event, Payload, Record, Stored, Subject};
use sendonce_core::spec::Spec;
use sendonce_core::verify::{EffectReport, Verdict, Verification};
use sendonce_core::{batch, statement, text};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::spool::Spool;

/// Past this, a page gets too heavy to open, and later pictures stay in the pack.
const PICTURE_BUDGET: usize = 200 << 20;

pub struct Stories {
    unsealed: HashMap<EffectId, Story>,
    sealed: Spool,
    /// The signed text of each batch.
    pub batches: BTreeMap<RecordId, String>,
    picture_bytes: usize,
    /// The spool's first failure, after which the stories are not whole.
    failure: OnceCell<io::Error>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Story {
    pub purpose: String,
    pub request: String,
    /// The request field by field, where no signed text shows it.
    pub fields: Vec<String>,
    pub status: Option<u16>,
    pub timeline: Vec<(Time, String)>,
    pub signed: Vec<String>,
    /// The batch that it was signed in, where the pack has its text.
    pub batch: Option<RecordId>,
    pub pictures: Vec<ByteBuf>,
    pub pictures_left_out: usize,
}

pub struct Told {
    pub effect: EffectReport,
    pub story: Story,
}

/// Whether an auditor should look at it before the others.
pub fn is_exception(effect: &EffectReport) -> bool {
    let went_well = matches!(effect.outcome, Some(Outcome::Confirmed | Outcome::AlreadySatisfied));
    !went_well || effect.erased || effect.before_check.is_some()
}

/// Nothing is told of a pack that does not hold together.
pub fn effects_of(verification: &Verification) -> impl Iterator<Item = EffectReport> {
    let only_unmet = verification.findings.iter().all(|finding| finding.code == "requirement_unmet");
    verification.effects.iter().take_while(move |_| verification.verdict != Verdict::Rejected || only_unmet)
}

fn signed_text(payloads: &[Payload], at: usize) -> Option<String> {
    payloads.get(at).and_then(|it| statement::as_signed(it.content()).ok())
}

impl Stories {
    pub fn new(sealed: Spool) -> Self {
        let (unsealed, batches, picture_bytes, failure) = Default::default();
        Self { unsealed, sealed, batches, picture_bytes, failure }
    }

    pub fn add(&mut self, Stored { id, record, .. }: &Stored, payloads: &[Payload]) {
        match (&record.subject, &record.event) {
            (Subject::Effect(effect), event) => {
                let mut story = self.unsealed.remove(effect).unwrap_or_else(|| self.spooled(effect));
                self.tell(&mut story, record, payloads);
                if *event != Event::Sealed {
                    self.unsealed.insert(effect.clone(), story);
                } else if let Err(why) = self.sealed.put(effect, &story) {
                    let _ = self.failure.set(why);
                }
            }
            (_, Event::Noted { kind, .. }) if kind == batch::KIND => {
                self.batches.extend(signed_text(payloads, 1).map(|text| (*id, text)))
            }
            _ => {}
        }
    }

    fn tell(&mut self, story: &mut Story, record: &Record, payloads: &[Payload]) {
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
                story.batch = batch.filter(|note| self.batches.contains_key(note));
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
            Event::Lost => "outcome_unknown: it was open in the backup that the ledger was restored from".into(),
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
                story.signed.extend(signed_text(payloads, 0))
            }
            Event::Rehearsed { .. } | Event::Finished { .. } | Event::Settled => {
                for picture in payloads.iter().skip(1).map(Payload::content) {
                    self.picture_bytes += picture.len();
                    if self.picture_bytes > PICTURE_BUDGET {
                        story.pictures_left_out += 1
                    } else {
                        story.pictures.push(ByteBuf::from(picture))
                    }
                }
            }
            _ => {}
        }
    }

    /// The exceptions first. Ask [`Self::finish`] afterwards whether they were whole.
    pub fn told<'a>(&'a self, verification: &'a Verification) -> impl Iterator<Item = Told> {
        let those = |wanted| effects_of(verification).filter(move |effect| is_exception(effect) == wanted);
        those(true).chain(those(false)).map(|effect| {
            let story = self.unsealed.get(&effect.id).cloned().unwrap_or_else(|| self.spooled(&effect.id));
            Told { effect, story }
        })
    }

    pub fn finish(self) -> io::Result<()> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    fn spooled(&self, id: &EffectId) -> Story {
        self.sealed.get(id).map_err(|why| self.failure.set(why)).unwrap_or_default()
    }
}
