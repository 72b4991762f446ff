//! Random histories: `apply` takes exactly the records that a small model of the promises takes.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;
use sendonce_core::id::{RecordId, Time};
use sendonce_core::outcome::Outcome;
use sendonce_core::policy::Decision;
use sendonce_core::record::Event;
use sendonce_core::rules::{State, apply};
use sendonce_core::signature::Namespace;
use sendonce_core::statement::Act;
use sendonce_core::verify::Verdict;

use crate::book::{Book, Entry, MINUTE, payment};

#[derive(Clone, Copy, Debug)]
enum Move {
    Prepare,
    Rehearse {
        allowed: bool,
    },
    Grant {
        by: &'static str,
        minutes: u32,
    },
    /// The latest statement that was accepted, once more.
    Replay,
    Deny {
        by: &'static str,
    },
    Lease,
    Confirm,
    NotSent(&'static str),
    Seal,
    Erase,
    ChangePolicy,
}

fn moves() -> impl Strategy<Value = Move> {
    let by = || select(&["ana", "ana", "bob", "bob", "eve"][..]);
    prop_oneof![
        2 => Just(Move::Prepare),
        6 => prop::bool::weighted(0.2).prop_map(|allowed| Move::Rehearse { allowed }),
        6 => (by(), select(&[0, 10, 60, 1500][..])).prop_map(|(by, minutes)| Move::Grant { by, minutes }),
        3 => Just(Move::Replay),
        1 => by().prop_map(|by| Move::Deny { by }),
        6 => Just(Move::Lease),
        2 => Just(Move::Confirm),
        3 => select(&["unreachable", "grant_expired", "request_changed"][..]).prop_map(Move::NotSent),
        1 => Just(Move::Seal),
        1 => Just(Move::Erase),
        1 => Just(Move::ChangePolicy),
    ]
}

#[derive(Default)]
struct Model {
    exists: bool,
    rehearsed: bool,
    under_a_rule: bool,
    /// By the policy as it is now.
    allowed: bool,
    granted_until: BTreeMap<&'static str, Time>,
    erased: bool,
    denied: bool,
    leased: bool,
    sending: bool,
    may_seal: bool,
}

impl Model {
    fn takes(&self, step: Move, now: Time, quorum: u8) -> bool {
        let open = self.exists && !self.denied && !self.leased && !self.erased;
        let live = self.granted_until.values().filter(|until| now < **until).count();
        let granted = live > 0;
        let needs = if self.under_a_rule { 1 } else { quorum.into() };
        let all_live = live == self.granted_until.len();
        match step {
            Move::Prepare => !self.exists || (open && !granted),
            Move::Rehearse { .. } => open && !granted,
            Move::Grant { by, minutes } => open && self.rehearsed && by != "eve" && (1..=1440).contains(&minutes),
            Move::Replay => false,
            Move::Deny { by } => open && by != "eve",
            Move::Lease => open && self.rehearsed && (live >= needs || (self.allowed && all_live)),
            Move::Confirm => self.sending,
            Move::NotSent(_) => open,
            Move::Seal => self.may_seal,
            Move::Erase => self.exists && !self.sending && !self.erased,
            Move::ChangePolicy => true,
        }
    }

    fn take(&mut self, step: Move, now: Time) {
        match step {
            Move::Prepare | Move::NotSent("request_changed") => *self = Self { exists: true, ..Self::default() },
            Move::Rehearse { allowed } => {
                *self = Self { exists: true, rehearsed: true, under_a_rule: allowed, allowed, ..Self::default() }
            }
            Move::Grant { by, minutes } => _ = self.granted_until.insert(by, now + MINUTE * minutes),
            Move::Erase => self.erased = true,
            Move::Deny { .. } => self.denied = true,
            Move::Lease => (self.leased, self.sending) = (true, true),
            Move::Confirm => self.sending = false,
            Move::NotSent("grant_expired") => self.granted_until.clear(),
            Move::ChangePolicy => return self.allowed = false,
            Move::NotSent(_) | Move::Seal | Move::Replay => {}
        }
        self.may_seal = matches!(step, Move::Deny { .. } | Move::Confirm | Move::NotSent(_) | Move::Erase);
    }
}

fn write(book: &mut Book, step: Move) -> Option<RecordId> {
    let accepted = book.records.iter().rfind(|(stored, _)| matches!(stored.record.event, Event::Granted { .. }));
    let accepted: Option<Entry> = accepted.map(|(it, text)| (it.record.event.clone(), text[0].content().into()));
    let book = match step {
        Move::Prepare => book.prepare(),
        Move::Rehearse { allowed: true } => book.rehearse(payment("/allowed", 1), Decision::Allow),
        Move::Rehearse { allowed: false } => book.rehearse(payment("/pay", 1), Decision::Approve),
        Move::Grant { by, minutes } => book.grant_as(by, Namespace::Grant, minutes),
        Move::Replay => book.add(accepted?),
        Move::Deny { by } => book.deny(by),
        Move::Lease => book.lease(),
        Move::Confirm => book.confirm(),
        Move::NotSent(code) => book.finish(Outcome::NotSent, None, Some(code)),
        Move::Seal => book.seal(),
        Move::Erase => book.say("ana", Act::Erase),
        Move::ChangePolicy => {
            let same = book.shared.policy.clone();
            book.change_policy(same.clone(), &[("ana", &same), ("bob", &same)])
        }
    };
    Some(book.last().id)
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn the_rules_and_the_verifier_agree_with_the_model(
        history in prop::collection::vec((moves(), select(&[0, 0, 0, 10, 50][..])), 0..30),
        quorum in 1..=2u8,
    ) {
        let (mut book, mut model, mut state) = (Book::new(1), Model::default(), None);
        crate::authority::with_a_quorum(&mut book, quorum);
        for (step, minutes) in [(Move::Lease, 0), (Move::Prepare, 0)].into_iter().chain(history) {
            let mut next = book.wait(minutes).clone();
            if write(&mut next, step).is_none() {
                continue;
            }
            let applied = apply(&book.shared, state.as_ref(), next.last());
            prop_assert_eq!(applied.is_ok(), model.takes(step, book.now, quorum), "{:?}: {:?}", step, applied);
            if let Ok(after) = applied {
                model.take(step, book.now);
                state = Some(after).filter(|after| !matches!(after, State::Ledger(_))).or(state);
                book = next;
            }
        }
        let report = book.verify(&book.pack());
        prop_assert_eq!(report.verdict, Verdict::Verified, "{:?}", report.findings);
        prop_assert_eq!(report.effects.iter().next().unwrap().sent_at.is_some(), model.leased);
    }
}
