"""Content can be destroyed or withheld, and the proofs say exactly what is then no longer checked."""

import shutil

import pytest

from support.host import BAD_INPUT, CONFIRMED, FAILURE
from support.messages import html

PRIVATE = "Wilhelmina-Q"


def erase(host, effect_id="pay-1", under=()):
    return host("erase", effect_id, "--key", host.key, "--reason", "asked by the customer", "--yes", under=under)


def verify(host, pack, *options):
    return host("verify", pack, "--trust", host.trust(), *options)


def on(day):
    return ["faketime", "-m", "-f", f"@{day} 12:00:00"]


@pytest.mark.parametrize("way", ["by_http", "by_form"])
def test_erased_content_is_in_no_file_and_the_pack_still_verifies(host, shop, way):
    shop.answer_payments(html(f'<p role="status">Paid {PRIVATE}</p>'))
    payment = getattr(shop, way)(PRIVATE, purpose=f"Refund {PRIVATE}")
    receipt = host.carry_out(payment)["receipt"]
    shop.answer_payments(html("Paid"))
    host.carry_out(shop.by_http("7.00", id="kept"))
    assert PRIVATE.encode() in host.stored()

    erased = erase(host)

    assert (erased.ending, erased["receipt"], erased["erased"]) == (CONFIRMED, receipt, True)
    assert "does not reach" in erased.err and "checkpoints" in erased.err
    pack = host.pack()
    assert all(gone not in host.stored() + pack.read_bytes() for gone in (PRIVATE.encode(), b"\x89PNG"))
    report = verify(host, pack, "--require", "confirmed")
    assert report.code == 0 and any("pay-1" in lost for lost in report["not_checked"])
    assert "7.00" in host.ok("show", "kept").out
    assert host("run", payment).error["code"] == "erased" and len(shop.writes) == 2
    host.ok("fsck")
    host.ok("list")


def test_an_effect_erased_while_approved_is_never_sent(host, shop):
    host.approved(shop.by_http())
    erase(host)
    assert host("commit", "pay-1").error["code"] == "erased" and shop.writes == []
    assert host.audited() == {"pay-1": "not_sent"}


def test_erasing_one_of_a_batch_takes_its_row_from_the_signed_text(host, shop):
    for name, amount in (("pay-1", PRIVATE), ("pay-2", "7.00")):
        host.rehearsed(shop.by_http(amount, id=name))
    host.ok("approve", "pay-1", "pay-2", "--key", host.key, "--yes")
    host.ok("commit", "pay-2")

    erase(host)

    assert PRIVATE.encode() not in host.stored()
    report = verify(host, host.pack())
    assert report.code == 0 and any("pay-2" in lost for lost in report["not_checked"])


def test_the_next_command_finishes_an_erasure_that_was_cut_short(host, shop):
    host.rehearsed(shop.by_http(PRIVATE))
    # The first sync is the erasure's record; the zeros come after the second.
    kill = ["strace", "-f", "-o", "/dev/null", "-e", "inject=fdatasync:signal=KILL:when=2"]
    assert erase(host, under=kill).code != 0 and PRIVATE.encode() in host.stored()

    assert host.ok("show", "pay-1")["erased"]
    assert PRIVATE.encode() not in host.stored()


def test_content_zeroed_without_a_signature_is_damage(host, shop):
    host.carry_out(shop.by_http(PRIVATE))
    log = host.dir / "log"
    log.write_bytes(log.read_bytes().replace(PRIVATE.encode(), bytes(len(PRIVATE))))

    assert host("pack", "--out", "all.pack").error["code"] == "ledger_damaged"


def test_a_pack_without_content_holds_none_and_is_incomplete(host, shop):
    host.carry_out(shop.by_http(PRIVATE))

    pack = host.pack("--no-content")

    assert PRIVATE.encode() not in pack.read_bytes()
    report = verify(host, pack)
    assert (report.code, report["effects"][0]["outcome"]) == (2, "confirmed")


def test_a_period_pack_has_every_effect_of_the_period_and_no_other_content(allowing, shop):
    days = {"february": "2031-02-28", "first": "2031-03-01", "last": "2031-03-31", "april": "2031-04-01"}
    for name, day in days.items():
        assert allowing("run", shop.by_http(f"paid-{day}", id=name), under=on(day)).ending == CONFIRMED

    pack = allowing.pack("--from", "2031-03-01", "--to", "2031-03-31")

    report = verify(allowing, pack)
    assert (report.code, [effect["id"] for effect in report["effects"]]) == (0, ["first", "last"])
    assert [name for name, day in days.items() if f"paid-{day}".encode() in pack.read_bytes()] == ["first", "last"]
    assert any("had not ended" in caveat for caveat in report["not_checked"])
    assert allowing("pack", "--from", "31/03/2031", "--out", "x.pack").code == BAD_INPUT


def test_a_rewritten_history_does_not_extend_an_earlier_pack(allowing, shop):
    allowing.ok("run", shop.by_http(id="first"))
    shutil.copytree(allowing.dir, allowing.root / "before")
    allowing.ok("run", shop.by_http(id="awkward"))
    earlier = allowing.pack()
    allowing.ok("run", shop.by_http(id="later"))
    assert verify(allowing, allowing.pack(), "--extends", earlier).code == 0

    shutil.rmtree(allowing.dir)
    shutil.copytree(allowing.root / "before", allowing.dir)
    shorter = allowing.pack()
    allowing.ok("run", shop.by_http(id="innocent"))

    for rewritten in (shorter, allowing.pack()):
        assert verify(allowing, rewritten).code == 0
        caught = verify(allowing, rewritten, "--extends", earlier)
        assert (caught.code, caught["findings"][0]["code"]) == (FAILURE, "history_rewritten")
