//! Packs that the host signed correctly, but whose records break a rule.

use ed25519_dalek::Signer;
use sendonce_core::cbor;
use sendonce_core::id::TreeHash;
use sendonce_core::outcome::Outcome::{self, Confirmed, NotSent, OutcomeUnknown};
use sendonce_core::pack::{Item, Scope};
use sendonce_core::policy::Decision::{Allow, Approve};
use sendonce_core::policy::Policy;
use sendonce_core::proof::{self, Range, Subtree};
use sendonce_core::record::{Event, Payload, Subject};
use sendonce_core::signature::Namespace;
use sendonce_core::verify::{Authority, Demands, Verdict, Verification, verify};

use crate::book::{Book, MINUTE, payment};
use crate::people::Person;

fn honest() -> Book {
    let mut book = Book::new(1);
    book.ask().grant("ana").lease().follow_up("/receipt", 200).confirm().seal();
    book.amend("ana", |policy| policy.approvers.push(Person::named("bob").approver()));
    book.about("free").prepare().rehearse(payment("/allowed", 1), Allow).lease().finish(OutcomeUnknown, None, None);
    book
}

pub fn reasons(report: &Verification) -> (Verdict, Vec<&str>) {
    (report.verdict, report.findings.iter().map(|finding| &*finding.code).collect())
}

/// The story's last record is the one that breaks the rule: without it, nothing is broken.
#[track_caller]
pub fn breaks(rule: &str, story: impl FnOnce(&mut Book) -> &mut Book) {
    let mut book = Book::new(1);
    story(book.about("earlier").prepare().about("pay"));
    assert_eq!(reasons(&book.verify(&book.pack())), (Verdict::Rejected, vec![rule]));
    book.records.pop();
    assert_eq!(reasons(&book.verify(&book.pack())), (Verdict::Verified, vec![]));
}

/// Ana's grant of `other`'s rehearsal, relabelled as one of this book's.
fn borrowed_grant<'a>(book: &'a mut Book, other: &Book) -> &'a mut Book {
    let mut entry = other.granting("ana", Namespace::Grant, 60);
    if let Event::Granted { rehearsal, .. } = &mut entry.0 {
        *rehearsal = book.rehearsal.0;
    }
    book.add(entry)
}

#[test]
fn an_honest_pack_verifies_and_says_what_let_each_write_leave() {
    let report = honest().verify(&honest().pack());
    assert_eq!(reasons(&report), (Verdict::Verified, vec![]));
    let said: Vec<_> = report.effects.iter().map(|it| (it.id.to_string(), it.outcome, it.authority)).collect();
    let free = ("free".into(), Some(OutcomeUnknown), Some(Authority::AllowedByPolicy));
    assert_eq!(said, [("pay".into(), Some(Confirmed), Some(Authority::Signed)), free]);
}

#[test]
fn a_second_lease_is_rejected() {
    breaks("already_sent", |it| it.ask().grant("ana").lease().lease());
    breaks("already_sent", |it| it.ask().grant("ana").lease().finish(OutcomeUnknown, None, None).lease());
    breaks("id_conflict", |it| it.ask().grant("ana").lease().confirm().wait(61).prepare());
    breaks("already_sent", |it| it.ask().grant("ana").lease().follow_up("/receipt", 200).follow_up("/receipt", 200));
    breaks("chain_broken", |it| {
        let first = it.ask().grant("ana").lease().records.pop().unwrap();
        let fork = it.wait(1).lease().records.pop().unwrap();
        it.records.extend([first, fork]);
        it
    });
}

#[test]
fn a_lease_with_no_live_grant_is_rejected() {
    breaks("no_grant", |it| it.ask().lease());
    breaks("not_rehearsed", |it| it.prepare().lease());
    breaks("grant_expired", |it| it.ask().grant("ana").wait(60).lease());
    breaks("already_denied", |it| it.ask().grant("ana").deny("ana").lease());
    breaks("decision_wrong", |it| it.prepare().rehearse(payment("/pay", 1), Allow));
    breaks("grant_revoked", |it| {
        it.ask().grant("ana").amend("ana", |policy| policy.approvers = vec![Person::named("bob").approver()]).lease()
    });
    breaks("policy_changed", |it| {
        it.prepare().rehearse(payment("/allowed", 1), Allow).amend("ana", |policy| policy.rules.clear()).lease()
    });
    breaks("policy_denied", |it| it.ask().grant("ana").amend("ana", |policy| policy.origins.clear()).lease());
}

#[test]
fn a_grant_that_is_not_the_approvers_word_on_this_request_is_rejected() {
    breaks("not_an_approver", |it| it.ask().grant("eve"));
    breaks("not_an_approver", |it| it.ask().deny("eve"));
    breaks("signature_invalid", |it| it.ask().grant_as("ana", Namespace::Deny, 60));
    breaks("grant_too_long", |it| it.ask().grant_as("ana", Namespace::Grant, 25 * 60));
    breaks("grant_misplaced", |it| {
        let grant = it.ask().granting("ana", Namespace::Grant, 60);
        it.rehearse(payment("/pay", 9000), Approve).add(grant)
    });
    breaks("statement_mismatch", |it| {
        let cheap = it.ask().clone();
        borrowed_grant(it.rehearse(payment("/pay", 9000), Approve), &cheap)
    });
    breaks("statement_mismatch", |it| borrowed_grant(it.ask(), Book::new(1).about("other").ask()));
    breaks("statement_mismatch", |it| borrowed_grant(it.ask(), Book::new(2).ask()));
    breaks("statement_mismatch", |it| {
        let mut grant = it.ask().granting("ana", Namespace::Grant, 1);
        if let Event::Granted { expires, .. } = &mut grant.0 {
            *expires = *expires + MINUTE * 60;
        }
        it.add(grant)
    });
    breaks("grant_replayed", |it| {
        let grant = it.ask().granting("ana", Namespace::Grant, 60);
        it.add(grant.clone()).finish(NotSent, None, Some("grant_expired")).add(grant)
    });
}

#[test]
fn a_leased_request_that_was_not_the_signed_one_is_rejected() {
    breaks("request_changed", |it| it.ask().grant("ana").lease_of(payment("/pay", 9000)));
    breaks("request_changed", |it| it.ask().grant("ana").lease_of(payment("/allowed", 120)));
    breaks("not_listed", |it| it.ask().grant("ana").lease().follow_up("/refund", 200));
    breaks("not_accepted", |it| it.ask().grant("ana").lease().follow_up("/receipt", 500));
    breaks("not_sending", |it| it.ask().grant("ana").follow_up("/receipt", 200));
    breaks("no_grant", |it| it.prepare().rehearse(payment("/allowed", 1), Allow).lease().follow_up("/receipt", 200));
}

#[test]
fn an_outcome_that_the_records_contradict_is_rejected() {
    breaks("not_sending", |it| it.ask().grant("ana").confirm());
    breaks("already_sent", |it| it.ask().grant("ana").lease().finish(NotSent, None, None));
    breaks("outcome_unfit", |it| it.ask().grant("ana").lease().finish(Confirmed, Some(500), None));
    breaks("outcome_unfit", |it| it.ask().grant("ana").lease().finish(Outcome::Contradicted, Some(200), None));
    breaks("not_sending", |it| it.ask().grant("ana").lease().finish(OutcomeUnknown, None, None).confirm());
    breaks("not_finished", |it| it.ask().grant("ana").lease().seal());
}

#[test]
fn a_policy_change_that_no_approver_signed_is_rejected() {
    let (kept, taken) = (Book::new(1).shared.policy, Person::named("eve").policy(crate::ORIGIN));
    breaks("signature_required", |it| it.change_policy(taken.clone(), &[]));
    breaks("not_an_approver", |it| it.change_policy(taken.clone(), &[("eve", &taken)]));
    breaks("policy_changed", |it| it.change_policy(taken.clone(), &[("ana", &kept)]));
    breaks("last_approver", |it| it.amend("ana", |policy| *policy = Policy::default()));
}

#[test]
fn content_that_is_changed_or_withheld_is_rejected() {
    for (rule, payloads) in
        [("content_missing", vec![]), ("content_altered", vec![Payload::new([0; 16], b"another spec")])]
    {
        breaks(rule, |it| {
            it.prepare().records.last_mut().unwrap().1 = payloads;
            it
        });
    }
}

#[test]
fn only_a_selective_pack_may_have_gaps_and_not_inside_an_effect() {
    let (book, [pay, free]) = (honest(), ["pay", "free"].map(|id| Subject::Effect(id.parse().unwrap())));
    let only = |subject: &Subject| Scope::Subjects(vec![subject.clone()]);
    let selective = book.verify(&book.pack_of(only(&free), |record| record.subject != pay));
    assert_eq!((reasons(&selective), selective.effects.len()), ((Verdict::Verified, vec![]), 1));
    assert_eq!(selective.checkpoint, book.verify(&book.pack()).checkpoint);
    for (rule, pack) in [
        ("pack_altered", book.pack_of(Scope::Ledger, |record| record.subject != pay)),
        ("effect_missing", book.pack_of(only(&pay), |record| record.subject != pay)),
        ("chain_broken", book.pack_of(only(&pay), |record| !matches!(record.event, Event::Leased { .. }))),
        ("policy_changed", book.pack_of(only(&free), |record| !matches!(record.event, Event::PolicyChanged { .. }))),
    ] {
        assert_eq!(reasons(&book.verify(&pack)), (Verdict::Rejected, vec![rule]));
    }
}

#[test]
fn records_that_the_checkpoint_does_not_cover_are_rejected() {
    let mut book = Book::new(1);
    book.prepare();
    let record =
        |at: usize| Item::Record { bytes: book.records[at].0.bytes.clone(), payloads: book.records[at].1.clone() };
    let pack = |heights: Vec<u8>, covered: bool| {
        let gaps = heights.into_iter().map(|height| Subtree { height, hash: TreeHash([0; 32]) });
        let mut tree = Range::default();
        tree.push_record(book.records[0].0.id);
        gaps.clone().chain(covered.then(|| Subtree::leaf(book.last().id))).for_each(|it| _ = tree.push(it));
        let head = Item::Head {
            scope: Scope::Subjects(vec![book.last().record.subject.clone()]),
            at: book.now,
            content: true,
        };
        let checkpoint = Item::Checkpoint(proof::checkpoint(&book.shared, &tree, &book.key));
        let mut bytes = b"sendonce pack 1\n".to_vec();
        for item in [head, record(0)].into_iter().chain(gaps.map(Item::Gap)).chain([record(1), checkpoint]) {
            let item = cbor::encode(&item);
            bytes.extend([&(item.len() as u32).to_be_bytes(), &item[..]].concat());
        }
        let signature = book.key.sign(&[&b"sendonce pack signature\0"[..], blake3::hash(&bytes).as_bytes()].concat());
        book.verify(&[bytes, signature.to_bytes().into()].concat())
    };
    assert_eq!(reasons(&pack(vec![0, 1], true)), (Verdict::Verified, vec![]));
    assert_eq!(reasons(&pack(vec![0, 1], false)), (Verdict::Rejected, vec!["pack_altered"]));
    // These gaps would fill the tree, which would then have no room for the record.
    assert_eq!(
        reasons(&pack((0..63).chain((0..63).rev()).collect(), false)),
        (Verdict::Rejected, vec!["pack_altered"])
    );
}

#[test]
fn a_pack_is_verified_only_with_its_own_hosts_trust_and_the_outcome_demanded() {
    let (book, empty) = (honest(), Book::new(1));
    let pack = book.pack();
    assert_eq!(reasons(&verify(&pack[..], &Demands::default())), (Verdict::Incomplete, vec!["no_trust"]));
    assert_eq!(reasons(&Book::new(2).verify(&pack)), (Verdict::Rejected, vec!["another_host"]));
    assert_eq!(reasons(&empty.verify(&empty.pack())), (Verdict::Rejected, vec!["pack_empty"]));
    let forged = Book { key: Book::new(2).key, ..honest() }.pack();
    assert_eq!(reasons(&book.verify(&forged)), (Verdict::Rejected, vec!["pack_altered"]));
    let strict = Demands { require: Some(Confirmed), ..book.demands() };
    assert_eq!(reasons(&verify(&pack[..], &strict)), (Verdict::Rejected, vec!["requirement_unmet"]));
}

#[test]
fn any_changed_missing_or_added_byte_is_rejected() {
    let mut book = Book::new(1);
    let pack = book.prepare().pack();
    assert_eq!(book.verify(&pack).verdict, Verdict::Verified);
    assert_eq!(book.verify(&[&pack[..], &[0]].concat()).verdict, Verdict::Rejected);
    for at in 0..pack.len() {
        let mut changed = pack.clone();
        changed[at] ^= 1 << (at % 8);
        assert_eq!([&changed, &pack[..at]].map(|pack| book.verify(pack).verdict), [Verdict::Rejected; 2], "byte {at}");
    }
}
