//! The rules that need a record's content. Host and verifier both run them, after [`crate::rules::apply`].
//!
//! These are the checks that are lost when content is erased or withheld.

use crate::batch::Batch;
use crate::capability::Fit;
use crate::effect::Effect;
use crate::evidence::{Rehearsal, Report};
use crate::id::Time;
use crate::policy::{Decision, Draw};
use crate::record::{Event, Payload, Record, Subject};
use crate::request::{Field, Request};
use crate::rules::{Shared, require};
use crate::signature::Signed;
use crate::statement::{self, Act, Terms};
use crate::{Error, Result};

/// Whether checking the event takes the effect's current rehearsal.
pub fn needs_rehearsal(event: &Event) -> bool {
    matches!(event, Event::Granted { .. } | Event::Leased { .. } | Event::FollowedUp { .. })
}

/// The earlier content that checking a record may take.
#[derive(Clone, Copy, Default)]
pub struct Earlier<'a> {
    pub rehearsal: Option<&'a Rehearsal>,
    /// The batch that a grant names.
    pub batch: Option<&'a Batch>,
}

/// `effect` is the state after the record.
pub fn check(shared: &Shared, effect: &Effect, record: &Record, payloads: &[Payload], earlier: Earlier) -> Result<()> {
    let Subject::Effect(id) = &record.subject else { return Ok(()) };
    let missing = || Error::new("content_missing", "content that a rule needs is missing", "Run `sendonce fsck`.");
    let (content, rehearsal) = (|| payloads.first().ok_or_else(missing), || earlier.rehearsal.ok_or_else(missing));
    let says = |act: Act, signed| {
        let text = signed_text(signed, content()?)?;
        statement::compare(&text, &act.statement(shared, id, &statement::reason(&text).unwrap_or_default()))
    };
    match &record.event {
        Event::Rehearsed { decision, follow_ups, needs, .. } => {
            let Rehearsal { request, follow_ups: listed, .. } = content()?.decode()?;
            let ruled = (shared.policy.decide(&request)?.decision, shared.policy.needs(&request)?);
            require(ruled == (*decision, *needs), "decision_wrong", "the policy decides otherwise for this request")?;
            require(listed.len() == usize::from(*follow_ups), "not_listed", "the follow-ups are miscounted")
        }
        Event::Granted { rehearsal: rehearsed, policy, expires, signed, batch } => {
            if !shared.policy.may_sign(&signed.approver, &rehearsal()?.request)? {
                let message = format!("{} is outside {}'s limits", rehearsal()?.request, signed.approver);
                return Err(Error::new("approver_limited", message, "Ask another approver."));
            }
            if batch.is_some() {
                return earlier.batch.ok_or_else(missing)?.grants(
                    id,
                    *rehearsed,
                    rehearsal()?,
                    (*policy, *expires),
                    signed,
                );
            }
            let text = signed_text(signed, content()?)?;
            let terms = Terms { expires: *expires, ..Terms::of(&text)? };
            statement::compare(&text, &statement::grant(shared, id, *rehearsed, rehearsal()?, terms))
        }
        Event::Denied { signed } => says(Act::Deny, signed),
        Event::Erased { signed } => says(Act::Erase, signed),
        Event::Attested { happened, signed } => says(if *happened { Act::Happened } else { Act::DidNotHappen }, signed),
        Event::Leased { draw, .. } => {
            let sent = content()?.decode()?;
            if let Some(difference) = rehearsal()?.difference(&sent) {
                return Err(difference.into());
            }
            let due = |draw: &Draw| shared.policy.draw(shared.policy.standing(&draw.standing)?, &sent);
            require(draw.as_ref().and_then(due) == *draw, "draw_wrong", "the standing grant is not for this request")?;
            permitted(shared, effect, &sent, record.at, draw.is_some())
        }
        Event::FollowedUp { number, .. } => {
            let sent = content()?.decode()?;
            let listed = follow_ups_for(rehearsal()?, &sent).any(|listed| listed == *number);
            require(listed, "not_listed", "the request is not that follow-up")?;
            permitted(shared, effect, &sent, effect.lease.as_ref().map_or(record.at, |lease| lease.at), false)
        }
        Event::Finished { status, .. } => {
            let report: Report = content()?.decode()?;
            require(report.response.map(|it| it.status) == *status, "outcome_unfit", "the answer has another status")
        }
        _ => Ok(()),
    }
}

/// The numbers of the follow-ups that a request could be. One to the effect's own endpoint is never any.
pub fn follow_ups_for(rehearsal: &Rehearsal, request: &Request) -> impl Iterator<Item = u8> {
    let capabilities = request.capabilities().ok().filter(|_| !request.same_endpoint(&rehearsal.request));
    let plain = capabilities.filter(|_| !request.fields.iter().any(Field::overrides_the_method)).map(|(own, _)| own);
    let fits = move |(number, pattern): (u8, &crate::capability::Pattern)| {
        pattern.matches(plain.as_ref()?, Fit::Segments).then_some(number)
    };
    (0..=u8::MAX).zip(&rehearsal.follow_ups).filter_map(fits)
}

/// Whether the policy, as it is now, lets the request leave under the grants that were live `at` the effect's lease.
fn permitted(shared: &Shared, effect: &Effect, sent: &Request, at: Time, standing: bool) -> Result<()> {
    let (policy, ruling) = (&shared.policy, shared.policy.decide(sent)?);
    match ruling.decision {
        Decision::Deny => Err(ruling.denial()),
        Decision::Approve if !standing => {
            let grants =
                effect.live_grants(at, policy).filter(|grant| policy.may_sign(&grant.approver, sent) == Ok(true));
            require(
                grants.count() >= policy.needs(sent)?.into(),
                "no_grant",
                "the policy wants more approvers for this request",
            )
        }
        _ => Ok(()),
    }
}

fn signed_text(signed: &Signed, content: &Payload) -> Result<String> {
    require(signed.covers(content.content()), "signature_invalid", "the signature is for another text")?;
    statement::as_signed(content.content())
}
