"""The inbox's server: what it takes from a passkey, whom it answers, and whom it tells."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from support.host import BAD_INPUT, CONFIRMED, WAITING
from support.inbox import PRESENT, VERIFIED, Inbox, Passkey, refusal
from support.messages import html
from support.waiting import eventually

GRANT = "sendonce-grant"


@pytest.fixture
def inbox(host):
    return Inbox(host)


def enrolled(inbox, *options, algorithm="ES256"):
    passkey = Passkey(inbox, algorithm)
    return passkey, passkey.enrol(inbox.invite("bob", *options))["token"]


def review(inbox, token, effect_id="pay-1"):
    return inbox.call("review", {"ids": [effect_id], "expires_ms": 3_600_000}, token)


def approve(inbox, token, statement, assertion):
    return inbox.call("approve", {"ids": ["pay-1"], "statement": statement, "assertion": assertion}, token)


@pytest.mark.parametrize("algorithm", ["ES256", "EdDSA", "RS256"])
def test_only_a_verified_users_assertion_of_this_statement_on_this_site_grants(host, shop, inbox, algorithm):
    passkey, token = enrolled(inbox, algorithm=algorithm)
    host.rehearsed(shop.by_http())
    text = review(inbox, token)["statement"]
    good = passkey.sign(GRANT, text)
    unfit = {
        "another text": passkey.sign(GRANT, text + " "),
        "another purpose": passkey.sign("sendonce-sign-in", text),
        "a registration": passkey.sign(GRANT, text, type="webauthn.create"),
        "another origin": passkey.sign(GRANT, text, origin="http://localhost:1"),
        "in a frame": passkey.sign(GRANT, text, crossOrigin=True),
        "another party": passkey.sign(GRANT, text, site="other.localhost"),
        "unverified": passkey.sign(GRANT, text, flags=PRESENT),
        "absent": passkey.sign(GRANT, text, flags=VERIFIED),
        "another key": good | {"signature": Passkey(inbox, algorithm).sign(GRANT, text)["signature"]},
        "cut short": good | {"authenticator_data": "AAAA"},
    }
    refusals = {why: refusal(approve(inbox, token, text, assertion)) for why, assertion in unfit.items()}
    assert refusals == dict.fromkeys(unfit, "signature_invalid")
    assert host("run", shop.by_http()).ending == WAITING

    assert approve(inbox, token, text, good) is None
    assert host("run", shop.by_http()).ending == CONFIRMED
    assert host.audited() == {"pay-1": "confirmed"}


def test_an_invitation_enrols_one_passkey_and_only_with_its_links_secret(host, inbox):
    replaced, link = inbox.invite(), inbox.invite()
    assert link.split(".")[-2].encode() not in host.stored()
    assert refusal(Passkey(inbox).enrol(replaced)) == "not_invited"
    assert refusal(Passkey(inbox).enrol(link, Ed25519PrivateKey.generate())) == "signature_invalid"
    assert refusal(Passkey(inbox).enrol(inbox.invite("eve", "--expires", "1ms"))) == "invitation_expired"
    withdrawn = inbox.invite("cy")
    host.change_policy("remove", "--approver", "cy")
    assert refusal(Passkey(inbox).enrol(withdrawn)) == "not_invited"
    assert host("approver", "invite", "cy").code == BAD_INPUT

    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: Passkey(inbox).enrol(link), range(4)))
    assert sum("token" in answer for answer in answers) == 1
    assert [approver["name"] for approver in host.ok("policy", "show")["approvers"]] == ["ana", "bob"]
    host.ok("fsck")


def test_revoking_a_passkey_ends_its_session_and_its_unused_grant_and_leaves_the_ssh_key(host, shop, inbox):
    passkey = Passkey(inbox)
    token = passkey.enrol(inbox.invite("ana"))["token"]
    host.rehearsed(shop.by_http())
    text = review(inbox, token)["statement"]
    approve(inbox, token, text, passkey.sign(GRANT, text))

    left = host.ok("approver", "revoke", "ana", "--key", host.key, "--yes")["approvers"]
    assert [approver["key"].split()[0] for approver in left] == ["ssh-ed25519"]
    assert refusal(inbox.listed(token)) == "signed_out"
    assert host("run", shop.by_http()).error["code"] == "grant_revoked"
    assert not shop.writes


def test_nothing_is_given_without_a_session_or_to_another_site(host, shop, inbox):
    passkey, token = enrolled(inbox)
    host.rehearsed(shop.by_http())
    for name in ["list", "review", "approve", "denials", "deny"]:
        assert [refusal(inbox.call(name, {}, given)) for given in ["", "guess"]] == ["signed_out"] * 2
    assert refusal(inbox.call("list", {}, token, Origin=shop.url)) == "wrong_origin"
    assert refusal(inbox.call("list", {}, token, Host="other.localhost")) == "wrong_host"
    assert refusal(inbox.call("sign-in", "x" * 17_000)) == "too_large"
    assert refusal(inbox.call("review", "nonsense", token)) == "bad_request"
    assert "frame-ancestors 'none'" in inbox.request("GET", "/").headers["Content-Security-Policy"]

    def answer(challenge):
        return {"challenge": challenge, "assertion": passkey.sign("sendonce-sign-in", challenge)}

    challenge = inbox.call("challenge")
    assert refusal(inbox.call("sign-in", answer(f"9{challenge}"))) == "sign_in_expired"
    second = inbox.call("sign-in", answer(challenge))["token"]
    assert refusal(inbox.call("sign-in", answer(challenge))) == "sign_in_expired"
    inbox.call("sign-out", None, token)
    assert (refusal(inbox.listed(token)), inbox.listed(second)["total"]) == ("signed_out", 1)


def test_an_approver_with_limits_sees_only_what_is_within_them(host, shop, inbox):
    _, token = enrolled(inbox, "--limit", f"http:POST:{shop.url}/refunds")
    refund = shop.by_http(id="refund-1")
    refund["steps"][0]["url"] = f"{shop.url}/refunds"
    host.rehearsed(shop.by_http())
    host.rehearsed(refund)
    assert [row["id"] for row in inbox.listed(token)["rows"]] == ["refund-1"]
    assert refusal(review(inbox, token)) == "not_waiting"


def test_a_new_inbox_lists_what_waited_before_it_in_pages_and_by_search(host, shop):
    rows = host.file("n\n" + "\n".join(map(str, range(150))), "rows.csv")
    assert host("run", shop.by_http("${n}.50", id="pay-${n}"), "--each", rows).code == 3
    host.approve("pay-0")
    host.deny("pay-1")
    inbox = Inbox(host)
    _, token = enrolled(inbox)
    listed = inbox.listed(token)
    assert (listed["total"], len(listed["rows"])) == (148, 100)
    assert [row["id"] for row in inbox.listed(token, search="INVOICE 149.50")["rows"]] == ["pay-149"]


@pytest.mark.parametrize("url", ["http://inbox.localhost/path", "http://127.0.0.1:8787", "http://inbox.test"])
def test_an_address_where_passkeys_cannot_work_is_refused(host, url):
    assert host("inbox", "--listen", "127.0.0.1:0", "--url", url).code == BAD_INPUT


def test_a_webhook_is_told_until_it_listens_and_learns_no_content(host, shop, partner):
    answers = iter([html("busy", 503)])
    partner.routes["POST /hook"] = lambda _: next(answers, html("ok"))
    inbox = Inbox(host, "--webhook", f"{partner.url}/hook", "--notify-every", "1s")
    host.rehearsed(shop.by_http())
    eventually(lambda: len(partner.writes) == 2, "a second try")
    host.rehearsed(shop.by_http("5.00", id="pay-2"))
    eventually(lambda: len(partner.writes) == 3, "a notice of the second effect")
    text = f"Waiting for approval: 2 effects. {inbox.url}"
    assert json.loads(partner.writes[2].body) == {"text": text, "url": inbox.url, "waiting": 2, "new": 1}


def test_a_command_gets_an_agents_words_only_as_data_and_no_secret(blank, shop):
    host = blank.init(shop, secrets={"SHOP_PASSWORD": "correct-horse"})
    purpose = "$(touch ran); `touch ran`"
    Inbox(host, "--notify", "env > env; cat > part; mv part notice", "--notify-content")
    host.rehearsed(shop.by_http(purpose=purpose))
    eventually((host.root / "notice").exists, "the command")
    assert json.loads((host.root / "notice").read_text())["effects"] == [{"id": "pay-1", "purpose": purpose}]
    assert "correct-horse" not in (host.root / "env").read_text()
    assert not (host.root / "ran").exists()


def test_equal_requests_in_one_review_are_pointed_out(host, shop, inbox):
    _, token = enrolled(inbox)
    ids = [host.rehearsed(shop.by_http(id=name))["id"] for name in ("pay-1", "pay-2")]

    [warning] = inbox.call("review", {"ids": ids, "expires_ms": 60_000}, token)["warnings"]

    assert warning.startswith("pay-2: ") and "equals that of pay-1" in warning


def test_a_sign_in_challenge_outlasts_the_longest_recommended_ceremony(inbox):
    asked = time.time()
    assert int(inbox.call("challenge").split()[0]) / 1000 >= asked + 599
