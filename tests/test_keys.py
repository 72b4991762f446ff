"""Any key file either works, or the message says what it is and what to do."""

import pytest

from support.host import BAD_INPUT, CONFIRMED
from support.keys import new_key, sign
from support.marks import cases


def with_approver(blank, shop, key):
    blank.ok("init", "--origin", shop.url, "--approver", f"ben={key}.pub")
    blank.rehearsed(shop.by_http())
    return blank


@cases("kind", p256=("-t", "ecdsa"), p384=("-t", "ecdsa", "-b", "384"), rsa=("-t", "rsa", "-b", "2048"))
@pytest.mark.parametrize("signer", ["sendonce", "ssh-keygen"])
def test_the_usual_kinds_of_key_can_approve(blank, shop, kind, signer):
    key = new_key(blank.root / "ben", *kind)
    host = with_approver(blank, shop, key)

    if signer == "sendonce":
        host.ok("approve", "pay-1", "--key", key, "--yes")
    else:
        statement = host.statement()
        assert host.approve_signed("pay-1", statement, sign(statement, key)).code == 0

    assert host("commit", "pay-1").ending == CONFIRMED
    assert host.audited() == {"pay-1": "confirmed"}


@cases(
    "options, passphrase, word",
    pem=(("-t", "rsa", "-b", "2048", "-m", "PEM"), "", "pem"),
    pkcs8=(("-t", "ecdsa", "-m", "PKCS8"), "", "pem"),
    passphrase=((), "open sesame", "passphrase"),
)
def test_an_awkward_private_key_works_or_is_explained(blank, shop, options, passphrase, word):
    key = new_key(blank.root / "ben", *options, passphrase=passphrase)
    host = with_approver(blank, shop, key)

    result = host("approve", "pay-1", "--key", key, "--yes")

    assert result.code == 0 or word in result.advice.replace(str(key), "").lower()
    assert host.ok("show", "pay-1")["state"] == ("approved" if result.code == 0 else "waiting_approval")


def test_a_private_key_where_the_public_one_belongs_is_named_and_not_repeated(blank):
    result = blank("init", "--approver", f"ana={blank.key}")

    assert result.code == BAD_INPUT and "private" in result.advice.replace(str(blank.key), "").lower()
    assert blank.key.read_text().splitlines()[3] not in result.out + result.err
    assert blank("list").code != 0


def test_a_public_key_where_the_private_one_belongs_is_named(host, shop):
    host.rehearsed(shop.by_http())
    host.key.unlink()

    result = host("approve", "pay-1", "--key", f"{host.key}.pub", "--yes")

    assert result.code == BAD_INPUT and "public" in result.advice.replace(str(host.key), "").lower()


@cases("content", empty=b"", text=b"hello\n", binary=bytes(range(256)), cut_short=b"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5\n")
def test_a_file_that_is_no_key_is_refused_by_name(blank, content):
    result = blank("init", "--approver", f"ana={blank.file(content, 'odd.pub')}")

    assert result.code == BAD_INPUT and "odd.pub" in result.advice


def test_the_hosts_own_key_is_readable_by_its_owner_alone(host):
    assert (host.dir / "host.key").stat().st_mode & 0o077 == 0


@cases("passphrase", plain="", locked="open sesame")
def test_a_key_that_is_no_approvers_is_refused_before_any_statement_is_shown(host, shop, passphrase):
    host.rehearsed(shop.by_http())
    key = new_key(host.root / "stranger", passphrase=passphrase)

    for command in ["approve", "pay-1"], ["deny", "pay-1", "--reason", "no"]:
        result = host(*command, "--key", key)
        assert (result.error["code"], result.err) == ("not_an_approver", "")
