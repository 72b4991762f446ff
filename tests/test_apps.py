"""Adding, calling and testing resident apps."""

import json
import re

import pytest

from support import rpc
from support.host import BAD_INPUT, CONFIRMED, CONTRADICTED, NOT_OBSERVED, NOT_SENT, REJECTED, REPOSITORY, WAITING
from support.keys import new_key, sign
from support.resident import ALLOW, add, ask, call, copy, edit, notes, signed
from support.waiting import eventually


def test_the_manuals_app_runs_and_needs_no_signature_to_be_added(host):
    page = (REPOSITORY / "docs/apps.md").read_text()
    folder = copy(host, "probe")
    (folder / "berth.yml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    (folder / "src/app.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    assert host.ok("app", "test", folder)["passed"]
    assert host.ok("app", "add", folder)["may"] == []
    host.approve(call(host, "hello", "greet", name="Ada")["id"])
    assert call(host, "hello", "greet", name="Ada")["result"] == {"message": "Hello, Ada!"}


def test_a_call_waits_for_a_grant_and_is_made_once(host):
    add(host, "notes")
    waiting = call(host, "notes", "add", "--id", "n-1", text="milk")
    assert waiting.ending == WAITING and notes(host) == []
    assert call(host, "notes", "add", text="milk")["id"] == "n-1"
    statement = host.statement("n-1")
    assert '"milk"' in statement and '"add"' in statement and host.ok("app", "list")["apps"][0]["digest"] in statement
    host.approve("n-1")
    racing = [host.start("app", "call", "notes", "add", "--id=n-1", '--input={"text":"milk"}') for _ in range(3)]
    assert [(it.ending, it["result"]) for it in (one.finish() for one in racing)] == [(CONFIRMED, {"number": 1})] * 3
    assert notes(host) == ["milk"] and host.audited() == {"n-1": "confirmed"}


def test_edits_change_nothing_until_they_are_added_and_then_void_the_grant(host):
    folder = add(host, "notes")
    for name in ("before", "after"):
        host.approve(call(host, "notes", "add", "--id", name, text=name)["id"])
    edit(folder / "src/app.py", "print(note.text", "print(note.text.upper()")
    assert host("commit", "before").ending == CONFIRMED
    host.ok("app", "add", folder, "--workspace", host.root / "workspace", *signed(host))
    changed = host("commit", "after")
    assert (changed.ending, changed.error["code"]) == (NOT_SENT, "request_changed") and "code" in changed.advice
    assert notes(host) == ["before"]


def test_rules_name_an_app_or_one_export_and_the_first_wins(blank):
    host = blank.init(rules=["read app:invoke:notes/get", "deny app:invoke:probe/run", ALLOW])
    add(host, "notes")
    add(host, "probe")
    assert [call(host, "notes", "add", text="x")["result"]["number"] for _ in range(2)] == [1, 2]
    assert call(host, "notes", "get", number=1)["result"] == {"text": "x"}
    assert call(host, "notes", "get", number=9).ending == CONTRADICTED
    assert "valid integer" in call(host, "notes", "get", number="one").advice
    assert call(host, "probe", "run", code="").ending == REJECTED
    assert sorted(host.audited().values()) == ["confirmed", "confirmed", "rejected"]
    host.change_policy("add", "--rule=approve app:invoke:notes/add", "--rule=read app:invoke:notes")
    assert call(host, "notes", "add", text="y").ending == WAITING
    host.change_policy("remove", "--rule=read app:invoke:notes/get")
    assert call(host, "notes", "get", number=2)["id"].startswith("read-")


def test_a_read_is_noted_without_its_input_or_its_result(blank):
    host = blank.init(rules=["read app:invoke:probe/run"])
    add(host, "probe")
    assert call(host, "probe", "run", code="result = 'ada lovelace'.upper()")["result"] == "ADA LOVELACE"
    assert b"app-reads" in host.stored() and b"lovelace" not in host.stored().lower()


def test_an_effect_file_calls_an_app_and_may_expect_a_result(blank):
    host = blank.init(rules=["allow app:invoke:notes"])
    add(host, "notes")
    step = {"action": "call", "app": "notes", "export": "add", "input": {"text": "${text}"}}
    effect = {"steps": [step], "expect": {"all": [{"response": {"json": {"/number": 1}}}]}}
    assert host("run", {"id": "a", **effect}, "--param", 'text=say "hi"').ending == CONFIRMED
    assert host("run", {"id": "b", **effect}, "--param", "text=two").ending == NOT_OBSERVED
    assert host("run", {"id": "c", "steps": [step, step]}, "--param", "text=x").error["code"] == "bad_effect"
    assert notes(host) == ['say "hi"', "two"]
    assert call(host, "notes", "nope").error["code"] == "bad_export"
    assert call(host, "nope", "add").error["code"] == "unknown_app"


@pytest.mark.parametrize(
    "more, shown",
    [
        ("capabilities: [filesystem:read:/tmp/some]", "read /tmp/some"),
        ("capabilities: [network:host:shop.example]", "reach shop.example"),
        ("capabilities: [app:invoke:notes]", "call the app notes"),
        ("capabilities: ['process:spawn:*']", "start programs"),
        ("secrets: [TOKEN]", "read the secret TOKEN"),
        ("governance: {exempt: true}", "without asking the governors"),
    ],
)
def test_an_app_that_is_given_anything_takes_an_approvers_signature(blank, shop, more, shown):
    host = blank.init(shop, secrets={"TOKEN": "hunter2-hunter2"})
    folder = copy(host, "probe", more)
    assert shown in host("app", "add", folder).err
    unsigned = {"change": {"add": {"folder": str(folder)}}, "proofs": []}
    assert host("call", "app.change", json.dumps(unsigned)).error["code"] == "signature_required"
    assert host("app", "add", folder, "--key", new_key(host.root / "eve"), "--yes").error["code"] == "not_an_approver"
    assert host.ok("app", "list")["apps"] == []
    assert shown in host.ok("app", "add", folder, *signed(host))["may"][0]


def test_a_governor_goes_only_with_a_signature_and_a_signature_serves_once(host):
    folder = copy(host, "guard")
    text = host.plain("app", "add", folder, "--print").out
    signature = host.file(sign(text, host.key, "sendonce-policy"), "add.sig")
    host.ok("app", "add", folder, "--signature", signature)
    assert host("app", "remove", "guard").code == BAD_INPUT
    edit(folder / "berth.yml", "governs: true", "governs: false")
    assert host("app", "add", folder).code == BAD_INPUT
    host.ok("app", "remove", "guard", *signed(host))
    replayed = host("app", "add", copy(host, "guard"), "--signature", signature)
    assert replayed.error["code"] == "signature_invalid" and host.ok("app", "list")["apps"] == []
    assert "governor's removal" in str(host.ok("verify", host.pack(), "--trust", host.trust())["proved"])


def test_each_fault_of_a_manifest_is_named_with_its_line(host):
    folder = copy(host, "probe")
    lines = [
        ("name: Probe", "name"),
        ("version: 1.0", "version"),
        ("capabilities:", None),
        ("  - filesystem:read:/workspace", None),
        ("  - filesystem:write:/etc", "capabilities.1"),
        ("  - filesystem:read:/tmp/../etc", "capabilities.2"),
        ("  - network", "capabilities.3"),
        ("  - terminal:attach:*", None),
        ("exports:", None),
        ("  - name: run", None),
        ("    input: {code: text}", "exports.0.input.code"),
        ("  - name: run", "exports.1.name"),
        ("governs: true", "governs"),
        ("resources:", None),
        ("  memory_mb: -1", "resources.memory_mb"),
        ("  gpu: 1", "resources.gpu"),
        ("expose:", None),
        ("  browser: true", None),
        ("  terminal: true", "expose.terminal"),
        ("on_install: [' ']", "on_install.0"),
        ("secret: [A]", "secret"),
    ]
    (folder / "berth.yml").write_text("\n".join(line for line, _ in lines))
    refused = host("app", "add", folder)
    assert (refused.code, refused.error["code"]) == (BAD_INPUT, "bad_manifest")
    found = re.findall(r"berth\.yml:(\d+): (\S+)", refused.error["message"])
    assert found == [(str(number), place) for number, (_, place) in enumerate(lines, 1) if place]


def test_a_copy_has_no_dot_files_no_link_and_no_private_key(host):
    folder = copy(host, "probe")
    (folder / ".env").write_text("left-out-of-the-ledger")
    host.ok("app", "add", folder)
    assert b"left-out-of-the-ledger" not in host.stored() and b"one app can try anything" in host.stored()
    (folder / "key").symlink_to(host.key)
    assert host("app", "add", folder).error["code"] == "bad_app"
    (folder / "key").unlink()
    (folder / "key").write_bytes(host.key.read_bytes())
    assert "private key" in host("app", "add", folder).advice


def test_app_test_checks_exports_results_and_the_apps_own_suite(blank):
    folder = copy(blank, "notes")
    suite = (folder / "tests/check_notes.py").rename(folder / "tests/test_notes.py")

    def problems():
        return {it["check"]: it["problem"] for it in blank("app", "test", folder)["checks"]}

    assert problems() == {"start": None, "add": None, "get": None, "tests/": None}
    edit(suite, "assert app", "assert not app")
    edit(folder / "berth.yml", "output: { text: string }", "output: { text: array }")
    found = problems()
    assert "array text" in found["get"] and "1 failed" in found["tests/"] and found["add"] is None
    edit(folder / "berth.yml", "name: get", "name: fetch")
    assert "not implemented: fetch" in problems()["start"]


def test_dev_reloads_on_a_change_and_outlives_a_bad_edit(blank):
    host = blank.init(rules=[ALLOW])
    folder = copy(host, "probe")
    lines = host.start("app", "dev", folder).process.stdout
    first = json.loads(lines.readline())
    with rpc.connect(host) as client:
        edit(folder / "berth.yml", "1.0.0", "one")
        eventually(lambda: "berth.yml:2" in lines.readline().decode(), "the fault to be told")
        assert ask(client, "probe", "run", code="result = 1")["result"] == 1
        edit(folder / "src/app.py", 'scope.pop("result", None)', '[scope.pop("result")]')
        edit(folder / "berth.yml", "one", "1.0.1")
        eventually(lambda: ask(client, "probe", "run", code="result = 1").get("result") == [1], "the new code")
        assert client("app.list")["apps"][0]["digest"] != first["digest"]


def test_app_test_starts_a_dead_app_again_and_says_why_no_sibling_answers(blank):
    folder = copy(blank, "counter", "capabilities: [app:invoke:notes]\n")
    edit(folder / "src/app.mjs", "heard: (_, caller) =>", "heard: (_, caller) => process.exit(3) ??")
    peer = """const peer = connect("/run/berth/notes/peers/counter/rpc.sock");
peer.write('{"export": "get"}\\n');
const [answer] = await once(peer, "data");
const handlers"""
    edit(folder / "src/app.mjs", "const handlers", peer)
    edit(folder / "src/app.mjs", 'readFileSync(path, "utf8")', "{ throw new Error(answer); }")
    _, heard, read = blank("app", "test", folder)["checks"]
    assert "exit status: 3" in heard["problem"] and "under `app test`" in read["problem"]
    (folder / "src/app.mjs").write_text("const = 1;")
    assert "SyntaxError" in blank("app", "test", folder)["checks"][0]["problem"]


def test_a_new_version_keeps_the_workspace(host):
    folder = add(host, "notes")
    edit(folder / "berth.yml", "1.0.0", "1.0.1")
    assert host.ok("app", "add", folder, *signed(host))["may"] == [f"read and write {host.root}/workspace/notes"]


def test_a_result_that_is_cut_says_where_the_rest_is(blank):
    host = blank.init(rules=[ALLOW])
    add(host, "counter")
    assert "--json" in host.plain("app", "call", "counter", "read", '--input={"path": "src/app.mjs"}').out
