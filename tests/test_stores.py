"""What a ledger promises of its store, on a file and on PostgreSQL alike."""

import random
from collections import Counter

import pytest

from support.host import CONFIRMED, FAILURE, UNKNOWN, WAITING
from support.messages import Hold, in_turn
from support.rpc import stdio
from support.shop import RECEIPT
from support.steps import effect, http


@pytest.fixture(params=["file", "postgres"])
def database(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None


@pytest.fixture
def host(blank, shop, database, request):
    """Writes to /payments need a grant, and those to /allowed do not."""
    if database:
        blank.env["SENDONCE_STORE"] = request.getfixturevalue("postgres").url(database)
    blank.init(shop, rules=[f"allow http:POST:{shop.url}/allowed"])
    assert (blank.dir / "log").exists() == (database is None)
    blank.env.pop("SENDONCE_STORE", None)
    return blank


def allowed(shop, name, **more):
    return effect(http("POST", f"{shop.url}/allowed", **(more or {"json": {"name": name}})), id=name)


def test_an_effect_is_signed_sent_once_and_verified(host, shop):
    receipt = host.carry_out(shop.by_http())["receipt"]

    assert host.ok("run", shop.by_http())["receipt"] == receipt
    assert len(shop.writes) == 1
    assert host.audited() == {"pay-1": "confirmed"}
    host.ok("fsck")


def test_processes_that_race_send_each_effect_once_and_agree_on_its_receipt(host, shop):
    names = [f"pay-{number}" for number in range(20)]
    with stdio(host) as one, stdio(host) as two, stdio(host) as three:
        asked = [
            (rpc, rpc.start("effect.run", {"effect": allowed(shop, it)})) for it in names for rpc in (one, two, three)
        ]
        answers = [rpc.result(request) for rpc, request in asked]

    assert Counter(write.json["name"] for write in shop.writes) == dict.fromkeys(names, 1)
    assert {answer["outcome"] for answer in answers} == {"confirmed"}
    assert len({(answer["id"], answer["receipt"]) for answer in answers}) == len(names)
    assert sorted(it["id"] for it in host.ok("list")["effects"]) == sorted(names)


def test_a_sender_that_is_killed_leaves_an_unknown_outcome(host, shop):
    shop.routes["POST /allowed"] = in_turn(answering := Hold(), RECEIPT)
    command = host.start("run", allowed(shop, "pay-1"))
    answering.wait_until_reached()
    assert host.ok("show", "pay-1")["state"] == "sending"

    command.kill()
    answering.release()

    assert host("run", allowed(shop, "pay-1")).ending == UNKNOWN
    assert len(shop.writes) == 1


def test_large_records_read_back_whole_through_the_index(host, shop):
    chance = random.Random(1)
    effects = [allowed(shop, f"pay-{size}", body=chance.randbytes(size).hex()) for size in (400_000, 1_000, 150_000)]
    receipts = [host.ok("run", each)["receipt"] for each in effects]

    assert (host.dir / "index").is_dir()
    assert [host.ok("run", each)["receipt"] for each in effects] == receipts
    assert [it["id"] for it in host.ok("list", "--before", "pay-150000")["effects"]] == ["pay-400000", "pay-1000"]
    assert len(shop.writes) == len(host.audited()) == 3


def test_erased_content_is_gone_from_the_store(host, shop, database, request):
    def stored():
        query = "SELECT string_agg(encode(frame, 'hex'), '') FROM sendonce_log"
        return host.stored() + bytes.fromhex(
            request.getfixturevalue("postgres").sql(database, query) if database else ""
        )

    host.carry_out(shop.by_http("needle-4711"))
    assert b"needle-4711" in stored()

    host.ok("erase", "pay-1", "--key", host.key, "--reason", "asked for", "--yes")

    assert b"needle-4711" not in stored()
    assert host.audited() == {"pay-1": "confirmed"}


def test_a_restored_ledger_sends_nothing_that_left_after_the_backup(host, new_host, shop):
    before = host.ok("run", allowed(shop, "before"))["receipt"]
    granted, waiting = host.approved(shop.by_http(id="granted")), shop.by_http("2.00", id="waiting")
    host.rehearsed(waiting)
    with stdio(host):
        host.ok("backup", "--out", backup := host.root / "ledger.backup")
    host.approve("waiting")
    for each in granted, waiting, allowed(shop, "after"):
        host.ok("run", each)

    again = new_host("again")
    again.key = host.key
    assert again.ok("restore", backup)["unknown"] == ["granted", "waiting"]

    assert again.ok("run", allowed(shop, "before"))["receipt"] == before
    assert again("run", granted).ending == again("run", waiting).ending == UNKNOWN
    assert again("approve", "waiting", "--key", host.key, "--yes").code == FAILURE
    forgotten = again("run", allowed(shop, "after"))
    assert forgotten.ending == WAITING and "restored" in forgotten["warnings"][0]
    assert len(shop.writes) == 4
    report = again.ok("verify", again.pack(), "--trust", host.trust())
    assert [it["outcome"] for it in report["effects"]] == ["confirmed", "outcome_unknown", "outcome_unknown", None]


def test_packs_verify_across_a_change_of_the_hosts_key(host, shop):
    host.ok("run", allowed(shop, "before"))
    payment = shop.by_http()
    host.rehearsed(payment)
    statement, old_pack, old_trust, old_key = (
        host.statement(),
        host.pack(),
        host.trust(),
        (host.dir / "host.key").read_bytes(),
    )

    with stdio(host) as running:
        running("effect.show", id="before")
        host.ok("rotate-key")
        host.ok("rotate-key")
        assert running("effect.run", effect=allowed(shop, "after"))["outcome"] == "confirmed"

    assert old_key not in host.stored()
    assert host.approve_signed("pay-1", statement).code == 0 and host("run", payment).ending == CONFIRMED
    for trust in old_trust, host.trust():
        host.ok("verify", old_pack, "--trust", trust)
        host.ok("verify", host.pack(), "--trust", trust, "--extends", old_pack)
    assert "left at" in host.rehearsed(shop.by_http(id="equal"))["warnings"][0]
