"""Ordered rules, then the defaults, decide what each request is. Only an approver changes them."""

import pytest

from support.host import BAD_INPUT, CONFIRMED, REJECTED, WAITING
from support.keys import new_key
from support.marks import cases
from support.messages import DROP, html, in_turn, redirect
from support.steps import effect, http


@cases(
    "rules, path, ending",
    default=([], "/payments", WAITING),
    allow=(["allow http:POST:{}/payments"], "/payments", CONFIRMED),
    deny=(["deny http:*:{}/*"], "/payments", REJECTED),
    first_allows=(["allow http:POST:{}/pay*", "deny http:POST:{}/*"], "/payments", CONFIRMED),
    first_denies=(["deny http:POST:{}/*", "allow http:POST:{}/payments"], "/payments", REJECTED),
    first_approves=(["approve http:POST:{}/payments", "allow http:POST:{}/*"], "/payments", WAITING),
    other_method=(["allow http:PUT:{}/*"], "/payments", WAITING),
    longer_path=(["allow http:POST:{}/payments"], "/payments/all", WAITING),
    query_ignored=(["deny http:POST:{}/payments"], "/payments?x=1", REJECTED),
    query_is_not_path=(["allow http:POST:{}/*/draft"], "/payments?x=/draft", WAITING),
    query_matched=(["allow http:POST:{}/payments?draft=*"], "/payments?draft=1", CONFIRMED),
    query_unmatched=(["allow http:POST:{}/payments?draft=*"], "/payments?final=1", WAITING),
    dot_segments=(["allow http:POST:{}/drafts/*"], "/drafts/../payments", WAITING),
    needless_escape=(["deny http:POST:{}/payments"], "/%70ayments", REJECTED),
    fragment=(["deny http:POST:{}/payments"], "/payments#x", REJECTED),
)
def test_the_first_matching_rule_decides(blank, shop, rules, path, ending):
    host = blank.init(shop, rules=[rule.format(shop.url) for rule in rules])

    assert host("run", effect(http("POST", shop.url + path, body="1"))).ending == ending
    assert len(shop.writes) == (ending == CONFIRMED)


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
def test_every_writing_method_needs_approval_by_default(host, shop, method):
    change = host.approved(effect(http(method, f"{shop.url}/payments/7")))
    assert shop.requests == []

    assert host("run", change).ending == CONFIRMED
    assert [write.method for write in shop.writes] == [method]


def test_get_head_and_options_pass_in_rehearsal(host, shop):
    methods = ["GET", "HEAD", "OPTIONS"]
    shop.routes |= {f"{method} /quote": html("120.00") for method in methods}

    host.rehearsed(effect(*(http(method, f"{shop.url}/quote") for method in methods), *shop.by_http()["steps"]))

    assert [request.method for request in shop.requests] == methods


def test_a_read_that_fails_on_a_reused_connection_is_tried_again(allowing, shop):
    shop.routes["GET /quote"] = lambda request: DROP if request.reused else html("120.00")
    reads = [http("GET", f"{shop.url}/quote")] * 20

    assert allowing("run", effect(*reads, *shop.by_http()["steps"])).ending == CONFIRMED
    assert any(request.reused for request in shop.requests)


@cases("path, headers", header=("/7", {"X-HTTP-Method-Override": "DELETE"}), query=("/7?_method=DELETE", {}))
def test_a_get_with_a_method_override_needs_approval(host, shop, path, headers):
    host.rehearsed(effect(http("GET", shop.url + path, headers=headers)))

    assert shop.requests == []


def test_a_rule_can_make_a_get_an_effect(blank, shop):
    host = blank.init(shop, rules=[f"approve http:GET:{shop.url}/unsubscribe"])
    shop.routes["GET /unsubscribe"] = in_turn(DROP, html("Done"))
    unsubscribe = host.approved(effect(http("GET", f"{shop.url}/unsubscribe")))
    assert shop.requests == []

    assert host("run", unsubscribe)["outcome"] == "outcome_unknown"
    assert len(shop.requests) == 1


def test_a_post_under_a_read_rule_passes_in_rehearsal_and_is_recorded(blank, shop):
    host = blank.init(shop, rules=[f"read http:POST:{shop.url}/search"])

    host.rehearsed(effect(http("POST", f"{shop.url}/search", body="acme"), *shop.by_http()["steps"]))

    assert shop.written == ["/search"]
    assert "/search" in host.ok("show", "pay-1").out


def test_an_allowed_write_is_not_sent_in_rehearsal(allowing, shop):
    allowing.ok("prepare", shop.by_http())
    allowing.ok("rehearse", "pay-1")
    assert shop.writes == []

    assert allowing("commit", "pay-1").ending == CONFIRMED
    assert len(shop.writes) == 1


def test_a_write_before_the_last_step_never_leaves(allowing, shop):
    result = allowing("run", effect(http("POST", f"{shop.url}/earlier", body="1"), *shop.by_http()["steps"]))

    assert result.code == 4 and "/earlier" in result.advice
    assert shop.writes == []


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_another_origin_is_denied_by_default(allowing, shop, partner, method):
    steps = [http(method, f"{partner.url}/form.html"), *(shop.by_http()["steps"] if method == "GET" else [])]

    assert allowing("run", effect(*steps)).ending == REJECTED
    assert partner.requests == shop.writes == []


def test_a_redirect_does_not_lead_a_read_to_another_origin(allowing, shop, partner):
    shop.routes["GET /away"] = redirect(302, f"{partner.url}/form.html")

    allowing("run", effect(http("GET", f"{shop.url}/away"), *shop.by_http()["steps"]))

    assert shop.requests_to("/away") and partner.requests == []


def test_a_page_cannot_load_from_a_private_address_that_is_no_origin(host, shop, partner):
    shop.values["payee"] = f'"><img alt="" src="{partner.url}/pixel'

    host.rehearsed(shop.by_form())

    assert partner.requests == []


@cases(
    "option", any_host="--rule=allow http:POST:http://*:*/*", anything="--rule=allow *:*:*", public="--origin=public"
)
def test_a_star_or_public_does_not_reach_a_private_address(blank, partner, option):
    blank.ok("init", option)

    assert blank("run", partner.by_http()).ending == REJECTED
    assert partner.requests == []


@cases(
    "path, headers",
    encoded_slash=("/drafts/..%2fpayments", {}),
    encoded_dots=("/drafts/%2e%2e/payments", {}),
    encoded_backslash=("/drafts/..%5cpayments", {}),
    host_header=("/drafts/1", {"Host": "other.invalid"}),
    line_break=("/drafts/1", {"X-Note": "a\r\nX-Other: b"}),
)
def test_a_request_that_could_be_read_two_ways_is_refused(blank, shop, path, headers):
    host = blank.init(shop, rules=[f"allow http:POST:{shop.url}/drafts/*"])

    result = host("run", effect(http("POST", shop.url + path, headers=headers, body="1")))

    assert result.code in (4, BAD_INPUT) and result.error
    assert shop.requests == []


@pytest.mark.parametrize(
    "option",
    [
        "--rule=permit http:POST:https://shop.example/*",
        "--rule=allow",
        "--rule=allow https://shop.example/*",
        "--rule=allow htp:POST:https://shop.example/*",
        "--origin=ftp://shop.example",
        "--origin=",
        "--secret=NO_ORIGIN",
        "--approver=ana",
        "--approver=ana=missing.pub",
        "--ca=missing.pem",
        "--ca=ana.pub",
    ],
)
def test_a_bad_option_makes_no_ledger(blank, option):
    result = blank("init", option)

    assert result.code == BAD_INPUT and result.error
    blank.ok("init")


def test_rules_can_be_added_and_removed(host, shop):
    rule = f"allow http:POST:{shop.url}/payments"

    host.change_policy("add", "--rule", rule)
    assert rule in host.plain("policy", "show").out
    assert host("run", shop.by_http(id="allowed")).ending == CONFIRMED

    host.change_policy("remove", "--rule", rule)
    assert rule not in host.ok("policy", "show").out
    assert host("run", shop.by_http(id="waits")).ending == WAITING
    assert host.audited() == {"allowed": "confirmed", "waits": None}


def test_origins_can_be_added_and_removed(host, partner):
    host.change_policy("add", "--origin", partner.url)
    assert host("run", partner.by_http(id="waits")).ending == WAITING

    host.change_policy("remove", "--origin", partner.url)
    assert host("run", partner.by_http(id="denied")).ending == REJECTED


def test_approvers_can_be_added_and_removed(host, shop):
    ben = new_key(host.root / "ben")
    host.change_policy("add", "--approver", f"ben={ben}.pub")
    host.rehearsed(shop.by_http())
    host.ok("approve", "pay-1", "--key", ben, "--yes")
    assert host("commit", "pay-1").ending == CONFIRMED
    host.rehearsed(shop.by_http(id="pay-2"))
    host.ok("approve", "pay-2", "--key", ben, "--yes")

    host.change_policy("remove", "--approver", "ben")

    assert host("commit", "pay-2").code != 0
    assert host("approve", "pay-2", "--key", ben, "--yes").code != 0
    assert len(shop.writes) == 1
    assert host.audited()["pay-1"] == "confirmed"


def test_a_deny_rule_added_after_approval_stops_the_write(host, shop):
    payment = host.approved(shop.by_http())

    host.change_policy("add", "--rule", f"deny http:POST:{shop.url}/*")

    assert host("run", payment).ending == REJECTED
    assert shop.writes == []


def test_only_an_approver_changes_the_policy(host, shop):
    before = host.ok("policy", "show").json
    stranger = new_key(host.root / "stranger")
    rule = f"--rule=allow http:POST:{shop.url}/*"

    attempts = [
        host("policy", "add", rule, "--yes"),
        host("policy", "add", rule, "--key", stranger, "--yes"),
        host("policy", "add", f"--approver=me={stranger}.pub", "--key", stranger, "--yes"),
        host("policy", "remove", "--approver=ana", "--yes"),
        host("init", rule),
    ]

    assert all(attempt.code != 0 and attempt.error for attempt in attempts)
    assert host.ok("policy", "show").json == before


def test_removing_what_is_not_there_is_an_error(host):
    result = host("policy", "remove", "--approver", "nobody", "--key", host.key, "--yes")

    assert result.code != 0 and "nobody" in result.advice
