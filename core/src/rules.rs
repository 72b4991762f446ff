//! The rules. The host runs [`apply`] before it appends a record, and the verifier runs it over a pack.
//!
//! They need only a record's fields. What needs its content is in [`crate::content`].

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::effect::{Effect, Rehearsed};
use crate::id::{HostKey, RecordId, Time};
use crate::outcome::Outcome;
use crate::policy::{Decision, Draw, Policy, Standing, Used};
use crate::record::{Event, FORMAT, Record, Stored, Subject};
use crate::request::Request;
use crate::signature::{Namespace, Signed};
use crate::{Error, Result, proof, statement};

pub const LONGEST_GRANT: Duration = Duration::from_secs(24 * 3600);
/// How far an approver's clock may be ahead of the host's.
const SKEW: Duration = Duration::from_secs(300);

/// What all effects have in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shared {
    /// The ledger's identity: its first record.
    pub ledger: RecordId,
    pub host: HostKey,
    /// The host's earlier keys, oldest first.
    #[serde(default)]
    pub retired: Vec<HostKey>,
    pub head: RecordId,
    pub version: u32,
    pub policy: Policy,
    /// How much of each standing grant is gone.
    pub used: BTreeMap<String, Used>,
}

impl Shared {
    /// The one way in which an effect's record changes the shared state. `None` for a record that does not.
    pub fn after_draw(&self, record: &Record) -> Option<Self> {
        let Event::Leased { draw: Some(draw), .. } = &record.event else { return None };
        let mut next = self.clone();
        next.used.insert(draw.standing.clone(), self.room_for(draw, record.at)?);
        Some(next)
    }

    fn under(&self, policy: Policy, head: RecordId) -> State {
        State::Ledger(Self { head, version: self.version + 1, policy, ..self.clone() }.into())
    }

    /// What the host's key signs to give way to the next.
    pub fn handover(&self, next: HostKey) -> Vec<u8> {
        [&b"sendonce key rotation\0"[..], &self.ledger.0, &self.head.0, &next.0].concat()
    }

    /// The policy's version stays, so that statements which are being read stay good.
    fn rotated(&self, host: HostKey, signature: &[u8], head: RecordId) -> Result<State> {
        let is_signed = proof::signed_by(self.host, &self.handover(host), signature);
        require(is_signed, "signature_invalid", "the host's key did not sign its successor")?;
        let retired = [&self.retired[..], &[self.host]].concat();
        require(!retired.contains(&host), "key_reused", "the host has had this key before")?;
        Ok(State::Ledger(Self { head, host, retired, ..self.clone() }.into()))
    }

    fn room_for(&self, draw: &Draw, at: Time) -> Option<Used> {
        self.policy.standing(&draw.standing)?.after(
            self.used.get(&draw.standing).copied().unwrap_or_default(),
            draw,
            at,
        )
    }

    /// Why each standing grant for such requests does not cover this one.
    pub fn standing_refusals(&self, request: &Request, at: Time) -> Vec<String> {
        let refusal = |standing: &Standing| {
            let why = match self.policy.draw(standing, request) {
                _ if at >= standing.until => "it has ended",
                None => "the summed field is not there once, as a plain decimal",
                Some(draw) => self.room_for(&draw, at).is_none().then_some("it has no room left")?,
            };
            Some(format!("The standing grant {} does not cover it: {why}.", standing.name))
        };
        self.policy
            .standing
            .iter()
            .filter(|standing| self.policy.is_for(standing, request))
            .filter_map(refusal)
            .collect()
    }

    /// A draw that would let the request leave now.
    pub fn draw_for(&self, request: &Request, at: Time) -> Option<Draw> {
        let draws = self.policy.standing.iter().filter_map(|standing| self.policy.draw(standing, request));
        draws.into_iter().find(|draw| self.room_for(draw, at).is_some())
    }
}

/// The state of one subject.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Ledger(Box<Shared>),
    Effect(Box<Effect>),
    Topic(RecordId),
}

impl State {
    pub fn head(&self) -> RecordId {
        match self {
            Self::Ledger(shared) => shared.head,
            Self::Effect(effect) => effect.head,
            Self::Topic(head) => *head,
        }
    }

    pub fn effect(&self) -> Option<&Effect> {
        if let Self::Effect(effect) = self { Some(effect) } else { None }
    }

    /// The state of an effect or a topic after a record that is known to have passed the rules.
    pub fn after(before: Option<&Self>, stored: &Stored) -> Self {
        match stored.record.subject {
            Subject::Effect(_) => Self::Effect(Effect::after(before.and_then(Self::effect).cloned(), stored).into()),
            Subject::Ledger | Subject::Topic(_) => Self::Topic(stored.id),
        }
    }
}

/// The state that a ledger's first record gives.
pub fn found(Stored { id, record, .. }: &Stored) -> Result<Shared> {
    match (&record.event, &record.subject, record.prev) {
        (Event::Founded { format: FORMAT, host, policy }, Subject::Ledger, None) => Ok(Shared {
            ledger: *id,
            host: *host,
            retired: Vec::new(),
            head: *id,
            version: 1,
            policy: policy.clone(),
            used: BTreeMap::new(),
        }),
        (Event::Founded { format, .. }, Subject::Ledger, None) => {
            Err(Error::new("format_unknown", format!("the format is version {format}"), "Use a newer sendonce."))
        }
        _ => Err(broken("not_founded", "the first record does not found a ledger")),
    }
}

/// The state of the record's subject after it, or the rule that it breaks.
pub fn apply(shared: &Shared, before: Option<&State>, stored: &Stored) -> Result<State> {
    let record = &stored.record;
    let head = if record.subject == Subject::Ledger { Some(shared.head) } else { before.map(State::head) };
    require(record.prev == head, "chain_broken", "the record does not follow its subject's previous one")?;
    match (&record.subject, &record.event, before.and_then(State::effect)) {
        (Subject::Ledger, Event::PolicyChanged { policy, signed }, _) => {
            may_change_policy(shared, policy, signed)?;
            return Ok(shared.under(policy.clone(), stored.id));
        }
        (Subject::Ledger, Event::Enrolled(enrolment), _) => {
            return Ok(shared.under(shared.policy.after(enrolment, shared.ledger, record.at)?, stored.id));
        }
        (Subject::Ledger, Event::Rotated { host, signature }, _) => return shared.rotated(*host, signature, stored.id),
        // It only tightens the policy, so it needs no signature.
        (Subject::Ledger, Event::Restored { backup }, _) => {
            return Ok(shared.under(shared.policy.restored(*backup, record.at), stored.id));
        }
        (Subject::Topic(_), Event::Noted { .. }, _) | (Subject::Effect(_), Event::Prepared { .. }, None) => {}
        (Subject::Effect(_), event, Some(effect)) => may_follow(shared, effect, event, record.at)?,
        _ => return Err(misplaced()),
    }
    let has_content =
        matches!(record.event, Event::Sealed | Event::Reached { .. } | Event::Granted { batch: Some(_), .. })
            || !record.payloads.is_empty();
    require(has_content, "no_content", "the record names no content")?;
    Ok(State::after(before, stored))
}

/// The whole lifecycle of an effect.
fn may_follow(shared: &Shared, effect: &Effect, event: &Event, at: Time) -> Result<()> {
    let current = |version: &u32| require(*version == shared.version, "policy_changed", "the policy has changed");
    let is_granted = effect.live_grants(at, &shared.policy).next().is_some();
    let lease = effect.lease.as_ref().filter(|_| effect.ending.is_none());
    let sending = || lease.ok_or_else(|| broken("not_sending", "the record speaks of a send that is not under way"));
    let unlimited = |signed: &Signed| {
        require(
            !shared.policy.is_limited(&signed.approver),
            "approver_limited",
            "an approver with limits may not do this",
        )
    };
    match event {
        _ if effect.erased.is_some() && *event != Event::Sealed => Err(erased()),
        Event::Prepared { .. } if effect.is_closed() || is_granted => Err(id_conflict()),
        Event::Prepared { .. } => Ok(()),
        Event::Rehearsed { policy, decision, needs, .. } => {
            require(*needs > 0, "decision_wrong", "it would be approved by nobody")?;
            is_open(effect)?;
            current(policy)?;
            require(!is_granted, "already_granted", "it has a live grant")?;
            require(matches!(decision, Decision::Allow | Decision::Approve), "not_an_effect", "it is a read, or denied")
        }
        Event::Granted { rehearsal, policy, expires, signed, .. } => {
            current(policy)?;
            require(may_grant(effect)?.record == *rehearsal, "grant_misplaced", "the grant is for another request")?;
            if *expires <= at {
                return Err(expired(*expires));
            }
            require(*expires <= at + LONGEST_GRANT + SKEW, "grant_too_long", "the grant lasts over 24 hours")?;
            if effect.accepted.iter().any(|(approver, hash)| (approver, hash) == (&signed.approver, &signed.hash)) {
                return Err(Error::new("grant_replayed", "this statement was accepted before", "Sign a fresh one."));
            }
            signed.verify(Namespace::Grant, &shared.policy)
        }
        Event::Denied { signed } => is_open(effect).and_then(|()| signed.verify(Namespace::Deny, &shared.policy)),
        Event::Leased { policy, draw: Some(draw), .. } => {
            current(policy)?;
            may_grant(effect)?;
            require(shared.room_for(draw, at).is_some(), "bound_reached", "the standing grant has no room for it")
        }
        Event::Leased { policy, .. } => current(policy).and_then(|()| may_lease(shared, effect, at)),
        Event::FollowedUp { policy, number, after } => {
            current(policy)?;
            let lease = sending()?;
            require((200..400).contains(after), "not_accepted", "a follow-up comes only after a 2xx or 3xx")?;
            let listed = effect.rehearsed.is_some_and(|it| *number < it.follow_ups);
            require(listed, "not_listed", "the follow-up was not rehearsed")?;
            require(!lease.followed_up.contains(number), "already_sent", "the follow-up has had its lease")
        }
        Event::Reached { step } => require(*step > sending()?.step, "already_sent", "that step was begun before"),
        Event::Finished { outcome, .. } if !outcome.follows_a_lease() => is_open(effect),
        Event::Finished { outcome, status, .. } => {
            sending()?;
            require(
                status.is_none_or(|status| outcome.fits(status)),
                "outcome_unfit",
                "the answer cannot have this outcome",
            )
        }
        Event::Lost => {
            require(shared.policy.hold.is_some(), "not_restored", "the ledger has not been restored")?;
            is_open(effect)
        }
        Event::Settled => is_in_doubt(effect),
        Event::Attested { signed, .. } => {
            is_in_doubt(effect)?;
            require(effect.finding.is_none(), "already_settled", "an approver has given a finding, and it is final")?;
            signed.verify(Namespace::Finding, &shared.policy).and_then(|()| unlimited(signed))
        }
        Event::Erased { signed } => {
            require(lease.is_none(), "already_sent", "it is being sent, and has no outcome yet")?;
            signed.verify(Namespace::Erase, &shared.policy).and_then(|()| unlimited(signed))
        }
        Event::Sealed => {
            require(effect.ending.is_some() && !effect.sealed, "not_finished", "there is no new outcome to seal")
        }
        Event::Founded { .. }
        | Event::PolicyChanged { .. }
        | Event::Enrolled(_)
        | Event::Rotated { .. }
        | Event::Restored { .. }
        | Event::Noted { .. } => Err(misplaced()),
    }
}

/// Whether the write may leave at this moment: grant, policy and expiry, in one step.
pub fn may_lease(shared: &Shared, effect: &Effect, at: Time) -> Result<()> {
    let rehearsed = may_grant(effect)?;
    let again = "Run it again, and have it approved anew.";
    let live: Vec<_> = effect.live_grants(at, &shared.policy).collect();
    match effect.grants.iter().find(|grant| !live.contains(grant)) {
        _ if live.len() >= rehearsed.needs.into() => Ok(()),
        Some(grant) if grant.expires <= at => Err(expired(grant.expires)),
        Some(grant) => {
            Err(Error::new("grant_revoked", format!("{}'s key was removed after signing", grant.approver), again))
        }
        None if rehearsed.decision != Decision::Allow => {
            Err(Error::new("no_grant", "too few approvers have signed", again))
        }
        None => require(rehearsed.policy == shared.version, "policy_changed", "the policy has changed"),
    }
}

/// The rehearsal that a grant or a lease would be for.
pub fn may_grant(effect: &Effect) -> Result<Rehearsed> {
    is_open(effect)?;
    let hint = "Run it first: sendonce run FILE";
    effect.rehearsed.ok_or_else(|| Error::new("not_rehearsed", "the effect has no rehearsed request", hint))
}

pub fn is_open(effect: &Effect) -> Result<()> {
    let (code, message) = match effect.outcome() {
        _ if !effect.is_closed() => return Ok(()),
        _ if effect.erased.is_some() => return Err(erased()),
        Some(Outcome::Rejected) => ("already_denied", "an approver has denied the effect"),
        Some(Outcome::AlreadySatisfied) => ("already_satisfied", "the effect was found to have happened"),
        _ if effect.lease.is_none() => ("already_sent", "the effect may have been sent since the backup"),
        _ => ("already_sent", "the effect has had its one lease"),
    };
    Err(Error::new(code, message, "`sendonce show ID` gives its outcome. Another write needs another id."))
}

pub fn is_in_doubt(effect: &Effect) -> Result<()> {
    require(effect.is_in_doubt(), "not_in_doubt", "the effect has no outcome that is unknown, unobserved or ambiguous")
}

fn may_change_policy(shared: &Shared, next: &Policy, signatures: &[Signed]) -> Result<()> {
    let text = statement::policy_change(shared, next);
    for signed in signatures {
        signed.verify(Namespace::Policy, &shared.policy)?;
        let covers = signed.covers(text.as_bytes());
        require(covers, "policy_changed", "the signature is for another change, or another version of the policy")?;
    }
    let signers = signatures.iter().map(|signed| &signed.approver).filter(|name| !shared.policy.is_limited(name));
    let (signers, needed) = (signers.collect::<BTreeSet<_>>().len(), shared.policy.needs_for_a_change());
    if signers < needed {
        let message =
            format!("a change of policy takes {needed} of the approvers without limits, and {signers} signed");
        return Err(Error::new(
            "signature_required",
            message,
            "Get the text with --print, have the others sign it, and pass each with --signature.",
        ));
    }
    if needed > 0 && next.approvers.is_empty() {
        return Err(Error::new("last_approver", "that would leave no approver", "Add the next approver first."));
    }
    Ok(())
}

pub fn erased() -> Error {
    let hint = "`sendonce show ID` still gives its outcome. If it was sent, a new id would send it a second time.";
    Error::new("erased", "the effect's content was erased, and its id never runs again", hint)
}

fn id_conflict() -> Error {
    let hint = "Give the new content an id of its own, or run the original file for its result.";
    Error::new("id_conflict", "this id already has other content, with a grant, a denial or a send", hint)
}

fn expired(at: Time) -> Error {
    Error::new("grant_expired", format!("the grant expired at {at}"), "Run it again, and have it approved anew.")
}

fn misplaced() -> Error {
    broken("record_misplaced", "this kind of record cannot stand here")
}

pub(crate) fn require(holds: bool, code: &str, message: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(broken(code, message)) }
}

fn broken(code: &str, message: &str) -> Error {
    Error::new(code, message, "`sendonce show ID` and `sendonce policy show` say how things stand.")
}
