//! A host that changes its key, or comes back from a backup.

use ed25519_dalek::{Signer, SigningKey};
use sendonce_core::id::HostKey;
use sendonce_core::outcome::Outcome;
use sendonce_core::pack::Scope;
use sendonce_core::record::{Event, Subject};
use sendonce_core::rules::{self, State};
use sendonce_core::trust::Trust;
use sendonce_core::verify::{Demands, Restored, Verdict, verify};

use crate::book::{Book, MINUTE};
use crate::packs::{breaks, reasons};

fn record(book: &mut Book, event: Event) -> &mut Book {
    book.push(Subject::Ledger, event, &[]);
    if let Ok(State::Ledger(shared)) = rules::apply(&book.shared, None, book.last()) {
        book.shared = *shared;
    }
    book
}

fn rotate(book: &mut Book, seed: u8) -> &mut Book {
    let next = SigningKey::from_bytes(&[seed; 32]);
    let host = HostKey(next.verifying_key().to_bytes());
    let signature = std::mem::replace(&mut book.key, next).sign(&book.shared.handover(host)).to_bytes().into();
    record(book, Event::Rotated { host, signature })
}

/// The book before a rotation and after it, with the trust file of each.
fn rotated() -> [(Book, Trust); 2] {
    let old = Book::new(1).ask().grant("ana").clone();
    let (mut new, first) = (old.clone(), old.demands().trust.unwrap());
    let mut second = first.clone();
    rotate(new.wait(1), 2);
    second.rotate(new.shared.host, old.records.len() as u64, new.now);
    new.wait(1).lease();
    [(old, first), (new, second)]
}

fn judged(pack: &[u8], trust: &Trust) -> Vec<String> {
    let report = verify(pack, &Demands { trust: Some(trust.clone()), ..Demands::default() });
    report.findings.into_iter().map(|finding| finding.code).collect()
}

#[test]
fn packs_from_before_and_after_a_rotation_verify_with_either_trust_file() {
    let [(old, first), (new, second)] = rotated();
    let newer = rotate(&mut new.clone(), 3).pack();
    for pack in [old.pack(), new.pack(), newer] {
        assert_eq!([judged(&pack, &first), judged(&pack, &second)].concat(), [""; 0]);
    }
    assert_eq!(judged(&Book { key: old.key, ..new }.pack(), &first), ["pack_altered"]);
}

#[test]
fn a_retired_key_vouches_for_nothing_past_its_retirement() {
    let [(old, first), (_, second)] = rotated();
    let longer = old.clone().lease().pack();
    let shorter_but_later = Book::new(1).wait(2).prepare().pack();
    let handed_to_a_thief = rotate(&mut old.clone(), 9).pack();
    for pack in [longer, shorter_but_later, handed_to_a_thief] {
        assert_eq!((judged(&pack, &first).len(), judged(&pack, &second)), (0, vec!["key_retired".into()]));
    }

    let period = Scope::Period { from: old.now, before: old.now + MINUTE * 60 };
    let pack = old.clone().wait(90).pack_of(period, |_| true);
    let proved = verify(&pack[..], &Demands { trust: Some(second), ..Demands::default() }).proved;
    assert!(proved.iter().any(|claim| claim.ends_with(&format!("until {}.", old.now + MINUTE))), "{proved:?}");
}

#[test]
fn a_restored_ledger_says_so_and_never_calls_a_lost_effect_unsent() {
    fn restore(book: &mut Book) -> &mut Book {
        let backup = book.ask().grant("ana").now;
        record(book.wait(5), Event::Restored { backup }).add((Event::Lost, b"a report".into())).seal()
    }
    let mut book = Book::new(1);
    let (backup, pack) = (book.now, restore(&mut book).pack());
    let report = book.verify(&pack);
    assert_eq!(
        (reasons(&report), &*report.restored),
        ((Verdict::Verified, vec![]), &[Restored { backup, at: book.now }][..])
    );
    assert!(report.not_checked.iter().any(|claim| claim.contains(&format!("from a backup of {backup}"))));
    let lost = report.effects.iter().next().unwrap();
    assert_eq!(
        (lost.outcome, lost.basis()),
        (Some(Outcome::OutcomeUnknown), "may have been sent since a backup".into())
    );
    breaks("already_sent", |it| restore(it).lease());
    breaks("not_restored", |it| it.ask().add((Event::Lost, b"a report".into())));
}
