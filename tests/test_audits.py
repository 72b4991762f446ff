"""An audit says what a repository's pages did, sends nothing unapproved, and can be compared offline."""

import base64
import re
import subprocess
from xml.etree import ElementTree

import pytest

from support import rpc, sdk
from support.host import BAD_INPUT, FAILURE
from support.manual import example, type_in
from support.marks import cases
from support.messages import DROP, data, html
from support.shop import Shop
from support.steps import PAID, briefly, click, holds, http, named, status, visit
from support.surfaces import Surface

PASSED, FAILED, INCOMPLETE = (0, "passed"), (1, "failed"), (2, "incomplete")
READY = {"appears": status("Ready")}


def contract(*scenarios, **more):
    return {"name": "shop", "scenarios": list(scenarios), **more}


def home(shop, body="", **more):
    shop.routes["GET /"] = html(f"<p role=status>Ready</p>{body}")
    return {"name": "home", "steps": [visit(shop.url)], "expect": holds(READY), **more}


def payment(shop):
    return {
        "name": "pay",
        "writes": True,
        "steps": shop.by_http()["steps"],
        "expect": holds({"response": {"status": 200}}),
    }


def audit(host, *args):
    result = host("audit", *args)
    return (result.code, result.json.get("verdict")), result.json


def junit(path):
    [suite] = ElementTree.parse(path).getroot()
    return {case.get("name"): [(fault.tag, fault.text) for fault in case] for case in suite}


def test_the_manual_works(allowing, shop):
    allowing.file(example("audits.md", "yaml"), "audit.yaml")
    printed = type_in(allowing, example("audits.md", "sh").replace("$SITE", shop.url))
    assert printed[-1].out.startswith("passed: 4 of 4 cases passed")
    assert len(shop.writes) == 4
    report = allowing.ok("verify", "current.pack", "--trust", "host.trust", "--require", "confirmed")
    assert len(report["effects"]) == 2


def test_each_environment_reaches_the_page(host, shop):
    says = "`${innerWidth} ${navigator.language} ${matchMedia('(prefers-color-scheme: dark)').matches}`"
    scenario = home(shop, f"<h1></h1><script>document.querySelector('h1').textContent = {says}</script>")
    scenario["expect"] = briefly({"appears": named("heading", "390 de-CH true")})
    phone = {"name": "phone", "width": 390, "locale": "de-CH", "color_scheme": "dark"}
    both = contract(scenario, environments=[phone, {"name": "desktop"}])
    ending, report = audit(host, both)
    assert (ending, [case["status"] for case in report["cases"]]) == (FAILED, ["passed", "failed"])
    assert audit(host, both, "--env", "phone")[0] == PASSED


def test_a_write_waits_for_its_approver_and_is_sent_once_for_each_approval(host, shop):
    ending, report = audit(host, contract(payment(shop)), "--junit", "out.xml")
    assert (ending, shop.writes, junit(host.root / "out.xml")["pay"][0][0]) == (INCOMPLETE, [], "error")
    host.approve(report["cases"][0]["effect"])
    assert audit(host, contract(payment(shop)))[0] == PASSED
    assert audit(host, contract(payment(shop)))[0] == INCOMPLETE
    assert len(shop.writes) == 1


def test_a_write_with_an_unknown_outcome_is_not_sent_by_the_next_audit(allowing, shop):
    shop.answer_payments(DROP)
    assert [audit(allowing, contract(payment(shop)))[0] for _ in range(2)] == [INCOMPLETE] * 2
    assert len(shop.writes) == 1


def test_a_scenario_that_only_reads_cannot_pass_on_a_stopped_write(allowing, shop):
    hasty = "fetch('/payments', {method: 'POST'}); document.querySelector('p').textContent = 'Paid'"
    scenario = home(shop, f'<button onclick="{hasty}">Pay</button>', expect=holds(PAID))
    scenario["steps"].append(click("Pay"))
    ending, report = audit(allowing, contract(scenario))
    assert (ending, report["cases"][0]["error"]["code"], shop.writes) == (INCOMPLETE, "write_stopped", [])


def test_the_repository_and_receipts_are_pinned(host, shop):
    shop.routes["GET /health"] = data({"up": True})
    health = {
        "name": "up",
        "steps": [http("GET", f"{shop.url}/health")],
        "expect": holds({"response": {"json": {"/up": True}}}),
    }
    path = host.file(contract(health), "repository/audit.json")

    def git(*args):
        argv = ["git", "-C", path.parent, "-c", "user.name=a", "-c", "user.email=a@example.com", *args]
        return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()

    git("init"), git("add", "."), git("commit", "-m", "Start")
    with rpc.stdio(host) as call:
        page = Surface(call, f"{shop.url}/form.html")
        page.act({"action": "hover", "target": named("button", "Pay")})
    ending, clean = audit(host, path, "--surface", page.id)
    assert (ending, clean["project"]["commit"], clean["project"]["diff"]) == (PASSED, git("rev-parse", "HEAD"), None)
    assert len(clean["receipts"][page.id]) == 1 and b"hover" in (host.root / "audit.pack").read_bytes()
    path.write_text(path.read_text() + "\n")
    assert audit(host, path)[1]["project"]["diff"]
    assert host("audit", path, "--surface", "none").code == BAD_INPUT


@cases(
    "change",
    no_expect={"expect": None},
    an_id={"id": "x"},
    a_typo={"writez": True},
    an_answer_with_no_write={"expect": holds({"response": {"status": 200}})},
    a_key_for_effects={"vary": ["x"]},
    the_same_name={"name": "pay"},
)
def test_a_bad_contract_is_refused_before_anything_runs(allowing, shop, change):
    result = allowing("audit", contract(payment(shop), home(shop, **change)))
    assert (result.code, bool(result.error), shop.requests) == (BAD_INPUT, True, [])


def test_a_missing_browser_is_not_a_pass(host, shop):
    host.use_as_chromium("exit 1")
    assert audit(host, contract(home(shop)))[0] == INCOMPLETE


HOSTILE = "</failure>]]><script>alert(1)</script>&\x1b[31m"


@pytest.fixture
def packs(host, shop, new_host):
    """Arguments that compare two audits, from two hosts and ports, of pages with these bodies."""

    def make(before, after):
        assert audit(host, contract(home(shop, before)), "--out", "was.pack")[0] == PASSED
        with Shop() as other:
            later = new_host("later").init(other)
            assert audit(later, contract(home(other, after)), "--out", "now.pack")[0] == PASSED
        trust = "--trust", host.trust(), "--trust", later.trust()
        return "compare", host.root / "was.pack", later.root / "now.pack", *trust

    return make


def test_a_comparison_says_what_changed_and_keeps_page_text_as_text(packs, new_host):
    escaped = HOSTILE.replace("&", "&amp;").replace("<", "&lt;")
    compare, auditor = packs("<button>Pay</button>", f"<button>{escaped}</button>"), new_host("auditor")
    auditor.use_as_chromium("exit 1")
    ending, report = audit(auditor, *compare, "--out", "changes.html", "--junit", "changes.xml")
    gone, come, picture = report["cases"][0]["changes"]
    assert (ending, gone, picture) == (FAILED, 'step 1: - button "Pay"', "the picture differs")
    [(kind, text)] = junit(auditor.root / "changes.xml")["home"]
    assert kind == "failure" and come in text and "<script>alert(1)" in come
    page = (auditor.root / "changes.html").read_text()
    assert "<script" not in page and "alert(1)" in page
    assert [base64.b64decode(it)[:4] for it in set(re.findall(r'base64,([^"]+)', page))] == [b"\x89PNG"] * 2
    assert "\x1b" not in auditor.plain("audit", *compare).out
    assert audit(auditor, *compare, "--ignore", "button *")[0] == PASSED


def test_a_comparison_trusts_only_whole_packs_from_the_named_hosts(packs, host):
    compare = packs("", "<style>p { color: red }</style>")
    assert audit(host, *compare)[0] == PASSED
    assert audit(host, *compare, "--pixels")[0] == FAILED
    assert audit(host, *compare[:3])[0] == INCOMPLETE
    assert host("audit", *compare[:5]).error["code"] == "pack_rejected"
    compare[2].write_bytes(compare[2].read_bytes().replace(b"Ready", b"Rusty"))
    refused = host("audit", *compare)
    assert (refused.code, refused.error["code"]) == (FAILURE, "pack_rejected")


def test_an_agent_finds_a_changed_request_behind_an_unchanged_page(allowing, shop):
    form = {"name": "pay", "writes": True, "steps": shop.by_form()["steps"], "expect": holds(PAID)}
    with sdk.start(allowing) as agent:
        reference = agent.audit.run(contract=contract(form, home(shop)))
        shop.values["payee"] = "someone-else"
        current = agent.audit.run(contract=contract(form))
        changed = agent.audit.compare(reference=reference["id"], current=current["id"])
    assert (reference["verdict"], current["verdict"], changed["verdict"]) == ("passed", "passed", "failed")
    assert [case["changes"] for case in changed["cases"]] == [
        ['in the request, form payee was "acme" and is "someone-else"'],
        ["it is only in the reference"],
    ]
