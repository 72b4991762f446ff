"""Each browser step does what a person would, to exactly the element that its target names."""

import hashlib
import random

import pytest

from support.host import CONFIRMED, NOT_SENT, REJECTED
from support.marks import both_schemes, cases
from support.steps import PAID, click, effect, fill, holds, named, step, visit


@pytest.fixture
def submit(allowing, shop):
    """Does some steps on the page of controls, and returns the form that the server then receives."""

    def submit(*steps):
        payment = effect(visit(f"{shop.url}/controls.html"), *steps, expect=holds(PAID))
        assert allowing("run", payment).ending == CONFIRMED
        (write,) = shop.writes
        assert "synthetic" not in write.form
        return write.form

    return submit


def test_fields_are_filled_selected_and_checked(submit):
    form = submit(
        fill("Amount", "Zoë 😀 <b>&=+"),
        fill("Reference", ""),
        fill("Note", "two\nlines"),
        fill("Memo", "new"),
        step("fill", {"css": "[name=due]"}, value="2031-02-03"),
        step("select", named("combobox", "Currency"), value="Euro"),
        step("select", named("combobox", "Speed"), value="fast"),
        step("check", named("checkbox", "Receipt")),
        step("check", named("checkbox", "Insured")),
        step("uncheck", named("checkbox", "Urgent")),
        step("uncheck", named("checkbox", "Urgent")),
        step("check", named("radio", "Wire")),
        click("Pay"),
    )

    typed = {"amount": "Zoë 😀 <b>&=+", "reference": "", "note": "two\r\nlines", "memo": "new", "due": "2031-02-03"}
    chosen = {"currency": "eur", "speed": "fast", "receipt": "on", "insured": "on", "urgent": None, "method": "wire"}
    assert {name: form.get(name) for name in typed | chosen} == typed | chosen


def test_the_pointer_hovers_scrolls_and_drags(submit):
    form = submit(
        step("hover", named("navigation", "More")),
        click("Add a tip"),
        step("scroll", named("region", "Terms"), y=400),
        step("drag", {"css": "#coupon"}, to={"css": "#basket"}),
        step("drag", {"css": "#knob"}, to={"css": "#slot"}),
        step("wait", ms=50),
        step("wait", named("button", "Pay")),
        step("screenshot"),
        click("Pay"),
    )

    assert [form.get(name) for name in ("tip", "scrolled", "coupon", "knob")] == ["yes", "yes", "SPRING", "moved"]


def test_keys_edit_move_the_focus_and_submit(submit):
    keys = [step("press", key=key) for key in ("Control+a", "4", "2", "Backspace", "Tab", "x")]

    form = submit(step("click", named("textbox", "Amount")), *keys, step("press", key="Enter"))

    assert (form["amount"], form["reference"]) == ("4", "x")


def test_targets_narrow_by_container_value_and_folded_name(submit):
    form = submit(
        step("fill", named("textbox", "City", within=named("group", "Shipping")), value="Oslo"),
        step("fill", named("textbox", "Line", value="two"), value="2"),
        step("fill", named("textbox", " Purchase   order"), value="PO-1"),
        step("click", {"role": "button", "name_contains": "Pa"}),
    )

    assert [form[name] for name in ("billing", "shipping", "first", "second", "order")] == [
        "",
        "Oslo",
        "one",
        "2",
        "PO-1",
    ]


@pytest.mark.parametrize(
    "obstacle",
    ["offScreen", "passingCover", "disabledAtFirst", "shadowRoot", "frame", "hiddenTwin", "largePage", "loneSurrogate"],
)
def test_the_right_button_is_clicked_despite(allowing, shop, obstacle):
    assert allowing("run", shop.on_page(f"obstacles.html?{obstacle}")).ending == CONFIRMED
    assert [(write.path, write.form["amount"]) for write in shop.writes] == [("/payments", "120.00")]


@both_schemes
def test_a_form_in_a_cross_site_frame_is_reached_and_its_write_is_held(blank, shop, partner):
    host = blank.init(shop, partner)
    payment = host.approved(shop.on_page("obstacles.html?crossSiteFrame"))
    assert partner.writes == []

    assert host("run", payment).ending == CONFIRMED
    assert (shop.written, partner.written) == ([], ["/payments"])


def test_a_form_that_posts_into_a_popup_is_held_and_sent_once(host, shop):
    payment = host.approved(shop.on_page("obstacles.html?popup"))
    assert shop.writes == []

    assert host("run", payment).ending == CONFIRMED
    assert shop.written == ["/payments"]


def test_steps_go_on_in_a_popup(allowing, shop):
    steps = visit(f"{shop.url}/obstacles.html?opener"), click("Checkout"), fill("Amount", "5"), click("Pay")

    assert allowing("run", effect(*steps, expect=holds(PAID))).ending == CONFIRMED
    assert [write.form["amount"] for write in shop.writes] == ["5"]


def test_a_cover_that_stays_is_named_and_not_clicked(allowing, shop):
    result = allowing("run", shop.on_page("obstacles.html?lastingCover"))

    assert result.ending == NOT_SENT and result.error["code"].startswith("target_")
    assert "Cookie notice" in result.advice
    assert shop.writes == []


def test_two_matches_are_not_guessed_between(allowing, shop):
    result = allowing("run", shop.on_page("obstacles.html?twin"))

    assert (result.ending, result.error["code"]) == (NOT_SENT, "target_ambiguous")
    assert shop.writes == []


def test_a_missing_target_lists_candidates_and_costs_no_id(allowing, shop):
    result = allowing("run", effect(visit(f"{shop.url}/controls.html"), step("check", named("checkbox", "Reciept"))))

    assert (result.ending, result.error["code"]) == (NOT_SENT, "target_not_found")
    assert "Receipt" in result.advice
    assert allowing("run", shop.by_http()).ending == CONFIRMED


def test_a_grant_survives_a_page_that_was_broken_for_a_while(host, shop):
    payment = host.approved(shop.by_form())
    shop.values["payee"] = '"><button>Pay</button><input type="hidden'
    assert host("run", payment).error["code"] == "target_ambiguous"
    shop.values["payee"] = "acme"

    assert host("run", payment).ending == CONFIRMED
    assert len(shop.writes) == 1


@cases(
    "wrong, word",
    selector=(step("click", {"css": "button["}), "button["),
    key=(step("press", key="Entr"), "Entr"),
    option=(step("select", named("combobox", "Currency"), value="Yen"), "Euro"),
)
def test_a_step_that_cannot_be_done_says_why(allowing, shop, wrong, word):
    result = allowing("run", effect(visit(f"{shop.url}/controls.html"), wrong, click("Pay")))

    assert result.code in (4, 64) and word in result.advice
    assert shop.writes == []


@pytest.mark.parametrize("how", ["confirm", "alert"])
def test_dialogs_are_accepted(allowing, shop, how):
    assert allowing("run", shop.by_script(how)).ending == CONFIRMED
    assert len(shop.writes) == 1


def test_a_dismissed_dialog_cancels_the_write(allowing, shop):
    payment = effect(visit(f"{shop.url}/scripted.html?confirm"), click("Pay", dialog="dismiss"))

    assert allowing("run", payment).error["code"] == "no_write"
    assert shop.writes == []


def attach(host, shop, content, button="Pay"):
    """The file sits beside the effect file, which is not in the working folder."""
    host.file(content, "bills/März 1042.pdf")
    steps = (
        visit(f"{shop.url}/upload.html"),
        step("upload", {"css": "[type=file]"}, file="März 1042.pdf"),
        click(button),
    )
    return host.file(effect(*steps, expect=holds({"response": {"status": 200}})), "bills/effect.json")


@cases("scheme, button", http_form=("http", "Pay"), https_script=("https", "Pay by script"))
def test_an_upload_arrives_whole_and_the_approver_sees_its_name_size_and_digest(host, shop, button):
    content = b"\r\n--\r\n" + random.Random(1).randbytes(1_234_561)
    payment = attach(host, shop, content, button)
    host.rehearsed(payment)
    statement = host.statement()
    assert "März 1042.pdf" in statement and "1234567" in statement.replace(",", "")
    assert hashlib.sha256(content).hexdigest() in statement
    host.approve()

    assert host("run", payment).ending == CONFIRMED
    assert [write.files for write in shop.writes] == [{"März 1042.pdf": content}]


def test_a_file_that_changed_after_approval_is_not_sent(host, shop):
    host.approved(attach(host, shop, b"approved"))

    result = host("run", attach(host, shop, b"replaced"))

    assert result.error["code"] == "request_changed"
    assert shop.writes == []


def test_a_page_that_is_down_is_unreachable(allowing, shop):
    with shop.down():
        result = allowing("run", shop.by_form())

    assert (result.ending, result.error["code"]) == (NOT_SENT, "unreachable")


def test_a_page_on_another_origin_is_not_opened(allowing, partner):
    assert allowing("run", partner.by_form()).ending == REJECTED
    assert partner.requests == []


def test_a_local_file_is_not_opened(allowing):
    page = allowing.file("<button>Private note</button>", "note.html")

    result = allowing("run", effect(visit(page.as_uri()), click("Other")))

    assert result.code in (4, 64) and "Private note" not in result.out + result.err
