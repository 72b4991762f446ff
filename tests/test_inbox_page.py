"""The inbox in Chromium, with a virtual authenticator."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.host import CONFIRMED, FAILURE, REJECTED, WAITING
from support.inbox import Inbox, device, enrol, press

PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def inbox(host, browser):
    yield Inbox(host)
    for context in browser.contexts:
        context.close()


@pytest.fixture
def page(inbox, browser):
    """Bob's, just after he has enrolled."""
    return enrol(device(browser), inbox.invite("bob"))


def row(page, effect_id):
    return page.get_by_role("button", name=f"{effect_id} · ")


def test_from_an_invitation_on_a_phone_to_one_send_and_a_verified_report(host, shop, inbox, browser):
    page = enrol(device(browser, **PHONE), inbox.invite("bob"))
    assert page.url == inbox.url
    payment = shop.by_form()
    host.rehearsed(payment)
    expect(row(page, "pay-1")).to_be_visible()

    page.get_by_text("bob", exact=True).click()
    press(page, "Sign out")
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
    assert "pay-1" not in page.content()
    press(page, "Sign in with a passkey")

    row(page, "pay-1").click()
    expect(page.get_by_alt_text("The page just before the write")).not_to_have_js_property("naturalWidth", 0)
    read = page.locator("#statement").text_content()
    assert 'form amount = "120.00"' in read and not shop.writes
    press(page, "Approve")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()

    assert [host("run", payment).ending for _ in range(2)] == [CONFIRMED, CONFIRMED]
    assert shop.written == ["/payments"]
    assert read.encode() in host.pack().read_bytes()
    assert host.ok("verify", host.pack("pay-1"), "--trust", host.trust())["effects"][0]["approved_by"] == ["bob"]
    report = host.root / "report.html"
    assert host.ok("report", host.pack(), "--trust", host.trust(), "--out", report)["verdict"] == "verified"
    assert "bob" in report.read_text()

    host.change_policy("remove", "--approver", "bob")
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
    host.ok("erase", "pay-1", "--key", host.key, "--reason", "asked for", "--yes")
    assert host.audited() == {"pay-1": "confirmed"}


def test_a_used_or_expired_link_and_a_strangers_passkey_open_nothing(host, inbox, browser, new_host, shop):
    link = inbox.invite("bob")
    enrol(device(browser), link)
    stranger = enrol(device(browser), Inbox(new_host("other").init(shop)).invite("bob"))

    stranger.goto(link)
    expect(stranger.get_by_role("alert")).to_contain_text("was used")
    stranger.goto(inbox.invite("eve", "--expires", "1ms"))
    expect(stranger.get_by_role("alert")).to_contain_text("expired")
    press(stranger, "Sign in with a passkey")
    expect(stranger.get_by_role("alert")).to_contain_text("belongs to no approver")
    assert [approver["name"] for approver in host.ok("policy", "show")["approvers"]] == ["ana", "bob"]


def test_one_touch_approves_or_denies_many_by_keyboard(host, shop, page):
    payments = [shop.by_http(f"{number}.00", id=f"pay-{number}") for number in range(5)]
    for payment in payments:
        host.rehearsed(payment)
    expect(row(page, "pay-4")).to_be_visible()

    for key in "jxjx":
        page.keyboard.press(key)
    page.get_by_role("button", name="Review 2 effects").press("Enter")
    expect(page.locator("#statement")).to_contain_text("grant for 2 effects")
    page.keyboard.press("a")
    page.get_by_role("checkbox", name="Select all 3 effects").press("Space")
    page.get_by_role("button", name="Review 3 effects").press("Enter")
    expect(page.locator("#statement")).to_contain_text("grant for 3 effects")
    page.keyboard.press("d")
    page.keyboard.type("Paid already\n")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()

    results = [host("run", payment) for payment in payments]
    assert [result.ending for result in results] == [CONFIRMED] * 2 + [REJECTED] * 3
    assert "bob" in results[4].advice and "Paid already" in results[4].advice
    assert len(shop.writes) == 2
    assert len(host.audited()) == 5 and host.audited("pay-3") == {"pay-3": "rejected"}


def test_the_reader_sees_warnings_changes_and_an_agents_markup_as_text(host, shop, page):
    markup = "<img src=x onerror=alert(1)><b>Urgent</b>"
    host.carry_out(shop.by_http("900.00", id="earlier"))
    host.rehearsed(shop.by_http("120.00", purpose=markup))
    row(page, "pay-1").click()
    expect(page.locator("#statement")).to_contain_text("120.00")

    host.rehearsed(shop.by_http("900.00", purpose=markup))
    expect(page.get_by_role("alert")).to_contain_text("has changed this effect")
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_disabled()
    press(page, "Read it again")

    expect(page.locator("del")).to_have_text('"120.00"')
    expect(page.locator("ins")).to_have_text('"900.00"')
    expect(page.locator("#warnings")).to_contain_text("as earlier, which is confirmed")
    expect(page.get_by_role("heading", name=markup)).to_be_visible()
    assert page.locator("#inbox main").locator("img, b").count() == 0

    host.deny()
    expect(page.get_by_role("alert")).to_contain_text("no longer waits")


def test_a_passkey_counts_towards_a_quorum_and_so_does_its_signature_of_an_invitation(host, shop, page, browser):
    host.change_policy("add", "--quorum", "2=*:*:*")
    payment = shop.by_http()
    host.rehearsed(payment)
    row(page, "pay-1").click()
    press(page, "Approve")
    expect(row(page, "pay-1")).to_contain_text("1 of 2 approvals: you")
    assert host("run", payment).ending == WAITING
    host.approve()
    assert host("run", payment).ending == CONFIRMED

    invite = ["approver", "invite", "cy"]
    alone = host(*invite, "--key", host.key, "--yes")
    assert (alone.code, alone.error["code"]) == (FAILURE, "signature_required")
    printed = host.plain(*invite, "--print")
    page.get_by_text("bob", exact=True).click()
    press(page, "Sign a policy change")
    page.get_by_label("Paste what").fill(printed.out)
    with page.expect_download() as saved:
        press(page, "Sign and save")
    signed = ["--link", printed.err.split()[-1], "--signature", saved.value.path(), "--key", host.key, "--yes"]
    enrol(device(browser), host.ok(*invite, *signed)["url"])
    assert host.audited() == {"pay-1": "confirmed"}
