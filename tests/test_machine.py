"""The persistent Python: exact checkpoints, bounds, and the jail around it."""

import base64
import sys
import venv

import psutil
import pytest

from support.machine import running
from support.waiting import eventually


@pytest.fixture
def machine(host):
    with running(host) as machine:
        yield machine


def test_a_run_gives_the_last_expression_and_its_output(machine):
    assert machine.call("machine.run", code="x = 'é'\nprint(x)\nx * 2") == {"value": "'éé'", "stdout": "é\n"}
    assert machine("y = 1") is None
    assert machine.call("machine.run", code="import sys; sys.stderr.write('oh')")["stderr"] == "oh"
    assert machine.call("machine.run", code="print('\\ud800')")["stdout"] == "\\ud800\n"


@pytest.mark.parametrize(
    "ending, shown", [("1 / 0", "ZeroDivisionError"), ("exit(3)", "SystemExit"), ("input()", "EOF")]
)
def test_an_exception_is_an_error_and_the_state_lives_on(machine, ending, shown):
    error = machine.error(f"x = 5\nprint('so far')\n{ending}")
    assert error["code"] == "python_error"
    assert all(part in error["message"] for part in [shown, "line 3", ending, "so far"]), error
    assert "sendonce_" not in error["message"]
    assert "SyntaxError" in machine.error("x = 6\nx +")["message"]
    assert machine("x") == "5"


def test_a_checkpoint_is_exact_and_restores_many_times(machine):
    machine(
        "import os, random, numpy.random\n"
        "squares = (n * n for n in range(9))\nnext(squares)\nfile = open(os.__file__, 'rb', 0)"
    )
    draw = "next(squares), random.random(), numpy.random.rand(), file.read(40)"
    first = machine.checkpoint()
    drawn = machine(draw)
    second = machine.checkpoint()
    drawn_next = machine(draw)
    assert drawn != drawn_next
    for checkpoint, expected in [(first, drawn), (second, drawn_next), (first, drawn)]:
        machine.restore(checkpoint)
        machine.checkpoint()
        assert machine(draw) == expected


def test_reset_empties_the_state_and_keeps_checkpoints(machine):
    machine("x = 1")
    checkpoint = machine.checkpoint()
    machine.call("machine.reset")
    assert "NameError" in machine.error("x")["message"]
    machine.restore(checkpoint)
    assert machine.call.error("machine.restore", checkpoint="0" * 64)["code"] == "unknown_checkpoint"
    assert machine("x") == "1"


def test_the_checkpoint_used_longest_ago_makes_room_and_is_named(machine):
    used, unused, *_ = [machine.checkpoint() for _ in range(128)]
    machine.restore(used)
    assert machine.call("machine.checkpoint")["dropped"] == unused
    assert machine.call.error("machine.restore", checkpoint=unused)["code"] == "unknown_checkpoint"
    machine.restore(used)


def test_a_checkpoint_records_the_code_that_led_to_it(machine, host):
    machine("rate = 'one and a quarter'")
    assert b"one and a quarter" not in host.stored()
    machine.checkpoint()
    assert b"rate = 'one and a quarter'" in host.pack().read_bytes()


def test_runaway_code_is_interrupted_and_keeps_its_variables(machine):
    machine("x = 1")
    assert machine.error("x = 2\nwhile True: pass", timeout_ms=1000)["code"] == "python_timeout"
    assert machine("x") == "2"


def test_cancelled_code_that_will_not_stop_is_killed_and_checkpoints_stay(machine):
    machine("x = 1")
    early = machine.checkpoint()
    machine("x = 2")
    late = machine.checkpoint()
    worker = psutil.Process(int(machine("import os, signal\nsignal.signal(2, signal.SIG_IGN)\nx = 3\nos.getpid()")))
    request = machine.call.start("machine.run", {"code": "while True: pass"})
    eventually(lambda: worker.cpu_times().user > 0.1, "the loop to start")
    assert machine.call.cancel(request)

    error = machine.call.answer(request)["error"]["data"]
    assert error["code"] == "cancelled" and late in error["hint"]
    eventually(lambda: not worker.is_running(), "the loop to be killed")
    assert machine("x") == "2"
    machine.restore(early)
    assert machine("x") == "1"


def test_a_crash_goes_back_to_the_last_checkpoint(machine):
    assert "empty" in machine.error("import os; os._exit(1)")["hint"]
    machine("x = 1")
    machine.checkpoint()
    assert machine.error("x = 2; import ctypes; ctypes.string_at(0)")["code"] == "python_died"
    assert machine("x") == "1"


def test_memory_and_output_are_bounded(host):
    host.env["SENDONCE_PYTHON_MEMORY_MB"] = "200"
    with running(host) as machine:
        assert "MemoryError" in machine.error("kept = 1\nbytearray(300 << 20)")["message"]
        ran = machine.call("machine.run", code="for _ in range(300): print('x' * (1 << 20))\n'y' * (9 << 20)")
        assert all(len(text) < 1.1e6 and "were cut" in text for text in ran.values())
        assert machine("kept") == "1"


def test_data_comes_as_bytes_or_from_the_uploads_folder(host):
    uploads = host.file(b"from the operator", "uploads/b.txt").parent
    large = base64.b64encode(bytes(3 << 20)).decode()
    with running(host, "--uploads", uploads) as machine:
        machine("pass", files={"a.bin": large})
        assert machine("len(files['a.bin']), files['b.txt']", uploads=["b.txt"]) == "(3145728, b'from the operator')"
        for name in ["../ana", "absent"]:
            assert machine.error("pass", uploads=[name])["code"] == "bad_file"


def test_python_reaches_no_secret_file_server_or_process(blank, shop):
    host = blank.init(shop, secrets={"SHOP_PASSWORD": "hunter2-hunter2"})
    with running(host) as machine:
        assert "hunter2" not in machine("import os, socket, subprocess, urllib.request\ndict(os.environ)")
        pid = machine.call.peer.process.pid
        for attempt in [
            f"open('{host.dir}/host.key')",
            f"open('{host.key}')",
            f"open('{host.root}/new', 'w')",
            f"open('/proc/{pid}/environ')",
            f"os.kill({pid}, 0)",
            f"urllib.request.urlopen('{shop.url}/payments', b'amount=1')",
            f"socket.socket(socket.AF_UNIX).connect('{host.dir}/host.sock')",
            "os.fork()",
        ]:
            assert "PermissionError" in machine.error(attempt)["message"], attempt
    assert shop.requests == []


def test_a_ledger_inside_the_environment_stays_shut(blank, shop):
    venv.create(blank.root, symlinks=True)
    packages = next(blank.root.glob("lib/*/site-packages"))
    (packages / "installed.py").write_text("answer = 42")
    (packages / "project.pth").write_text(str(blank.root))
    blank.env |= {"SENDONCE_PYTHON": str(blank.root / "bin/python"), "SENDONCE_DIR": str(packages / "ledger")}
    with running(blank.init(shop)) as machine:
        assert machine("import installed; installed.answer") == "42"
        for path in [packages / "ledger/host.key", blank.key]:
            assert "PermissionError" in machine.error(f"open('{path}')")["message"]


def test_python_is_found_on_path_behind_a_shim(host):
    shim = host.file(f'#!/bin/sh\nexec {sys.executable} "$@"\n', "shims/python3")
    shim.chmod(0o755)
    host.env |= {"SENDONCE_PYTHON": "", "PATH": f"{shim.parent}:{host.env['PATH']}"}
    assert host.ok("call", "machine.run", '{"code": "import sys; sys.prefix"}')["value"] == repr(sys.prefix)
    host.env["SENDONCE_PYTHON"] = "/nonexistent/python"
    assert host("call", "machine.run", '{"code": "1"}').error["code"] == "no_python"


@pytest.mark.parametrize("call", ["landlock_create_ruleset", "landlock_restrict_self", "seccomp"])
def test_nothing_runs_where_the_kernel_lacks_the_jail(host, call):
    host.env["SENDONCE_PYTHON"] = sys.executable
    lacking = ["strace", "-fqq", "-o", "/dev/null", "-e", f"trace={call}", "-e", f"inject={call}:error=ENOSYS"]
    assert host("call", "machine.run", '{"code": "1"}', under=lacking).error["code"] == "jail_unavailable"


def test_no_python_outlives_a_killed_host(machine):
    machine.checkpoint()
    worker = psutil.Process(int(machine("import os; os.getpid()")))
    machine.call.start("machine.run", {"code": "while True: pass"})
    eventually(lambda: worker.cpu_times().user > 0.1, "the loop to start")
    pythons = machine.call.peer.descendants()
    assert len(pythons) == 3
    machine.kill_host()

    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(lambda: all(map(is_gone, pythons)), "every Python to end")


def test_the_command_line_takes_parameters_too_long_for_an_argument(host):
    host.env["SENDONCE_PYTHON"] = sys.executable
    with host.file({"code": f"len('{'x' * 300_000}')"}).open() as params:
        assert host.spawn("call", "machine.run", "-", stdin=params.fileno()).finish()["value"] == "300000"
