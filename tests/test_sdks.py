"""The Python and JavaScript clients."""

import asyncio
import contextlib
import socket
from decimal import Decimal

import pytest

from support import rpc
from support.host import BINARY
from support.messages import Hold, Reply, data
from support.sdk import node, sendonce, start
from support.steps import effect, http
from support.waiting import PATIENCE


@pytest.fixture
def hold(shop):
    shop.routes["GET /slow"] = hold = Hold(data({}))
    return hold


@pytest.fixture
def slow(shop, hold):
    """A payment that is held before its write."""
    return effect(http("GET", f"{shop.url}/slow"), *shop.by_http()["steps"])


@contextlib.contextmanager
def refused(code):
    with pytest.raises(sendonce.Error) as caught:
        yield caught
    assert caught.value.code == code and caught.value.hint


def test_python_keeps_decimals_exact_both_ways(allowing, shop):
    shop.answer_payments(Reply(200, b'{"left": 0.10,\n"ref": 9007199254740993}'))
    with start(allowing) as client:
        paid = client.effect.run(effect=effect(http("POST", f"{shop.url}/payments", json=[Decimal("120.00")])))
    assert shop.writes[0].body == b"[120.00]" and client.process.returncode == 0
    assert repr(paid["response"]["json"]) == repr({"left": Decimal("0.10"), "ref": 9007199254740993})


def test_python_gives_the_outcome_whatever_number_the_server_answers(allowing, shop):
    shop.answer_payments(Reply(200, b"9" * 5000))
    with start(allowing) as client:
        assert client.effect.run(effect=shop.by_http())["outcome"] == "confirmed"


def test_python_raises_only_its_own_errors(host):
    with refused("no_ledger"):
        sendonce.start(host.root / "none", binary=BINARY)
    with refused("no_binary"):
        sendonce.start(host.dir, binary=host.root / "none")
    with refused("no_host"):
        sendonce.connect(host.dir / "host.sock")
    with start(host) as client:
        with refused("unknown_effect"):
            client.effect.show(id="none")
        with refused("bad_params"):
            client.effect.show(id=object())
        with refused("bad_method") as caught:
            client.later.operation()
        assert "later.operation" in caught.value.message


def test_python_ignores_the_default_timeout_of_sockets(allowing, shop):
    socket.setdefaulttimeout(1e-6)
    try:
        client = start(allowing)
    finally:
        socket.setdefaulttimeout(None)
    with client:
        assert client.effect.run(effect=shop.by_http())["outcome"] == "confirmed"


def test_python_checks_an_attachment():
    digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    assert sendonce.bytes_of({"base64": "YWJj", "sha256": digest}) == b"abc"
    with refused("attachment_damaged"):
        sendonce.bytes_of({"base64": "YWJk", "sha256": digest})


def test_python_gets_the_honest_answer_after_a_cancel_or_a_timeout(allowing, shop, hold, slow):
    rpc.serve(allowing)
    with sendonce.connect(allowing.dir / "host.sock") as client:
        request = client.request("effect.run", {"effect": slow})
        hold.wait_until_reached()
        request.cancel()
        assert request.result()["outcome"] == client.effect.run(effect=slow, timeout=0.3)["outcome"] == "not_sent"
    assert not shop.writes


def test_python_says_whether_a_lost_request_may_have_been_delivered(allowing, hold, slow):
    with start(allowing) as client:
        request = client.request("effect.run", {"effect": slow})
        hold.wait_until_reached()
        client.process.kill()
        with refused("connection_lost") as pending:
            request.result()
        with refused("no_host") as later:
            client.effect.list()
    assert (pending.value.maybe_delivered, later.value.maybe_delivered) == (True, False)


def test_python_tasks_overlap_and_cancel_their_requests(allowing, shop, hold, slow):
    async def story():
        async with sendonce.aio.start(allowing.dir, binary=BINARY) as client:
            task = asyncio.create_task(client.effect.run(effect=slow))
            await asyncio.to_thread(hold.wait_until_reached)
            assert (await client.effect.run(effect=shop.by_http(id="pay-2")))["outcome"] == "confirmed"
            task.cancel()

    asyncio.run(story())
    assert allowing("show", "pay-1").error["code"] == "cancelled" and len(shop.writes) == 1


def run_case(host, name, payment, hold=None):
    with node(host, "promises.mjs", {"name": name, "effect": payment}) as script:
        if hold:
            hold.wait_until_reached()
        script.communicate("held\n", timeout=PATIENCE)
    assert script.returncode == 0


def test_javascript_sends_numbers_as_written(allowing, shop):
    shop.answer_payments(data({"id": 2**53 + 1, "text": '\\":9007199254740993', "safe": [2**53 - 1, 0.5]}))
    run_case(allowing, "exact", shop.by_http())
    assert shop.writes[0].body.startswith(b'{"amount":120.00,"ref":9007199254740993,')


def test_javascript_throws_only_its_own_errors(host):
    run_case(host, "errors", None)


def test_javascript_gets_the_honest_answer_after_an_abort_or_a_timeout(allowing, shop, hold, slow):
    run_case(allowing, "cancelled", slow, hold)
    assert not shop.writes


def test_javascript_says_whether_a_lost_request_may_have_been_delivered(allowing, hold, slow):
    run_case(allowing, "killed", slow, hold)
