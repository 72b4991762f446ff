"""A secret reaches its own origin and nothing else: no record, output, pack or child process."""

import base64
import json
import shutil
from html import escape
from urllib.parse import parse_qs, quote, quote_plus

import pytest

from support.host import CONFIRMED, NOT_SENT
from support.marks import both_schemes, cases
from support.messages import data, html, redirect
from support.steps import PAID, briefly, click, effect, fill, holds, http, status, step, visit

SECRET = 'Tr1cky "pass"&word/<9>'
USE = "${secret:SHOP_PASSWORD}"


@pytest.fixture
def host(blank, shop, partner):
    rules = [
        f"read http:POST:{shop.url}/login",
        f"allow http:POST:{shop.url}/allowed",
        f"allow http:POST:{partner.url}/*",
    ]
    return blank.init(shop, partner, rules=rules, secrets={"SHOP_PASSWORD": SECRET})


def assert_no_trace(host, *results, of=SECRET):
    shown = [*results, host("show", "pay-1"), host("list"), host("policy", "show"), host.plain("statement", "pay-1")]
    everything = host.stored() + host.pack().read_bytes() + "".join(each.out + each.err for each in shown).encode()
    forms = [
        of,
        of[:6],
        quote(of, safe=""),
        quote_plus(of),
        json.dumps(of)[1:-1],
        base64.b64encode(of.encode()).decode(),
    ]
    assert [form for form in forms if form.encode() in everything] == []


@cases(
    "parts, received",
    header=({"headers": {"X-Api-Key": USE}}, lambda write: write.headers["X-Api-Key"]),
    form=({"form": {"password": USE}}, lambda write: write.form["password"]),
    json=({"json": {"password": USE}}, lambda write: write.json["password"]),
    query=({"url": "?key=" + USE}, lambda write: parse_qs(write.target.partition("?")[2])["key"][0]),
    body=({"body": USE}, lambda write: write.body.decode()),
)
def test_a_secret_in_an_http_step_arrives_intact_and_leaves_no_trace(host, shop, parts, received):
    url = f"{shop.url}/payments{parts.get('url', '')}"

    result = host.carry_out(effect(step("http", method="POST", **parts | {"url": url})))

    assert result.ending == CONFIRMED
    assert [received(write) for write in shop.writes] == [SECRET]
    assert_no_trace(host, result)


def test_the_approver_sees_which_secret_is_sent(host, shop):
    host.rehearsed(effect(http("POST", f"{shop.url}/payments", form={"password": USE})))

    assert "SHOP_PASSWORD" in host.statement()


def test_a_secret_that_the_server_sends_back_is_not_returned(host, shop):
    echo = {"plain": SECRET, "in_a_url": quote_plus(SECRET), "in_html": escape(SECRET)}
    shop.routes["POST /allowed"] = data(echo, headers=[("X-Echo", quote(SECRET, safe=""))])

    result = host("run", effect(http("POST", f"{shop.url}/allowed", form={"password": USE})))

    assert result.ending == CONFIRMED
    assert_no_trace(host, result)


def test_cookies_that_the_server_sets_are_not_stored(host, shop):
    shop.routes["POST /allowed"] = html("Done", headers=[("Set-Cookie", "session=k3pt-0ut-0f-the-l0g")])

    result = host("run", effect(http("POST", f"{shop.url}/allowed", body="1")))

    assert result.ending == CONFIRMED
    assert_no_trace(host, result, of="k3pt-0ut-0f-the-l0g")


def test_an_echoed_cookie_is_not_stored_when_it_is_quoted_or_beside_one_that_is_not_ascii(host, shop):
    shop.routes["POST /allowed"] = html("Hello, k3pt-0ut-0f-the-l0g")
    cookies = {"Cookie": 'city=Zürich; session="k3pt-0ut-0f-the-l0g"'}

    result = host("run", effect(http("POST", f"{shop.url}/allowed", headers=cookies)))

    assert result.ending == CONFIRMED
    assert_no_trace(host, result, of="k3pt-0ut-0f-the-l0g")


@pytest.mark.parametrize("header", ["Authorization", "Cookie"])
def test_a_credential_typed_into_an_effect_file_is_sent_but_not_stored(host, shop, header):
    result = host("run", effect(http("POST", f"{shop.url}/allowed", headers={header: "k3pt-0ut-0f-the-l0g"})))

    assert [write.headers[header] for write in shop.writes] == ["k3pt-0ut-0f-the-l0g"]
    assert_no_trace(host, result, of="k3pt-0ut-0f-the-l0g")


def test_a_secret_is_not_sent_to_another_origin(host, partner):
    result = host("run", effect(http("POST", f"{partner.url}/payments", body=USE)))

    assert result.code != 0 and "SHOP_PASSWORD" in result.advice
    assert partner.requests == []


def test_a_secret_does_not_follow_a_redirect_to_another_origin(host, shop, partner):
    shop.routes["GET /away"] = redirect(307, f"{partner.url}/form.html")

    host("run", effect(http("GET", f"{shop.url}/away", headers={"X-Api-Key": USE}), *shop.by_http()["steps"]))

    assert shop.requests_to("/away")
    assert [request for request in partner.requests if request.headers["X-Api-Key"]] == []


def test_an_environment_variable_that_policy_does_not_name_is_no_secret(host, shop):
    host.env["OTHER"] = "private"

    result = host("run", effect(http("POST", f"{shop.url}/allowed", body="${secret:OTHER}")))

    assert result.code != 0 and "OTHER" in result.advice
    assert shop.requests == []


def test_a_secret_that_is_not_set_or_was_removed_is_named(host, shop):
    payment = effect(http("POST", f"{shop.url}/allowed", body=USE))
    del host.env["SHOP_PASSWORD"]
    assert "SHOP_PASSWORD" in host("run", payment).advice

    host.env["SHOP_PASSWORD"] = SECRET
    host.change_policy("remove", "--secret", "SHOP_PASSWORD")
    assert "SHOP_PASSWORD" in host("run", payment).advice
    assert shop.requests == []


def test_a_parameter_cannot_name_a_secret(host, shop):
    host.ok("run", effect(http("POST", f"{shop.url}/allowed", body="${note}")), "--param", f"note={USE}")

    assert [write.body for write in shop.writes] == [USE.encode()]


@both_schemes
def test_a_login_uses_the_secret_and_its_session_and_keeps_neither(host, shop):
    shop.routes["POST /login"] = redirect(303, "/form.html", [("Set-Cookie", "session=k3pt-0ut-0f-the-l0g")])
    payment = shop.by_form()
    payment["steps"][:1] = [visit(f"{shop.url}/login.html"), fill("Password", USE), click("Sign in")]

    result = host.carry_out(payment)

    assert result.ending == CONFIRMED and shop.written == ["/login", "/login", "/payments"]
    assert shop.writes[0].form["password"] == SECRET
    assert shop.writes[-1].headers["Cookie"] == "session=k3pt-0ut-0f-the-l0g"
    assert_no_trace(host, result)
    assert_no_trace(host, result, of="k3pt-0ut-0f-the-l0g")


@both_schemes
def test_a_password_that_the_page_shows_back_stays_out_of_errors_and_records(host, shop):
    reveal = visit(f"{shop.url}/login.html"), fill("Password", USE), click("Show password"), step("screenshot")

    result = host("run", effect(*reveal, step("click", {"role": "button"})))

    assert result.error["code"] == "target_ambiguous"
    assert_no_trace(host, result)


def test_a_password_cannot_be_guessed_at_through_expect(blank, shop):
    host = blank.init(shop, rules=[f"allow http:POST:{shop.url}/login"], secrets={"SHOP_PASSWORD": SECRET})
    shop.routes["POST /login"] = html("", 204)
    guesses = [{"state": {"target": {"css": "#password"}, "value": SECRET}}]
    steps = visit(f"{shop.url}/login.html"), fill("Password", USE), click("Show password"), click("Sign in")

    assert host("run", effect(*steps, expect=briefly(*guesses)))["outcome"] == "not_observed"


def test_a_password_cannot_be_guessed_at_through_a_target(host, shop):
    reveal = visit(f"{shop.url}/login.html"), fill("Password", USE), click("Show password")

    result = host("run", effect(*reveal, step("wait", status(SECRET[:4]), ms=300), click("Sign in")))

    assert result.error["code"] == "target_not_found"
    assert shop.writes == []


@cases("site, field", plain_field=("shop", "User"), another_origin=("partner", "Password"))
def test_a_secret_is_typed_only_into_a_password_field_on_its_origin(request, host, site, field):
    site = request.getfixturevalue(site)

    result = host("run", effect(visit(f"{site.url}/login.html"), fill(field, USE), click("Sign in")))

    assert result.ending == NOT_SENT or result.code == 64
    assert "SHOP_PASSWORD" in result.advice or "password field" in result.advice
    assert site.writes == []


def test_the_browser_inherits_no_secret(host, shop):
    chromium = host.env.get("SENDONCE_CHROMIUM") or shutil.which("chromium")
    noted = host.root / "environment"
    host.use_as_chromium(f'env > "{noted}"; exec "{chromium}" "$@"')

    host.rehearsed(shop.by_form())

    assert SECRET not in noted.read_text()


def test_a_password_in_the_effects_own_write_is_shown_by_name_and_sent_by_value(blank, shop):
    host = blank.init(shop, secrets={"SHOP_PASSWORD": SECRET})
    sign_in = effect(visit(f"{shop.url}/login.html"), fill("Password", USE), click("Sign in"), expect=holds(PAID))
    host.rehearsed(sign_in)
    assert "SHOP_PASSWORD" in host.statement()
    host.approve()

    result = host("run", sign_in)

    assert result.ending == CONFIRMED
    assert [write.form["password"] for write in shop.writes] == [SECRET]
    assert_no_trace(host, result)


def test_a_form_does_not_carry_a_password_to_another_origin(host, shop, partner):
    shop.routes["POST /login"] = redirect(307, f"{partner.url}/login")
    steps = visit(f"{shop.url}/login.html"), fill("Password", USE), click("Sign in")

    result = host("run", effect(*steps, expect=briefly(PAID)))

    assert result.code == 4 and "/login" in shop.written
    assert partner.writes == []
