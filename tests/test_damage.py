"""Damage to a ledger never reads as "not sent yet", and the loss of its index costs nothing."""

import random
import shutil

import pytest

from support.host import CONFIRMED, FAILURE
from support.marks import both_schemes, cases
from support.steps import effect, http


def used_length(log):
    """The log may end in zeros that are set aside for later records."""
    return len(log.read_bytes().rstrip(b"\0"))


def test_fsck_passes_a_sound_ledger(host, shop):
    host.ok("fsck")
    host.carry_out(shop.by_http())
    host.rehearsed(shop.by_http(id="pay-2"))
    host.ok("fsck")


def test_a_flipped_bit_is_found_and_never_causes_a_second_send(allowing, shop):
    allowing.ok("run", shop.by_http())
    log = allowing.dir / "log"
    last = used_length(log)
    allowing.ok("run", shop.by_http(id="later"))
    sound = shutil.copytree(allowing.dir, allowing.root / "sound")
    chance = random.Random(3)

    for place in chance.sample(range(last), 25):
        shutil.copytree(sound, allowing.dir, dirs_exist_ok=True)
        damaged = bytearray(log.read_bytes())
        damaged[place] ^= 1 << chance.randrange(8)
        log.write_bytes(damaged)

        check = allowing("fsck")
        allowing("run", shop.by_http())
        allowing("run", shop.by_http(id="later"))

        assert check.code == FAILURE, place
        assert len(shop.writes) == 2, place
        assert log.read_bytes()[:last] == damaged[:last], "records were thrown away"


@both_schemes
def test_a_log_cut_back_to_before_a_send_stops_all_sending(host, shop):
    payment = host.approved(shop.by_http())
    log = host.dir / "log"
    before = log.read_bytes()
    host.ok("run", payment)

    log.write_bytes(before)

    result = host("run", payment)
    assert result.code == FAILURE and result.error
    assert host("fsck").code == FAILURE
    assert len(shop.writes) == 1


def test_a_log_cut_anywhere_never_causes_a_second_send(allowing, shop):
    allowing.ok("run", shop.by_http())
    sound = shutil.copytree(allowing.dir, allowing.root / "sound")
    whole = (sound / "log").read_bytes()

    for length in [0, *random.Random(4).sample(range(used_length(sound / "log")), 25)]:
        shutil.copytree(sound, allowing.dir, dirs_exist_ok=True)
        (allowing.dir / "log").write_bytes(whole[:length])

        result = allowing("run", shop.by_http())

        assert result.code in (0, FAILURE, 6), length
        assert len(shop.writes) == 1, length


@cases("damage", emptied=lambda log: log.write_bytes(b""), removed=lambda log: log.unlink())
def test_a_lost_log_is_not_a_fresh_start(allowing, shop, damage):
    allowing.ok("run", shop.by_http())

    damage(allowing.dir / "log")

    for command in ["fsck"], ["pack", "--out", "none.pack"], ["init"], ["run", shop.by_http()]:
        assert allowing(*command).code != 0, command
    assert len(shop.writes) == 1


def test_a_half_written_last_record_is_dropped_and_work_goes_on(host, shop):
    receipt = host.carry_out(shop.by_http())["receipt"]
    log = host.dir / "log"
    before = used_length(log)
    noted = (host.dir / "log.length").read_bytes()
    host.ok("prepare", shop.by_http(id="torn"))

    log.write_bytes(log.read_bytes()[: (before + used_length(log)) // 2])
    (host.dir / "log.length").write_bytes(noted)

    assert host.ok("run", shop.by_http())["receipt"] == receipt
    assert host.carry_out(shop.by_http(id="next")).ending == CONFIRMED
    assert host.audited() == {"pay-1": "confirmed", "next": "confirmed"}


def test_a_missing_host_key_is_named(allowing, shop):
    allowing.ok("run", shop.by_http())
    (allowing.dir / "host.key").unlink()

    assert "host.key" in allowing("pack", "--out", "some.pack").advice


def disposable_files(folder):
    return [path for path in [folder / "snapshot", *(folder / "index").rglob("*")] if path.is_file()]


def remove_index(folder, _):
    shutil.rmtree(folder / "index")


def remove_snapshot(folder, _):
    (folder / "snapshot").unlink()


def empty_files(folder, _):
    for path in disposable_files(folder):
        path.write_bytes(b"")


def flip_bits(folder, _):
    chance = random.Random(5)
    for path in disposable_files(folder):
        content = bytearray(path.read_bytes())
        used = range(len(content.rstrip(b"\0")))
        for place in chance.sample(used, min(len(used), 20)):
            content[place] ^= 1 << chance.randrange(8)
        path.write_bytes(content)


def bring_back_old_index(folder, earlier):
    shutil.rmtree(folder / "index")
    shutil.copytree(earlier / "index", folder / "index")


@pytest.mark.parametrize("damage", [remove_index, remove_snapshot, empty_files, flip_bits, bring_back_old_index])
def test_a_lost_or_damaged_index_is_rebuilt_from_the_log(allowing, shop, damage):
    def run_all(effects):
        return [allowing.ok("run", each)["receipt"] for each in effects]

    bulky = [effect(http("POST", f"{shop.url}/payments", body="x" * 200_000), id=f"pay-{n}") for n in range(12)]
    receipts = run_all(bulky[:6])
    earlier = shutil.copytree(allowing.dir, allowing.root / "earlier")
    receipts += run_all(bulky[6:])
    assert (allowing.dir / "index").is_dir(), "the log is too short to have an index"

    damage(allowing.dir, earlier)

    assert run_all(bulky) == receipts
    assert len(shop.writes) == len(bulky)
    assert len(allowing.ok("list")["effects"]) == len(bulky)
    allowing.ok("fsck")
