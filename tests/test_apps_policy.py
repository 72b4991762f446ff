"""How policy speaks of apps: rules, quorums, limits and standing grants, and whose name an app may take."""

import pytest

from support.host import BAD_INPUT, CONFIRMED, REJECTED, WAITING
from support.keys import new_key
from support.resident import add, call, copy, edit, signed

SCOPES = pytest.mark.parametrize("scope", ["counter", "counter/*", "counter/heard"])


def test_a_rule_for_an_export_goes_before_the_rule_for_its_app(blank):
    host = blank.init(rules=["allow app:invoke:counter"])
    add(host, "counter")
    host.change_policy("add", "--rule=deny app:invoke:counter/read")
    assert call(host, "counter", "read", path="berth.yml").ending == REJECTED
    assert call(host, "counter", "heard").ending == CONFIRMED


@SCOPES
def test_a_quorum_and_a_limit_name_an_app_or_its_exports(host, scope):
    add(host, "counter")
    bo, cy = (new_key(host.root / name) for name in ("bo", "cy"))
    others = [f"--approver=bo={bo}.pub", f"--approver=cy={cy}.pub", f"--limit=bo=app:invoke:{scope}"]
    host.change_policy("add", *others, f"--quorum=2=app:invoke:{scope}")
    heard, read = call(host, "counter", "heard")["id"], call(host, "counter", "read")["id"]
    host.approve(heard)
    assert call(host, "counter", "heard").ending == WAITING
    host.ok("approve", heard, "--key", bo, "--yes")
    assert call(host, "counter", "heard").ending == CONFIRMED
    assert (host("approve", read, "--key", bo, "--yes").code == 0) == (scope != "counter/heard")
    assert host.audited()[heard] == "confirmed"


@SCOPES
def test_a_standing_grant_names_an_app_or_its_exports(host, scope):
    add(host, "counter")
    host.change_policy("add", "--standing", f"one=app:invoke:{scope} until=2999-01-01 count=1")
    assert [call(host, "counter", "heard").ending for _ in range(2)] == [CONFIRMED, WAITING]
    assert "confirmed" in host.audited().values()


def test_a_waiting_call_is_put_to_the_approver_for_the_current_version(host):
    folder = add(host, "counter")
    call(host, "counter", "heard")
    edit(folder / "berth.yml", "1.0.0", "1.0.1")
    digest = host.ok("app", "add", folder)["digest"]
    assert digest in host.statement(call(host, "counter", "heard")["id"])


@pytest.mark.parametrize(
    "more, trust",
    [
        ("capabilities: ['process:spawn:*']\n", "--rule=deny app:invoke:other"),
        ("", "--rule=allow app:invoke:counter"),
        ("", "--rule=read app:invoke:counter/heard"),
        ("", "--standing=some=app:invoke:counter until=2999-01-01 count=1"),
    ],
)
def test_taking_a_name_that_was_signed_for_or_is_trusted_takes_a_signature(host, more, trust):
    add(host, "counter", more)
    host.change_policy("add", trust)
    other = copy(host, "counter")
    edit(other / "berth.yml", "1.0.0", "2.0.0")
    refused = host("app", "add", other)
    assert refused.code == BAD_INPUT and "takes the place of" in refused.err
    host.ok("app", "remove", "counter")
    assert host("app", "add", other).code == BAD_INPUT and host.ok("app", "list")["apps"] == []
    assert host.ok("app", "add", other, *signed(host))["version"] == "2.0.0"
    host.ok("verify", host.pack(), "--trust", host.trust())
