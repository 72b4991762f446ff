"""What DokuWiki, Node-RED and Redmine do that simpler sites do not, each on a small page."""

import time

import pytest

from support.applications import page
from support.host import BAD_INPUT, CONFIRMED, NOT_SENT, WAITING
from support.marks import cases
from support.messages import html
from support.steps import click, effect, fill, holds, http, named, step, visit

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture
def edit(shop):
    """The login and the save go to one address, as in DokuWiki."""

    def front(request):
        shop.values["do"] = "save" if request.method == "POST" else "login"
        return page(shop, "front.html", request)

    shop.routes["GET /index.php"] = shop.routes["POST /index.php"] = front
    steps = visit(f"{shop.url}/index.php"), click("login"), fill("Text", "hello"), click("save")
    return effect(*steps, expect=holds({"response": {"status": 200}}))


def test_a_login_that_shares_its_address_with_the_write_gets_a_rule_of_its_own(host, shop, edit):
    rule = f"read form:do:{shop.url}/index.php#login"
    assert rule in host("run", edit).error["hint"]

    host.change_policy("add", "--rule", rule)
    assert host.carry_out(edit).ending == CONFIRMED
    assert [write.form["do"] for write in shop.writes] == ["login", "login", "save"]


@cases(
    "query, body",
    another_value=("", "do=save"),
    twice=("", "do=login&do=save"),
    in_the_query_too=("?do=save", "do=login"),
    as_an_array=("", "do=login&do%5Bsave%5D=1"),
    after_a_space=("", "do=login&+do=save"),
    after_a_semicolon=("", "do=login&a=1;do=save"),
    overriding_the_method=("", "do=login&_method=DELETE"),
)
def test_no_other_form_passes_under_the_rule_for_one(blank, shop, query, body):
    host = blank.init(shop, rules=[f"read form:do:{shop.url}/index.php#login"])
    post = http("POST", f"{shop.url}/index.php{query}", headers=FORM, body=body)
    assert (host("run", effect(post)).ending, shop.writes) == (WAITING, [])


def test_a_rule_that_let_the_write_itself_through_is_named(blank, shop, edit):
    rule = f"read http:POST:{shop.url}/index.php"
    result = blank.init(shop, rules=[rule])("run", edit)
    assert (result.ending, rule in result.error["message"]) == (NOT_SENT, True)


def test_a_login_that_is_drawn_late_and_sets_no_cookie_runs_each_time(blank, shop):
    """As in Node-RED, which keeps its token in the page's storage."""
    shop.routes["POST /token"] = html("ok")
    host = blank.init(shop, rules=[f"read http:POST:{shop.url}/token"])
    login = {"when": named("button", "Sign in"), "steps": [click("Sign in")]}
    steps = visit(f"{shop.url}/late-login.html"), click("Deploy")
    deploy = effect(*steps, login=login, profile="editor", expect=holds({"response": {"status": 200}}))
    assert (host.carry_out(deploy).ending, shop.written) == (CONFIRMED, ["/token", "/token", "/flows"])


def test_a_stopped_background_write_is_not_blamed_for_an_ambiguous_target(host, shop):
    shop.routes["GET /busy"] = html(
        "<script>fetch('/settings', {method: 'POST'})</script>" + "<button>Add</button>" * 2
    )
    result = host("run", effect(visit(f"{shop.url}/busy"), step("wait", ms=200), click("Add"), click("Pay")))
    assert (result.error["code"], "/settings" in result.advice) == ("target_ambiguous", False)


def test_a_rule_for_a_form_cannot_seem_to_hold_one_back(blank, shop):
    assert blank("init", "--rule", f"deny form:do:{shop.url}/index.php#delete").code == BAD_INPUT


def test_a_form_that_is_fetched_anew_after_a_choice_keeps_what_is_typed_next(host, shop):
    """As in Redmine, whose server takes its time."""
    shop.routes["GET /fields"] = lambda _: time.sleep(0.5) or html('<label>Subject <input name="subject"></label>')
    choose = step("select", named("combobox", "Tracker"), value="Feature")
    host.rehearsed(effect(visit(f"{shop.url}/refetched.html"), choose, fill("Subject", "hello"), click("Create")))
    assert 'form subject = "hello"' in host.statement()


def test_an_http_step_that_only_reads_is_told_so(host, shop):
    result = host("run", effect(step("http", url=f"{shop.url}/form.html")))
    assert (result.error["code"], "method: POST" in result.error["hint"]) == ("no_write", True)
