"""What an app can reach, and what becomes of one that misbehaves."""

import socket
import time

import psutil
import pytest

from support import rpc
from support.marks import both_schemes
from support.messages import DROP
from support.resident import ALLOW, add, ask, call, copy, probe, signed
from support.waiting import eventually

SECRET = "correct-horse-battery"
FETCH = """
import os, urllib.request as u, urllib.error
def fetch(url, data=None, **headers):
    try:
        return u.urlopen(u.Request(url, data, headers)).status
    except urllib.error.HTTPError as refusal:
        return refusal.read().decode()
"""


@pytest.fixture
def host(blank, shop):
    blank.env["no_proxy"] = "*"
    return blank.init(shop, rules=[ALLOW], secrets={"TOKEN": SECRET})


def refusal(client, code):
    ended = probe(client, code)
    assert (ended["outcome"], ended["error"]["code"]) == ("contradicted", "app_error"), ended
    return ended["error"]["message"]


def test_an_app_reaches_only_what_it_declares(host, shop):
    add(host, "probe", "capabilities: [filesystem:read:/workspace/in, filesystem:write:/workspace/out]\n")
    add(host, "counter")
    given, private = host.root / "workspace/in/given.txt", host.file("private", "private.txt")
    given.parent.mkdir(parents=True)
    given.write_text("given")
    with rpc.stdio(host) as client, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(host.temp / "other.sock"))
        listener.listen()
        copied = probe(client, f"open('{host.root}/workspace/out/copy', 'w').write(open('{given}').read())")
        assert copied["outcome"] == "confirmed" and (host.root / "workspace/out/copy").read_text() == "given"
        for code in (f"open('{private}')", f"open('{given}', 'a')", "open('src/app.py', 'a')"):
            assert "Permission denied" in refusal(client, code)
        for code in (
            f"import socket; socket.create_connection({shop.address})",
            f"import socket; socket.socket(socket.AF_UNIX).connect('{host.temp}/other.sock')",
            "import os; os.fork()",
        ):
            assert "not permitted" in refusal(client, code)
        assert "EACCES" in ask(client, "counter", "read", path=str(given))["error"]["message"]
    assert shop.requests == []


def test_no_app_is_given_the_folder_around_the_ledger_and_limits_hold(host):
    more = (
        "capabilities: [filesystem:read:/workspace, 'process:spawn:*']\nresources: {memory_mb: 400, pids: 5, cpu: 1}\n"
    )
    folder = add(host, "probe", more)
    refused = host("app", "add", folder, "--workspace", host.root, *signed(host))
    assert refused.error["code"] == "bad_app" and "contains the ledger" in refused.advice
    host.ok("app", "add", folder, "--workspace", folder, *signed(host))
    inside = next(path for path in host.dir.iterdir() if path.is_file())
    with rpc.stdio(host) as client:
        cat = f"import subprocess; result = subprocess.run(['cat', '{folder}/berth.yml'], stdout=-1, text=True).stdout"
        assert more in probe(client, cat)["result"]
        assert "Permission denied" in refusal(client, f"open('{inside}')")
        assert "memory_mb" in refusal(client, "bytearray(500 << 20)")
        assert probe(client, "import os; result = len(os.sched_getaffinity(0))")["result"] == 1
        crowd = "while True: kept.append(subprocess.Popen(['sleep', '600']))"
        assert "temporarily unavailable" in refusal(client, f"kept = []\n{crowd}")
        # The app itself and the SDK's reader of the bus are the other two.
        assert probe(client, "result = len(kept)")["result"] == 3


def test_an_app_reaches_anothers_writable_folder_only_by_naming_it(host):
    add(host, "notes")
    workspace = host.root / "workspace"
    add(host, "probe", "capabilities: [filesystem:write:/workspace/probe]\n")
    add(host, "counter", "capabilities: [filesystem:read:/workspace/counter]\n")
    with rpc.stdio(host) as client:
        ask(client, "notes", "add", text="milk")
        for code in ("open('%s/all.txt')", "open('%s/new', 'w')", "import os; os.listdir('%s')"):
            assert "Permission denied" in refusal(client, code % (workspace / "notes"))
        scratch = probe(client, "import tempfile; result = tempfile.mkstemp()[1]")["result"]
        assert "EACCES" in ask(client, "counter", "read", path=scratch)["error"]["message"]

        wide = copy(host, "counter", "capabilities: [filesystem:read:/workspace]\n")
        assert host("app", "add", wide, "--workspace", workspace, *signed(host)).error["code"] == "folder_taken"
        named = copy(host, "counter", "capabilities: [filesystem:read:/workspace/notes]\n")
        assert "where notes writes" in host.ok("app", "add", named, "--workspace", workspace, *signed(host)).err
        assert ask(client, "counter", "read", path=f"{workspace}/notes/all.txt")["result"] == "milk\n"


@both_schemes
def test_an_apps_write_is_held_at_the_gate_and_sent_once(host, shop, partner):
    host.change_policy("add", f"--origin={partner.url}")
    add(host, "probe", "capabilities: [network:host:127.0.0.1]\nsecrets: [TOKEN]\n")
    with rpc.stdio(host) as client:
        assert probe(client, f"{FETCH}result = os.environ['BERTH_EGRESS_PROXY_URL'] == os.environ['http_proxy']")[
            "result"
        ]
        assert "host_undeclared" in probe(client, f"{FETCH}result = fetch('{partner.url}/')")["result"]
        code = f"result = fetch('{shop.url}/payments', b'amount=5', X_Key=os.environ['TOKEN'])"
        paying = client.start("app.call", {"app": "probe", "export": "run", "input": {"code": code}})
        [held] = eventually(lambda: client("effect.list", state="waiting_approval")["effects"], "the write")
        assert held["asked_by"] == "app:probe" and shop.writes == []
        host.approve(held["id"])
        assert client.result(paying)["outcome"] == "confirmed"
    assert shop.written == ["/payments"] and shop.writes[0].headers["x_key"] == SECRET and partner.requests == []
    assert host.audited()[held["id"]] == "confirmed" and SECRET.encode() not in host.stored()


def test_a_call_that_fails_after_a_write_names_that_write(host, shop):
    host.change_policy("add", f"--rule=allow http:POST:{shop.url}/payments")
    add(host, "probe", "capabilities: [network:host:127.0.0.1]\n")
    shop.answer_payments(DROP)
    with rpc.stdio(host) as client:
        error = probe(client, f"{FETCH}u.urlopen('{shop.url}/payments', b'amount=5')")["error"]
        [inner] = [it["id"] for it in client("effect.list")["effects"] if it["asked_by"] == "app:probe"]
        assert f"{inner} (outcome_unknown)" in error["message"] and error["hint"].startswith("Do not repeat")
        assert inner not in refusal(client, "1 / 0")
    assert shop.written == ["/payments"]


def test_the_wait_for_an_approver_is_not_part_of_an_apps_time(host, shop):
    add(host, "probe", "capabilities: [network:host:127.0.0.1]\n", "--timeout=5s")
    with rpc.stdio(host) as client:
        code = f"{FETCH}result = fetch('{shop.url}/payments', b'amount=5')"
        paying = client.start("app.call", {"app": "probe", "export": "run", "input": {"code": code}})
        [held] = eventually(lambda: client("effect.list", state="waiting_approval")["effects"], "the write")
        time.sleep(5.5)  # The approver is slower than the app may be.
        host.approve(held["id"])
        assert client.result(paying)["outcome"] == "confirmed"
    assert shop.written == ["/payments"]


def test_a_secret_reaches_only_its_app_and_does_not_come_back(host):
    add(host, "probe")
    with rpc.stdio(host) as client:
        assert "TOKEN" in refusal(client, "import os; os.environ['TOKEN']")
        add(host, "probe", "secrets: [TOKEN]\n")
        told = probe(client, "import os; token = os.environ['TOKEN']; result = [len(token), token]")
        assert told["result"] == [len(SECRET), "${secret:TOKEN}"]
        assert "${secret:TOKEN}" in refusal(client, "raise Exception(token)")
        assert "${secret:TOKEN}" in probe(client, "print(token); os._exit(1)")["error"]["message"]
    assert SECRET.encode() not in host.stored()


@pytest.mark.parametrize(
    "misdeed, cause",
    [
        ("os._exit(7)", "exit status: 7"),
        ("while True: os.write(1, b'x' * 65536)", "8 MiB"),
        ("import threading; threading.Event().wait()", "stopped after"),
    ],
)
def test_a_call_that_is_cut_short_is_unknown_and_never_repeated(host, misdeed, cause):
    add(host, "probe", "capabilities: [filesystem:write:/workspace]\n", *["--timeout=2s"] * ("wait" in misdeed))
    marks = host.root / "workspace/marks"
    code = f"import os\nwith open('{marks}', 'a') as file: file.write('x')\n{misdeed}"
    with rpc.stdio(host) as client:
        probe(client, "before = 1")
        refusal(client, "1 / 0")
        assert probe(client, "result = before")["result"] == 1
        lost = probe(client, code)
        assert lost["outcome"] == "outcome_unknown" and cause in lost["error"]["message"]
        assert probe(client, code)["receipt"] == lost["receipt"]
        eventually(client.peer.descendants, "the app to be started again")
        assert "before" in refusal(client, "before")
        for rule in ("allow app:invoke:probe/run", "read app:invoke:probe/*"):
            host.change_policy("add", "--rule", rule)
            assert probe(client, code)["receipt"] == lost["receipt"]
            host.change_policy("remove", "--rule", rule)
    assert marks.read_text() == "x" and host.audited()[lost["id"]] == "outcome_unknown"


def test_an_app_that_keeps_dying_is_paused_and_calls_are_not_sent_meanwhile(host):
    add(host, "counter")
    (host.root / "counter/src/app.mjs").write_text("throw new Error('broken');")
    host.ok("app", "add", host.root / "counter")
    with rpc.stdio(host) as client:

        def paused():
            ended = ask(client, "counter", "heard")
            assert (ended["outcome"], ended["error"]["code"]) == ("not_sent", "start_failed")
            return ended["error"]["retryable"]

        eventually(paused, "the back-off to grow")


def test_floods_and_a_stuck_subscriber_neither_stall_the_host_nor_grow_it(host):
    add(host, "probe")
    stuck = (
        "import os, socket, sys; stuck = socket.socket(socket.AF_UNIX); "
        "stuck.connect(os.environ['BERTH_CONTEXT_BUS_SOCKET']); "
        r"stuck.sendall(b'\0\0\0\5\x1a\3\n\1t'); stuck.recv(99)"
    )
    floods = [
        "for _ in range(200): bus.publish('t', 'x' * 500_000)",
        "for _ in range(1600): os.write(2, b'x' * 65536)",
        "for _ in range(1600): print('x' * 60000)",
        "for _ in range(20000): print('x')",
    ]
    with rpc.stdio(host) as client:
        probe(client, stuck)
        process = psutil.Process(client.peer.process.pid)
        before = process.memory_info().rss
        assert [probe(client, flood)["outcome"] for flood in floods] == ["confirmed"] * 4
        assert process.memory_info().rss - before < 50 << 20
        assert probe(client, "result = len(stuck.recv(9))")["result"] == 9
        assert probe(client, "print('no line end', end=''); result = 1")["result"] == 1
        assert probe(client, "result = float('nan')")["error"]["code"] == "result_unreadable"


def test_no_app_outlives_its_host_and_its_call_is_unknown(host):
    add(host, "probe")
    client = rpc.stdio(host)
    client.start("app.call", {"app": "probe", "export": "run", "input": {"code": "while True: pass"}, "id": "spin"})
    host.wait_for_state("spin", "sending")
    [app] = client.peer.descendants()
    client.peer.process.kill()
    eventually(lambda: not app.is_running() or app.status() == psutil.STATUS_ZOMBIE, "the app to end")
    host.wait_for_state("spin", "finished")
    assert host.ok("show", "spin")["outcome"] == "outcome_unknown"


def test_an_unknown_call_is_not_made_again_to_a_new_version(host):
    add(host, "probe")
    lost = call(host, "probe", "run", code="import os; os._exit(7)")
    add(host, "probe", "description: another version\n")
    assert call(host, "probe", "run", code="import os; os._exit(7)")["receipt"] == lost["receipt"]
    host.change_policy("add", "--rule=approve app:invoke:probe")
    call(host, "probe", "run", "--id=again", code="import os; os._exit(7)")
    assert f"as {lost['id']}, which is outcome_unknown" in host.plain("statement", "again").err
