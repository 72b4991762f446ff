"""`stage` rules and `vary: auto`."""

import pytest

from support.applications import Wizard, example
from support.host import CONFIRMED, NOT_SENT
from support.messages import html


@pytest.fixture
def shop():
    with Wizard() as wizard:
        yield wizard


@pytest.fixture
def host(blank, shop):
    return blank.init(shop, rules=[f"stage http:POST:{shop.url}/transfer/{page}" for page in ("payee", "amount")])


def test_the_approver_reads_every_page_and_only_the_last_waits(host, shop):
    wizard = example("wizard", shop)
    host.rehearsed(*wizard)
    statement = host.statement("transfer-31")
    assert shop.transfers == []
    both_states = [request.form["view_state"] for request in shop.writes]
    assert len(both_states) == 4
    assert [it for it in ("Acme Homes", "950.00", "January", *both_states) if it not in statement] == []

    host.approve("transfer-31")
    assert [host("run", *wizard).ending for _ in range(2)] == [CONFIRMED, CONFIRMED]
    assert shop.transfers == [{"payee": "Acme Homes", "amount": "950.00", "reference": "January"}]
    assert host.audited() == {"transfer-31": "confirmed"}


def test_a_page_that_changed_since_the_signature_is_not_even_staged(host, shop):
    wizard = example("wizard", shop)
    host.approved(*wizard)
    shop.values["tariff"], rehearsed = "express", shop.written

    result = host("run", *wizard)
    assert (result.ending, result.error["code"], shop.written) == (NOT_SENT, "request_changed", rehearsed)
    assert "tariff" in result.error["message"]


def test_a_page_without_its_rule_names_the_rule(blank, shop):
    result = blank.init(shop)("run", *example("wizard", shop))
    assert (result.ending, result["has_screenshot"], shop.writes) == (NOT_SENT, True, [])
    assert "step 4" in result.error["message"]
    assert f"http:POST:{shop.url}/transfer/payee" in result.error["hint"] and "stage" in result.error["hint"]


def test_what_was_typed_never_varies(host, shop):
    form = '<form method=post action="/payments"><label>Amount <input name=amount></label><button>Pay</button></form>'
    stamp = "<script>onformdata = (e) => e.formData.set('amount', `${e.formData.get('amount')}|${Date.now()}`)</script>"
    shop.routes["GET /stamped"] = html(form + stamp)
    result = host("run", shop.on_page("stamped", vary="auto"))
    assert (result.ending, result.error["code"], shop.writes) == (NOT_SENT, "cannot_vary", [])
