"""Each package, installed alone outside the checkout, does its job. They hold the binary under test."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.host import BINARY, CONFIRMED, REPOSITORY, WAITING, Command
from support.manual import example
from support.waiting import PATIENCE

pytestmark = pytest.mark.xdist_group("packages")

PURE_WHEEL, PLATFORM_WHEEL, NPM_PACKAGE, TARBALL = "*-any.whl", "*-manylinux_*.whl", "*.tgz", "*.tar.gz"


def run(*command, **options):
    ran = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE, **options)
    assert ran.returncode == 0, ran
    return ran.stdout


def package(checkout, out, **options):
    inputs = ["--binary", BINARY, "--verifier", REPOSITORY / "target/verifier.html", "--no-compress"]
    run(sys.executable, checkout / "cli/package/build.py", *inputs, "--out", out, **options)
    return (out / "SHA256SUMS").read_text()


@pytest.fixture(scope="module")
def dist():
    with tempfile.TemporaryDirectory() as folder:
        package(REPOSITORY, Path(folder))
        yield Path(folder)


@pytest.fixture
def scratch():
    """Other users can enter it, and its copies of the binary do not outlive the test."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def one(dist, pattern):
    (path,) = dist.glob(pattern)
    return path


def install_wheel(wheel, folder):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-index", "--no-compile", wheel)
    return folder / "bin"


def unpack(dist, prefix):
    prefix.mkdir(parents=True)
    run("bash", "-c", example("operators.md", "sh").splitlines()[0].replace("/usr/local", str(prefix)), cwd=dist)
    return prefix


def pays_once(host, shop, *command, **env):
    env = {"SENDONCE_DIR": host.dir, "SHOP": shop.url, **env}
    assert run(*command, cwd=host.root, env=env) == "confirmed\n"
    assert [write.body for write in shop.writes] == [b'{"amount":120.00}']


def test_another_checkout_gives_the_same_bytes(dist, scratch):
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY).split("\0"):
        if (REPOSITORY / name).is_file():
            (copy := scratch / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(REPOSITORY / name, copy).chmod(0o600)

    digests = package(scratch / "checkout", scratch / "dist", umask=0o077, env={**os.environ, "TZ": "JST-9"})

    assert digests == (dist / "SHA256SUMS").read_text()
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=dist).count("\n") == len(list(dist.iterdir())) - 1 == 4


def test_the_platform_wheel_needs_nothing_else(dist, scratch, allowing, shop):
    programs = install_wheel(wheel := one(dist, PLATFORM_WHEEL), scratch)

    story = json.loads(run("sendonce", "demo", "--json", cwd=scratch, env={"PATH": str(programs)}))

    assert (story["payments"], story["verdict"], story["changed_pack"]) == (2, "verified", "rejected")
    script = allowing.file(example("agents.md", "python"), "pay.py")
    pays_once(allowing, shop, programs / "python", script, PATH="/nowhere")
    newest = max(map(int, re.findall(r"GLIBC_2\.(\d+)", run("objdump", "--dynamic-syms", programs / "sendonce"))))
    assert wheel.name.endswith(f"-manylinux_2_{newest}_{os.uname().machine}.whl")


def test_the_pure_wheel_uses_the_binary_on_the_path(dist, scratch, allowing, shop):
    programs = install_wheel(one(dist, PURE_WHEEL), scratch)

    script = allowing.file(example("agents.md", "python"), "pay.py")

    pays_once(allowing, shop, programs / "python", script, PATH=BINARY.parent)
    assert not (programs / "sendonce").exists() and list(scratch.rglob("sendonce/py.typed"))


def test_the_npm_package_uses_the_binary_on_the_path(dist, allowing, shop):
    run("npm", "install", "--offline", "--no-audit", "--prefix", allowing.root, one(dist, NPM_PACKAGE))

    script = allowing.file(example("agents.md", "js"), "pay.mjs")

    pays_once(allowing, shop, shutil.which("node"), script, PATH=BINARY.parent)
    assert {path.name for path in allowing.root.glob("node_modules/sendonce/*")} > {"LICENSE", "operations.d.ts"}


def test_the_tarball_has_working_completions_a_valid_unit_and_the_licences(dist, scratch):
    prefix = unpack(dist, scratch / "local")
    script = prefix / "share/bash-completion/completions/sendonce"
    complete = f"source {script}; COMP_WORDS=(sendonce run --ea) COMP_CWORD=2; _sendonce sendonce --ea run"
    unit = scratch / "sendonce.service"
    unit.write_text((prefix / "lib/systemd/system" / unit.name).read_text().replace("/usr/local", str(prefix)))

    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)

    # It exits 0 after a key that it does not know.
    assert verified.returncode == 0 and unit.name not in verified.stderr, verified
    assert run("bash", "-c", complete + '; echo "${COMPREPLY[@]}"') == "--each\n"
    documents = prefix / "share/doc/sendonce"
    assert {path.name for path in documents.iterdir()} > {"LICENSE", "CHANGELOG.md", "verifier.html"}
    crates = re.findall(r"^([\w-]+) \d\S*: ", (documents / "THIRD-PARTY-LICENSES.txt").read_text(), re.MULTILINE)
    assert "ring" in crates and "proptest" not in crates


def test_the_units_commands_run_a_browser_for_another_user(dist, scratch, host, shop):
    """Only root can be several users. For anyone else, the host and the agent are the same one."""
    prefix, is_root = unpack(dist, scratch / "usr/local"), os.geteuid() == 0
    unit = (prefix / "lib/systemd/system/sendonce.service").read_text()
    unit = re.sub(r"/(usr/local|var/lib|run)/", rf"{scratch}/\1/", unit)
    setting = dict(re.findall(r"^(\w+)=-?(.*)", unit, re.MULTILINE))
    owner, group = os.geteuid(), os.getegid()
    if is_root:
        (scratch / "etc").mkdir()
        run("systemd-sysusers", f"--root={scratch}")
        users, groups = ((scratch / "etc" / name).read_text() for name in ["passwd", "group"])
        owner = int(re.search(rf"^{setting['User']}:x:(\d+):", users, re.MULTILINE)[1])
        group = int(re.search(rf"^{setting['SupplementaryGroups']}:x:(\d+):{setting['User']}$", groups, re.M)[1])
    serve = shlex.split(setting["ExecStart"].replace(setting["SupplementaryGroups"], str(group)))
    socket, ledger = Path(serve[3]), Path(setting["Environment"].removeprefix("SENDONCE_DIR="))
    socket.parent.mkdir(parents=True)
    ledger.parent.mkdir(0o700, parents=True)
    host.env["SENDONCE_DIR"] = str(shutil.move(host.dir, ledger))
    for path in socket.parent, ledger.parent, *ledger.parent.rglob("*"):
        os.chown(path, owner, -1)
    (scratch / "pay.json").write_text(json.dumps(shop.by_form()))

    def start(user, *command, **env):
        who = [f"--reuid={user}", f"--regid={user}", f"--groups={group}", "--bounding-set=-all"] if is_root else []
        argv, pipes = ["setpriv", "--no-new-privs", *who, *map(str, command)], subprocess.PIPE
        env = {"PATH": "/usr/local/bin:/usr/bin:/bin", **env}
        return Command(subprocess.Popen(argv, cwd=scratch, env=env, umask=0o077, stdout=pipes, stderr=pipes))

    def agent(*args):
        return start(61002, serve[0], *args, "--json", SENDONCE_SOCKET=socket).finish()

    assert start(owner, *shlex.split(setting["ExecStartPre"]), SENDONCE_DIR=ledger).finish().code == 0
    assert not agent("doctor")["ok"]
    server = start(owner, *serve, SENDONCE_DIR=ledger)
    try:
        assert server.process.stdout.readline().startswith(b"Serving")
        assert agent("doctor")["ok"] and agent("run", "pay.json").ending == WAITING
        host.approve()
        assert agent("run", "pay.json").ending == CONFIRMED
        server.process.terminate()
        assert server.finish().code == 0
    finally:
        server.process.kill()
    assert shop.written == ["/payments"]
