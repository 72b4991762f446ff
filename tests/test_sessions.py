"""Sessions: revisions that outlive the host, and say what they could not keep."""

import subprocess
import venv
from pathlib import Path

from support.machine import running

EVERY_KIND = (Path(__file__).parent / "support/saved_state.py").read_text()


def test_a_bare_python_reopens_data_functions_and_classes_after_a_kill(host):
    venv.create(host.root / "bare", symlinks=True)
    host.env["SENDONCE_PYTHON"] = str(host.root / "bare/bin/python")
    with running(host) as machine:
        machine(EVERY_KIND)
        created = machine.call("session.create", name="work")
        assert created["unsaved"] == {} and "Square" in created["variables"]
        drawn = machine("check()")
        machine.kill_host()
    with running(host) as machine:
        machine("stray = 1")
        assert machine.call("session.open", name="work")["revision"] == created["revision"]
        assert machine("check()") == drawn
        assert machine("'stray' in globals()") == "False"
        assert machine.call("session.checkpoint", name="work")["unsaved"] == {}


def test_what_cannot_be_saved_is_listed_and_costs_nothing_else(host):
    code = """
import numpy.random, sqlite3, threading
class Odd(Exception):
    def __init__(self, a, b): super().__init__(a)
shared = [1]
numbers, database, nested = (n for n in [7]), sqlite3.connect(':memory:'), {'deep': [shared, threading.Lock()]}
unloadable, also_shared = Odd(1, 2), shared
array = numpy.arange(4); view = array[:2]
"""
    with running(host) as machine:
        machine(code)
        unsaved = machine.call("session.create", name="work")["unsaved"]
        assert set(unsaved) == {"numbers", "database", "nested", "unloadable", "view"}
        assert "generator" in unsaved["numbers"] and "copy" in unsaved["view"]
        drawn = machine("next(numbers), numpy.random.rand()")
        assert machine.call("session.open", name="work")["unsaved"] == unsaved
        assert machine("7, numpy.random.rand()") == drawn
        assert machine("shared is also_shared, view.tolist(), 'numbers' in globals()") == "(True, [0, 1], False)"


def test_the_settings_of_modules_are_kept(host):
    change = """
import csv, numpy, os, pandas, sys
pandas.set_option('display.max_rows', 3, 'display.float_format', lambda n: f'{n:.1f} EUR')
numpy.set_printoptions(precision=2, formatter={'int': lambda n: f'#{n}'}); numpy.seterr(divide='raise')
os.environ['REGION'] = 'north'; sys.setrecursionlimit(1234); csv.field_size_limit(99)
"""
    look = (
        "pandas.Series([0.25] * 9), numpy.array([1 / 3]), numpy.array([1]), numpy.geterr(), "
        "os.environ['REGION'], sys.getrecursionlimit(), csv.field_size_limit()"
    )
    with running(host) as machine:
        machine(change)
        before = machine(look)
        created = machine.call("session.create", name="work")
        assert (created["unsaved"], created["variables"]) == ({}, ["csv", "numpy", "os", "pandas", "sys"])
        machine.call("session.open", name="work")
        assert machine(look) == before and "0.2 EUR" in before


def test_other_changes_inside_modules_are_listed(host):
    venv.create(host.root / "bare", symlinks=True)
    packages = next(host.root.glob("bare/lib/*/site-packages"))
    (packages / "rates.py").write_text("_vat, TABLE = 19, {}\ndef set_vat(to):\n    global _vat\n    _vat = to")
    host.env["SENDONCE_PYTHON"] = str(host.root / "bare/bin/python")
    with running(host) as machine:
        machine("import json, logging; from rates import TABLE, set_vat")
        assert machine.call("session.create", name="work")["unsaved"] == {}
        machine("TABLE['CH'] = 8")
        assert list(machine.call("session.checkpoint", name="work")["unsaved"]) == ["rates.TABLE"]
        machine.call("session.open", name="work")
        machine("set_vat(7); json.dumps = repr; logging.root.setLevel(5)")
        unsaved = machine.call("session.checkpoint", name="work")["unsaved"]
        assert list(unsaved) == ["json.dumps", "logging.root", "rates._vat"]


def test_one_sessions_state_is_not_saved_into_another(host):
    with running(host) as machine:
        for name in "north", "south":
            machine(f"owner = '{name}'")
            machine.call("session.create", name=name)
        machine.call("session.open", name="north")
        assert machine.call.error("session.checkpoint", name="south")["code"] == "session_not_open"
        machine.call("session.open", name="south")
        assert machine("owner") == "'south'"


def test_a_stale_writer_is_told_and_revisions_never_change(host):
    with running(host) as one, running(host) as other:
        one("x = 1")
        first = one.call("session.create", name="work")["revision"]
        assert other.call.error("session.create", name="work")["code"] == "session_exists"
        assert other.call.error("session.checkpoint", name="work")["code"] == "session_not_open"
        other.call("session.open", name="work")
        other("x = 2")
        second = other.call("session.checkpoint", name="work")["revision"]
        one("x = 3")
        assert one.call.error("session.checkpoint", name="work")["code"] == "head_moved"
        assert one("x") == "3"

        assert [it["revision"] for it in host.ok("session", "inspect", "work")["revisions"]] == [first, second]
        one.call("session.open", name="work", revision=first)
        assert one("x") == "1"
        assert one.call("session.complete", name="work")["completed"]
        assert one.call.error("session.checkpoint", name="work")["code"] == "session_completed"
    assert [(it["name"], it["completed"]) for it in host.ok("session", "list")["sessions"]] == [("work", True)]
    assert host("session", "inspect", "absent").error["code"] == "unknown_session"


def test_unchanged_data_is_not_stored_again(host):
    with running(host) as machine:
        machine("import random; random.seed(1); notes = []; data = bytearray(random.randbytes(20 << 20))")
        assert machine.call("session.create", name="work")["added_bytes"] > 20 << 20
    with running(host) as machine:
        machine.call("session.open", name="work")
        digest = machine("import zlib; notes.append('more'); data[9 << 20 : 9 << 20] = b'shift'; zlib.crc32(data)")
        assert machine.call("session.checkpoint", name="work")["added_bytes"] < 2 << 20
        assert machine.call("session.checkpoint", name="work")["added_bytes"] == 0
        machine.call("session.open", name="work")
        assert machine("zlib.crc32(data)") == digest
    assert len((host.dir / "log").read_bytes().rstrip(b"\0")) < 23 << 20


def test_a_new_variable_does_not_store_many_small_objects_again(host):
    with running(host) as machine:
        machine("count = 0; rows = [{'number': n, 'text': str(n)} for n in range(300_000)]")
        whole = machine.call("session.create", name="work")["bytes"]
        machine.call("session.open", name="work")
        machine("count = [[1], [2]]; more = 'text'; rows.append({})")
        assert machine.call("session.checkpoint", name="work")["added_bytes"] < whole / 4


def test_a_state_larger_than_any_record_is_saved(host):
    with running(host) as machine:
        machine("data = bytes(range(256)) * (1100 << 10)")
        assert machine.call("session.create", name="large")["bytes"] > 256 << 20
        machine.call("session.open", name="large")
        assert machine("len(data), data.count(255)") == str((1100 << 18, 1100 << 10))


def test_a_damaged_image_is_refused_and_changes_nothing(host):
    with running(host) as machine:
        machine("text = 'un' + 'mistakable'")
        machine.call("session.create", name="work")
        machine("text = 'later'")
        with (host.dir / "log").open("r+b") as log:
            log.seek(log.read().index(b"unmistakable"))
            log.write(b"U")
        assert "damaged" in machine.call.error("session.open", name="work")["code"]
        assert machine("text") == "'later'"


def test_a_missing_package_is_named_and_changes_nothing(host):
    with running(host) as machine:
        machine("import numpy")
        machine.call("session.create", name="work")
    venv.create(host.root / "bare", symlinks=True)
    host.env["SENDONCE_PYTHON"] = str(host.root / "bare/bin/python")
    with running(host) as machine:
        machine("x = 1")
        error = machine.call.error("session.open", name="work")
        assert error["code"] == "image_unloadable" and "numpy" in error["message"]
        assert machine("x") == "1"


def test_a_crash_goes_back_to_the_last_revision(host):
    with running(host) as machine:
        machine("x = 1")
        revision = machine.call("session.create", name="work")["revision"]
        assert revision in machine.error("x = 2; import os; os._exit(1)")["hint"]
        assert machine("x") == "1"


def test_a_revision_pins_the_commit_the_tree_and_the_diff(host):
    def git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=host.root, check=True, capture_output=True, text=True).stdout.strip()

    with running(host) as machine:
        assert machine.call("session.create", name="work")["project"] is None
        git("init")
        assert machine.call("session.checkpoint", name="work")["project"] is None
        host.file("one", "model.py")
        git("add", ".", ":!ledger")
        git("commit", "-m", "Start")
        clean = {"commit": git("rev-parse", "HEAD"), "tree": git("write-tree"), "diff": None, "untracked": False}
        assert machine.call("session.checkpoint", name="work")["project"] == clean
        host.file("one", "model.py")
        assert not machine.call("session.open", name="work")["project_changed"]

        host.file("new", "notes.txt")
        pins = []
        for text in ["two", "three", "two"]:
            host.file(text, "model.py")
            assert machine.call("session.open", name="work")["project_changed"]
            pins.append(machine.call("session.checkpoint", name="work")["project"])
        assert pins[0] == pins[2] != pins[1] and pins[0]["untracked"]
