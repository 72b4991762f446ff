//! Packs that are large enough for the verifier to share out among threads, and to put finished effects away.

use sendonce_core::outcome::Outcome::{Confirmed, OutcomeUnknown};
use sendonce_core::policy::Decision::Allow;
use sendonce_core::record::Event;
use sendonce_core::statement::Act;
use sendonce_core::verify::Verdict;

use crate::book::{Book, payment};
use crate::packs::{breaks, reasons};

/// Every tenth is large, so that the pack takes several windows.
fn crowd(book: &mut Book, numbers: std::ops::Range<u32>) -> &mut Book {
    for number in numbers {
        let spec = vec![1; if number % 10 == 0 { 300 << 10 } else { 1 }];
        book.about(&format!("e{number}")).wait(1).add((Event::Prepared { by: format!("agent {}", number % 3) }, spec));
        book.rehearse(payment("/allowed", number), Allow).lease().confirm().seal();
    }
    book
}

#[test]
fn each_of_many_effects_is_reported_in_order_as_its_own_records_have_it() {
    let mut book = Book::new(1);
    crowd(&mut book, 0..50).amend("ana", |policy| policy.secrets.extend([("S".into(), Default::default())]));
    let pack = crowd(&mut book, 50..100).pack();
    let report = book.verify(&pack);
    assert_eq!((reasons(&report), report.effects.len()), ((Verdict::Verified, vec![]), 100));
    let receipts = book.records.iter().filter(|(stored, _)| matches!(stored.record.event, Event::Finished { .. }));
    let expected = receipts.zip(0..).map(|((stored, _), number)| {
        (format!("e{number}"), format!("agent {}", number % 3), Some(stored.id), Some(stored.record.at))
    });
    let said = report.effects.iter().map(|it| (it.id.to_string(), it.asked_by, it.receipt, it.sent_at));
    assert_eq!(said.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn of_many_faults_the_first_in_the_log_is_the_one_reported() {
    let mut honest = Book::new(1);
    crowd(&mut honest, 0..60);
    for first in [3, 17, 42, 59] {
        let mut book = honest.clone();
        for number in (first..60).chain(0..first) {
            book.about(&format!("e{number}")).lease();
        }
        let policy = book.shared.policy.clone();
        let pack = book.change_policy(policy, &[]).pack();
        let findings = book.verify(&pack[..pack.len() - 70]).findings;
        assert_eq!(
            findings[0].to_string(),
            format!("effect e{first}: the effect has had its one lease (already_sent)")
        );
    }
}

#[test]
fn a_sealed_effect_is_held_to_the_same_rules_as_before() {
    fn unknown(book: &mut Book) -> &mut Book {
        book.ask().grant("ana").lease().finish(OutcomeUnknown, None, None).seal()
    }
    let settled = || (Event::Settled, b"a reading".to_vec());
    breaks("already_sent", |it| unknown(it).lease());
    breaks("id_conflict", |it| unknown(it).prepare());
    breaks("not_sending", |it| unknown(it).follow_up("/receipt", 200));
    breaks("not_finished", |it| unknown(it).seal());
    breaks("not_in_doubt", |it| unknown(it).add(settled()).seal().add(settled()));
    breaks("already_settled", |it| unknown(it).say("ana", Act::Happened).seal().say("ana", Act::DidNotHappen));
    breaks("erased", |it| unknown(it).say("ana", Act::Erase).seal().add(settled()));

    let mut book = Book::new(1);
    let (sent_at, receipt) = (book.now, unknown(&mut book).wait(5).add(settled()).last().id);
    let pack = book.seal().say("ana", Act::Erase).seal().pack();
    let it = book.verify(&pack).effects.iter().next().unwrap();
    assert_eq!((it.outcome, it.before_check, it.erased), (Some(Confirmed), Some(OutcomeUnknown), true));
    assert_eq!((it.receipt, it.sent_at, it.basis()), (Some(receipt), Some(sent_at), "signed by ana".into()));
}
