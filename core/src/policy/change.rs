//! Adding to a policy and taking from it.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::Policy;
use crate::{Error, Result, text};

impl Policy {
    /// A new rule goes last, unless an earlier rule would hide it: then it goes just before that one.
    pub fn with(&self, more: &Self) -> Result<Self> {
        fn extend<T: Clone + PartialEq>(items: &mut Vec<T>, more: &[T]) {
            for item in more {
                if !items.contains(item) {
                    items.push(item.clone());
                }
            }
        }
        let mut next = self.clone();
        extend(&mut next.origins, &more.origins);
        extend(&mut next.approvers, &more.approvers);
        extend(&mut next.certificates, &more.certificates);
        extend(&mut next.quorums, &more.quorums);
        extend(&mut next.limits, &more.limits);
        next.standing.retain(|old| more.standing(&old.name).is_none());
        extend(&mut next.standing, &more.standing);
        next.invitations.retain(|old| more.invitations.iter().all(|new| new.name != old.name));
        extend(&mut next.invitations, &more.invitations);
        for rule in &more.rules {
            let hides = |old: &super::Rule| !more.rules.contains(old) && old.pattern.covers(&rule.pattern);
            next.rules.retain(|old| old != rule);
            next.rules.insert(next.rules.iter().position(hides).unwrap_or(next.rules.len()), rule.clone());
        }
        for (name, origins) in &more.secrets {
            next.secrets.entry(name.clone()).or_default().extend(origins.iter().cloned());
        }
        for approver in &next.approvers {
            if let Some(owner) = next.approver_with(&approver.key).filter(|owner| owner.name != approver.name) {
                let message = format!("{} and {} have the same key", owner.name, approver.name);
                return Err(Error::new("bad_approver", message, "Give each approver a key of their own."));
            }
        }
        next.workable()
    }

    /// Refuses a policy that nobody could change again.
    pub fn workable(self) -> Result<Self> {
        let names: BTreeSet<_> = self.approvers.iter().map(|approver| &approver.name).collect();
        if let Some(limit) = self.limits.iter().find(|limit| !self.knows(&limit.approver)) {
            return Err(absent(format!("approver {}", limit.approver)));
        }
        let (unlimited, needed) =
            (names.iter().filter(|name| !self.is_limited(name)).count(), self.needs_for_a_change());
        if unlimited < needed {
            let message =
                format!("changing this policy would take {needed} approvers without limits, and it has {unlimited}");
            return Err(Error::new("bad_policy", message, "Add approvers, or lower the quorum."));
        }
        Ok(self)
    }

    /// An approver with an empty key stands for all of that person's keys and their invitation, and a secret with no
    /// origin for all of its own.
    pub fn without(&self, less: &Self) -> Result<Self> {
        fn take<T>(items: &mut Vec<T>, name: impl Display, unwanted: impl Fn(&T) -> bool) -> Result<()> {
            let before = items.len();
            items.retain(|item| !unwanted(item));
            if items.len() < before { Ok(()) } else { Err(absent(name)) }
        }
        let mut next = self.clone();
        if less.hold.is_some() {
            next.hold.take().ok_or_else(|| absent("hold"))?;
        }
        for origin in &less.origins {
            take(&mut next.origins, origin, |old| old == origin)?;
        }
        for rule in &less.rules {
            take(&mut next.rules, rule, |old| old == rule)?;
        }
        for certificate in &less.certificates {
            take(&mut next.certificates, "that certificate", |old| old == certificate)?;
        }
        for quorum in &less.quorums {
            take(&mut next.quorums, &quorum.pattern, |old| old == quorum)?;
        }
        for limit in &less.limits {
            take(&mut next.limits, &limit.pattern, |old| old == limit)?;
        }
        for standing in &less.standing {
            take(&mut next.standing, &standing.name, |old| old.name == standing.name)?;
        }
        for gone in &less.approvers {
            let is_all_of = |name: &str| gone.key.is_empty() && name == gone.name;
            let withdrawn = take(&mut next.invitations, &gone.name, |old| is_all_of(&old.name));
            take(&mut next.approvers, &gone.name, |old| old == gone || is_all_of(&old.name)).or(withdrawn)?;
        }
        for invitation in &less.invitations {
            take(&mut next.invitations, invitation, |old| old == invitation)?;
        }
        for (name, origins) in &less.secrets {
            let kept =
                next.secrets.get_mut(name).filter(|kept| kept.is_superset(origins)).ok_or_else(|| absent(name))?;
            kept.retain(|origin| !origins.is_empty() && !origins.contains(origin));
        }
        next.secrets.retain(|_, origins| !origins.is_empty());
        next.limits = next.limits.iter().filter(|limit| next.knows(&limit.approver)).cloned().collect();
        next.workable()
    }

    /// One line for each part, as statements and `policy show` give them.
    pub fn lines(&self) -> Vec<String> {
        use sha2::Digest;
        let origins = self.origins.iter().map(|origin| format!("origin {origin}"));
        let rules = self.rules.iter().map(|rule| format!("rule {rule}"));
        let approvers = self.approvers.iter().map(|it| format!("approver {} {}", text::word(&it.name), it.key));
        let secrets = self.secrets.iter().flat_map(|(name, origins)| {
            origins.iter().map(move |origin| format!("secret {} for {origin}", text::word(name)))
        });
        let certificates =
            self.certificates.iter().map(|pem| format!("ca sha256:{}", hex::encode(sha2::Sha256::digest(pem))));
        let quorums = self.quorums.iter().map(|quorum| format!("quorum {} {}", quorum.needs, quorum.pattern));
        let limits =
            self.limits.iter().map(|limit| format!("limit {} to {}", text::word(&limit.approver), limit.pattern));
        let standing = self.standing.iter().map(|standing| format!("standing {standing}"));
        let lines = origins
            .chain(rules)
            .chain(approvers)
            .chain(self.invitations.iter().map(|invitation| format!("invitation {invitation}")))
            .chain(quorums)
            .chain(limits)
            .chain(standing)
            .chain(secrets)
            .chain(certificates)
            .chain(self.hold.map(|hold| format!("hold on allow rules: {hold}")));
        lines.map(|line| text::visible(&line).into_owned()).collect()
    }
}

fn absent(name: impl Display) -> Error {
    Error::new("bad_policy", format!("the policy does not have `{name}`"), "`sendonce policy show` lists what it has.")
}
