"""Several hosts on one ledger in PostgreSQL. `test_stores` has what is the same as on a file."""

import shutil
import signal
from collections import Counter

import pytest

from support.host import BAD_INPUT, CONFIRMED, FAILURE, REPOSITORY, UNKNOWN
from support.marks import cases
from support.messages import Hold, in_turn
from support.postgres import PASSWORD, Link, Postgres, Wire
from support.rpc import serve, stdio
from support.server import authority
from support.shop import RECEIPT
from support.waiting import eventually


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def wire(postgres):
    with Wire(postgres) as wire:
        yield wire


@pytest.fixture
def one(blank, shop, postgres, database, wire):
    """A host that reaches the database through `wire`. It allows every POST."""
    blank.env["SENDONCE_STORE"] = postgres.url(database, wire.at)
    return blank.init(shop, rules=[f"allow http:POST:{shop.url}/*"])


@pytest.fixture
def two(one, new_host, postgres, wire):
    """Another host, which reaches the database directly."""
    two = new_host("two").join(one)
    settings = two.dir / "store.json"
    settings.write_text(settings.read_text().replace(wire.at, postgres.address))
    return two


@pytest.fixture
def quick_fence(postgres, database):
    postgres.sql(database, f"ALTER DATABASE {database} SET idle_session_timeout = '6s'")


def test_hosts_that_race_on_an_effect_send_it_once_and_give_the_same_receipt(one, two, new_host, shop):
    names, hosts = [f"pay-{number}" for number in range(15)], [one, two, new_host("three").join(two)]
    with stdio(hosts[0]) as a, stdio(hosts[1]) as b, stdio(hosts[2]) as c:
        asked = [
            (rpc, rpc.start("effect.run", {"effect": shop.by_http(it, id=it)})) for it in names for rpc in (a, b, c)
        ]
        answers = [rpc.result(request) for rpc, request in asked]

    assert Counter(write.json["amount"] for write in shop.writes) == dict.fromkeys(names, 1)
    assert len({(answer["id"], answer["receipt"]) for answer in answers}) == len(names)
    assert hosts[2].audited() == dict.fromkeys(names, "confirmed")


def test_a_grant_on_one_host_lets_another_send_and_no_folder_holds_a_record(one, two, shop):
    one.change_policy("add", "--rule", f"approve http:POST:{shop.url}/payments")
    payment = shop.by_http("needle-4711")
    waiting = one.start("run", payment, "--wait", "80s")
    two.wait_for_state("pay-1", "waiting_approval")

    two.approve()

    assert waiting.finish()["receipt"] == two.ok("run", payment)["receipt"]
    assert len(shop.writes) == 1
    assert b"needle-4711" not in one.stored() + two.stored()


def test_a_host_waits_for_anothers_send_for_longer_than_the_fence(quick_fence, one, two, shop, postgres, database):
    shop.answer_payments(answering := Hold(RECEIPT))
    sender = one.start("run", shop.by_http())
    answering.wait_until_reached()
    waiter = two.start("run", shop.by_http())

    postgres.sql(database, "SELECT pg_sleep(6.5)")
    answering.release()

    assert sender.finish().ending == CONFIRMED and waiter.finish().ending == CONFIRMED
    assert len(shop.writes) == 1


def test_a_host_that_is_paused_in_a_send_is_fenced(quick_fence, one, two, shop):
    shop.answer_payments(in_turn(answering := Hold(RECEIPT), RECEIPT))
    paused = one.start("run", shop.by_http())
    answering.wait_until_reached()

    paused.process.send_signal(signal.SIGSTOP)
    taken_over = two("run", shop.by_http())
    answering.release()
    paused.process.send_signal(signal.SIGCONT)

    woken = paused.finish()
    assert taken_over.ending == UNKNOWN and woken["receipt"] == taken_over["receipt"]
    assert "Another host gave pay-1 up" in woken.err
    assert len(shop.writes) == 1


def test_a_host_that_is_cut_off_just_after_its_lease_never_sends(quick_fence, one, two, shop, wire):
    wire.at_word(b"leased", lambda link: (wire.cut(), link.server.sendall(link.message)))
    cut_off = one.start("run", shop.by_http())
    eventually(lambda: two("show", "pay-1").json.get("outcome") == "outcome_unknown", "the other host to take over")

    wire.mended.set()

    assert cut_off.finish().ending == UNKNOWN
    assert shop.writes == []


def test_a_host_that_is_cut_off_before_its_lease_leaves_the_send_to_another(quick_fence, one, two, shop, wire):
    wire.at_word(b"leased", lambda _: wire.cut())
    cut_off = one.start("run", shop.by_http())
    eventually(wire.struck.is_set, "the lease")

    sent = two("run", shop.by_http())
    wire.mended.set()

    assert sent.ending == CONFIRMED and cut_off.finish()["receipt"] == sent["receipt"]
    assert len(shop.writes) == 1


@cases("fault", before_it=Link.close, after_it=lambda link: setattr(link, "on_commit", link.close))
@pytest.mark.parametrize("record", [b"leased", b"finished"])
def test_a_commit_whose_answer_is_lost_is_resolved_before_anything_is_sent(one, shop, wire, record, fault):
    wire.at_word(record, fault)

    assert one("run", shop.by_http()).ending == CONFIRMED

    assert wire.struck.is_set() and len(shop.writes) == 1
    assert one.audited() == {"pay-1": "confirmed"}


def test_a_database_that_crashes_loses_nothing_acknowledged_and_its_hosts_go_on(blank, new_host, shop):
    with Postgres(1) as postgres:
        blank.ok("init", "--store", postgres.url(), "--rule", f"allow http:POST:{shop.url}/*")
        postgres.write_back()
        crash_during_a_send(blank, new_host("other").join(blank), shop, postgres)


def crash_during_a_send(host, other, shop, postgres):
    with stdio(host) as rpc:
        receipt = rpc("effect.run", effect=shop.by_http(id="before"))["receipt"]
        shop.answer_payments(in_turn(answering := Hold(RECEIPT), RECEIPT))
        during = rpc.start("effect.run", {"effect": shop.by_http(id="during")})
        answering.wait_until_reached()

        postgres.crash()
        down = other("run", shop.by_http(id="down"))
        postgres.start()
        answering.release()

        assert rpc.result(during)["outcome"] == "confirmed"
        assert rpc("effect.run", effect=shop.by_http(id="before"))["receipt"] == receipt
    assert (down.code, down.error["code"]) == (FAILURE, "store_unreachable")
    assert len(shop.writes) == 2


def test_a_database_that_has_forgotten_a_send_stops_the_host(one, shop, postgres, database):
    one.ok("run", shop.by_http())

    postgres.sql(database, "DELETE FROM sendonce_log WHERE position > 0")

    assert one("run", shop.by_http()).error["code"] == "ledger_damaged"
    assert len(shop.writes) == 1


def test_a_host_with_a_retired_key_still_sends_and_is_told_how_to_sign(one, two, shop):
    one.ok("rotate-key")

    two.ok("run", shop.by_http())
    assert "Copy host.key" in two("pack", "--out", "all.pack").advice

    assert "FAIL  host's key" in two.plain("doctor").out

    shutil.copy(one.dir / "host.key", two.dir)
    assert two.audited() == {"pay-1": "confirmed"}


def test_tls_checks_the_servers_certificate(blank, new_host, shop, postgres, database):
    url, root = postgres.url(database), blank.file(authority().cert_pem.bytes(), "root.pem")
    refused = blank("init", "--store", f"{url}?sslmode=require")
    assert refused.code == FAILURE and "certificate" in refused.error["message"] and not blank.dir.exists()

    blank.ok("init", "--store", f"{url}?sslrootcert={root}")
    root.unlink()

    with stdio(new_host("two").join(blank)) as rpc:
        rpc("effect.list")
        sessions = (
            f"SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE datname = '{database}'"
        )
        assert postgres.sql("postgres", sessions) == "t"


def test_a_bad_store_is_named_without_its_password_and_makes_no_ledger(one, new_host, postgres, database):
    other, url = new_host("other"), postgres.url(database)
    for store, ending in {
        url: (FAILURE, "ledger_exists"),
        url.replace(PASSWORD, f"{PASSWORD}!"): (FAILURE, "store_refused"),
        f"{url}_absent": (FAILURE, "store_refused"),
        f"{url}?sslmode=always": (BAD_INPUT, "bad_store"),
        url.replace("postgres:", "mysql:"): (BAD_INPUT, "bad_store"),
    }.items():
        result = other("init", "--store", store)
        assert (result.code, result.error["code"]) == ending
        assert PASSWORD not in result.out + result.err and not other.dir.exists()


def test_an_embedded_ledger_moves_whole(blank, new_host, postgres, database):
    v1 = REPOSITORY / "fixtures/v1"
    shutil.copytree(v1 / "ledger", blank.dir)
    listed, running = blank.ok("list").json, serve(blank)
    assert blank("move", "--store", postgres.url(database)).error["code"] == "ledger_busy"
    running.kill()

    blank.ok("move", "--store", postgres.url(database))

    two = new_host("two").join(blank)
    assert not (two.dir / "log").exists() and two.ok("list").json == listed
    two.ok("verify", two.pack(), "--trust", v1 / "host.trust", "--extends", v1 / "whole.pack")


def test_a_copy_from_before_the_move_is_refused_as_a_host(allowing, new_host, shop, postgres):
    early, url = new_host("early").join(allowing), postgres.url()
    allowing.ok("move", "--store", url)
    allowing.ok("run", shop.by_http())

    early.env["SENDONCE_STORE"] = url

    assert early("run", shop.by_http()).error["code"] == "bad_store"
    assert "another copy of this ledger" in early("move").advice
    assert len(shop.writes) == 1


def test_a_move_that_is_run_again_takes_along_an_erasure_made_meanwhile(allowing, shop, postgres, database):
    allowing.ok("run", shop.by_http("needle-4711"))
    count = "SELECT count(*) FROM sendonce_log WHERE position('needle-4711' IN frame) > 0"
    kill = ["strace", "-f", "-o", "/dev/null", "-e", "inject=fsync:signal=KILL"]
    assert allowing("move", "--store", postgres.url(database), under=kill).code != 0
    assert postgres.sql(database, count) != "0"
    allowing.ok("erase", "pay-1", "--key", allowing.key, "--reason", "asked for", "--yes")

    allowing.ok("move", "--store", postgres.url(database))

    assert postgres.sql(database, count) == "0"


def test_a_move_that_is_killed_is_finished_by_the_next_command(allowing, shop, postgres):
    receipt = allowing.ok("run", shop.by_http())["receipt"]
    kill = ["strace", "-f", "-o", "/dev/null", "-P", str(allowing.dir / "log"), "-e", "inject=ftruncate:signal=KILL"]

    assert allowing("move", "--store", postgres.url(), under=kill).code != 0
    assert (allowing.dir / "log").exists()

    assert allowing.ok("run", shop.by_http())["receipt"] == receipt
    assert not (allowing.dir / "log").exists() and len(shop.writes) == 1
