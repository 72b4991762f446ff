"""`check` and `shows`: what the host reads, to settle an outcome and to tell the approver."""

import pytest

from support.applications import example, session_of
from support.host import CONFIRMED, NOT_SENT, UNKNOWN, WAITING
from support.marks import cases
from support.messages import DROP, Hold, data, html, redirect
from support.steps import briefly, effect, http, named, visit

SATISFIED = (0, "already_satisfied")


@pytest.fixture
def refund(shop):
    """The example's arguments. The shop makes each refund and loses the answer."""
    shop.routes["POST /refunds"] = DROP
    shop.routes["GET /orders/7"] = lambda _: data({"refunded": bool(shop.writes)})
    return example("lost-answer", shop, order="7")


def test_a_lost_answer_is_settled_by_reading_and_the_unknown_stays_on_record(host, shop, refund):
    results = [host.carry_out(*refund), host("run", *refund)]

    assert [result.ending for result in results] == [CONFIRMED, CONFIRMED]
    assert results[0]["receipt"] == results[1]["receipt"]
    assert results[0]["settled"]["was"] == "outcome_unknown"
    assert results[0]["settled"]["reading"]["json"] == {"refunded": True}
    assert shop.written == ["/refunds"]
    assert host.audited() == host.audited("refund-7") == {"refund-7": "confirmed"}


@cases("afterwards", says_no=data({"refunded": False}), fails=data({"refunded": True}, 500), is_lost=DROP)
def test_a_failed_check_permits_no_second_send_and_a_later_one_may_settle(allowing, shop, refund, afterwards):
    truth = shop.routes["GET /orders/7"]
    shop.routes["GET /orders/7"] = lambda _: afterwards if shop.writes else truth
    assert [allowing("run", *refund).ending for _ in range(2)] == [UNKNOWN, UNKNOWN]
    assert allowing.audited() == {"refund-7": "outcome_unknown"}

    shop.routes["GET /orders/7"] = truth
    assert allowing("run", *refund).ending == CONFIRMED
    assert shop.written == ["/refunds"]
    assert allowing.audited() == {"refund-7": "confirmed"}


def test_a_check_settles_a_send_whose_host_was_killed(allowing, shop, refund):
    shop.routes["POST /refunds"] = hold = Hold()
    running = allowing.start("run", *refund)
    hold.wait_until_reached()
    running.kill()

    assert allowing("run", *refund).ending == CONFIRMED
    assert shop.written == ["/refunds"]


@cases("approved_first", before_rehearsal=False, before_commit=True)
def test_what_has_happened_already_is_not_sent(host, shop, refund, approved_first):
    if approved_first:
        host.approved(*refund)
    shop.routes["GET /orders/7"] = data({"refunded": True})
    assert host("run", *refund).ending == SATISFIED

    shop.routes["GET /orders/7"] = data({"refunded": False})
    assert host("run", *refund).ending == SATISFIED
    assert shop.writes == []
    assert host.audited() == {"refund-7": "already_satisfied"}


@cases("answer", failure=data({}, 503), redirect=redirect(302, "/login"))
def test_nothing_is_sent_while_the_check_cannot_tell(allowing, shop, refund, answer):
    shop.routes["GET /orders/7"] = answer
    result = allowing("run", *refund)
    assert (result.ending, result.error["code"], shop.writes) == (NOT_SENT, "read_failed", [])


def test_a_check_cannot_write(allowing, shop):
    check = {"steps": [http("POST", f"{shop.url}/payments")], "expect": briefly({"response": {"status": 200}})}
    assert (allowing("run", shop.by_http(check=check)).ending, shop.writes) == (NOT_SENT, [])


def test_a_check_may_read_a_page(allowing, shop):
    shop.answer_payments(DROP)
    shop.routes["GET /statement"] = lambda _: html("<h1>Statement</h1>" + "<h2>To acme</h2>" * len(shop.writes))
    check = {"steps": [visit(f"{shop.url}/statement")], "expect": briefly({"appears": named("heading", "To acme")})}
    result = allowing("run", shop.by_http(check=check))
    assert (result.ending, result["has_screenshot"], shop.written) == (CONFIRMED, True, ["/payments"])


@cases(
    "path, answer, ending",
    page_fails=("GET /bills.html", html("Try later", 503), NOT_SENT),
    data_fails=("POST /graphql", data({}, 500), NOT_SENT),
    really_gone=("POST /graphql", data({"data": {"bills": []}}), SATISFIED),
)
def test_absence_from_a_broken_page_proves_nothing(allowing, shop, path, answer, ending):
    shop.routes[path] = answer
    check = {"steps": [visit(f"{shop.url}/bills.html")], "expect": briefly({"disappears": named("button", "Pay 7")})}
    assert allowing("run", shop.by_http(check=check)).ending == ending
    assert shop.requests_to("/payments") == []


@pytest.fixture
def order(shop):
    """The example's arguments. Only the browser that was given the page may read the total."""
    shop.values["total"] = "120.00"

    def with_session(request):
        reply = shop.unrouted(request)
        return html(reply.body.decode(), headers=[("Set-Cookie", "session=0123456789abcdef0123; HttpOnly")])

    shop.routes["GET /order.html"] = with_session
    shop.routes["GET /orders/8812"] = lambda request: data(shop.values) if session_of(request) else data({}, 401)
    return example("opaque-request", shop)


def test_the_approver_first_reads_what_the_site_shows(host, shop, order):
    shop.values["payee"] = "acme\u202e"
    host.rehearsed(*order)
    statement = host.statement("order-8812")
    assert statement.index('Payee = "acme\\u') < statement.index('Total = "120.00"') < statement.index("POST ")

    host.approve("order-8812")
    assert (host("run", *order).ending, shop.written) == (CONFIRMED, ["/orders/8812/confirm"])
    assert host.audited() == {"order-8812": "confirmed"}
    assert b"0123456789abcdef0123" not in host.stored()


@cases("label", on_the_page="Payee", in_the_api="Total")
def test_a_change_in_what_was_shown_keeps_the_request_home(host, shop, order, label):
    host.approved(*order)
    shop.values[label.lower()] = "999"
    result = host("run", *order)
    assert (result.ending, result.error["code"], shop.writes) == (NOT_SENT, "request_changed", [])
    assert label in result.error["message"] and "vary" not in result.error["hint"]


def test_an_api_is_read_with_the_credentials_of_the_write_and_only_on_its_origin(blank, shop, partner):
    host = blank.init(shop, partner, secrets={"TOKEN": "t0ken-of-the-shop"})
    shop.routes["GET /order"] = lambda it: data({"total": 5}) if it.headers["Authorization"] else data({}, 401)
    partner.routes["GET /rate"] = data({"rate": 2})
    confirm = http("POST", f"{shop.url}/confirm", headers={"Authorization": "Bearer ${secret:TOKEN}"})
    shows = {"Total": {"url": f"{shop.url}/order", "pointer": "/total"}}
    shows["Rate"] = {"url": f"{partner.url}/rate", "pointer": "/rate"}

    assert host("run", effect(confirm, shows=shows, vary=["Total"])).ending == WAITING
    assert partner.requests[0].headers["Authorization"] is None
    host.approve()
    shop.routes["GET /order"] = data({"total": 6})
    assert (host("commit", "pay-1").error["code"], shop.writes) == ("request_changed", [])
