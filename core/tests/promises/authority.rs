//! Correctly signed packs that get around a quorum, a limit, a standing grant's bounds or a batch.

use sendonce_core::capability::Pattern;
use sendonce_core::id::Time;
use sendonce_core::outcome::Outcome::OutcomeUnknown;
use sendonce_core::policy::Decision::Approve;
use sendonce_core::policy::{Amount, Limit, Quorum, Standing};
use sendonce_core::record::Event;
use sendonce_core::statement::{Act, Member};

use crate::book::{Book, MINUTE, payment};
use crate::packs::breaks;
use crate::people::Person;

fn pattern(path: &str) -> Pattern {
    format!("http:POST:{}{path}", crate::ORIGIN).try_into().unwrap()
}

/// Adds bob.
pub fn with_a_quorum(book: &mut Book, needs: u8) -> &mut Book {
    book.amend("ana", |policy| {
        policy.approvers.push(Person::named("bob").approver());
        policy.quorums.push(Quorum { needs, pattern: pattern("/pay") });
    })
}

/// Bob may sign only for `/tip`.
fn with_a_limit(book: &mut Book) -> &mut Book {
    let limit = Limit { approver: "bob".into(), pattern: pattern("/tip") };
    with_a_quorum(book, 1).amend("ana", |policy| policy.limits.push(limit))
}

/// Two payments an hour, of 200 together, for three hours from the top of one.
fn with_a_float(book: &mut Book) -> &mut Book {
    book.now = Time(book.now.0.next_multiple_of(3_600_000));
    let (until, sum) = (book.now + MINUTE * 180, Some(("amount".into(), Amount(200_000_000))));
    let per = 3600.try_into().ok();
    let float = Standing { name: "float".into(), pattern: pattern("/pay"), until, count: Some(2), sum, per };
    book.amend("ana", |policy| policy.standing.push(float))
}

fn spend<'a>(book: &'a mut Book, amounts: &[u32]) -> &'a mut Book {
    amounts.iter().fold(book, |book, amount| {
        let id = format!("spend-{}", book.records.len());
        book.about(&id).prepare().rehearse(payment("/pay", *amount), Approve).draw((*amount).into())
    })
}

pub fn members<const N: usize>(book: &mut Book, ids: [&str; N]) -> [Member; N] {
    ids.map(|id| book.about(id).ask().member())
}

#[test]
fn a_quorum_takes_different_approvers_whose_grants_are_live_together() {
    breaks("already_sent", |it| with_a_quorum(it, 2).ask().grant("ana").grant("bob").lease().lease());
    breaks("no_grant", |it| with_a_quorum(it, 2).ask().grant("ana").lease());
    breaks("no_grant", |it| with_a_quorum(it, 2).ask().grant("ana").grant("ana").lease());
    breaks("grant_expired", |it| with_a_quorum(it, 2).ask().grant("ana").wait(60).grant("bob").lease());
    breaks("no_grant", |it| with_a_quorum(it.ask().grant("ana"), 2).lease());
    breaks("signature_required", |it| with_a_quorum(it, 2).amend("ana", |policy| policy.quorums.clear()));
    breaks("signature_required", |it| {
        let same = with_a_quorum(it, 2).shared.policy.clone();
        it.change_policy(same.clone(), &[("ana", &same), ("ana", &same)])
    });
}

#[test]
fn an_approver_with_limits_signs_only_within_them() {
    breaks("approver_limited", |it| {
        with_a_limit(it).prepare().rehearse(payment("/tip", 1), Approve).grant("bob").lease();
        it.about("other").ask().grant("bob")
    });
    breaks("approver_limited", |it| with_a_limit(it).ask().say("bob", Act::Erase));
    breaks("signature_required", |it| with_a_limit(it).amend("bob", |policy| policy.limits.clear()));
}

#[test]
fn a_standing_grant_ends_at_its_count_its_sum_and_its_time() {
    breaks("bound_reached", |it| spend(with_a_float(it), &[1, 1, 1]));
    breaks("bound_reached", |it| spend(with_a_float(it), &[200, 1]));
    breaks("bound_reached", |it| spend(with_a_float(it).wait(180), &[1]));
    breaks("bound_reached", |it| spend(spend(with_a_float(it), &[200]).wait(60), &[200, 1]));
    breaks("bound_reached", |it| spend(spend(with_a_float(it), &[200]).amend("ana", |_| {}), &[1]));
    breaks("bound_reached", |it| {
        let earlier = with_a_float(it).now;
        spend(it.wait(60), &[200]).now = earlier;
        spend(it, &[1])
    });
    breaks("bound_reached", |it| it.ask().draw(120));
}

#[test]
fn a_standing_grant_is_only_for_its_own_requests_at_their_true_amount() {
    breaks("draw_wrong", |it| with_a_float(it).ask().draw(1));
    breaks("draw_wrong", |it| with_a_float(it).prepare().rehearse(payment("/other", 1), Approve).draw(1));
    breaks("draw_wrong", |it| with_a_float(it).prepare().rehearse(payment("/pay?Amount=9000", 1), Approve).draw(1));
    breaks("already_denied", |it| with_a_float(it).ask().deny("ana").draw(120));
    breaks("already_sent", |it| spend(with_a_float(it), &[1]).draw(1));
}

#[test]
fn a_batch_grants_only_the_rehearsals_that_it_lists() {
    breaks("grant_misplaced", |it| {
        let [a, b, outsider] = members(it, ["a", "b", "c"]);
        let batch = it.batch("ana", &[a.clone(), b.clone()]);
        it.grant_from(&batch, &a).lease().grant_from(&batch, &b).lease().grant_from(&batch, &outsider)
    });
    breaks("grant_misplaced", |it| {
        let [a, mut understated] = members(it, ["a", "b"]);
        understated.rehearsal.request = payment("/pay", 1);
        let batch = it.batch("ana", &[a, understated.clone()]);
        it.grant_from(&batch, &understated)
    });
    breaks("not_an_approver", |it| {
        let both = members(it, ["a", "b"]);
        let batch = it.batch("eve", &both);
        it.grant_from(&batch, &both[0])
    });
}

#[test]
fn a_finding_is_an_approvers_own_word_on_an_outcome_in_doubt() {
    breaks("not_in_doubt", |it| it.ask().grant("ana").lease().confirm().say("ana", Act::DidNotHappen));
    breaks("not_in_doubt", |it| it.ask().add((Event::Settled, b"a report".into())));
    breaks("statement_mismatch", |it| {
        let mut said = it.ask().grant("ana").lease().finish(OutcomeUnknown, None, None).saying("ana", Act::Happened);
        if let Event::Attested { happened, .. } = &mut said.0 {
            *happened = false;
        }
        it.add(said)
    });
    breaks("already_sent", |it| {
        it.ask().grant("ana").lease().finish(OutcomeUnknown, None, None).say("ana", Act::DidNotHappen).lease()
    });
}
