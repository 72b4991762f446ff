"""Killing the host never doubles a write, loses an acknowledged record or leaves a browser behind."""

import random
import signal
import time
from collections import Counter

import psutil
import pytest

from support.host import CONFIRMED, UNKNOWN
from support.marks import both_schemes, cases
from support.messages import Hold, html, in_turn, redirect
from support.shop import RECEIPT, Shop
from support.steps import PAID, briefly, effect, http
from support.waiting import eventually


def kill_at(hold, command):
    hold.wait_until_reached()
    command.kill()
    hold.release()


def running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def at_each_sync(host, fault):
    """For `under`: applies an strace fault, such as `error=EIO`, to the host's waits for the disk."""
    calls = "fsync,fdatasync"
    return ["strace", "-f", "-o", str(host.root / "syncs"), "-e", f"trace={calls}", "-e", f"inject={calls}:{fault}"]


def test_a_kill_during_the_rehearsal_costs_nothing(host, shop):
    shop.routes["GET /form.html"] = in_turn(loading := Hold(), shop.unrouted)

    kill_at(loading, host.start("run", shop.by_form()))

    assert host.ok("show", "pay-1")["state"] == "prepared"
    assert shop.writes == []
    assert host.carry_out(shop.by_form()).ending == CONFIRMED
    assert len(shop.writes) == 1


def test_a_kill_before_the_write_keeps_the_grant(host, shop):
    shop.routes["GET /quote"] = html("120.00")
    payment = host.approved(effect(http("GET", f"{shop.url}/quote"), *shop.by_http()["steps"]))
    shop.routes["GET /quote"] = in_turn(reading := Hold(), html("120.00"))

    kill_at(reading, host.start("run", payment))

    assert shop.writes == []
    assert host("run", payment).ending == CONFIRMED
    assert len(shop.writes) == 1


@pytest.mark.parametrize("scheme", ["https"])
def test_a_kill_while_connecting_is_not_mistaken_for_a_send(host, shop):
    payment = host.approved(shop.by_http())
    shop.on_connect = handshake = Hold()

    kill_at(handshake, host.start("run", payment))

    assert host("run", payment).ending == CONFIRMED
    assert len(shop.writes) == 1


@both_schemes
@cases("way", http=Shop.by_http, form=Shop.by_form)
def test_a_kill_after_the_write_is_unknown_for_good(allowing, shop, way):
    shop.answer_payments(in_turn(answering := Hold(), RECEIPT))

    kill_at(answering, allowing.start("run", way(shop)))

    first, second = allowing("run", way(shop)), allowing("commit", "pay-1")
    assert first.ending == second.ending == UNKNOWN
    assert first["receipt"] and first["receipt"] == second["receipt"]
    assert len(shop.writes) == 1
    assert allowing.audited() == {"pay-1": "outcome_unknown"}


def test_a_kill_while_looking_for_success_does_not_send_again(allowing, shop):
    shop.answer_payments(redirect(303, "/receipt"))
    shop.routes["GET /receipt"] = in_turn(confirming := Hold(), RECEIPT)

    kill_at(confirming, allowing.start("run", shop.by_form()))

    assert allowing("run", shop.by_form()).code == 6
    assert len(shop.writes) == 1


@both_schemes
def test_a_run_resumed_after_its_send_gives_the_original_receipt(host, shop):
    payment = host.approved(shop.by_http())
    sent = host.ok("commit", "pay-1")

    resumed = host("run", payment)

    assert (resumed.ending, resumed["state"], resumed["receipt"]) == (CONFIRMED, "sealed", sent["receipt"])
    assert len(shop.writes) == 1


def test_a_caller_that_waits_on_a_killed_host_is_told_unknown(allowing, shop):
    shop.answer_payments(in_turn(answering := Hold(), RECEIPT))
    sender = allowing.start("run", shop.by_http())
    answering.wait_until_reached()
    waiter = allowing.start("run", shop.by_http())

    kill_at(answering, sender)

    assert waiter.finish().ending == UNKNOWN
    assert len(shop.writes) == 1


def test_a_paused_host_is_not_taken_for_dead(allowing, shop):
    shop.answer_payments(answering := Hold(RECEIPT))
    sender = allowing.start("run", shop.by_http())
    answering.wait_until_reached()
    sender.process.send_signal(signal.SIGSTOP)

    assert allowing.ok("show", "pay-1")["state"] == "sending"
    sender.process.send_signal(signal.SIGCONT)
    answering.release()

    assert sender.finish().ending == CONFIRMED


def test_a_kill_as_the_lease_reaches_the_disk_has_sent_nothing_yet(host, shop):
    payment = host.approved(shop.by_http())

    assert host("run", payment, under=at_each_sync(host, "signal=KILL")).code == -signal.SIGKILL

    assert shop.writes == []
    assert (host("run", payment).ending, len(shop.writes)) in [(UNKNOWN, 0), (CONFIRMED, 1)]
    host.ok("fsck")


def test_nothing_is_sent_when_the_disk_fails(host, shop):
    payment = host.approved(shop.by_http())

    result = host("run", payment, under=at_each_sync(host, "error=EIO"))

    assert result.code != 0 and result.error
    assert shop.writes == []


def test_an_allowed_effect_waits_for_the_disk_at_most_twice(allowing, shop):
    assert allowing("run", shop.by_http(), under=at_each_sync(allowing, "delay_exit=1")).ending == CONFIRMED

    assert 1 <= (allowing.root / "syncs").read_text().count("sync(") <= 2


@pytest.mark.parametrize("seed", [1, 2])
def test_kills_at_random_moments_never_double_a_write_or_lose_a_receipt(allowing, shop, seed):
    chance = random.Random(seed)
    started = time.monotonic()
    receipts = {"whole": allowing.ok("run", shop.by_http("whole", id="whole"))["receipt"]}
    one_run = time.monotonic() - started
    names = [f"pay-{number}" for number in range(30)]

    for name in names:
        for _ in range(2):
            command = allowing.start("run", shop.by_http(name, id=name))
            time.sleep(chance.uniform(0, 1.2 * one_run))
            if (result := command.kill()).out.endswith("}\n"):
                assert receipts.setdefault(name, result["receipt"]) == result["receipt"]
    finals = {name: allowing("run", shop.by_http(name, id=name)) for name in ["whole", *names]}

    sent = Counter(write.json["amount"] for write in shop.writes)
    for name, final in finals.items():
        assert (final.ending, sent[name]) in [(CONFIRMED, 1), (UNKNOWN, 1), (UNKNOWN, 0)], name
        assert final["receipt"] == receipts.get(name, final["receipt"])
    assert allowing.audited() == {name: final["outcome"] for name, final in finals.items()}
    allowing.ok("fsck")


@cases("stop", killed=signal.SIGKILL, interrupted=signal.SIGINT, finished=None)
def test_no_chromium_outlives_the_host(allowing, shop, stop):
    shop.answer_payments(answering := Hold(RECEIPT))
    command = allowing.start("run", shop.by_form())
    answering.wait_until_reached()
    browser = command.descendants()
    assert browser

    if stop:
        command.process.send_signal(stop)
    answering.release()
    command.finish()

    eventually(lambda: not any(map(running, browser)), "Chromium to exit")
    assert len(shop.writes) == 1


def test_a_browser_that_dies_under_the_host_is_reported_and_nothing_is_resent(allowing, shop):
    shop.answer_payments(in_turn(answering := Hold(RECEIPT), RECEIPT))
    payment = shop.by_form(expect=briefly(PAID))
    command = allowing.start("run", payment)
    answering.wait_until_reached()

    for child in psutil.Process(command.process.pid).children():
        child.kill()
    answering.release()

    assert command.finish().code == 6
    assert allowing("run", payment).code == 6
    assert len(shop.writes) == 1


def test_kills_at_random_moments_of_a_browser_commit_never_double_its_write(allowing, shop):
    chance = random.Random(3)
    started = time.monotonic()
    allowing.ok("run", shop.by_form("whole", id="whole"))
    one_run = time.monotonic() - started

    for name in "abcd":
        payment = shop.by_form(name, id=name)
        command = allowing.start("run", payment)
        time.sleep(chance.uniform(0.5, 1) * one_run)
        command.kill()
        final = allowing("run", payment)

        sent = [write.form["amount"] for write in shop.writes].count(name)
        assert (final.code, sent) in [(0, 1), (6, 1), (6, 0)], name
    allowing.ok("fsck")
