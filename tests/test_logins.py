"""Profiles, logins and one-time codes. pyotp judges the codes."""

import html
import json
import os
import signal
import subprocess
from urllib.parse import quote

import pyotp
import pytest

from support.applications import Bank, example
from support.host import BAD_INPUT, CONFIRMED, NOT_SENT
from support.messages import Reply
from support.steps import effect, http
from support.waiting import eventually

LOGIN = ["/login", "/login/code"]


@pytest.fixture
def shop():
    with Bank() as bank:
        yield bank


@pytest.fixture
def host(blank, shop):
    return blank.init(shop, rules=[f"read http:POST:{shop.url}/login*"], secrets=shop.secrets)


def test_a_profile_logs_in_only_when_it_must_and_keeps_its_cookies_to_itself(host, shop):
    assert host.carry_out(*example("one-time-code", shop, invoice="1")).ending == CONFIRMED
    assert shop.written == [*LOGIN, "/payments"]

    host.approved(*(second := example("one-time-code", shop, invoice="2")))
    expired = shop.sessions.pop()
    assert host("run", *second).ending == CONFIRMED
    assert shop.written == [*LOGIN, "/payments"] * 2

    (session,), profile = shop.sessions, host.dir / "profiles/bank"
    assert session in profile.read_text()
    assert [path.stat().st_mode & 0o077 for path in (profile, profile.parent)] == [0, 0]
    assert host.audited() == {"pay-1": "confirmed", "pay-2": "confirmed"}
    profile.unlink()
    traces = host.stored() + host.pack().read_bytes()
    assert [it for it in (session, expired, *shop.secrets.values()) if it.encode() in traces] == []


def test_a_refused_login_is_tried_once_for_a_whole_batch_and_leaves_a_picture(host, shop):
    shop.seed = pyotp.random_base32()
    result = host("run", *example("one-time-code", shop), "--each", host.file("invoice\n1\n2\n3\n", "rows.csv"))

    assert (result.code, result.error["code"], shop.written) == (NOT_SENT[0], "login_failed", LOGIN)
    host.ok("show", "pay-1", "--screenshot", "page.png")
    assert (host.root / "page.png").read_bytes().startswith(b"\x89PNG")


def test_a_login_without_its_rule_names_the_rule(blank, shop):
    result = blank.init(shop, secrets=shop.secrets)("run", *example("one-time-code", shop, invoice="1"))
    assert (result.ending, shop.writes) == (NOT_SENT, [])
    assert f"read http:POST:{shop.url}/login" in result.error["hint"]


def test_a_code_in_the_write_itself_is_fresh_and_never_stored(host, shop):
    payment = effect(http("POST", f"{shop.url}/payments", json={"code": "${totp:BANK_SEED}"}))
    host.rehearsed(payment)
    assert "${totp:BANK_SEED}" in host.statement()
    host.approve()

    assert host("run", payment).ending == CONFIRMED
    (write,) = shop.writes
    assert pyotp.TOTP(shop.seed).verify(write.json["code"], valid_window=1)


def test_a_code_stays_on_the_origin_of_its_secret(host, partner):
    host.change_policy("add", "--origin", partner.url)
    result = host("run", effect(http("POST", f"{partner.url}/payments", json={"code": "${totp:BANK_SEED}"})))
    assert (result.error["code"], partner.requests) == ("secret_refused", [])


def test_a_secret_is_hidden_however_often_its_echo_is_escaped(blank, shop):
    secret = 'pa"ss\\wö&rd'
    ways = json.dumps, quote, html.escape
    echoes = [*(way(way(way(secret))) for way in ways), quote(json.dumps(secret)), json.dumps(html.escape(secret))]
    shop.routes["POST /echo"] = Reply(200, "\n".join(echoes).encode())
    host = blank.init(shop, rules=[f"allow http:POST:{shop.url}/echo"], secrets={"TOKEN": secret})
    result = host("run", effect(http("POST", f"{shop.url}/echo", json={"token": "${secret:TOKEN}"})))
    assert ["${secret:TOKEN}" in line for line in result["response"]["body"].splitlines()] == [True] * len(echoes)


def test_a_profile_cannot_name_another_file(host, shop):
    assert host("run", shop.by_form(profile="../log")).code == BAD_INPUT


@pytest.fixture
def display():
    number, written = os.pipe()
    with subprocess.Popen(["Xvfb", "-displayfd", str(written), "-nolisten", "tcp"], pass_fds=[written]) as server:
        os.close(written)
        with open(number) as announced:
            yield f":{announced.readline().strip()}"
        server.terminate()


def test_a_login_made_in_the_window_serves_later_effects(host, shop, display):
    shop.routes["GET /mailed-link"] = lambda _: shop.admit("/form.html")
    host.env["DISPLAY"], profile = display, host.dir / "profiles/bank"
    window = host.start("profile", "login", "bank", f"{shop.url}/mailed-link")
    eventually(lambda: profile.exists() and "session" in profile.read_text(), "the login to be saved")
    window.process.send_signal(signal.SIGINT)
    assert window.finish().code == 0

    assert host.carry_out(*example("one-time-code", shop, invoice="1")).ending == CONFIRMED
    assert shop.written == ["/payments"]
