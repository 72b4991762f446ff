"""Procedures that come a step at a time, from a Python generator or from a server."""

import contextlib
import json
import re
import socketserver
import subprocess
import sys
import threading

from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, TextMessage

from support.desktop import ALLOW, ENTRY, OK, answer
from support.host import BINARY, CONFIRMED, CONTRADICTED, NOT_OBSERVED, REPOSITORY, WAITING, Result
from support.waiting import PATIENCE

KEY = "key-0123456789"
ALL_BUT_PRESSING = ["approve desktop:press:*", ALLOW]


def test_the_generator_in_the_docs_stops_for_its_approver_and_repeats_no_step(desktop, blank):
    host, zenity = blank.init(rules=ALL_BUT_PRESSING), desktop.open("zenity", "--entry")
    source = re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/desktop.md").read_text(), re.S)[1]
    command = [sys.executable, "-m", "sendonce.procedures", host.file(source, "greet.py"), "--param", "name=Ana"]

    def run():
        env = {**host.env, "SENDONCE": str(BINARY), "PYTHONPATH": str(REPOSITORY / "sdk/python")}
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
        return Result(done.returncode, done.stdout, done.stderr)

    waiting = run()
    assert (waiting.ending, desktop.value("zenity")) == (WAITING, "Ana")
    host.approve(waiting["effect"]["id"])
    done = run()
    assert (done.ending, done["result"], answer(zenity)) == (CONFIRMED, {"typed": "Ana"}, "Ana")

    desktop.open("zenity", "--entry", "--ok-label", "Fine")
    host.change_policy("remove", f"--rule={ALL_BUT_PRESSING[0]}")
    caught = run()
    assert (caught.ending, caught["result"], desktop.value("zenity")) == (
        NOT_OBSERVED,
        {"failed": "target_not_found"},
        "Ana",
    )


class Session(socketserver.BaseRequestHandler):
    def handle(self):
        self.wire = WSConnection(ConnectionType.SERVER)
        request, heard = self.next_event(), self.server.heard
        self.request.sendall(self.wire.send(AcceptConnection()))
        heard[:] = [request.target, dict(request.extra_headers).get(b"authorization", b"").decode()]
        with contextlib.suppress(ConnectionError):
            heard += [json.loads(self.next_event().data)["payload"], self.exchange("ping", 0, {})["type"]]
            for step_id, kind, name, args in self.server.script:
                heard.append(self.exchange(kind, step_id, {"name": name, "args": args})["payload"])
            self.exchange("done", 0, self.server.ending)

    def next_event(self):
        while (event := next(self.wire.events(), None)) is None:
            if not (data := self.request.recv(1 << 16)):
                raise ConnectionError
            self.wire.receive_data(data)
        return event

    def exchange(self, kind, step_id, payload):
        envelope = {"v": 1, "type": kind, "session_id": "s", "step_id": step_id, "payload": payload}
        self.request.sendall(self.wire.send(TextMessage(json.dumps(envelope))))
        return json.loads(self.next_event().data)


@contextlib.contextmanager
def procedure_server(script, ending=None):
    """Sends each (step_id, type, name, args), and keeps what the last client said."""
    with socketserver.TCPServer(("127.0.0.1", 0), Session) as server:
        server.script, server.ending, server.heard = script, ending or {"success": True, "result": {"said": "bye"}}, []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", server.heard
        finally:
            server.shutdown()


def test_a_servers_steps_each_pass_the_policy_and_run_once(desktop, blank):
    zenity = desktop.open("zenity", "--entry")
    once = (2, "action", "type", {"text": "${secret:KEY}"})
    script = [
        (1, "action", "activate_app", {"name": "zenity"}),
        once,
        once,
        (3, "sensor", "ax_value", {"element_ref": ENTRY}),
    ]
    with procedure_server([*script, (4, "action", "ax_press", {"element_ref": OK})]) as (server, heard):
        blank.env["KEY"] = KEY
        host = blank.init(rules=ALL_BUT_PRESSING)
        command = ("run", "pack/flow", f"--remote=ws://{server}", "--remote-secret=KEY", "--param=a=1")
        assert (host(*command).error["code"], heard) == ("policy_denied", [])
        host.change_policy("add", f"--rule=read ws:send:ws://{server}/ws", f"--secret=KEY=http://{server}")
        waiting = host(*command)
        assert waiting.ending == WAITING
        host.approve(waiting["id"])
        done = host(*command)
    assert (done.ending, done["result"], answer(zenity)) == (CONFIRMED, {"said": "bye"}, "${secret:KEY}")
    assert heard[:4] == ["/ws", f"Bearer {KEY}", {"procedure": "pack/flow", "params": {"a": "1"}}, "pong"]
    assert heard[7] == {"ok": True, "observation": {"value": "${secret:KEY}"}}
    assert KEY.encode() not in host.stored()


def test_a_server_cannot_do_or_read_what_is_denied_or_claim_that_it_did(desktop, blank):
    zenity = desktop.open("zenity", "--entry", "--entry-text", "private")
    script = [(1, "action", "ax_press", {"element_ref": OK}), (2, "sensor", "ax_value", {"element_ref": ENTRY})]
    with procedure_server(script) as (server, heard), procedure_server([], {"success": False}) as (failing, _):
        host = blank.init(rules=["deny desktop:press:*", *(f"read ws:send:ws://{it}/ws" for it in (server, failing))])
        assert host("run", "flow", f"--remote=ws://{server}").ending == (4, "rejected")
        assert host("run", "flow", f"--remote=ws://{failing}").ending == CONTRADICTED
    assert [(it["ok"], it["error"].split(":")[0]) for it in heard[4:]] == [(False, "policy_denied")] * 2
    assert zenity.poll() is None and "private" not in str(heard)
