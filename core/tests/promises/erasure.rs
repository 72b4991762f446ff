//! Content may be absent only where a signed erasure or the pack's period explains it, and history never changes.

use sendonce_core::pack::Scope;
use sendonce_core::record::{Event, Record, Subject};
use sendonce_core::statement::Act;
use sendonce_core::verify::{Demands, Verdict, verify};

use crate::authority::members;
use crate::book::{Book, MINUTE};
use crate::packs::{breaks, reasons};

fn content_of(id: &str) -> impl Fn(&Record) -> bool {
    let subject = Subject::Effect(id.parse().unwrap());
    move |record| record.subject == subject && !matches!(record.event, Event::Erased { .. })
}

fn is_note(record: &Record) -> bool {
    matches!(record.event, Event::Noted { .. })
}

#[track_caller]
fn gets(book: &Book, verdict: Verdict, codes: &[&str]) {
    assert_eq!(reasons(&book.verify(&book.pack())), (verdict, codes.to_vec()));
}

#[test]
fn an_erasure_explains_its_own_effects_content_and_no_others() {
    let mut book = Book::new(1);
    book.about("kept").ask().about("gone").ask().grant("ana").lease().confirm().say("ana", Act::Erase);
    gets(book.withhold(content_of("gone")), Verdict::Verified, &[]);
    gets(book.clone().withhold(content_of("kept")), Verdict::Rejected, &["content_missing"]);
    gets(book.withhold(|it| matches!(it.event, Event::Erased { .. })), Verdict::Rejected, &["content_missing"]);
}

#[test]
fn an_erased_id_never_runs_again_and_an_erasure_names_its_effect() {
    breaks("erased", |it| it.ask().grant("ana").say("ana", Act::Erase).lease());
    breaks("erased", |it| it.ask().say("ana", Act::Erase).prepare());
    breaks("already_sent", |it| it.ask().grant("ana").lease().say("ana", Act::Erase));
    breaks("not_an_approver", |it| it.ask().say("eve", Act::Erase));
    breaks("statement_mismatch", |it| {
        let erasure = it.ask().saying("ana", Act::Erase);
        it.about("other").ask().add(erasure)
    });
}

#[test]
fn an_erased_batch_excuses_only_the_grants_of_its_own_members() {
    let mut book = Book::new(1);
    let [a, b, outsider] = members(&mut book, ["a", "b", "c"]);
    let batch = book.batch("ana", &[a, b.clone()]);
    gets(
        book.grant_from(&batch, &b).lease().clone().withhold(is_note),
        Verdict::Rejected,
        &["content_missing", "batch_withheld"],
    );
    gets(book.about("a").say("ana", Act::Erase).withhold(is_note), Verdict::Verified, &[]);
    gets(book.grant_from(&batch, &outsider).lease(), Verdict::Rejected, &["grant_misplaced"]);
}

#[test]
fn an_old_erasure_does_not_excuse_a_batch_that_was_made_up_after_it() {
    let mut book = Book::new(1);
    let both = members(&mut book, ["gone", "unsigned"]);
    let batch = book.about("gone").say("ana", Act::Erase).batch("ana", &both);
    book.grant_from(&batch, &both[1]).lease().withhold(is_note);
    gets(&book, Verdict::Rejected, &["grant_misplaced"]);
}

#[test]
fn a_period_has_every_record_and_the_content_of_all_that_was_active_in_it() {
    let mut book = Book::new(1);
    book.about("before").ask().about("spanning").ask().wait(30).grant("ana").lease();
    let period = || Scope::Period { from: book.now, before: book.now + MINUTE };
    let without = |id| book.verify(&book.clone().withhold(content_of(id)).pack_of(period(), |_| true));
    assert_eq!((reasons(&without("before")), without("before").effects.len()), ((Verdict::Verified, vec![]), 1));
    assert_eq!(reasons(&without("spanning")), (Verdict::Rejected, vec!["content_missing"]));
    let gapped = book.pack_of(period(), |record| !content_of("before")(record));
    assert_eq!(reasons(&book.verify(&gapped)), (Verdict::Rejected, vec!["pack_altered"]));
}

#[test]
fn a_pack_extends_an_earlier_one_only_if_it_keeps_all_of_its_records() {
    let shorter = Book::new(1).ask().grant("ana").clone();
    let earlier = shorter.clone().lease().clone();
    let demands = Demands { extends: earlier.verify(&earlier.pack()).tree, ..earlier.demands() };
    let judged = |book: &Book| verify(&book.pack()[..], &demands);
    for book in [&earlier, earlier.clone().confirm()] {
        assert_eq!(reasons(&judged(book)), (Verdict::Verified, vec![]));
    }
    for book in [&shorter, shorter.clone().deny("ana").seal()] {
        assert_eq!(reasons(&judged(book)), (Verdict::Rejected, vec!["history_rewritten"]));
    }
}
