"""However a page writes, the gate sees it, and lets out only the effect's write and its follow-ups."""

import time

import pytest

from support.host import CONFIRMED, CONTRADICTED, NOT_SENT
from support.marks import both_schemes, cases
from support.messages import Hold, Reply, html
from support.steps import PAID, briefly, holds, step

ANSWERED = {"response": {"status": 200}}


@cases("how, sign", xhr=("xhr", PAID), late=("late", PAID), beacon=("beacon", ANSWERED), worker=("worker", PAID))
def test_a_write_by_any_means_is_held_in_rehearsal_and_sent_once_after(host, shop, how, sign):
    payment = host.approved(shop.by_script(how, expect=holds(sign)))
    assert shop.writes == []

    assert host("run", payment).ending == CONFIRMED
    assert [write.json["amount"] for write in shop.writes] == ["120.00"]


@both_schemes
def test_a_service_workers_write_is_held_too(host, shop):
    payment = host.approved(shop.by_script("serviceWorker"))
    assert shop.writes == []

    assert host("run", payment).ending == CONFIRMED
    assert shop.written == ["/payments"]


def test_a_get_with_a_method_override_is_a_write(host, shop):
    payment = host.approved(shop.by_script("override"))
    shop.routes["GET /payments"] = html("Deleted")
    assert shop.requests_to("/payments") == []

    assert host("run", payment).ending == CONFIRMED
    assert len(shop.requests_to("/payments")) == 1


@both_schemes
def test_writes_on_loading_and_on_closing_a_page_are_stopped_and_recorded(host, shop):
    assert host.carry_out(shop.by_script("noisy")).ending == CONFIRMED

    assert shop.written == ["/payments"]
    assert "/on-load" in host.ok("show", "pay-1").out


def test_a_last_step_that_writes_nothing_is_an_error(host, shop):
    result = host("run", shop.by_script("nothing"))

    assert (result.ending, result.error["code"]) == (NOT_SENT, "no_write")


@pytest.mark.parametrize("policy", ["host", "allowing"])
def test_two_different_writes_are_listed_and_not_guessed_between(request, shop, policy):
    result = request.getfixturevalue(policy)("run", shop.by_script("pair"))

    assert (result.ending, result.error["code"]) == (NOT_SENT, "ambiguous_write")
    assert "/payments" in result.advice and "/audit" in result.advice
    assert shop.writes == []


def test_send_picks_one_write_and_the_other_is_stopped(host, shop):
    assert host.carry_out(shop.by_script("pair", send=f"http:POST:{shop.url}/pay*")).ending == CONFIRMED
    assert shop.written == ["/payments"]


def test_a_denied_write_does_not_compete(host, shop, partner):
    assert host.carry_out(shop.by_script("tracked")).ending == CONFIRMED
    assert (shop.written, partner.requests) == (["/payments"], [])


def test_a_listed_follow_up_is_shown_to_the_approver_and_sent_once(host, shop):
    payment = shop.by_script("followUp", follow_ups=["POST /payments/*/notify"])
    host.rehearsed(payment)
    assert "/payments/*/notify" in host.statement()
    host.approve()

    assert [host("run", payment).ending for _ in range(2)] == [CONFIRMED, CONFIRMED]

    assert shop.written == ["/payments", "/payments/7/notify"]
    assert host.audited() == {"pay-1": "confirmed"}


def test_a_star_in_a_follow_up_stands_for_one_segment(allowing, shop):
    assert allowing("run", shop.by_script("followUp", follow_ups=["POST /*/notify"])).ending == CONFIRMED
    assert shop.written == ["/payments"]


def test_a_follow_up_with_no_grant_needs_an_allow_of_its_own(blank, shop):
    host = blank.init(shop, rules=[f"allow http:POST:{shop.url}/payments"])

    host("run", shop.by_script("followUp", follow_ups=[f"http:POST:{shop.url}/payments/*/notify"]))

    assert "/payments/7/notify" not in shop.written


def test_no_follow_up_leaves_after_a_refusal(allowing, shop):
    shop.answer_payments(html("No", 402))
    payment = shop.by_script("carelessFollowUp", follow_ups=["POST /payments/*/notify"], expect=briefly(PAID))
    payment["send"] = f"http:POST:{shop.url}/payments"

    assert allowing("run", payment).ending == CONTRADICTED
    assert shop.written == ["/payments"]


def test_the_effects_own_write_cannot_leave_again_as_a_follow_up(allowing, shop):
    result = allowing("run", shop.by_script("reload", follow_ups=["POST /payments"]))

    assert result.error["code"] == "bad_effect"
    assert shop.writes == []


@both_schemes
@pytest.mark.parametrize("permitted", [False, True], ids=["by_default", "under_a_read_rule"])
def test_a_websocket_message_passes_only_under_a_read_rule(blank, shop, permitted):
    rules = [f"read ws:send:{shop.url.replace('http', 'ws')}/live"] if permitted else []

    blank.init(shop, rules=rules).rehearsed(shop.by_script("socket"))

    assert len(shop.requests_to("/live")) == 1
    assert shop.socket_messages == (["transfer 120.00"] if permitted else [])


def test_an_endless_event_stream_does_not_keep_a_page_from_being_quiet(host, shop):
    def events():
        yield b"data: hello\n\n"
        Hold()()

    shop.routes["GET /events"] = lambda _: Reply(200, events(), [("Content-Type", "text/event-stream")])

    assert host.carry_out(shop.by_script("stream")).ending == CONFIRMED
    assert shop.requests_to("/events")


def test_a_page_that_polls_without_end_can_still_be_rehearsed(host, shop):
    shop.routes["GET /news"] = html("None")

    assert host.carry_out(shop.by_script("poll")).ending == CONFIRMED
    assert shop.written == ["/payments"]


def test_a_write_that_follows_a_slow_read_is_waited_for(host, shop):
    shop.routes["GET /quote"] = lambda _: time.sleep(1.5) or html("120.00")

    assert host.carry_out(shop.by_script("quoteFirst")).ending == CONFIRMED


def test_a_write_to_another_origin_gets_through_its_preflight(blank, shop, partner):
    cors = [("Access-Control-Allow-Origin", "*"), ("Access-Control-Allow-Headers", "*")]
    partner.routes["OPTIONS /payments"] = partner.routes["POST /payments"] = html("", headers=cors)

    assert blank.init(shop, partner).carry_out(shop.by_script("crossOrigin")).ending == CONFIRMED
    assert partner.written == ["/payments"]


def test_waiting_and_looking_after_the_click_leave_it_the_last_step(host, shop):
    payment = shop.by_form()
    payment["steps"] += [step("wait", ms=50), step("screenshot")]

    assert host.carry_out(payment).ending == CONFIRMED
    assert len(shop.writes) == 1


def test_a_write_that_answers_with_a_download_is_confirmed(allowing, shop):
    shop.answer_payments(Reply(200, b"%PDF", [("Content-Disposition", "attachment; filename=receipt.pdf")]))

    assert allowing("run", shop.by_form(expect=holds(ANSWERED))).ending == CONFIRMED
    assert len(shop.writes) == 1
