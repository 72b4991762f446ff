"""The control protocol, on standard input and on the socket."""

import base64
import json
import os
import signal
import stat

import psutil
import pytest

from support import rpc
from support.host import BAD_INPUT, CONFIRMED, FAILURE, NOT_SENT, UNKNOWN, WAITING
from support.marks import cases
from support.messages import Hold, data
from support.shop import RECEIPT
from support.steps import effect, http, step, visit
from support.waiting import PATIENCE, eventually

FOREVER = 10 * PATIENCE * 1000


@pytest.fixture(params=["stdio", "socket", "relay"])
def door(request):
    """Opens a connection in each of the three ways."""

    def open_door(host):
        if request.param == "stdio":
            return rpc.stdio(host)
        rpc.serve(host)
        return rpc.connect(host) if request.param == "socket" else rpc.stdio(host, "--socket", host.dir / "host.sock")

    return open_door


def held_before_the_write(shop):
    """An effect whose first step reads a page that does not answer."""
    shop.routes["GET /slow"] = hold = Hold(data({}))
    return hold, effect(http("GET", f"{shop.url}/slow"), *shop.by_http()["steps"])


def test_a_request_waits_for_a_grant_while_others_are_answered(host, shop, door):
    with door(host) as client:
        assert client("effect.run", effect=shop.by_http())["state"] == "waiting_approval"
        waiting = client.start("effect.commit", {"id": "pay-1", "wait_ms": FOREVER})
        assert client("effect.show", id="pay-1")["outcome"] is None and not shop.writes
        host.approve()
        assert client.result(waiting)["outcome"] == "confirmed"
    assert shop.written == ["/payments"] and host.audited() == {"pay-1": "confirmed"}


def test_a_burst_of_requests_sends_each_effect_once(allowing, shop):
    with rpc.stdio(allowing) as client:
        effects = [shop.by_http(str(n % 150), id=f"pay-{n % 150}") for n in range(300)]
        requests = [client.start("effect.run", {"effect": each}) for each in effects]
        assert {client.result(request)["outcome"] for request in requests} == {"confirmed"}
    assert sorted(int(write.json["amount"]) for write in shop.writes) == list(range(150))


def test_numbers_keep_their_spelling(allowing, shop, door):
    body = '{"amount":120.00,"ref":9007199254740993,"rate":1e-7}'
    line = {"jsonrpc": "2.0", "id": "x", "method": "effect.run"}
    line["params"] = {"effect": effect(http("POST", f"{shop.url}/payments", json="BODY"))}
    with door(allowing) as client:
        client.write(json.dumps(line).replace('"BODY"', body).encode() + b"\n")
        assert client.result("x")["outcome"] == "confirmed"
    assert shop.writes[0].body.decode() == body


def test_a_bad_message_gets_an_error_and_the_connection_lives_on(host, door):
    bad = [
        (b"{nope", None, -32700),
        (b'{"jsonrpc":"2.0","id":1,"method":"\xff"}', None, -32700),
        (b"[" * 100_000, None, -32700),
        (b"[]", None, -32600),
        (json.dumps([{}] * 1001).encode(), None, -32600),
        (b'{"id":"a","method":"effect.list"}', "a", -32600),
        (b'{"jsonrpc":"2.0","id":"b","method":"effect.list","deadline_ms":-1}', "b", -32600),
        (b'{"jsonrpc":"2.0","id":"c","method":"effect.lost"}', "c", -32601),
        (b'{"jsonrpc":"2.0","id":"d","method":"effect.show","params":{"di":"x"}}', "d", -32602),
    ]
    with door(host) as client:
        for line, request, code in bad:
            client.write(line + b"\r\n\n")
            error = client.answer(request)["error"]
            assert error["code"] == code and error["data"]["hint"], line
        assert client("effect.list") == {"effects": []}


def test_a_batch_is_answered_as_one_array_with_nothing_for_its_notifications(allowing, shop):
    run = {"jsonrpc": "2.0", "method": "effect.run", "params": {"effect": shop.by_http()}}
    with rpc.stdio(allowing) as client:
        client.write(json.dumps([run]).encode() + b"\n")
        client.write(json.dumps([{**run, "id": "a"}, run, ["2.0", 1, "effect.list"]]).encode() + b"\n")
        refused, ran = sorted(client.answer(rpc.BATCH), key=lambda answer: "result" in answer)
    assert (refused["id"], refused["error"]["code"]) == (None, -32600)
    assert (ran["id"], ran["result"]["outcome"], len(shop.writes)) == ("a", "confirmed", 1)


def test_a_ledger_that_is_named_comes_before_a_socket_in_the_environment(host, shop):
    host.rehearsed(shop.by_http())
    host.env["SENDONCE_SOCKET"] = str(host.root / "another.sock")
    assert host("show", "pay-1").error["code"] == "no_host"
    assert host.ok("show", "pay-1", "--dir", host.dir)["state"] == "waiting_approval"


def test_an_oversized_message_is_not_kept_in_memory(host):
    with rpc.stdio(host) as client:
        for _ in range(200):
            client.write(b"x" * 2**20)
        assert psutil.Process(client.peer.process.pid).memory_info().rss < 120 * 2**20
        client.write(b"\n")
        assert client.answer(None)["error"]["data"]["code"] == "bad_message_size"
        assert client("effect.list") == {"effects": []}


def test_requests_past_the_limit_are_refused_and_a_cancel_still_gets_through(host, shop):
    host.rehearsed(shop.by_http())
    with rpc.stdio(host) as client:
        first, *_ = [client.start("effect.commit", {"id": "pay-1", "wait_ms": FOREVER}) for _ in range(16_384)]
        assert client.error("effect.list")["code"] == "too_busy"
        assert client.cancel(first)
        client.peer.process.terminate()


def test_an_id_that_is_open_cannot_be_used_again(host, shop):
    host.rehearsed(shop.by_http())
    with rpc.stdio(host) as client:
        request = client.start("effect.commit", {"id": "pay-1", "wait_ms": FOREVER})
        client.start("effect.list", {}, id=request)
        assert client.answer(request)["error"]["data"]["code"] == "bad_message"


def test_no_operation_for_operators_is_offered(host, door):
    closed = [it["name"] for it in host.ok("operations")["operations"] if it["audience"] != "agents"]
    with door(host) as client:
        assert {client.error(name)["code"] for name in closed} == {"bad_method"}


@cases("by_deadline", cancel=False, deadline=True)
def test_cancelling_before_the_lease_sends_nothing(allowing, shop, door, by_deadline):
    hold, payment = held_before_the_write(shop)
    with door(allowing) as client:
        client("effect.list")
        request = client.start("effect.run", {"effect": payment}, **({"deadline_ms": 500} if by_deadline else {}))
        if not by_deadline:
            hold.wait_until_reached()
            assert client.cancel(request)
        result = client.result(request)
        assert (result["outcome"], result["error"]["code"], shop.writes) == ("not_sent", "cancelled", [])
        assert not client.cancel(request)
        hold.release()
        assert client("effect.run", effect=payment)["outcome"] == "confirmed"


def test_cancelling_after_the_lease_never_says_not_sent(allowing, shop):
    shop.answer_payments(hold := Hold(RECEIPT))
    with rpc.stdio(allowing) as client:
        request = client.start("effect.run", {"effect": shop.by_http()})
        hold.wait_until_reached()
        assert client.cancel(request)
        hold.release()
        outcome = client.result(request)["outcome"]
        assert outcome in ("confirmed", "outcome_unknown")
        assert client("effect.run", effect=shop.by_http())["outcome"] == outcome
    assert len(shop.writes) == 1


def test_at_the_end_of_input_work_is_finished_and_waits_are_given_up(blank, shop, door):
    host = blank.init(shop, rules=[f"allow http:POST:{shop.url}/payments"])
    host.rehearsed(effect(http("POST", f"{shop.url}/refunds"), id="refund"))
    hold, payment = held_before_the_write(shop)
    with door(host) as client:
        waiting = client.start("effect.commit", {"id": "refund", "wait_ms": FOREVER})
        working = client.start("effect.run", {"effect": payment})
        client.end_input()
        assert client.result(waiting)["state"] == "waiting_approval"
        hold.release()
        assert client.result(working)["outcome"] == "confirmed"


def test_a_signal_ends_the_host_with_honest_answers(allowing, shop):
    hold, payment = held_before_the_write(shop)
    server = rpc.serve(allowing)
    with rpc.connect(allowing) as client:
        request = client.start("effect.run", {"effect": payment})
        hold.wait_until_reached()
        server.process.terminate()
        assert client.result(request)["outcome"] == "not_sent"
        assert server.finish().code == 0 and not (allowing.dir / "host.sock").exists()


def test_the_socket_is_private_and_its_path_may_be_long(new_host, shop):
    host = new_host("deep" * 40).init(shop)
    other = host.root / ("s" * 150)
    rpc.serve(host, "--socket", other)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (other, host.dir / "host.sock")} == {0o600}
    assert host.rehearsed(shop.by_http())["asked_by"].startswith("socket:")
    assert host.ok("show", "pay-1", "--socket", other, "--dir", "nowhere")["id"] == "pay-1"


def test_a_path_that_is_in_use_is_left_alone(host):
    notes = host.file("keep me", "notes.txt")
    rpc.serve(host, "--socket", "a.sock")
    assert [host("serve", "--socket", path).error["code"] for path in (notes, "a.sock")] == ["cannot_listen"] * 2
    assert notes.read_text() == "keep me" and host.ok("list", "--socket", "a.sock")


def test_a_named_socket_with_no_host_is_an_error(allowing, shop):
    assert allowing("run", shop.by_http(), "--socket", "none.sock").error["code"] == "no_host"
    assert not shop.writes


def test_a_command_uses_the_secrets_of_the_running_host(blank, shop):
    host = blank.init(shop, secrets={"TOKEN": "only-the-host-knows"})
    rpc.serve(host)
    del host.env["TOKEN"]
    payment = effect(http("POST", f"{shop.url}/payments", headers={"X-Api-Key": "${secret:TOKEN}"}))
    assert host.carry_out(payment).ending == CONFIRMED
    assert shop.writes[0].headers["X-Api-Key"] == "only-the-host-knows"


def test_an_interrupt_cancels_a_forwarded_command(allowing, shop):
    hold, payment = held_before_the_write(shop)
    rpc.serve(allowing)
    command = allowing.start("run", payment)
    hold.wait_until_reached()
    command.process.send_signal(signal.SIGINT)
    assert command.finish().ending == NOT_SENT and not shop.writes


def test_a_host_that_dies_after_the_lease_gives_an_unknown_outcome(allowing, shop):
    shop.answer_payments(hold := Hold(RECEIPT))
    server = rpc.serve(allowing)
    command = allowing.start("run", shop.by_http())
    hold.wait_until_reached()
    server.kill()
    assert [command.finish().ending, allowing("run", shop.by_http()).ending] == [UNKNOWN, UNKNOWN]
    assert len(shop.writes) == 1


def test_a_command_does_not_repeat_the_request_of_a_host_that_died(allowing, shop):
    hold, payment = held_before_the_write(shop)
    server = rpc.serve(allowing)
    command = allowing.start("run", payment)
    hold.wait_until_reached()
    server.kill()
    hold.release()
    result = command.finish()
    assert (result.code, result.error["code"], shop.writes) == (FAILURE, "connection_lost", [])
    assert allowing("run", payment).ending == CONFIRMED


@cases("how", stopped=signal.SIGTERM, killed=signal.SIGKILL)
def test_a_second_host_works_beside_the_first_and_then_takes_over(host, shop, how):
    first = rpc.serve(host)
    with rpc.stdio(host) as second:
        assert second("effect.run", effect=shop.by_http())["asked_by"].startswith("stdio:")
        first.process.send_signal(how)
        first.finish()
        eventually(lambda: host("list", "--socket", host.dir / "host.sock").code == 0, "the second host to listen")
        result = host("run", shop.by_http(id="pay-2"))
        assert result.ending == WAITING and result["asked_by"].startswith("socket:")


def upload(shop, name):
    return effect(visit(f"{shop.url}/upload.html"), step("upload", {"css": "input[type=file]"}, file=name))


def test_uploads_come_only_from_bytes_or_the_named_folder(host, shop):
    private, folder = host.file("private", "private.txt"), host.file("shared bytes", "out/a.txt").parent
    (folder / "link.txt").symlink_to(private)
    (folder / "up").symlink_to(host.root)
    os.mkfifo(folder / "pipe")
    with rpc.stdio(host) as client:
        assert client.error("effect.prepare", effect=upload(shop, "private.txt"))["code"] == "bad_file"
    with rpc.stdio(host, "--uploads", folder) as client:
        for name in "../private.txt", str(private), "link.txt", "up/private.txt", "pipe", ".", "missing":
            assert client.error("effect.prepare", effect=upload(shop, name))["code"] == "bad_file", name
        client("effect.prepare", effect=upload(shop, "a.txt"))
        client("effect.prepare", effect=upload(shop, "b"), files={"b": base64.b64encode(b"given bytes").decode()})
    assert b"shared bytes" in host.stored() and b"given bytes" in host.stored()


def test_the_uploads_folder_may_not_hold_the_ledger(host):
    result = host("serve", "--uploads", host.root)
    assert (result.code, result.error["code"]) == (BAD_INPUT, "bad_uploads")
