"""What leaves is the request that an approver read and signed."""

import os
import pty
import re
import unicodedata

import pytest

from support.host import BAD_INPUT, CONFIRMED, FAILURE, NOT_SENT, REJECTED, WAITING, clock
from support.keys import new_key, sign
from support.marks import both_schemes, cases
from support.messages import html
from support.rpc import connect, stdio
from support.steps import effect, http


def test_an_effect_goes_through_its_stages_one_command_at_a_time(host, shop):
    stages = [("prepare", shop.by_http()), ("rehearse", "pay-1"), ("approve", "pay-1", "--key", host.key, "--yes")]
    assert [host(*stage)["state"] for stage in stages] == ["prepared", "waiting_approval", "approved"]
    assert shop.requests == []

    committed, sealed = host.ok("commit", "pay-1"), host.ok("seal", "pay-1")

    assert (committed["state"], sealed["state"]) == ("finished", "sealed")
    assert committed["receipt"] == sealed["receipt"] == host.ok("seal", "pay-1")["receipt"]
    assert len(shop.writes) == 1


def test_a_commit_with_no_grant_waits(host, shop):
    host.rehearsed(shop.by_http())

    assert host("commit", "pay-1").ending == WAITING
    assert shop.writes == []


def test_an_effect_that_was_never_rehearsed_cannot_be_approved(host, shop):
    host.ok("prepare", shop.by_http())

    assert "rehears" in host("approve", "pay-1", "--key", host.key, "--yes").advice.lower()


def test_the_statement_gives_the_purpose_and_then_the_request(host, shop):
    url = f"{shop.url}/payments?account=7"
    host.rehearsed(effect(http("PUT", url, headers={"X-Branch": "north"}, form={"payee": "A & B", "sum": "1.50"})))

    statement = host.statement()

    assert all(part in statement for part in ("pay-1", "PUT", "account", "north", "payee", "A & B", "1.50"))
    assert statement.index("Pay an invoice") < statement.index(f"{shop.url}/payments")


@pytest.mark.parametrize("place", ["purpose", "value", "field_name", "raw_body"])
def test_an_agents_text_cannot_forge_lines_or_hide_text_in_a_statement(host, shop, place):
    text = "a\nForged: b\rForged: c\u2028Forged: d\x85e\x1b[2J\x07\x08\u202e\u2066\u200b\U000e0041"
    parts = {"value": {"json": {"note": text}}, "field_name": {"form": {text: "1"}}, "raw_body": {"body": text}}
    purpose = text if place == "purpose" else "Pay"
    host.rehearsed(effect(http("POST", f"{shop.url}/payments", **parts.get(place, {"body": "x"})), purpose=purpose))

    for shown in host.statement(), host.plain("show", "pay-1").out, host.plain("list").out:
        assert [c for c in shown if c != "\n" and unicodedata.category(c) in ("Cc", "Cf", "Zl", "Zp")] == []
        assert not re.search(r"^\s*Forged:", shown, re.MULTILINE)
    assert "Forged" in host.statement()


@both_schemes
def test_a_request_that_changed_after_approval_stays_home_until_approved_anew(host, shop):
    payment = host.approved(shop.by_form())
    shop.values["payee"] = "someone-else"

    result = host("run", payment)
    assert (result.ending, result.error["code"], result["state"]) == (NOT_SENT, "request_changed", "finished")
    assert "payee" in result.error["message"]
    assert shop.writes == []

    host.rehearsed(payment)
    assert "someone-else" in host.statement()
    host.approve()
    assert host("run", payment).ending == CONFIRMED
    assert [write.form["payee"] for write in shop.writes] == ["someone-else"]
    assert host.audited() == {"pay-1": "confirmed"}


@cases(
    "edit, word",
    added_field=(("<button>", '<button name="tip" value="5">'), "tip"),
    repeated_field=(("<button>", '<button name="payee" value="acme">'), "payee"),
    other_path=(("/payments", "/refunds"), "/refunds"),
    added_query=(("/payments", "/payments?all=1"), "all"),
)
def test_an_added_field_or_another_url_is_a_change(host, shop, edit, word):
    payment = host.approved(shop.by_form())
    page = shop.unrouted(shop.requests_to("/form.html")[0]).body.decode()
    shop.routes["GET /form.html"] = html(page.replace(*edit))

    result = host("run", payment)

    assert (result.ending, result.error["code"]) == (NOT_SENT, "request_changed")
    assert word in result.error["message"]
    assert shop.writes == []


@cases("how, name", field=("freshField", "request_id"), header=("freshHeader", "x-account"))
def test_a_part_that_differs_on_each_load_is_a_change(host, shop, how, name):
    result = host.carry_out(shop.by_script(how))

    assert (result.ending, result.error["code"]) == (NOT_SENT, "request_changed")
    assert name in result.error["message"].lower()
    assert shop.writes == []


@cases("how, name", pointer=("freshField", "/request_id"), header=("freshHeader", "X-Account"))
def test_vary_lets_the_named_part_differ_and_the_approver_sees_it(host, shop, how, name):
    payment = shop.by_script(how, vary=[name])
    host.rehearsed(payment)
    assert name.lower() in host.statement().lower()
    host.approve()

    assert host("run", payment).ending == CONFIRMED
    assert len(shop.writes) == 1


def test_vary_lets_a_form_field_differ(host, shop):
    payment = host.approved(shop.by_form(vary=["payee"]))
    shop.values["payee"] = "another"

    assert host("run", payment).ending == CONFIRMED
    assert [write.form["payee"] for write in shop.writes] == ["another"]


def test_vary_frees_nothing_else(host, shop):
    payment = host.approved(shop.by_script("freshField", vary=["/request_id"]))
    shop.values["payee"] = "another"

    assert "payee" in host("run", payment).error["message"]
    assert shop.writes == []


def test_cookies_and_anti_forgery_tracing_and_authorization_headers_may_differ_and_are_not_stored(host, shop):
    assert host.carry_out(shop.by_script("freshTokens")).ending == CONFIRMED

    (write,) = shop.writes
    assert write.headers["Cookie"] == f"session={write.headers['X-CSRF-Token']}"
    assert write.headers["Cookie"].encode() not in host.stored()
    assert write.headers["Authorization"].encode() not in host.stored()


@both_schemes
def test_grants_that_arrive_in_the_other_order_each_serve_their_own_effect(host, shop):
    first, second = shop.by_http("1.00", id="first"), shop.by_http("2.00", id="second")
    host.rehearsed(first)
    host.rehearsed(second)

    host.approve("second")
    assert (host("run", first).ending, host("run", second).ending) == (WAITING, CONFIRMED)
    host.approve("first")
    assert host("run", first).ending == CONFIRMED

    assert [write.json["amount"] for write in shop.writes] == ["2.00", "1.00"]


def test_a_signature_made_by_ssh_keygen_is_a_grant(host, shop):
    host.rehearsed(shop.by_http())

    assert host.approve_signed("pay-1", host.statement())["state"] == "approved"

    assert host("commit", "pay-1").ending == CONFIRMED


def test_a_signature_over_anything_but_this_statement_by_an_approver_is_refused(host, shop, new_host):
    twin = new_host("twin").init(shop)
    twin.rehearsed(shop.by_http())
    host.rehearsed(shop.by_http(id="pay-2"))
    host.rehearsed(shop.by_http())
    statement = host.statement()

    refusals = {
        "another effect": host.approve_signed("pay-1", host.statement("pay-2")),
        "another ledger": host.approve_signed("pay-1", twin.statement()),
        "another amount": host.approve_signed("pay-1", statement.replace("120.00", "1.00")),
        "an added line": host.approve_signed("pay-1", statement + "And more\n"),
        "another text": host.approve_signed("pay-1", statement, sign("yes", host.key)),
        "another namespace": host.approve_signed("pay-1", statement, sign(statement, host.key, "file")),
        "a stranger": host.approve_signed("pay-1", statement, sign(statement, twin.key)),
        "no signature": host.approve_signed("pay-1", statement, b""),
        "a stranger's key": host("approve", "pay-1", "--key", twin.key, "--yes"),
    }

    assert [name for name, result in refusals.items() if result.code == 0 or not result.error] == []
    assert host("commit", "pay-1").ending == WAITING
    assert shop.writes == []


def test_a_statement_does_not_serve_content_that_replaced_its_own(host, shop):
    host.rehearsed(shop.by_http("1.00"))
    statement = host.statement()
    host.rehearsed(shop.by_http("9000.00"))

    assert host.approve_signed("pay-1", statement).error
    assert host("commit", "pay-1").ending == WAITING


def test_an_expired_grant_sends_nothing_and_stays_expired_when_the_clock_goes_back(host, shop):
    host.rehearsed(shop.by_http())
    statement = host.statement("pay-1", "--expires", "10m")
    assert host.approve_signed("pay-1", statement).code == 0

    late = host("commit", "pay-1", under=clock("+11m"))

    assert (late.ending, late.error["code"]) == (NOT_SENT, "grant_expired")
    host("run", shop.by_http())
    assert host.approve_signed("pay-1", statement).code != 0
    assert host("commit", "pay-1").code != 0
    assert shop.writes == []


@cases("offset, ending", within=("+55m", CONFIRMED), beyond=("+65m", NOT_SENT))
def test_a_grant_lasts_an_hour_by_default(host, shop, offset, ending):
    host.approved(shop.by_http())

    assert host("commit", "pay-1", under=clock(offset)).ending == ending


@pytest.mark.parametrize("duration", ["25h", "soon", "-5m", "99999999999999999999h"])
def test_a_grant_cannot_be_made_to_last_over_a_day_or_for_nonsense(host, shop, duration):
    host.rehearsed(shop.by_http())

    result = host("approve", "pay-1", "--key", host.key, "--yes", f"--expires={duration}")

    assert result.code == BAD_INPUT and result.error


@both_schemes
def test_a_grant_from_a_clock_that_is_20_seconds_ahead_is_accepted(host, shop):
    host.rehearsed(shop.by_http())
    statement = host.statement("pay-1", "--expires", "24h", under=clock("+20s"))

    assert host.approve_signed("pay-1", statement).code == 0
    assert host("commit", "pay-1").ending == CONFIRMED
    assert len(shop.writes) == 1


@pytest.mark.parametrize("stage", ["rehearsed", "approved"])
def test_a_denial_ends_the_effect_for_good(host, shop, stage):
    getattr(host, stage)(shop.by_http())

    assert host.deny(reason="wrong account").code == 0

    result = host("run", shop.by_http())
    assert result.ending == REJECTED and "wrong account" in result.out
    assert host("approve", "pay-1", "--key", host.key, "--yes").code != 0
    assert host("run", shop.by_http("1.00")).error["code"] == "id_conflict"
    assert shop.writes == []
    assert host.audited() == {"pay-1": "rejected"}


def test_a_stranger_cannot_deny(host, shop):
    host.approved(shop.by_http())

    assert host("deny", "pay-1", "--key", new_key(host.root / "stranger"), "--reason", "no", "--yes").error
    assert host("commit", "pay-1").ending == CONFIRMED


@cases("typed, state", yes=(b"y\n", "approved"), no=(b"n\n", "waiting_approval"), enter=(b"\n", "waiting_approval"))
def test_approve_shows_the_statement_and_asks(host, shop, typed, state):
    host.rehearsed(shop.by_http())
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)

    result = host.spawn("approve", "pay-1", "--key", host.key, stdin=terminal).finish()

    os.close(keyboard)
    os.close(terminal)
    assert "120.00" in result.out + result.err
    assert host.ok("show", "pay-1")["state"] == state


def test_approve_with_nobody_to_ask_signs_nothing_and_names_the_flag(host, shop):
    host.rehearsed(shop.by_http())

    assert "--yes" in host("approve", "pay-1", "--key", host.key).advice
    assert host.ok("show", "pay-1")["state"] == "waiting_approval"


@cases("decide, ending", approved=("approve", CONFIRMED), denied=("deny", REJECTED))
def test_run_with_wait_goes_on_once_the_approver_decides(host, shop, decide, ending):
    waiter = host.start("run", shop.by_http(), "--wait", "5m")
    host.wait_for_state("pay-1", "waiting_approval")

    getattr(host, decide)()

    assert waiter.finish().ending == ending
    assert len(shop.writes) == (ending == CONFIRMED)


def test_run_with_wait_gives_up_in_the_end(host, shop):
    assert host("run", shop.by_http(), "--wait", "1s").ending == WAITING
    assert shop.writes == []


def test_a_waiting_run_does_not_send_content_that_replaced_its_own(host, shop):
    waiter = host.start("run", shop.by_http("1.00"), "--wait", "5m")
    host.wait_for_state("pay-1", "waiting_approval")

    host.approved(shop.by_http("9000.00"))

    assert waiter.finish().error["code"] == "id_conflict"
    assert shop.writes == []


def test_approvals_that_race_allow_one_request(host, shop):
    host.rehearsed(shop.by_http())

    racers = [host.start("approve", "pay-1", "--key", host.key, "--yes") for _ in range(4)]

    assert 0 in [racer.finish().code for racer in racers]
    assert [host("commit", "pay-1").ending for _ in range(2)] == [CONFIRMED, CONFIRMED]
    assert len(shop.writes) == 1


def test_an_approvers_program_hands_in_grants_only_on_a_door_that_was_opened_for_that(host, shop):
    host.rehearsed(shop.by_http())
    asked = {"ids": ["pay-1"], "expires_ms": 60_000}
    with stdio(host, "--approvals") as program, connect(host) as agent:
        assert agent.error("approval.statement", **asked)["code"] == "bad_method"
        assert program.error("ledger.trust", out="host.trust")["code"] == "bad_method"
        text = program("approval.statement", **asked)["statement"]

        program("approval.grant", ids=["pay-1"], statement=text, proof={"ssh": sign(text, host.key).decode()})

        assert agent("effect.commit", id="pay-1")["outcome"] == "confirmed"
    assert len(shop.writes) == 1


def test_a_denial_can_be_signed_elsewhere(host, shop):
    host.rehearsed(shop.by_http())
    deny = ("deny", "pay-1", "--reason", "wrong account")
    signature = host.file(sign(host.plain(*deny, "--print").out, host.key, "sendonce-deny"), "deny.sig")

    assert host("deny", "pay-1", "--reason", "another reason", "--signature", signature).code == FAILURE
    host.ok(*deny, "--signature", signature)

    assert host.audited() == {"pay-1": "rejected"}


def test_an_approver_is_warned_of_an_equal_request_that_is_signed_for_and_has_not_left(host, shop):
    host.approved(shop.by_http())

    assert "signed for as pay-1" in host.rehearsed(shop.by_http(id="pay-2"))["warnings"][0]
