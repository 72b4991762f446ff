"""`sendonce gate`: the same promises for curl and for Playwright."""

import json
import shutil
import stat

import pytest
from playwright.sync_api import sync_playwright

from support.host import BAD_INPUT, NOT_SENT
from support.marks import both_schemes, cases
from support.messages import DROP, Hold, Reply, data
from support.surfaces import Curl, Gate
from support.waiting import PATIENCE, eventually


@pytest.fixture
def gate(host):
    with Gate(host) as gate:
        yield gate


@pytest.fixture
def open_gate(allowing):
    with Gate(allowing) as gate:
        yield gate


@both_schemes
def test_a_write_waits_for_its_grant_and_then_goes_by_itself(host, gate, shop, partner):
    assert Curl(gate, f"{shop.url}/form.html").finish()[0] == 200
    assert (gate.post(f"{partner.url}/payments").finish()[0], partner.requests) == (403, [])
    shop.answer_payments(data({"paid": 7}, 201))
    client = gate.post(f"{shop.url}/payments")
    [effect] = gate.effects("waiting_approval")
    assert "120.00" in host.statement(effect["id"]) and shop.writes == []

    host.approve(effect["id"])
    assert client.finish() == (201, '{"paid": 7}')
    gate.effects("sealed")
    assert (host.audited(), shop.written) == ({effect["id"]: "confirmed"}, ["/payments"])


def test_a_denial_reaches_the_client_with_its_reason(host, gate, shop):
    client = gate.post(f"{shop.url}/payments")
    host.deny(gate.effects("waiting_approval")[0]["id"], "wrong account")

    status, body = client.finish()
    assert (status, shop.writes) == (403, []) and "wrong account" in json.loads(body)["error"]["message"]


def test_the_retry_of_a_client_that_left_is_the_same_effect_even_after_a_restart(host, shop):
    with Gate(host) as gate:
        client = gate.post(f"{shop.url}/payments")
        effect = gate.effects("waiting_approval")[0]["id"]
        client.leave()
        eventually(lambda: host("rehearse", effect)["error"], "the gate to let go of the write")
        host.approve(effect)
        assert (host("commit", effect).ending, shop.writes) == (NOT_SENT, [])
    with Gate(host) as again:
        assert again.spki == gate.spki
        assert again.post(f"{shop.url}/payments").finish()[0] == 200
    assert (host.audited(), shop.written) == ({effect: "confirmed"}, ["/payments"])
    assert stat.S_IMODE((host.dir / "gate.key").stat().st_mode) == 0o600


@cases("answer", dropped=DROP, failed=data({}, 500))
def test_after_an_unknown_outcome_an_equal_request_is_refused(open_gate, shop, answer):
    shop.answer_payments(answer)
    assert open_gate.post(f"{shop.url}/payments").finish()[0] >= 500

    status, body = open_gate.post(f"{shop.url}/payments").finish()
    assert (status, json.loads(body)["error"]["code"], shop.written) == (409, "outcome_unknown", ["/payments"])


def test_an_equal_write_after_a_known_outcome_is_a_new_effect(open_gate, shop):
    assert Curl(open_gate, f"{shop.url}/payments#[1-30]", "--data", "amount=1").finish()[0] == 200
    assert len(shop.writes) == 30


def test_equal_writes_at_once_are_one_request_and_all_get_its_answer(host, gate, shop):
    shop.answer_payments(hold := Hold(data({"paid": 7})))
    clients = [Curl(gate, f"{shop.url}/payments", "--data", "amount=1", "--verbose") for _ in range(3)]
    for client in clients:
        client.wait_until_sent()
    host.approve(gate.effects("waiting_approval")[0]["id"])
    hold.wait_until_reached()
    hold.release()

    assert ([client.finish() for client in clients], shop.written) == ([(200, '{"paid": 7}')] * 3, ["/payments"])


def test_another_accounts_equal_write_takes_neither_the_grant_nor_the_answer(host, gate, shop):
    def pay(token):
        return Curl(gate, f"{shop.url}/payments", "--data", "amount=1", "--header", f"Authorization: Bearer {token}")

    first = pay("ana")
    [effect] = gate.effects("waiting_approval")
    assert pay("ben").finish()[0] == 409

    host.approve(effect["id"])
    assert first.finish()[0] == 200
    assert [write.headers["Authorization"] for write in shop.writes] == ["Bearer ana"]


def test_a_retry_never_gets_an_answer_that_the_record_could_not_keep_whole(open_gate, shop):
    shop.answer_payments(hold := Hold(Reply(200, b"%PDF\xff\xfe")))
    client = open_gate.post(f"{shop.url}/payments")
    hold.wait_until_reached()
    client.leave()
    open_gate.effects("sending")
    hold.release()
    open_gate.effects("finished")
    assert (open_gate.post(f"{shop.url}/payments").finish()[0], shop.written) == (409, ["/payments"])


def test_a_client_that_left_before_the_answer_gets_it_on_its_retry_at_any_gate(open_gate, allowing, shop):
    shop.answer_payments(hold := Hold(data({"paid": 7})))
    client = open_gate.post(f"{shop.url}/payments")
    hold.wait_until_reached()
    client.leave()
    open_gate.effects("sending")
    hold.release()
    open_gate.effects("finished")

    with Gate(allowing) as other:
        assert (other.post(f"{shop.url}/payments").finish(), shop.written) == ((200, '{"paid": 7}'), ["/payments"])
    open_gate.post(f"{shop.url}/payments").finish()
    assert len(shop.writes) == 2


def test_a_gate_that_is_killed_in_flight_does_not_send_again(allowing, shop):
    shop.answer_payments(hold := Hold())
    with Gate(allowing) as gate:
        client = gate.post(f"{shop.url}/payments")
        hold.wait_until_reached()
        gate.command.kill()
        client.finish()
    with Gate(allowing) as gate:
        assert (gate.post(f"{shop.url}/payments").finish()[0], shop.written) == (409, ["/payments"])


def test_an_address_that_others_can_reach_must_be_meant(host):
    refused = host("gate", "--listen", "0.0.0.0:0")
    assert refused.code == BAD_INPUT and "--expose" in refused.advice


@both_schemes
def test_playwrights_click_reaches_the_server_once_when_the_answer_is_dropped(open_gate, allowing, shop):
    shop.answer_payments(DROP)
    flags = [f"--ignore-certificate-errors-spki-list={open_gate.spki}"]
    with sync_playwright() as playwright:
        proxy = {"server": open_gate.proxy}
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), proxy=proxy, args=flags).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(f"{shop.url}/form.html")
        page.get_by_label("Amount").fill("120.00")
        with page.expect_navigation() as navigation:
            page.get_by_role("button", name="Pay").click()
        assert (navigation.value.status, page.reload().status) == (502, 409)

    assert shop.written == ["/payments"]
    assert list(allowing.audited().values()) == ["outcome_unknown"]
