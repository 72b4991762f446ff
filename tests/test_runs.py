"""What one run of a page leaves for the next, and what counts as a page's answer."""

from dataclasses import replace

from support.applications import page
from support.host import CONFIRMED, NOT_OBSERVED
from support.marks import cases
from support.messages import Hold, Reply, html, redirect
from support.steps import PAID, briefly, click, effect, holds, http, named, visit


def test_a_commit_finds_nothing_of_its_rehearsal_in_the_browser(allowing, shop):
    def cached(request):
        answer = page(shop, request.path[1:], request)
        more = [("Cache-Control", "max-age=600"), ("Set-Cookie", "visit=1")]
        return replace(answer, headers=[answer.headers[0], *more])

    shop.routes["GET /hoarder.html"] = shop.routes["GET /hoarder.js"] = cached
    assert allowing("run", shop.on_page("hoarder.html")).ending == CONFIRMED

    assert [write.form for write in shop.writes] == [{"found": "", "amount": "120.00"}]
    assert [request.headers["Cookie"] for request in shop.requests_to("/hoarder.html")] == [None, None]
    assert len(shop.requests_to("/hoarder.js")) == 2


def test_a_password_that_answered_a_challenge_is_forgotten_with_its_run(allowing, shop):
    challenge = html("", 401, [("WWW-Authenticate", 'Basic realm="shop"')])
    shop.routes["GET /private"] = lambda request: html("") if request.headers["Authorization"] else challenge
    assert allowing("run", effect(visit(f"{shop.url}/challenged.html"), click("Pay"), expect=holds(PAID))).code == 0

    assert [request.headers["Authorization"] for request in shop.requests_to("/challenged.html")] == [None, None]
    assert any(request.headers["Authorization"] for request in shop.requests_to("/private"))


@cases("then", fails="/broken", is_denied="{partner}/login", stalls="/stalled")
def test_nothing_disappears_from_a_page_that_did_not_come(allowing, shop, partner, then):
    hold = Hold()

    def stalled():
        yield b"<!doctype html><h1>Invoices</h1>" + b" " * 2048
        hold()

    shop.routes["GET /broken"] = html("Sorry", 500)
    shop.routes["GET /stalled"] = lambda _: Reply(200, stalled(), [("Content-Type", "text/html")])
    shop.answer_payments(redirect(303, then.format(partner=partner.url)))
    result = allowing("run", shop.by_form(expect=briefly({"disappears": named("button", "Pay")})))
    hold.release()
    assert (result.ending, shop.written) == (NOT_OBSERVED, ["/payments"])


def test_an_http_step_after_a_page_has_its_cookies_in_order_and_is_confirmed_by_its_answer(allowing, shop):
    paths = ["/", "/a/b/c", "/a", "/a/b"]
    shop.routes["GET /start"] = html("", headers=[("Set-Cookie", f"at={path}; Path={path}") for path in paths])
    assert allowing("run", effect(visit(f"{shop.url}/start"), http("POST", f"{shop.url}/a/b/c"))).ending == CONFIRMED
    assert [write.headers["Cookie"] for write in shop.writes] == ["at=/a/b/c; at=/a/b; at=/a; at=/"]
