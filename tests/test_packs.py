"""An auditor with a pack and a trust file can check the promises offline."""

import random
import shutil

import pytest

from support.host import BAD_INPUT
from support.messages import DROP

VERIFIED, REJECTED, INCOMPLETE = (0, "verified"), (1, "rejected"), (2, "incomplete")


def verdict(host, pack, *options):
    report = host("verify", pack, *options)
    assert report.code == 0 or report["findings"], report
    return report.code, report["verdict"]


@pytest.fixture
def paid(host, shop):
    assert host.carry_out(shop.by_http()).code == 0
    return host


def test_a_pack_verifies_with_no_ledger_browser_or_server(paid, shop, new_host):
    pack, trust = paid.pack(), paid.trust()
    shutil.rmtree(paid.dir)
    auditor = new_host("auditor")
    auditor.env["PATH"] = ""

    with shop.down():
        report = auditor.ok("verify", pack, "--trust", trust, "--require", "confirmed")

    assert report["verdict"] == "verified" and "ana" in report.out
    assert [(effect["id"], effect["outcome"]) for effect in report["effects"]] == [("pay-1", "confirmed")]
    assert not auditor.dir.exists()


def test_a_trust_file_from_the_first_day_serves_later_packs(host, shop):
    trust = host.trust()
    host.change_policy("add", "--rule", f"allow http:POST:{shop.url}/*")
    host.ok("run", shop.by_http())

    assert verdict(host, host.pack(), "--trust", trust) == VERIFIED
    assert verdict(host, host.pack("pay-1"), "--trust", trust) == VERIFIED


@pytest.mark.parametrize("ids", [[], ["pay-1"]], ids=["whole", "selective"])
def test_a_pack_with_any_change_is_rejected(paid, ids):
    whole, trust = paid.pack(*ids).read_bytes(), paid.trust()
    chance = random.Random(len(ids))
    copies = {"one more byte": whole + b"\0", "twice": whole * 2, "empty": b"", "last byte cut": whole[:-1]}
    for place in chance.sample(range(len(whole)), 60):
        flipped = bytearray(whole)
        flipped[place] ^= 1 << chance.randrange(8)
        copies[f"flipped at {place}"] = bytes(flipped)
    copies |= {f"cut at {place}": whole[:place] for place in chance.sample(range(len(whole)), 20)}

    verdicts = {name: verdict(paid, paid.file(copy, "copy.pack"), "--trust", trust) for name, copy in copies.items()}

    assert {name: found for name, found in verdicts.items() if found != REJECTED} == {}


def test_a_pack_whose_amount_was_edited_is_rejected_even_with_no_trust_file(paid):
    whole = paid.pack().read_bytes()
    assert b"120.00" in whole

    assert verdict(paid, paid.file(whole.replace(b"120.00", b"920.00"))) == REJECTED


def test_a_pack_does_not_vouch_for_itself(paid, shop, new_host):
    lookalike = new_host("lookalike")
    for suffix in "", ".pub":
        shutil.copy(f"{paid.key}{suffix}", lookalike.root)
    lookalike.init(shop).carry_out(shop.by_http())
    pack = lookalike.pack()

    assert verdict(paid, pack, "--trust", paid.trust()) == REJECTED
    assert verdict(paid, pack) == INCOMPLETE


def test_the_same_records_signed_with_a_new_key_never_verify(paid, shop, new_host):
    trust = paid.trust()
    shutil.copy(new_host("other").init(shop).dir / "host.key", paid.dir)

    packing = paid("pack", "--out", "again.pack")

    assert packing.error if packing.code else verdict(paid, "again.pack", "--trust", trust) == REJECTED


def test_a_pack_with_no_effects_never_verifies(host):
    packing = host("pack", "--out", "none.pack")

    assert packing.error if packing.code else verdict(host, "none.pack", "--trust", host.trust()) == REJECTED


def test_require_confirmed_rejects_an_honest_unknown(paid, shop):
    shop.answer_payments(DROP)
    paid.carry_out(shop.by_http(id="lost"))
    required = "--trust", paid.trust(), "--require", "confirmed"

    assert paid.audited() == {"pay-1": "confirmed", "lost": "outcome_unknown"}
    assert verdict(paid, paid.pack(), *required) == REJECTED
    assert verdict(paid, paid.pack("pay-1"), *required) == VERIFIED


def test_a_selective_pack_reveals_no_other_effect(allowing, shop):
    for name in "first", "unrelated", "third":
        allowing.ok("run", shop.by_http(f"sum-of-{name}", id=name, purpose=f"purpose-of-{name}"))

    assert allowing.audited("first", "third") == {"first": "confirmed", "third": "confirmed"}
    pack = allowing.pack("first", "third").read_bytes()
    assert b"sum-of-first" in pack and b"unrelated" not in pack


def test_packing_an_unknown_id_names_it_and_writes_nothing(paid):
    assert "pay-2" in paid("pack", "pay-1", "pay-2", "--out", "some.pack").advice
    assert not (paid.root / "some.pack").exists()


def test_wrong_files_given_to_verify_are_named(paid):
    pack, trust = paid.pack(), paid.trust()

    missing, swapped = paid("verify", "missing.pack", "--trust", trust), paid("verify", trust, "--trust", pack)

    assert missing.code == BAD_INPUT and "missing.pack" in missing.advice
    assert swapped.code == BAD_INPUT and pack.name in swapped.advice


def test_the_trust_file_and_the_pack_hold_no_private_key(paid):
    private = (paid.dir / "host.key").read_bytes().strip()

    assert private not in paid.trust().read_bytes() + paid.pack().read_bytes()


def test_out_cannot_overwrite_the_ledger(paid):
    assert paid("pack", "--out", paid.dir / "log").code != 0
    assert paid.audited() == {"pay-1": "confirmed"}
