//! Who must sign what: quorums, approvers' limits, and standing grants.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Policy;
use crate::capability::{Capability, Fit, Pattern};
use crate::id::Time;
use crate::request::{Place, Request};
use crate::{Error, Result, text};

/// Requests that match need this many different approvers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Quorum {
    pub needs: u8,
    pub pattern: Pattern,
}

/// An approver who has limits may sign only for requests within them, and may not change the policy or erase.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Limit {
    pub approver: String,
    pub pattern: Pattern,
}

/// Lets matching requests leave with no signature of their own, within bounds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Standing {
    /// What has been used is counted under this name.
    pub name: String,
    pub pattern: Pattern,
    pub until: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// A field, and the most that its values may add up to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sum: Option<(String, Amount)>,
    /// The count and the sum start again at each multiple of this many seconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per: Option<std::num::NonZeroU32>,
}

/// A decimal that is not negative, in millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Amount(pub u64);

/// What one lease takes from a standing grant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Draw {
    pub standing: String,
    pub amount: Amount,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Used {
    period: u64,
    count: u32,
    sum: Amount,
}

impl Policy {
    /// How many approvers a request needs, if it needs any.
    pub fn needs(&self, request: &Request) -> Result<u8> {
        let asked = request.all_capabilities()?;
        let applies = |quorum: &&Quorum| asked.iter().any(|capability| quorum.pattern.matches(capability, Fit::Wide));
        Ok(self.quorums.iter().filter(applies).map(|quorum| quorum.needs).fold(1, u8::max))
    }

    /// A change must not be the easy way around a quorum, so it needs as many approvers as the largest.
    pub fn needs_for_a_change(&self) -> usize {
        self.quorums.iter().map(|quorum| quorum.needs.into()).fold(usize::from(!self.approvers.is_empty()), usize::max)
    }

    pub fn is_limited(&self, approver: &str) -> bool {
        self.limits.iter().any(|limit| limit.approver == approver)
    }

    pub fn may_sign(&self, approver: &str, request: &Request) -> Result<bool> {
        let limits = self.limits.iter().filter(|limit| limit.approver == approver).map(|limit| &limit.pattern);
        Ok(!self.is_limited(approver) || self.all_within(request, limits)?)
    }

    pub fn standing(&self, name: &str) -> Option<&Standing> {
        self.standing.iter().find(|standing| standing.name == name)
    }

    pub fn is_for(&self, standing: &Standing, request: &Request) -> bool {
        self.all_within(request, [&standing.pattern].into_iter()) == Ok(true)
    }

    /// What the request would take from this standing grant, if it is one of those that the grant is for.
    pub fn draw(&self, standing: &Standing, request: &Request) -> Option<Draw> {
        self.is_for(standing, request).then_some(())?;
        let amount = standing.sum.as_ref().map_or(Some(Amount(0)), |(name, _)| {
            // A server may take a twin of the field, in the query or in another case, for the real one.
            let bare = |name: &str| name.trim_start_matches('/').to_lowercase();
            let mut named = request.fields.iter().filter(|field| bare(&field.name) == bare(name));
            let field = named.next().filter(|field| field.place != Place::Shown && named.next().is_none())?;
            field.value.as_ref()?.trim_matches('"').parse().ok()
        })?;
        Some(Draw { standing: standing.name.clone(), amount })
    }

    /// Whether each thing that the request asks for, reads aside, is within one of the patterns.
    fn all_within<'a>(&self, request: &Request, patterns: impl Iterator<Item = &'a Pattern> + Clone) -> Result<bool> {
        let (own, others) = request.capabilities()?;
        let within = |capability: &Capability| patterns.clone().any(|pattern| pattern.matches(capability, Fit::Exact));
        let (carried, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|other| other.namespace == "graphql");
        let by_field = !carried.is_empty() && carried.iter().all(|field| field.action == "query" || within(field));
        Ok((within(&own) || (by_field && carried.iter().any(within))) && others.iter().all(within))
    }
}

impl Standing {
    /// What will have been used after this draw, if the bounds allow it.
    pub fn after(&self, used: Used, draw: &Draw, at: Time) -> Option<Used> {
        // A clock that jumps back does not open a period again.
        let period = self
            .per
            .map_or(0, |seconds| at.0 / 1000 / u64::from(seconds.get()) * u64::from(seconds.get()))
            .max(used.period);
        let used = if period == used.period { used } else { Used::default() };
        let next =
            Used { period, count: used.count.checked_add(1)?, sum: Amount(used.sum.0.checked_add(draw.amount.0)?) };
        let within = self.count.is_none_or(|most| next.count <= most)
            && self.sum.as_ref().is_none_or(|(_, most)| next.sum <= *most);
        (within && at < self.until).then_some(next)
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} until={}", text::word(&self.name), self.pattern, self.until)?;
        self.count.iter().try_for_each(|count| write!(f, " count={count}"))?;
        self.sum.iter().try_for_each(|(field, most)| write!(f, " sum={}:{most}", text::word(field)))?;
        self.per.iter().try_for_each(|seconds| write!(f, " per={seconds}s"))
    }
}

impl std::str::FromStr for Amount {
    type Err = Error;

    fn from_str(source: &str) -> Result<Self> {
        let (whole, fraction) = source.split_once('.').unwrap_or((source, ""));
        // `1.000` is a thousand in much of the world.
        let plain = !whole.is_empty() && fraction.len() <= 6 && fraction.len() != 3;
        let digits = format!("{whole}{fraction:0<6}");
        let amount = digits.parse().ok().filter(|_| plain && digits.bytes().all(|byte| byte.is_ascii_digit()));
        let hint = "Write digits, and a point before any decimals: 1200.50.";
        amount
            .map(Self)
            .ok_or_else(|| Error::new("bad_amount", format!("{} is not an amount", text::quote(source)), hint))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            format!("{}.{:06}", self.0 / 1_000_000, self.0 % 1_000_000).trim_end_matches('0').trim_end_matches('.'),
        )
    }
}
