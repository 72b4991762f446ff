"""Backups and the hold after a restore. `test_stores` has the main promise."""

import subprocess
import threading

from support.host import BAD_INPUT, CONFIRMED, FAILURE, UNKNOWN, WAITING
from support.marks import cases
from support.messages import Hold
from support.rpc import stdio
from support.shop import RECEIPT
from support.steps import effect, http
from support.waiting import eventually


def restored(host, new_host, name="again"):
    host.ok("backup", "--out", backup := host.root / "ledger.backup")
    again = new_host(name)
    again.key = host.key
    again.ok("restore", backup)
    return again


def test_a_restore_drops_standing_grants_and_holds_allow_rules_until_an_approver_lifts_that(host, new_host, shop):
    host.change_policy("add", "--standing", f"small=http:POST:{shop.url}/payments until=2099-01-01 count=5")
    host.change_policy("add", "--rule", f"allow http:POST:{shop.url}/free")
    again, free = restored(host, new_host), effect(http("POST", f"{shop.url}/free"), id="free")

    assert again("run", free).ending == WAITING
    assert "hold" in again.plain("policy", "show").out
    assert again("policy", "remove", "--hold").code != 0
    assert again.carry_out(shop.by_http("2.00", id="signed")).ending == CONFIRMED

    again.change_policy("remove", "--hold")

    assert (again("run", free).ending, again("run", shop.by_http()).ending) == (CONFIRMED, WAITING)
    assert again.audited() == {"free": "confirmed", "signed": "confirmed", "pay-1": None}


def test_a_send_that_was_under_way_in_the_backup_is_unknown(allowing, new_host, shop):
    shop.answer_payments(answering := Hold(RECEIPT))
    command = allowing.start("run", shop.by_http())
    answering.wait_until_reached()

    again = restored(allowing, new_host)
    answering.release()

    assert command.finish().ending == CONFIRMED
    assert again("run", shop.by_http()).ending == UNKNOWN
    assert len(shop.writes) == 1


def test_a_backup_under_load_holds_all_that_was_acknowledged_before_it(allowing, new_host, shop):
    done, stop = [], threading.Event()

    def load(rpc):
        while not stop.is_set():
            done.append(rpc("effect.run", effect=shop.by_http(id=f"pay-{len(done)}"))["id"])

    with stdio(allowing) as rpc:
        done.append(rpc("effect.run", effect=shop.by_http(id="erased"))["id"])
        allowing.ok("erase", "erased", "--key", allowing.key, "--reason", "asked for", "--yes")
        allowing.ok("rotate-key")
        (loading := threading.Thread(target=load, args=[rpc])).start()
        eventually(lambda: len(done) > 5, "the load")
        acknowledged = list(done)
        again = restored(allowing, new_host)
        stop.set()
        loading.join()

    assert dict.fromkeys(acknowledged, "confirmed").items() <= again.audited().items()


@cases(
    "spoil",
    cut_short=lambda whole: whole[:-40],
    altered=lambda whole: whole[:300] + bytes([whole[300] ^ 1]) + whole[301:],
    empty=lambda _: b"",
)
def test_a_spoiled_backup_is_refused_and_leaves_no_ledger(host, new_host, spoil):
    host.ok("backup", "--out", backup := host.root / "ledger.backup")
    assert backup.stat().st_mode & 0o077 == 0
    backup.write_bytes(spoil(backup.read_bytes()))
    again = new_host("again")

    result = again("restore", backup)

    assert (result.code, result.error["code"]) == (BAD_INPUT, "bad_backup")
    assert not again.dir.exists() and not list(again.root.glob(".tmp*"))


def test_a_restore_never_replaces_a_ledger_and_only_a_backup_replaces_a_backup(allowing, shop):
    allowing.ok("backup", "--out", backup := allowing.root / "ledger.backup")
    receipt = allowing.ok("run", shop.by_http())["receipt"]

    assert allowing("restore", backup).code == FAILURE
    assert allowing("pack", "--out", backup).code == BAD_INPUT
    allowing.ok("backup", "--out", backup)
    assert allowing.ok("run", shop.by_http())["receipt"] == receipt


def test_a_rotation_that_is_killed_at_any_sync_leaves_a_key_that_signs(allowing, shop):
    allowing.ok("run", shop.by_http())
    trust = allowing.trust()
    for call, most in ("fsync", 5), ("fdatasync", 1):
        for nth in range(1, most + 1):
            kill = ["strace", "-f", "-o", "/dev/null", "-e", f"inject={call}:signal=KILL:when={nth}"]
            assert allowing("rotate-key", under=kill).code != 0
            allowing.ok("verify", allowing.pack(), "--trust", trust)


def test_git_leaves_a_ledger_alone(host):
    subprocess.run(["git", "init", "--quiet"], cwd=host.root, check=True)

    files = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd=host.root, text=True)

    assert "ana.pub" in files and "ledger/" not in files
