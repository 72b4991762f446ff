"""An outcome claims no more than the evidence shows."""

import gzip

import pytest

from support.host import AMBIGUOUS, CONFIRMED, CONTRADICTED, NOT_OBSERVED, NOT_SENT, UNKNOWN
from support.marks import cases
from support.messages import DROP, Hold, Reply, data, html, redirect
from support.server import Server
from support.shop import RECEIPT
from support.steps import PAID, briefly, effect, holds, http, named, status


@cases(
    "answer, ending",
    ok=(RECEIPT, CONFIRMED),
    created=(data({"id": 7}, 201), CONFIRMED),
    no_content=(Reply(204), CONFIRMED),
    streamed=(Reply(200, [b"Pa", b"id"]), CONFIRMED),
    empty_errors=(data({"errors": []}), CONFIRMED),
    errors=(data({"errors": [{"message": "no funds"}]}), AMBIGUOUS),
    found=(redirect(302, "/form.html"), NOT_OBSERVED),
    bad_request=(html("No", 400), CONTRADICTED),
    conflict=(html("Exists", 409), CONTRADICTED),
    too_many=(html("Later", 429, [("Retry-After", "0")]), CONTRADICTED),
    server_error=(html("Oops", 500), UNKNOWN),
    unavailable=(html("Later", 503, [("Retry-After", "0")]), UNKNOWN),
)
def test_with_no_expect_the_answer_decides(allowing, shop, answer, ending):
    shop.answer_payments(answer)

    first, repeat = allowing("run", shop.by_http()), allowing("run", shop.by_http())

    assert first.ending == ending and first["response"]["status"] == answer.status
    assert (repeat.code, repeat.json) == (first.code, first.json)
    assert len(shop.writes) == 1
    assert allowing.audited() == {"pay-1": ending[1]}


def test_errors_in_a_compressed_answer_are_never_read_as_success(allowing, shop):
    headers = [("Content-Type", "application/json"), ("Content-Encoding", "gzip")]
    shop.answer_payments(Reply(200, gzip.compress(b'{"errors": ["no funds"]}'), headers))

    assert allowing("run", shop.by_http()).ending == AMBIGUOUS


def test_the_response_is_returned_with_its_headers_body_and_json(allowing, shop):
    shop.answer_payments(data({"id": 9007199254740993, "é": "✓"}, 201, [("X-Receipt", "r-7")]))

    response = allowing.ok("run", shop.by_http())["response"]

    assert (response["status"], response["json"]) == (201, {"id": 9007199254740993, "é": "✓"})
    assert "9007199254740993" in response["body"] and response["headers"]["x-receipt"] == "r-7"
    assert allowing.ok("show", "pay-1")["response"] == response


@cases("body", binary=bytes(range(256)), huge=b"x" * 20_000_000, deep=b"[" * 100_000 + b"]" * 100_000)
def test_an_unusual_answer_still_gets_a_lasting_outcome(allowing, shop, body):
    shop.answer_payments(Reply(200, body, [("Content-Type", "application/json")]))

    result = allowing("run", shop.by_http())

    assert result.ending in (CONFIRMED, NOT_OBSERVED)
    assert allowing.audited() == {"pay-1": result["outcome"]}


def test_an_answer_that_never_comes_is_unknown(allowing, shop):
    allowing.env["SENDONCE_ANSWER_TIMEOUT_MS"] = "500"
    shop.answer_payments(Hold())

    result = allowing("run", shop.by_http())

    assert result.ending == UNKNOWN and result.error["retryable"] is False
    assert len(shop.writes) == 1


def test_an_untrusted_certificate_is_not_sent_to(blank):
    with Server("https") as server:
        blank.ok("init", "--origin", server.url, "--rule", f"allow http:POST:{server.url}/*")

        result = blank("run", effect(http("POST", f"{server.url}/payments", body="1")))

        assert result.ending == NOT_SENT and "certificate" in result.advice.lower()
        assert server.requests == []


@pytest.mark.parametrize("scheme", ["https"])
def test_the_browser_does_not_read_from_an_untrusted_certificate_either(blank, shop):
    blank.ok("init", "--origin", shop.url, "--rule", f"allow http:POST:{shop.url}/*")

    result = blank("run", shop.by_form())

    assert result.ending == NOT_SENT and "certificate" in result.advice.lower()
    assert shop.requests == []


TRUE, FALSE = {"response": {"status": 201}}, {"response": {"body_contains": "refunded"}}


@cases(
    "expect, ending",
    status=({"all": [TRUE]}, CONFIRMED),
    other_status=({"all": [{"response": {"status": 200}}]}, NOT_OBSERVED),
    text=({"all": [{"response": {"body_contains": "settled"}}]}, CONFIRMED),
    pointers=({"all": [{"response": {"json": {"/state": "settled", "/lines/0/a~1b": 2, "/paid": True}}}]}, CONFIRMED),
    other_value=({"all": [{"response": {"json": {"/state": "open"}}}]}, NOT_OBSERVED),
    missing_pointer=({"all": [{"response": {"json": {"/nowhere": None}}}]}, NOT_OBSERVED),
    half_of_one_item=({"all": [{"response": {"status": 201, "body_contains": "refunded"}}]}, NOT_OBSERVED),
    all_needs_each=({"all": [TRUE, FALSE]}, NOT_OBSERVED),
    any_needs_one=({"any": [FALSE, TRUE]}, CONFIRMED),
    any_with_none=({"any": [FALSE]}, NOT_OBSERVED),
)
def test_expect_judges_the_response(allowing, shop, expect, ending):
    shop.answer_payments(data({"state": "settled", "paid": True, "lines": [{"a/b": 2}]}, 201))

    assert allowing("run", shop.by_http(expect=expect)).ending == ending


def test_a_server_error_is_unknown_even_when_expect_holds(allowing, shop):
    shop.answer_payments(html("Paid", 500))

    assert allowing("run", shop.by_http(expect=holds({"response": {"body_contains": "Paid"}}))).ending == UNKNOWN


def test_expect_sees_what_disappears_changes_state_and_the_url(allowing, shop):
    expect = holds(
        {"disappears": {"role": "note", "name_contains": "due"}},
        {"state": {"target": named("checkbox", "Settled"), "checked": True, "disabled": False}},
        {"state": {"target": named("textbox", "Amount"), "value": "0.00"}},
        {"url": "/receipts/*"},
        {"url": f"{shop.url}/receipts/7"},
    )

    assert allowing("run", shop.by_script("settle", expect=expect)).ending == CONFIRMED


def test_page_conditions_that_are_false_confirm_nothing(allowing, shop):
    false = [
        {"appears": status("Refunded")},
        {"disappears": {"role": "note", "name_contains": "due"}},
        {"disappears": status("Was never there")},
        {"state": {"target": named("checkbox", "Settled"), "checked": True}},
        {"state": {"target": named("textbox", "Amount"), "value": "0.00"}},
        {"url": "/receipts/*"},
    ]

    assert allowing("run", shop.by_script(expect={"any": false, "within_ms": 700})).ending == NOT_OBSERVED


def test_a_message_that_was_there_before_the_write_confirms_nothing(allowing, shop):
    assert allowing("run", shop.by_script("stale", expect=briefly(PAID))).ending == NOT_OBSERVED


def test_a_page_with_no_expect_is_never_confirmed(allowing, shop):
    assert allowing("run", effect(*shop.by_form()["steps"])).ending == NOT_OBSERVED
    assert len(shop.writes) == 1


@cases("answer, ending", refused=(html("No", 422), AMBIGUOUS), lost=(DROP, UNKNOWN), failed=(html("", 500), UNKNOWN))
def test_a_page_that_claims_success_does_not_outweigh_the_server(allowing, shop, answer, ending):
    shop.answer_payments(answer)

    assert allowing("run", shop.by_script("optimist")).ending == ending
    assert len(shop.writes) == 1


def test_success_is_looked_for_after_a_redirect(allowing, shop):
    shop.answer_payments(redirect(303, "/receipt"))
    shop.routes["GET /receipt"] = RECEIPT

    result = allowing("run", shop.by_form(expect=holds({"response": {"status": 303}}, PAID, {"url": "/receipt"})))

    assert result.ending == CONFIRMED
