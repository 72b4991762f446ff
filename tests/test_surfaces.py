"""A live page: what an agent sees of it, and how its writes are held and sent."""

import base64
import contextlib
import hashlib
import json
import re

import psutil
import pytest

from support import rpc
from support.host import CONFIRMED, NOT_SENT, REPOSITORY
from support.marks import both_schemes, cases
from support.messages import DROP, Hold, Reply, data, html
from support.shop import RECEIPT
from support.steps import PAID, briefly, click, fill, holds, named, status, step, visit
from support.surfaces import PAY, Surface
from support.waiting import eventually


@pytest.fixture
def agent(host):
    with rpc.stdio(host) as agent:
        yield agent


@pytest.fixture
def trusted(allowing):
    with rpc.stdio(allowing) as agent:
        yield agent


def size(answer):
    return len(json.dumps(answer, ensure_ascii=False, separators=(",", ":")).encode())


def content(attachment):
    raw = base64.b64decode(attachment["base64"])
    assert (hashlib.sha256(raw).hexdigest(), len(raw)) == (attachment["sha256"], attachment["size"])
    return raw


# Held writes


@cases("page, scheme", form=("form.html", "https"), script=("scripted.html?fetch", "http"))
def test_a_click_that_writes_is_held_then_sent_once_and_the_page_goes_on(host, agent, shop, page):
    surface = Surface(agent, f"{shop.url}/{page}")
    held = surface.pay(purpose="Pay invoice 7")
    assert (held["state"], held["outcome"], held["sent"], shop.writes) == ("waiting_approval", None, False, [])
    assert surface.pay()["id"] == agent("effect.commit", id=held["id"])["id"] == held["id"]
    statement = host.statement(held["id"])
    assert "Pay invoice 7" in statement and "120.00" in statement and "button Pay" in statement and shop.writes == []

    host.approve(held["id"])
    assert host("commit", held["id"]).ending == CONFIRMED
    assert agent("effect.commit", id=held["id"])["outcome"] == "confirmed"
    assert "Paid" in surface.observe()["text"]
    assert shop.written == ["/payments"]
    assert host.audited() == {held["id"]: "confirmed"}


def test_a_held_navigation_is_told_and_a_denial_gives_the_page_back(host, agent, shop):
    surface = Surface(agent, f"{shop.url}/form.html")
    surface.pay(id="pay-1")
    for refusal in (
        agent.error("surface.observe", surface=surface.id),
        agent.error("surface.act", surface=surface.id, steps=[fill("Amount", "1")]),
    ):
        assert refusal["code"] == "page_waiting" and "pay-1" in refusal["message"]

    host.deny()
    surface.shows("Amount")
    assert (surface.pay(id="pay-1")["outcome"], shop.writes) == ("rejected", [])


@cases("how", closed="closed", left="left", host_ended="host_ended")
def test_when_the_page_is_gone_nothing_is_sent_and_a_repeat_keeps_the_grant(host, shop, how):
    with rpc.stdio(host) as first, rpc.stdio(host) as second:
        surface = Surface(first, f"{shop.url}/form.html")
        effect = surface.pay()["id"]
        host.approve(effect)
        if how == "host_ended":
            first.peer.process.kill()
            first.peer.process.wait()
        elif how == "closed":
            first("surface.close", surface=surface.id)
        else:
            surface.act(visit(f"{shop.url}/live.html"))
        lost = host("commit", effect)
        assert (lost.ending, lost.error["code"], shop.writes) == (NOT_SENT, "page_gone", [])

        other = Surface(second, f"{shop.url}/form.html")
        again = other.act(fill("Amount", "120.00"), step("press", key="Enter"), expect=holds(PAID))
        assert (again["id"], again["outcome"], shop.written) == (effect, "confirmed", ["/payments"])


@cases(
    "markup",
    new_tab="<form method=post action=/payments target=_blank><button>Pay</button></form>",
    blocking="<button onclick=\"r = new XMLHttpRequest(); r.open('POST', '/payments', false); r.send()\">Pay</button>",
)
def test_a_page_that_is_stuck_on_its_write_says_so_and_goes_on_afterwards(host, agent, shop, markup):
    shop.routes["GET /stuck"] = html(markup)
    surface = Surface(agent, f"{shop.url}/stuck")
    surface.act(click("Pay"), id="pay-1", expect=holds({"response": {"status": 200}}))
    assert agent.error("surface.observe", surface=surface.id)["code"] == "page_waiting"

    host.approve()
    assert (agent("effect.commit", id="pay-1")["outcome"], shop.written) == ("confirmed", ["/payments"])
    surface.shows("Pa")


def test_a_write_whose_browser_has_died_is_not_sent(host, agent, shop):
    surface = Surface(agent, f"{shop.url}/scripted.html?fetch")
    surface.pay(id="pay-1")
    for process in agent.peer.descendants():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: agent("effect.rehearse", id="pay-1")["error"], "the host to let go of the write")
    host.approve()
    assert (agent("effect.commit", id="pay-1")["error"]["code"], shop.writes) == ("page_gone", [])

    assert Surface(agent, f"{shop.url}/scripted.html?fetch").pay(id="pay-1")["outcome"] == "confirmed"


def test_a_double_click_handler_pays_once_under_allow(trusted, shop):
    paid = Surface(trusted, f"{shop.url}/scripted.html?twice").pay()
    assert (paid["outcome"], shop.written) == ("confirmed", ["/payments"])


def test_a_grant_does_not_cover_another_request_under_its_id(host, agent, shop):
    surface = Surface(agent, f"{shop.url}/form.html")
    surface.pay(id="pay-1")
    host.approve()
    shop.values["payee"] = "mallory"

    changed = Surface(agent, f"{shop.url}/form.html").pay(id="pay-1")
    assert (changed["error"]["code"], changed["sent"], shop.writes) == ("request_changed", False, [])


def test_an_id_that_was_sent_gives_its_first_result_and_does_not_click(trusted, shop):
    surface = Surface(trusted, f"{shop.url}/scripted.html?confirm")
    first = surface.pay(id="pay-1")
    assert (first["outcome"], first["sent"], surface.tells("dialog", first)["message"]) == (
        "confirmed",
        True,
        "Pay now?",
    )

    assert surface.pay(id="pay-1")["receipt"] == first["receipt"]
    assert "events" not in surface.observe()
    assert trusted.error("surface.act", surface=surface.id, id="pay-1", steps=[click("Pay")])["code"] == "id_conflict"
    assert shop.written == ["/payments"]

    assert surface.act(click("Pay"))["sent"]
    assert shop.written == ["/payments"] * 2


@cases("page", form="form.html", retry="scripted.html?retry", twice="scripted.html?twice")
def test_a_page_that_repeats_itself_gets_one_request_out_even_under_allow(trusted, shop, page):
    shop.answer_payments(DROP)
    first = Surface(trusted, f"{shop.url}/{page}").pay()
    assert (first["outcome"], first["sent"]) == ("outcome_unknown", True)

    assert Surface(trusted, f"{shop.url}/{page}").pay()["id"] == first["id"]
    assert shop.written == ["/payments"]


def test_a_retry_that_comes_during_another_act_is_not_that_acts_write(trusted, shop):
    surface = Surface(trusted, f"{shop.url}/live.html")
    cue = shop.routes["GET /cue"] = Hold(html(""))
    assert surface.act(click("Pay and retry"))["sent"]
    shop.routes["GET /statement.csv"] = lambda _: (cue.release(), Reply(200, b"x"))[1]

    waited = surface.act(step("click", named("link", "Statement")), expect=holds({"appears": status("Retried")}))
    assert (waited["outcome"], waited["sent"], shop.written) == ("confirmed", False, ["/payments"])


def test_a_page_that_gives_up_and_retries_while_held_gets_the_answer(host, agent, shop):
    surface = Surface(agent, f"{shop.url}/live.html")
    cue = shop.routes["GET /cue"] = Hold(html(""))
    effect = surface.act(click("Pay impatiently"), expect=holds(PAID))["id"]
    cue.release()
    eventually(lambda: shop.requests_to("/retried"), "the retry")

    host.approve(effect)
    assert (agent("effect.commit", id=effect)["outcome"], shop.written) == ("confirmed", ["/payments"])


def test_a_write_that_comes_after_the_answer_is_held_and_told(trusted, shop):
    surface = Surface(trusted, f"{shop.url}/live.html")
    cue = shop.routes["GET /cue"] = Hold(html(""))
    assert surface.act(click("Pay later"))["sent"] is False
    cue.release()
    [effect] = eventually(lambda: surface.observe().get("held"), "the late write")
    assert shop.writes == []

    trusted("effect.commit", id=effect)
    surface.shows("Paid")
    assert shop.written == ["/payments"]


def test_writes_that_no_last_step_caused_are_stopped_and_told(trusted, shop):
    noisy = Surface(trusted, f"{shop.url}/scripted.html?noisy")
    told = noisy.tells("request", noisy.opened)
    assert (told["capability"], told["fate"]) == (f"http:POST:{shop.url}/on-load", "stopped")

    early = Surface(trusted, f"{shop.url}/live.html").act(fill("Note", "x"), click("More"))
    assert (early["error"]["code"], early["sent"], shop.writes) == ("early_write", False, [])


def test_several_writes_need_send_and_follow_ups_go_once(trusted, shop):
    pair = Surface(trusted, f"{shop.url}/scripted.html?pair")
    assert (pair.pay()["error"]["code"], shop.writes) == ("ambiguous_write", [])
    assert pair.pay(send=f"http:POST:{shop.url}/payments")["outcome"] == "confirmed"

    chained = Surface(trusted, f"{shop.url}/scripted.html?followUp")
    assert chained.pay(follow_ups=["POST /payments/*/notify"])["outcome"] == "confirmed"
    assert shop.written == ["/payments", "/payments", "/payments/7/notify"]


def test_a_denied_write_is_rejected(blank, shop):
    with rpc.stdio(blank.init(shop, rules=[f"deny http:POST:{shop.url}/payments"])) as agent:
        denied = Surface(agent, f"{shop.url}/form.html").act(*PAY)
    assert (denied["outcome"], denied["error"]["code"], shop.writes) == ("rejected", "policy_denied", [])


def test_an_upload_comes_from_bytes_and_never_from_the_host(trusted, allowing, shop):
    surface = Surface(trusted, f"{shop.url}/upload.html")
    steps = step("upload", named("button", "Invoice"), file=str(allowing.key)), click("Pay")
    assert surface.act(*steps)["error"]["code"] == "bad_upload"

    assert surface.act(*steps, files={str(allowing.key): base64.b64encode(b"%PDF").decode()})["sent"]
    assert [write.files for write in shop.writes] == [{"ana": b"%PDF"}]


def test_a_live_login_hides_its_secret_and_a_withdrawn_one_is_refused(blank, shop):
    blank.init(shop, rules=[f"read http:POST:{shop.url}/login"], secrets={"PW": "hunter2-hunter2"})
    shop.routes["GET /in"] = html("<form method=post action=/login><input type=password name=pw><button>Go</button>")
    shop.routes["POST /login"] = lambda request: html(f"<h1>Hello {request.form['pw']}</h1>")
    login = step("fill", {"css": "input"}, value="${secret:PW}"), click("Go")
    with rpc.stdio(blank) as agent:
        surface = Surface(agent, f"{shop.url}/in")
        assert surface.tells("request", surface.act(*login))["fate"] == "read"
        assert "Hello ${secret:PW}" in surface.observe()["text"]

        blank.change_policy("remove", f"--secret=PW={shop.url}")
        refusal = agent.error("surface.act", surface=surface.id, steps=[visit(f"{shop.url}/in"), *login])
    assert (refusal["code"], shop.written) == ("policy_changed", ["/login"])
    assert b"hunter2" not in blank.stored()


@cases("when", while_held="while_held", on_a_new_page="on_a_new_page")
def test_a_grant_holds_only_with_the_preparing_writes_that_were_signed(blank, shop, when):
    host = blank.init(shop, rules=[f"stage http:POST:{shop.url}/autosave"])
    with rpc.stdio(host) as agent:
        surface = Surface(agent, f"{shop.url}/live.html")
        pay = {"id": "pay-1", "expect": holds(PAID)}
        surface.act(fill("Note", "to acme"))
        surface.act(click("Pay later"), **pay)
        assert "to acme" in host.statement()
        host.approve()

        surface = surface if when == "while_held" else Surface(agent, f"{shop.url}/live.html")
        surface.act(fill("Note", "to mallory"))
        assert surface.act(click("Pay later"), **pay)["error"]["code"] == "request_changed"
    assert shop.written == ["/autosave"] * 2


def test_a_profile_keeps_its_cookies_between_surfaces(agent, shop):
    cookie = [("Set-Cookie", "session=1")]
    shop.routes["GET /in"] = lambda request: html(f"<h1>Cookie {request.headers['Cookie']}</h1>", headers=cookie)
    agent("surface.close", surface=Surface(agent, f"{shop.url}/in", profile="ana").id)

    assert "session=1" in Surface(agent, f"{shop.url}/in", profile="ana").observe()["text"]
    assert "session=1" not in Surface(agent, f"{shop.url}/in").observe()["text"]


def test_erasing_an_effect_erases_its_acts_receipt(trusted, allowing, shop):
    surface = Surface(trusted, f"{shop.url}/form.html")
    looked = surface.act(expect=holds({"appears": named("button", "Pay")}))
    surface.pay(id="pay-1")
    allowing.ok("erase", "pay-1", "--key", allowing.key, "--reason", "asked to", "--yes")

    receipts = allowing.ok("call", "surface.receipts", json.dumps({"surface": surface.id}))["receipts"]
    assert [(it["id"], it["verification"]["outcome"]) for it in receipts] == [(looked["act_receipt"], "confirmed")]


def test_a_page_holds_only_so_many_writes(agent, shop):
    surface = Surface(agent, f"{shop.url}/scripted.html?fetch")
    held = [surface.act(fill("Amount", amount), click("Pay"), expect=holds(PAID))["id"] for amount in "1234"]
    assert surface.observe()["held"] == held
    assert agent.error("surface.act", surface=surface.id, steps=PAY)["code"] == "too_many_held"


def test_the_example_in_the_manual_works(host, shop):
    rpc.serve(host)
    page = (REPOSITORY / "docs/surfaces.md").read_text().replace("https://shop.example/pay", f"{shop.url}/form.html")
    surface = ""
    for method, params in re.findall(r"^\$ sendonce call (\S+) '([^']*)'", page, re.MULTILINE):
        if method == "effect.commit":
            host.approve("invoice-1042")
        answer = host.ok("call", method, params.replace("SURFACE", surface)).json
        surface = answer.get("surface", surface)
    assert (host.audited(), shop.written) == ({"invoice-1042": "confirmed"}, ["/payments"])


# Cancelling, and coming back


def test_cancelling_is_not_sent_before_the_lease_and_unknown_after(trusted, shop):
    surface = Surface(trusted, f"{shop.url}/scripted.html?fetch")
    slow = {"surface": surface.id, "steps": [step("wait", ms=600_000), *PAY]}
    early = trusted.result(trusted.start("surface.act", slow, deadline_ms=100))
    assert (early["outcome"], early["error"]["code"], shop.writes) == ("not_sent", "cancelled", [])

    shop.answer_payments(hold := Hold(RECEIPT))
    request = trusted.start("surface.act", {"surface": surface.id, "steps": PAY})
    hold.wait_until_reached()
    trusted.cancel(request)
    late = trusted.result(request)
    assert (late["outcome"], late["sent"], shop.written) == ("outcome_unknown", True, ["/payments"])


def test_a_client_can_come_back_to_its_held_write(host, shop):
    rpc.serve(host, "--grace", "10m")
    with rpc.connect(host) as first:
        surface = Surface(first, f"{shop.url}/form.html")
        surface.pay(id="pay-1")
    host.approve()
    with rpc.connect(host) as surface.rpc:
        assert surface.pay(id="pay-1")["outcome"] == "confirmed"
    assert shop.written == ["/payments"]


def test_a_surface_ends_with_its_task_or_after_the_grace_period(host, shop):
    rpc.serve(host, "--grace", "100ms")
    with rpc.connect(host) as staying:
        kept, scoped = Surface(staying, f"{shop.url}/form.html"), Surface(staying, f"{shop.url}/form.html", task="t")
        assert staying("surface.close", task="t") == {"closed": [scoped.id]}
        assert staying.error("surface.observe", surface=scoped.id)["code"] == "unknown_surface"
        with rpc.connect(host) as leaving:
            Surface(leaving, f"{shop.url}/form.html").pay(id="pay-1")

        def is_gone():
            return (staying("effect.rehearse", id="pay-1")["error"] or {}).get("code") == "page_gone"

        eventually(is_gone, "the abandoned page to close")
        assert "Amount" in kept.observe()["text"]


# Looking


def test_an_act_with_no_write_says_so_and_leaves_a_receipt(host, agent, shop):
    surface = Surface(agent, f"{shop.url}/live.html")
    before = surface.observe()
    assert (before["title"], before["policy"]["writes"]) == ("Things to find", "approve")
    ref = surface.observe(query=named("button", "More"))["text"].split("[")[1].rstrip("]\n")

    acted = surface.act(step("click", {"ref": ref}), expect=holds({"appears": status("Details")}))
    assert (acted["outcome"], acted["sent"]) == ("confirmed", False)
    changes = surface.observe(since=before["digest"])["text"]
    assert '+ status "Details"' in changes and "Archive" not in changes
    assert surface.act(click("More"), expect=briefly(PAID))["error"]["code"] == "expect_unmet"
    assert surface.act(step("click", {"role": "button"}))["error"]["code"] == "target_ambiguous"

    receipt = host.ok("call", "surface.receipts", json.dumps({"surface": surface.id}))["receipts"][0]
    assert (receipt["id"], receipt["before"]["digest"]) == (acted["act_receipt"], before["digest"])
    assert receipt["done"][0]["target"]["name"] == "More" and "Archive" in "".join(receipt["before"]["lines"])
    assert (receipt["boundary"]["effect"], receipt["verification"]["outcome"]) == (None, "confirmed")
    assert surface.observe(query=named("button", "Archive"))["obstacle"]["code"] == "target_disabled"
    assert host.audited() == {}


def test_a_large_page_comes_in_small_answers_that_go_stale(agent, shop):
    rows = "".join(f"<li>Row {n} <button onclick='this.remove()'>Drop</button>" for n in range(1500))
    noise = "\\x01" * 5000
    script = f"document.title = '{noise}'; for (let n = 0; n < 20; n++) alert(n + '{noise}')"
    shop.routes["GET /rows"] = html(f"<ul>{rows}</ul><script>{script}</script>")
    surface = Surface(agent, f"{shop.url}/rows?{'q' * 5000}")
    pages = [surface.observe()]
    while "continuation" in pages[-1]:
        pages.append(surface.observe(continuation=pages[-1]["continuation"]))
    assert max(map(size, pages)) < 20_000
    assert sum(page["text"].count('button "Drop"') for page in pages) == 1500
    assert surface.observe(query=named("button", "Drop"))["count"] == 1500

    surface.act(step("click", {"css": "li:first-child button"}))
    stale = agent.error("surface.observe", surface=surface.id, continuation=pages[0]["continuation"])
    assert stale["code"] == "stale_continuation"


def test_a_page_that_keeps_changing_is_read_to_its_end_until_its_document_is_replaced(agent, shop):
    rows = "".join(f"<li>Row {n} of a list that is too long for one answer" for n in range(700))
    script = (
        "setInterval(() => (tick.textContent = +tick.textContent + 1), 5); fetch('/go').then(() => (location = '/'))"
    )
    shop.routes["GET /rows"] = html(f"<h1>Rows</h1><p role=timer id=tick>0</p><ul>{rows}</ul><script>{script}</script>")
    shop.routes["GET /go"], shop.routes["GET /"] = (go := Hold(html(""))), html("<h1>Elsewhere</h1>")
    surface = Surface(agent, f"{shop.url}/rows")
    pages = [surface.observe()]
    timer = {"role": "timer"}
    shown = surface.observe(query=timer)["text"]
    eventually(lambda: surface.observe(query=timer)["text"] != shown, "the page to change")
    while "continuation" in pages[-1]:
        pages.append(surface.observe(continuation=pages[-1]["continuation"]))
    assert len(pages) > 1 and sum(page["text"].count("Row ") for page in pages) == 700

    go.release()
    eventually(lambda: surface.observe(query=named("heading", "Elsewhere"))["count"], "the next document")
    stale = agent.error("surface.observe", surface=surface.id, continuation=pages[0]["continuation"])
    assert stale["code"] == "stale_continuation"


def test_tabs_downloads_and_screenshots_come_with_the_answers(agent, shop):
    shop.routes["GET /statement.csv"] = Reply(200, b"a,b\n1,2\n")
    surface = Surface(agent, f"{shop.url}/live.html")
    download = surface.tells("download", surface.act(step("click", named("link", "Statement"))))
    picture, file = surface.observe(screenshot=True, download=download["sha256"])["attachments"]
    assert (content(picture)[1:4], content(file), download["name"]) == (b"PNG", b"a,b\n1,2\n", "statement.csv")

    surface.act(step("click", named("link", "Elsewhere")))
    surface.shows("Amount")
    back = surface.observe(tab=1)
    assert "Archive" in back["text"] and [tab["current"] for tab in back["tabs"]] == [True, False]
    agent("surface.close", surface=surface.id, tab=2)
    assert "tabs" not in surface.observe()


def test_only_permitted_web_pages_open(host, agent, shop, partner):
    for url in (f"file://{host.key}", "javascript:1", "data:text/html,x"):
        assert agent.error("surface.open", url=url)["code"] == agent.error("http.read", url=url)["code"] == "bad_url"
    assert agent.error("surface.open", url=f"{partner.url}/form.html")["code"] == "policy_denied"
    assert agent.error("http.read", url=f"{partner.url}/form.html")["code"] == "policy_denied"
    assert partner.requests == []


@both_schemes
def test_http_read_uses_secrets_without_showing_them_and_never_writes(blank, shop):
    shop.routes["GET /me"] = lambda request: data({"token": request.headers["X-Key"]})
    blank.init(shop, rules=[f"allow http:GET:{shop.url}/delete"], secrets={"KEY": "hunter2-hunter2"})
    with rpc.stdio(blank) as agent:
        me = agent("http.read", url=f"{shop.url}/me", headers={"X-Key": "${secret:KEY}"})
        assert (me["status"], me["json"]) == (200, {"token": "${secret:KEY}"})
        assert agent.error("http.read", url=f"{shop.url}/delete")["code"] == "not_a_read"
        override = {"X-HTTP-Method-Override": "DELETE"}
        assert agent.error("http.read", url=f"{shop.url}/me", headers=override)["code"] == "not_a_read"
    assert [request.headers["X-Key"] for request in shop.requests] == ["hunter2-hunter2"]
