"""Auditors who do not live in a terminal: the report, the verifier page, and vectors for other verifiers."""

import csv
import json
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from support.host import BAD_INPUT, REPOSITORY
from support.keys import sign
from support.messages import DROP

V1 = REPOSITORY / "fixtures/v1"
VECTORS = json.loads((V1 / "vectors/expected.json").read_text())
VERIFIER = REPOSITORY / "target/verifier.html"
HOSTILE = '=1+1;@x </script><img src=x onerror="document.title=1">'


@pytest.fixture
def page():
    """A page with no network, which must raise no error."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


def report(host, name, pack=None):
    result = host("report", pack or host.pack(), "--trust", host.trust(), "--out", host.root / name)
    return result, host.root / name


def test_the_report_puts_exceptions_first_and_text_stays_text(host, shop, page):
    host.carry_out(shop.by_form(id="paid", purpose=HOSTILE))
    shop.answer_payments(DROP)
    host.carry_out(shop.by_http(id="lost"))

    result, path = report(host, "report.html")

    page.goto(path.as_uri())
    assert (result.code, page.title()) == (0, "sendonce report: verified")
    expect(page.locator("summary b")).to_have_text(["lost", "paid"])
    page.get_by_text(HOSTILE, exact=True).click()
    expect(page.get_by_text('form amount = "120.00"')).to_be_visible()
    page.wait_for_function("() => document.images.length == 1 && document.images[0].naturalWidth > 0")
    page.get_by_label("Search").fill('onerror="document')
    expect(page.locator("summary b")).to_have_text(["paid"])


def test_filters_reach_effects_beyond_the_first_page(allowing, shop, page):
    rows = allowing.file("n\n" + "".join(f"{n}\n" for n in range(230)), "rows.csv")
    allowing.ok("run", shop.by_http(id="row-${n}", purpose="<!--<script>"), "--each", rows, "--jobs", "8")

    page.goto(report(allowing, "report.html")[1].as_uri())

    expect(page.get_by_role("status")).to_have_text("200 of 230 shown")
    page.get_by_label("Search").fill("row-229")
    expect(page.locator("summary b")).to_have_text(["row-229"])


def test_the_table_has_no_cell_that_a_spreadsheet_would_run(allowing, shop):
    allowing.ok("run", shop.by_http(purpose=HOSTILE))

    (row,) = csv.DictReader(report(allowing, "report.csv")[1].open())

    assert (row["id"], row["outcome"], row["authority"]) == ("pay-1", "confirmed", "allowed by policy")
    assert row["purpose"].startswith("'=1+1;'@x")
    assert report(allowing, "report.pdf")[0].code == BAD_INPUT


def test_the_report_of_an_altered_pack_shows_none_of_its_effects(allowing, shop):
    allowing.ok("run", shop.by_http())
    altered = allowing.file(allowing.pack().read_bytes()[:-1], "altered.pack")

    result, path = report(allowing, "report.html", altered)

    assert (result.code, result["verdict"]) == (1, "rejected") and "pay-1" not in path.read_text()


def test_the_command_and_the_verifier_page_give_each_vector_its_verdict(blank, page):
    assert VERIFIER.exists(), "run `make verifier`"
    page.goto(VERIFIER.as_uri())
    verdict = page.get_by_role("heading", level=1)
    page.get_by_label("Pack").set_input_files(V1 / "whole.pack")
    expect(verdict).to_have_text("incomplete")
    page.get_by_label("Trust file").set_input_files(V1 / "host.trust")
    expect(verdict).to_have_text("verified")

    page.get_by_label("Trust file").set_input_files(V1 / "vectors/host.trust")
    for name, expected in VECTORS.items():
        answer = blank("verify", V1 / "vectors" / name, "--trust", V1 / "vectors/host.trust")
        assert [answer["verdict"], *(finding["code"] for finding in answer["findings"])] == expected, name
        page.get_by_label("Pack").set_input_files(V1 / "vectors" / name)
        for finding in answer["findings"]:
            expect(page.get_by_role("status")).to_contain_text(finding["message"])
        expect(verdict).to_have_text(answer["verdict"])


def test_ssh_keygen_verifies_a_grant_taken_from_a_pack(host, shop):
    host.carry_out(shop.by_http())
    pack = host.pack().read_bytes()

    def between(start, end, more=0):
        at = pack.index(start)
        return pack[at : pack.index(end, at) + len(end) + more]

    text, signature = (
        between(b"sendonce grant, ", b"Nonce: ", 33),
        between(b"-----BEGIN SSH", b"END SSH SIGNATURE-----\n"),
    )
    signers = host.file(f"ana {json.loads(host.trust().read_text())['approvers'][0]['key']}\n", "signers")

    def verifies(text, signature):
        check = ["ssh-keygen", "-Y", "verify", "-f", signers, "-I", "ana", "-n", "sendonce-grant", "-s"]
        return subprocess.run([*check, host.file(signature, "grant.sig")], input=text).returncode == 0

    assert verifies(text, signature)
    assert not verifies(text.replace(b"120.00", b"920.00"), signature)
    assert not verifies(text, sign(text.decode(), host.key, "sendonce-deny"))


def test_a_new_trust_file_stops_a_copy_that_goes_on_with_the_retired_key(allowing, new_host, shop):
    allowing.ok("run", shop.by_http(id="before"))
    shutil.copytree(allowing.dir, (copy := new_host("copy")).dir)
    allowing.ok("rotate-key")
    trust = allowing.trust()
    copy.ok("verify", copy.pack(), "--trust", trust)

    copy.ok("run", shop.by_http("2.00", id="after"))

    assert [it["code"] for it in copy("verify", copy.pack(), "--trust", trust)["findings"]] == ["key_retired"]


def test_the_report_of_a_restored_ledger_says_from_when_and_what_may_have_been_sent(host, new_host, shop):
    host.rehearsed(shop.by_http())
    host.ok("backup", "--out", backup := host.root / "ledger.backup")
    (again := new_host("again")).ok("restore", backup)

    [restored] = again.ok("verify", again.pack(), "--trust", again.trust())["restored"]
    markup = report(again, "report.html")[1].read_text()

    assert f"from a backup of {restored['backup']}" in markup.partition("</header>")[0]
    assert "may have been sent since a backup" in markup and "never sent" not in markup
