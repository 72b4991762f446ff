"""Who must sign what: quorums, limits, standing grants, findings, and keys that come and go."""

import pytest

from support.host import BAD_INPUT, CONFIRMED, FAILURE, NOT_SENT, UNKNOWN, WAITING
from support.keys import new_key, sign
from support.messages import DROP
from support.steps import effect, http


@pytest.fixture
def bo(host):
    key = new_key(host.root / "bo")
    host.change_policy("add", "--approver", f"bo={key}.pub")
    return key


def approve_as(host, key, effect_id="pay-1"):
    return host("approve", effect_id, "--key", key, "--yes")


def audit(host, *ids):
    return host.ok("verify", host.pack(*ids), "--trust", host.trust())


def standing(host, shop, bounds):
    host.change_policy("add", "--standing", f"small=http:POST:{shop.url}/payments until=2999-01-01 {bounds}")


def test_a_quorum_takes_that_many_different_people(host, shop, bo):
    second_key = new_key(host.root / "ana-laptop")
    host.change_policy("add", "--approver", f"ana={second_key}.pub", "--quorum", f"2=http:POST:{shop.url}/payments")
    payment = host.approved(shop.by_http())
    assert approve_as(host, second_key)["approved_by"] == ["ana"]
    assert host("run", payment).ending == WAITING and shop.writes == []

    approve_as(host, bo)

    assert host("run", payment).ending == CONFIRMED and len(shop.writes) == 1
    assert audit(host)["effects"][0]["approved_by"] == ["ana", "bo"]


def test_one_approver_cannot_lift_a_quorum(host, shop, bo):
    quorum = "--quorum", f"2=http:POST:{shop.url}/payments"
    host.change_policy("add", *quorum)

    alone = host("policy", "remove", *quorum, "--key", host.key, "--yes")
    text = host.plain("policy", "remove", *quorum, "--print").out
    other = host.file(sign(text, bo, "sendonce-policy"), "bo.sig")
    together = host.change_policy("remove", *quorum, "--signature", other)

    assert (alone.code, alone.error["code"]) == (FAILURE, "signature_required")
    assert "quorums" not in together.json


def test_a_quorum_that_nobody_could_meet_is_refused(host, shop):
    refused = host("policy", "add", "--quorum", "2=http:POST:*", "--key", host.key, "--yes")
    assert refused.code == BAD_INPUT and "2 approvers" in refused.advice


def test_a_quorum_set_after_a_grant_holds_the_effect(host, shop, bo):
    payment = host.approved(shop.by_http())
    host.change_policy("add", "--quorum", "2=http:POST:*")

    assert host("run", payment).ending == NOT_SENT
    host.approved(payment)
    assert host("run", payment).ending == WAITING and shop.writes == []
    approve_as(host, bo)
    assert host("run", payment).ending == CONFIRMED


def test_a_limited_approver_signs_only_within_the_limit(host, shop, bo):
    host.change_policy("add", "--limit", f"bo=http:POST:{shop.url}/notes")
    note = effect(http("POST", f"{shop.url}/notes", body="hello"), id="note-1")
    host.rehearsed(note)
    host.rehearsed(shop.by_http())

    assert approve_as(host, bo, "note-1").code == 0
    assert approve_as(host, bo).error["code"] == "approver_limited"
    assert host("policy", "add", "--rule", "allow http:*:*", "--key", bo, "--yes").code == FAILURE
    assert host("erase", "pay-1", "--key", bo, "--reason", "x", "--yes").error["code"] == "approver_limited"
    assert [host("run", each).ending for each in (note, shop.by_http())] == [CONFIRMED, WAITING]


def test_a_removed_key_voids_its_unused_grants_and_its_used_ones_still_verify(host, shop, bo):
    for name in ("used", "unused"):
        host.rehearsed(shop.by_http(id=name))
        approve_as(host, bo, name)
    host.ok("commit", "used")

    host.change_policy("remove", "--approver", "bo")

    assert host("commit", "unused").error["code"] == "grant_revoked"
    assert len(shop.writes) == 1
    assert host.audited() == {"used": "confirmed", "unused": "not_sent"}


def test_a_standing_grant_stops_at_its_sum(host, shop):
    standing(host, shop, "sum=amount:100.00")
    amounts = ["60.00", "40.01", "-5", "1e1", "1.000", "40", "0.01"]

    endings = [host("run", shop.by_http(amount, id=f"pay{amount}")).ending for amount in amounts]

    assert endings == [CONFIRMED, WAITING, WAITING, WAITING, WAITING, CONFIRMED, WAITING]
    assert len(shop.writes) == 2
    assert audit(host)["effects"][0]["authority"] == "standing_grant"
    assert "no room" in host("show", "pay40.01")["warnings"][0]
    assert "plain decimal" in host("show", "pay1e1")["warnings"][0]
    host.approve("pay40.01")
    assert host("commit", "pay40.01").ending == CONFIRMED


def test_a_twin_of_the_summed_field_gets_no_standing_grant(host, shop):
    standing(host, shop, "sum=amount:100")
    twin = effect(http("POST", f"{shop.url}/payments?Amount=9000", json={"amount": "1"}))
    assert host("run", twin).ending == WAITING


def test_racing_effects_cannot_exceed_a_standing_grant(host, shop):
    standing(host, shop, "count=3")

    racers = [host.start("run", shop.by_http(id=f"pay-{number}")) for number in range(8)]

    assert sorted(racer.finish().code for racer in racers) == [0] * 3 + [3] * 5
    assert len(shop.writes) == 3
    assert list(host.audited().values()).count("confirmed") == 3


def test_a_standing_grant_starts_again_each_period_and_ends(host, shop):
    standing(host, shop, "count=1 per=1day")

    def run(name, days):
        return host("run", shop.by_http(id=name), under=["faketime", "-m", "-f", f"@2900-01-{days} 12:00:00"]).ending

    assert [run("a", "01"), run("b", "01"), run("b", "02"), run("c", "01")] == [CONFIRMED, WAITING, CONFIRMED, WAITING]
    host.change_policy("add", "--standing", f"small=http:POST:{shop.url}/payments until=2020-01-01 count=99")
    assert host("run", shop.by_http(id="d")).ending == WAITING


def test_a_standing_grant_needs_an_end_and_a_bound(host, shop):
    for terms in ("count=3", "until=2999-01-01", "until=soon count=3"):
        assert host("policy", "add", "--standing", f"x=http:POST:* {terms}", "--key", host.key).code == BAD_INPUT


def test_the_approver_is_warned_of_an_equal_request_that_has_left(host, shop):
    shop.answer_payments(DROP)
    host.carry_out(shop.by_http(id="first"))
    host.rehearsed(shop.by_http(id="second"))
    host.rehearsed(shop.by_http("5.00", id="other"))

    (warning,) = host("show", "second")["warnings"]

    assert "first" in warning and "outcome_unknown" in warning
    assert warning in host.approve("second").err and "first" not in host.statement("second")
    assert "warnings" not in host("show", "other").json


def test_a_finding_is_a_persons_word_and_not_an_outcome(host, shop):
    shop.answer_payments(DROP)
    payment = shop.by_http()
    receipt = host.carry_out(payment)["receipt"]

    host.ok("settle", "pay-1", "--happened", "--reason", "It is on the bank statement", "--key", host.key, "--yes")

    again = host("run", payment)
    assert (again.ending, again["receipt"], len(shop.writes)) == (UNKNOWN, receipt, 1)
    assert again["finding_reason"] == "It is on the bank statement"
    finding = audit(host)["effects"][0]["finding"]
    assert (finding["by"], finding["happened"]) == ("ana", True)
    assert host("verify", host.pack(), "--trust", host.trust(), "--require", "confirmed").code == FAILURE


def test_only_a_doubtful_outcome_can_be_settled(host, shop):
    host.carry_out(shop.by_http())
    refused = host("settle", "pay-1", "--did-not-happen", "--reason", "x", "--key", host.key, "--yes")
    assert refused.error["code"] == "not_in_doubt"


def test_a_rule_with_a_mistyped_method_is_refused(host, shop):
    refused = host("policy", "add", "--rule", f"deny http:PSOT:{shop.url}/*", "--key", host.key, "--yes")
    assert refused.code == BAD_INPUT and "PSOT" in refused.advice


def test_the_approver_is_warned_of_equal_requests_in_one_batch(host, shop):
    for name, amount in (("a", "7"), ("b", "8"), ("c", "7")):
        host.rehearsed(shop.by_http(amount, id=name))
    assert host.ok("statement", "a", "b", "c")["warnings"] == ["c: Its request equals that of a, and both would leave."]


def test_text_that_looks_like_a_secret_does_not_read_as_one(blank, shop):
    host = blank.init(shop, secrets={"KEY": "the-real-value"})
    host.rehearsed(shop.by_http("${secret:KEY}", id="real"))
    host.rehearsed(shop.by_http("${text}", id="lookalike"), "--param", "text=${secret:KEY}")

    assert '"${secret:KEY}"' in host.statement("real")
    assert '"${$}{secret:KEY}"' in host.statement("lookalike")
