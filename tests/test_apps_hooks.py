"""The commands under `on_install` and `on_agent_ready`."""

import io
import json
import shutil
import zipfile

from support.host import CONFIRMED, NOT_SENT
from support.messages import Reply
from support.resident import ALLOW, add, call, copy, edit, notes, signed

WHEEL = "greeting-1.0-py3-none-any.whl"


def wheel():
    """A package of one module and one script."""
    files = {
        "greeting.py": "def main(): print('hello')",
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "greeting-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreet = greeting:main\n",
        "greeting-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def hooks(**commands):
    return "".join(f"{hook}: {json.dumps(lines)}\n" for hook, lines in commands.items())


def test_hooks_run_in_order_and_an_installation_is_made_once(blank):
    host = blank.init(rules=[ALLOW])
    mark = 'echo %s >> "$BERTH_WORKSPACE_ROOT/notes/all.txt"'
    more = hooks(on_install=[mark % "install"], on_agent_ready=["register_with_context_bus", mark % "ready"])
    folder = copy(host, "notes", more)
    edit(
        folder / "src/app.py", "app.on_install(FILE.touch)", "app.on_install(lambda: print('own', file=FILE.open('a')))"
    )
    host.ok("app", "add", folder, "--workspace", host.root / "workspace", *signed(host))
    assert notes(host) == ["install"]
    call(host, "notes", "add", text="first")
    call(host, "notes", "add", text="second")
    shutil.rmtree(host.dir / "installed")
    call(host, "notes", "add", text="third")
    start = ["own", "ready"]
    assert notes(host) == ["install", *start, "first", *start, "second", "install", *start, "third"]


def test_pip_installs_from_a_host_that_was_signed_for_into_a_copy_that_the_app_cannot_change(blank, shop):
    host = blank.init(shop, rules=[ALLOW])
    shop.routes[f"GET /{WHEEL}"] = Reply(200, wheel())
    folder = copy(host, "probe", hooks(on_install=["pip install -r requirements.txt", "greet > greeted.txt"]))
    (folder / "requirements.txt").write_text(f"pyyaml\n{shop.url}/{WHEEL}\n")
    adding = ["app", "add", folder, "--install-from", shop.url.removeprefix("http://")]
    assert "download from" in host(*adding).err and shop.requests == []
    host.ok(*adding, *signed(host))
    used = call(host, "probe", "run", code="import greeting; result = open('greeted.txt').read()")
    assert (used.ending, used["result"]) == (CONFIRMED, "hello\n") and not (folder / "greeted.txt").exists()
    assert "Permission denied" in call(host, "probe", "run", code="open('greeted.txt', 'w')").advice


def test_an_installation_is_jailed_and_one_that_fails_adds_nothing(blank, shop):
    host = blank.init(shop, rules=[f"allow http:POST:{shop.url}/*"], secrets={"TOKEN": "hunter2-hunter2"})
    reach = ["--install-from", shop.url.removeprefix("http://")]
    fetch = "python3 -c \"import urllib.request as u; u.urlopen('%s/form.html', %s)\""
    for command, options, told in [
        (f"cat {host.key}", [], "Permission denied"),
        ("echo ${TOKEN?}", [], "TOKEN"),
        (fetch % (shop.url, None), [], "not permitted"),
        (fetch % (shop.url, b"x"), reach, "403"),
    ]:
        folder = copy(host, "probe", "secrets: [TOKEN]\n" + hooks(on_install=[command]))
        refused = host("app", "add", folder, *options, *signed(host))
        assert refused.error["code"] == "hook_failed" and told in refused.error["message"].split("last printed")[1]
    assert host.ok("app", "list")["apps"] == [] and shop.requests == []
    tested = host("app", "test", copy(host, "probe", hooks(on_install=[fetch % (shop.url, None)])), *reach)
    assert tested["checks"][0] == {"check": "start", "problem": None} and len(shop.requests) == 1


def test_no_call_is_sent_after_on_agent_ready_has_failed(blank):
    host = blank.init(rules=[ALLOW])
    add(host, "counter", hooks(on_agent_ready=["echo not today; exit 3"]))
    ended = call(host, "counter", "heard")
    assert (ended.ending, ended.error["code"]) == (NOT_SENT, "hook_failed") and "not today" in ended.advice
    assert "on_install" not in ended.error["hint"]
