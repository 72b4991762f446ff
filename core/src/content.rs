//! The rules that need a record's content. Host and verifier both run them, after [`crate::rules::apply`].
//!
//! These are the checks that are lost when content is erased or withheld.

use crate::capability::Fit;
use crate::effect::Effect;
use crate::evidence::{Rehearsal, Report};
use crate::policy::Decision;
use crate::record::{Event, Payload, Record, Subject};
use crate::request::Request;
use crate::rules::{Shared, require};
use crate::signature::Signed;
use crate::statement::{self, Terms};
use crate::{Error, Result};

/// Whether checking the event takes the effect's current rehearsal.
pub fn needs_rehearsal(event: &Event) -> bool {
    matches!(event, Event::Granted { .. } | Event::Leased { .. } | Event::FollowedUp { .. })
}

/// `effect` is the state after the record.
pub fn check(
    shared: &Shared,
    effect: &Effect,
    record: &Record,
    content: &Payload,
    rehearsal: Option<&Rehearsal>,
) -> Result<()> {
    let Subject::Effect(id) = &record.subject else { return Ok(()) };
    let rehearsal = || rehearsal.ok_or_else(|| Error::new("content_missing", "the rehearsal is missing", "Run fsck."));
    match &record.event {
        Event::Rehearsed { decision, follow_ups, .. } => {
            let rehearsal: Rehearsal = content.decode()?;
            let ruled = shared.policy.decide(&rehearsal.request)?.decision;
            require(ruled == *decision, "decision_wrong", "the policy decides otherwise for this request")?;
            require(
                rehearsal.follow_ups.len() == usize::from(*follow_ups),
                "not_listed",
                "the follow-ups are miscounted",
            )
        }
        Event::Granted { rehearsal: rehearsed, expires, signed, .. } => {
            let text = signed_text(signed, content)?;
            let terms = Terms { expires: *expires, ..Terms::of(&text)? };
            statement::compare(&text, &statement::grant(shared, id, *rehearsed, rehearsal()?, terms))
        }
        Event::Denied { signed } => {
            let text = signed_text(signed, content)?;
            statement::compare(&text, &statement::denial(shared, id, &statement::reason(&text).unwrap_or_default()))
        }
        Event::Leased { .. } => {
            let sent = content.decode()?;
            match rehearsal()?.difference(&sent) {
                Some(difference) => Err(difference.into()),
                None => permitted(shared, effect, &sent),
            }
        }
        Event::FollowedUp { number, .. } => {
            let (sent, rehearsal): (Request, _) = (content.decode()?, rehearsal()?);
            let listed = follow_ups_for(rehearsal, &sent).any(|listed| listed == *number);
            require(listed, "not_listed", "the request is not that follow-up")?;
            permitted(shared, effect, &sent)
        }
        Event::Finished { status, .. } => {
            let report: Report = content.decode()?;
            require(report.response.map(|it| it.status) == *status, "outcome_unfit", "the answer has another status")
        }
        _ => Ok(()),
    }
}

/// The numbers of the follow-ups that a request could be. One to the effect's own endpoint is never any.
pub fn follow_ups_for(rehearsal: &Rehearsal, request: &Request) -> impl Iterator<Item = u8> {
    let capabilities = request.capabilities().ok().filter(|_| !request.same_endpoint(&rehearsal.request));
    let plain = capabilities.filter(|(_, overrides)| overrides.is_empty()).map(|(own, _)| own);
    let fits = move |(number, pattern): (u8, &crate::capability::Pattern)| {
        pattern.matches(plain.as_ref()?, Fit::Segments).then_some(number)
    };
    (0..=u8::MAX).zip(&rehearsal.follow_ups).filter_map(fits)
}

fn permitted(shared: &Shared, effect: &Effect, sent: &Request) -> Result<()> {
    let ruling = shared.policy.decide(sent)?;
    match ruling.decision {
        Decision::Deny => Err(ruling.denial()),
        Decision::Approve => {
            require(!effect.grants.is_empty(), "no_grant", "the policy wants a grant for this request")
        }
        _ => Ok(()),
    }
}

fn signed_text(signed: &Signed, content: &Payload) -> Result<String> {
    require(signed.covers(content.content()), "signature_invalid", "the signature is for another text")?;
    statement::as_signed(content.content())
}
