"""Effects that are computed from Python's state, and sessions that move between ledgers."""

import json
import re
import subprocess
import sys

import pytest

from support.host import BINARY, CONFIRMED, NOT_SENT, REPOSITORY, WAITING
from support.machine import running
from support.waiting import PATIENCE


@pytest.fixture
def second(new_host, shop):
    return new_host("second").init(shop)


def saved(host, code):
    """Runs the code on the session `work`, and returns the new revision."""
    with running(host) as machine:
        is_new = not machine.call("session.list")["sessions"]
        machine.call("session.create" if is_new else "session.open", name="work")
        machine(code)
        return machine.call("session.checkpoint", name="work")["revision"]


def exported(host):
    host.ok("session", "export", "work", "--out", host.root / "work.pack")
    return host.root / "work.pack"


def hand_off(source, target, *options):
    return target("session", "import", exported(source), "--trust", source.trust(), *options)


def test_a_computation_runs_in_a_throwaway_and_the_grant_pins_its_state(host, shop):
    with running(host) as machine:
        machine("import os; due = [100, 20]; file = open(os.__file__, 'rb', 0)")
        checkpoint = machine.checkpoint()
        machine("due.append(5)")
        pinned = shop.by_http(compute={"code": "due.pop() + due.pop()", "value": "120", "checkpoint": checkpoint})
        host.rehearsed(pinned)
        assert f'compute.checkpoint = "{checkpoint}"' in host.statement()
        assert 'compute.value = "120"' in host.statement()

        host.rehearsed(shop.by_http(id="live", compute={"code": "due.pop()", "value": "5"}))
        assert "compute.checkpoint" in host.statement("live") and checkpoint not in host.statement("live")
        reading = host("run", shop.by_http(id="reading", compute={"code": "len(file.read(5))", "value": "5"}))
        assert (reading.ending, reading.error["code"]) == (NOT_SENT, "python_error")
        assert machine("due, file.tell()") == "([100, 20, 5], 0)"
        assert shop.writes == []

        host.approve()
        assert host("run", pinned).ending == CONFIRMED
        machine.restore(checkpoint)
        assert machine("due") == "[100, 20]"
        assert host("run", pinned).ending == CONFIRMED
    assert len(shop.writes) == 1 and host.audited()["pay-1"] == "confirmed"


@pytest.mark.parametrize(
    "compute, code",
    [
        ({"code": "6 * 7", "value": "43"}, "computation_differs"),
        ({"code": "x = 1", "value": "None"}, "computation_differs"),
        ({"code": "1 / 0", "value": "1"}, "python_error"),
        ({"code": "1", "value": "1", "checkpoint": "absent"}, "unknown_checkpoint"),
    ],
)
def test_a_computation_that_does_not_hold_sends_nothing(allowing, shop, compute, code):
    result = allowing("run", shop.by_http(compute=compute))
    assert (result.ending, result.error["code"], shop.requests) == (NOT_SENT, code, [])


def test_a_handoff_carries_no_grant_or_secret_and_no_second_send(blank, second, shop):
    host = blank.init(shop, secrets={"SHOP_PASSWORD": "hunter2-hunter2"})
    revision = saved(host, "total = 120")
    paid, approved, waiting = (
        shop.by_http(id=name, compute={"code": "total", "value": "120", "checkpoint": revision})
        for name in ["paid", "approved", "waiting"]
    )
    assert host.carry_out(paid).ending == CONFIRMED
    host.approved(approved)
    host.rehearsed(waiting)

    assert hand_off(host, second).code == 0
    assert not any(text in exported(host).read_bytes() for text in [b"sendonce grant", b"hunter2"])
    assert second.ok("list")["effects"] == []
    for effect in [paid, approved]:
        assert second("run", effect).error["code"] == "taken_elsewhere"
    assert second("run", waiting).ending == WAITING
    assert len(shop.writes) == 1


def test_an_effect_that_waits_at_a_handoff_can_be_sent_from_one_ledger_only(host, second, shop):
    payment = shop.by_http(compute={"code": "total", "value": "120", "checkpoint": saved(host, "total = 120")})
    host.rehearsed(payment)
    statement = host.statement()
    first_pack = host.file(exported(host).read_bytes(), "first.pack")
    assert host.ok("list", "--state", "waiting_approval")["effects"] == []
    assert host.approve_signed("pay-1", statement).code == 0
    for command in ["commit", "pay-1"], ["run", payment]:
        assert host(*command).error["code"] == "handed_off"

    second.ok("session", "import", first_pack, "--trust", host.trust())
    second.rehearsed(payment)
    assert hand_off(second, host).code == 0
    second.ok("session", "import", first_pack, "--trust", host.trust())
    assert second("run", payment).error["code"] == "handed_off"
    assert shop.writes == []

    assert host("run", payment).ending == CONFIRMED
    assert hand_off(host, second).code == 0
    assert second("run", payment).error["code"] == "taken_elsewhere"
    assert len(shop.writes) == 1 and host.audited()["pay-1"] == "confirmed"


def test_a_session_goes_there_and_back_and_a_diverged_one_is_refused(host, second):
    saved(host, "trail = ['first']")
    imported = hand_off(host, second)
    assert hand_off(host, second)["head"] == imported["head"]
    saved(second, "trail.append('second')")
    assert len(hand_off(second, host)["revisions"]) == 3

    saved(host, "assert trail == ['first', 'second']")
    saved(second, "trail.append('apart')")
    assert hand_off(second, host).error["code"] == "session_diverged"
    assert hand_off(second, host, "--name", "theirs").code == 0
    with running(host) as machine:
        machine.call("session.open", name="theirs")
        assert machine("trail") == "['first', 'second', 'apart']"
    host.ok("fsck")


def test_a_damaged_or_foreign_handoff_is_refused_and_changes_nothing(host, second):
    saved(host, "text = 'un' + 'mistakable'")
    pack, trust = exported(host).read_bytes(), host.trust()
    before = second.ok("fsck")["records"]
    for damaged in [pack.replace(b"unmistakable", b"Unmistakable"), pack[:-1], pack[: len(pack) // 2], b""]:
        assert second("session", "import", second.file(damaged), "--trust", trust).error["code"] == "handoff_rejected"
    foreign = second("session", "import", second.file(pack), "--trust", second.trust())
    assert "another_host" in foreign.error["message"]
    assert second.ok("fsck")["records"] == before


def test_agents_hand_off_only_through_the_operators_folder_and_trust(host, second):
    saved(host, "x = 1")
    with running(host) as machine:
        assert machine.call.error("session.export", name="work")["code"] == "no_handoffs"
        machine.call.error("session.export_to", name="work", out=str(host.root / "chosen.pack"))
    assert not (host.root / "chosen.pack").exists()

    folder = host.file(second.trust().read_bytes(), "handoffs/other.trust").parent
    host.env["SENDONCE_HANDOFFS"] = second.env["SENDONCE_HANDOFFS"] = str(folder)
    with running(host) as machine:
        machine.call("session.create", name="../up")
        assert (folder / machine.call("session.export", name="../up")["file"]).parent.samefile(folder)
        file = machine.call("session.export", name="work")["file"]
    with running(second) as machine:
        assert machine.call.error("session.import", file=file)["code"] == "handoff_rejected"
        host.file(host.trust().read_bytes(), "handoffs/first.trust")
        for outside in [f"../{exported(host).name}", str(exported(host))]:
            assert machine.call.error("session.import", file=outside)["code"] == "bad_file"
        machine.call("session.import", file=file)
        machine.call("session.open", name="work")
        assert machine("x") == "1"


def test_the_example_in_the_manual_pays_once(blank, shop):
    manual = (REPOSITORY / "docs/memory.md").read_text()
    [set_up], [program] = (re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL) for language in ["sh", "python"])
    env = blank.env | {
        "SHOP": shop.url,
        "PATH": f"{BINARY.parent}:{blank.env['PATH']}",
        "PYTHONPATH": str(REPOSITORY / "sdk/python"),
        "SENDONCE": str(BINARY),
        "SENDONCE_PYTHON": sys.executable,
    }
    folder = blank.root / "example"
    folder.mkdir()
    both = ["sh", "-ec", f'{set_up}\nexec "$0" -c "$1"', sys.executable, program]
    printed = subprocess.check_output(both, cwd=folder, env=env, text=True, timeout=PATIENCE)
    assert printed.splitlines()[-2:] == ["confirmed", "confirmed"]
    assert [json.loads(write.body) for write in shop.writes] == [{"amount": "120.50"}]
