"""The write of an effect leaves at most once, whatever the server, the page or other commands do."""

import pytest

from support.host import AMBIGUOUS, CONFIRMED, CONTRADICTED, NOT_SENT, REJECTED, UNKNOWN, WAITING
from support.marks import both_schemes, cases
from support.messages import DROP, HangUp, Hold, html, in_turn, redirect
from support.shop import RECEIPT, Shop
from support.steps import PAID, briefly, effect, holds, http

each_way = cases("way", http=Shop.by_http, form=Shop.by_form, script=Shop.by_script)


@both_schemes
@each_way
def test_nothing_leaves_before_approval_and_one_request_after(host, shop, way):
    payment = host.approved(way(shop))
    assert shop.writes == []

    first, repeat = host("run", payment), host("run", payment)

    assert (first.ending, first["state"]) == (CONFIRMED, "sealed")
    assert first["receipt"] and (repeat.code, repeat.json) == (0, first.json)
    assert shop.written == ["/payments"] and b"120.00" in shop.writes[0].body


@both_schemes
@each_way
@cases(
    "answer, ending",
    dropped=(DROP, UNKNOWN),
    status_408=(html("Timeout", 408), UNKNOWN),
    status_421=(html("Misdirected", 421), CONTRADICTED),
)
def test_an_answer_that_makes_browsers_resend_causes_no_second_request(allowing, shop, way, answer, ending):
    # A second request would succeed, so a resend would also show as a wrong outcome.
    shop.answer_payments(in_turn(answer, RECEIPT))
    payment = way(shop) if way is Shop.by_http else way(shop, expect=briefly(PAID))

    assert allowing("run", payment).ending == ending
    assert allowing("run", payment).ending == ending
    assert allowing("commit", "pay-1").ending == ending
    assert shop.written == ["/payments"]


@both_schemes
def test_a_write_is_not_resent_when_a_read_has_warmed_the_connection(allowing, shop):
    shop.answer_payments(in_turn(DROP, RECEIPT))
    payment = effect(http("GET", f"{shop.url}/form.html"), *shop.by_http()["steps"])

    assert allowing("run", payment).ending == UNKNOWN
    assert [write.reused for write in shop.writes] == [False]


@cases(
    "fragment",
    half_a_status_line=b"HTTP/1.1 20",
    half_a_body=b"HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{",
    not_http=b"\x00\x01\x02 gibberish\r\n\r\n",
)
def test_a_broken_answer_is_unknown_and_not_resent(allowing, shop, fragment):
    shop.answer_payments(in_turn(HangUp(fragment), RECEIPT))

    assert [allowing("run", shop.by_http()).ending for _ in range(2)] == [UNKNOWN, UNKNOWN]
    assert len(shop.writes) == 1


@both_schemes
def test_a_page_that_retries_gets_one_request_out(allowing, shop):
    shop.answer_payments(in_turn(DROP, RECEIPT))

    assert allowing("run", shop.by_script("retry", expect=briefly(PAID))).ending == UNKNOWN
    assert shop.written == ["/payments"]


@pytest.mark.parametrize("how", ["twice", "reload"])
def test_a_page_that_repeats_its_write_gets_one_request_out(host, shop, how):
    assert host.carry_out(shop.by_script(how, expect=holds({"response": {"status": 200}}))).ending == CONFIRMED
    assert shop.written == ["/payments"]


def test_a_write_that_a_page_queued_in_rehearsal_is_gone_at_commit(blank, shop):
    host = blank.init(shop, rules=[f"read http:POST:{shop.url}/queued"])

    assert host.carry_out(shop.by_script("outbox")).ending == CONFIRMED
    assert shop.written == ["/payments"]


@cases(
    "way, code, location",
    http_307=(Shop.by_http, 307, "/payments"),
    http_308=(Shop.by_http, 308, "/elsewhere"),
    form_307=(Shop.by_form, 307, "/payments"),
    script_308=(Shop.by_script, 308, "/elsewhere"),
)
def test_a_redirect_that_asks_for_the_write_again_is_not_followed(allowing, shop, way, code, location):
    shop.answer_payments(in_turn(redirect(code, location), RECEIPT))
    payment = way(shop) if way is Shop.by_http else way(shop, expect=briefly(PAID))

    assert allowing("run", payment).ending == AMBIGUOUS
    assert shop.written == ["/payments"]


@both_schemes
@cases("way, callers", http=(Shop.by_http, 8), form=(Shop.by_form, 2))
def test_callers_that_race_on_one_grant_share_one_request_and_one_receipt(host, shop, way, callers):
    payment = host.approved(way(shop))

    racers = [host.start(*(("commit", "pay-1") if number % 2 else ("run", payment))) for number in range(callers)]
    results = [racer.finish() for racer in racers]

    assert {result.ending for result in results} == {CONFIRMED}
    assert len({result["receipt"] for result in results}) == 1
    assert len(shop.writes) == 1


def test_callers_that_race_from_the_very_start_share_one_request(allowing, shop):
    results = [racer.finish() for racer in [allowing.start("run", shop.by_http()) for _ in range(8)]]

    assert {result.ending for result in results} == {CONFIRMED}
    assert len({result["receipt"] for result in results}) == 1
    assert len(shop.writes) == 1


def test_racing_rehearsals_leave_one_effect_to_approve(host, shop):
    results = [racer.finish() for racer in [host.start("run", shop.by_http()) for _ in range(6)]]

    assert {result.ending for result in results} == {WAITING}
    assert host.carry_out(shop.by_http()).ending == CONFIRMED
    assert len(shop.writes) == 1


def test_different_effects_run_at_once_and_all_are_recorded(allowing, shop):
    ids = [f"pay-{number}" for number in range(12)]

    results = [racer.finish() for racer in [allowing.start("run", shop.by_http(name, id=name)) for name in ids]]

    assert {result.ending for result in results} == {CONFIRMED}
    assert sorted(write.json["amount"] for write in shop.writes) == sorted(ids)
    assert allowing.audited() == dict.fromkeys(ids, "confirmed")


def test_a_command_that_meets_a_send_in_flight_waits_for_its_result(allowing, shop):
    shop.answer_payments(in_turn(slow := Hold(RECEIPT), RECEIPT))
    first = allowing.start("run", shop.by_http())
    slow.wait_until_reached()
    second = allowing.start("run", shop.by_http())

    assert allowing.ok("show", "pay-1")["state"] == "sending"
    assert allowing("run", shop.by_http(id="unrelated")).ending == CONFIRMED
    assert second.process.poll() is None
    slow.release()

    results = first.finish(), second.finish()
    assert [result.ending for result in results] == [CONFIRMED, CONFIRMED]
    assert results[0]["receipt"] == results[1]["receipt"]
    assert len(shop.writes) == 2


def test_a_denial_during_a_commit_stops_the_write(host, shop):
    shop.routes["GET /quote"] = html("120.00")
    payment = host.approved(effect(http("GET", f"{shop.url}/quote"), *shop.by_http()["steps"]))
    shop.routes["GET /quote"] = slow = Hold(html("120.00"))
    commit = host.start("run", payment)
    slow.wait_until_reached()

    assert host.deny().code == 0
    slow.release()

    assert commit.finish().ending == REJECTED
    assert shop.writes == []


def test_a_denial_that_comes_too_late_says_so(host, shop):
    shop.answer_payments(slow := Hold(RECEIPT))
    commit = host.start("run", host.approved(shop.by_http()))
    slow.wait_until_reached()

    denial = host.deny()
    slow.release()

    assert denial.code != 0 and denial.error
    assert commit.finish().ending == CONFIRMED
    assert host.audited() == {"pay-1": "confirmed"}


@both_schemes
def test_an_unreachable_server_costs_neither_the_id_nor_the_grant(host, shop):
    payment = host.approved(shop.by_http())
    with shop.down():
        result = host("run", payment)
    assert (result.ending, result.error["code"], result.error["retryable"]) == (NOT_SENT, "unreachable", True)

    assert host("run", payment).ending == CONFIRMED
    assert len(shop.writes) == 1
    assert host.audited() == {"pay-1": "confirmed"}
