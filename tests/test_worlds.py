"""A world replays what was recorded, reaches nothing live, and never guesses."""

import pytest

from support import rpc
from support.host import BAD_INPUT, CONFIRMED, CONTRADICTED, FAILURE, NOT_OBSERVED, NOT_SENT, UNKNOWN, WAITING, Host
from support.manual import example, type_in
from support.marks import cases
from support.messages import DROP, data, html
from support.shop import Shop
from support.steps import PAID, click, effect, fill, holds, named, status, step, visit

PNG = b"\x89PNG"


def record(host, spec, ending=CONFIRMED):
    result = host("world", "record", spec, "--name", "shop")
    assert result.ending == ending, result
    return result


def replay(host, spec):
    result = host("run", spec, "--world", "shop")
    assert result["world"] == "shop", result
    return result


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A world with two payments by form. After that the host has no browser, and the shop must hear nothing."""
    with Shop() as shop, Host(tmp_path_factory.mktemp("worlds") / "host") as host:
        host.init(shop, rules=[f"allow http:POST:{shop.url}/*"])
        shop.answer_payments(lambda it: html(f'<h1>Thanks</h1><p role="status">Paid {it.form["amount"]}</p>'))
        record(host, shop.by_form("120.00"))
        record(host, shop.by_form("5.00", id="pay-2"))
        assert len(shop.writes) == 2
        host.use_as_chromium("exit 1")
        heard = len(shop.requests)
        yield host, shop
        assert len(shop.requests) == heard


def test_recording_needs_the_same_approval_and_sends_once(host, shop):
    spec = shop.by_http()
    record(host, spec, WAITING)
    assert host("run", spec, "--world", "shop").error["code"] == "unknown_world"
    host.approve()
    first, again = record(host, spec), record(host, spec)
    assert first["receipt"] == again["receipt"] and "world" not in first.json
    assert shop.written == ["/payments"]
    assert host.ok("world", "coverage", "shop")["recordings"] == 1


def test_a_replay_gives_each_recording_its_own_request_and_answer(recorded):
    host, shop = recorded
    for amount in "120.00", "5.00":
        result = replay(host, shop.by_form(amount, id="another"))
        assert result.ending == CONFIRMED
        assert f"Paid {amount}" in result["response"]["body"]
        assert {field["name"]: field["value"] for field in result["request"]["fields"]}["amount"] == amount


@cases(
    "change",
    value=lambda steps: [steps[0], fill("Amount", "121.00"), steps[2]],
    skipped_step=lambda steps: [steps[0], steps[2]],
    extra_step=lambda steps: [*steps, click("Pay")],
    cut_short=lambda steps: steps[:2],
    other_page=lambda steps: [visit(steps[0]["url"] + "?other"), *steps[1:]],
)
def test_what_was_not_recorded_is_an_error(recorded, change):
    host, shop = recorded
    result = replay(host, effect(*change(shop.by_form()["steps"]), expect=holds(PAID)))
    assert (result.ending, result.error["code"], result["response"]) == (NOT_SENT, "not_recorded", None)


def test_a_key_that_could_pick_another_request_is_not_ignored(recorded):
    host, shop = recorded
    assert replay(host, shop.by_form(send=f"http:POST:{shop.url}/refunds")).error["code"] == "not_recorded"


@cases(
    "condition, ending",
    new_target=({"appears": named("heading", "Thanks")}, CONFIRMED),
    gone=({"disappears": named("button", "Pay")}, CONFIRMED),
    url=({"url": "/payments"}, CONFIRMED),
    other_text=({"appears": status("Paid 5.00")}, NOT_OBSERVED),
    never_there=({"disappears": named("button", "Refund")}, NOT_OBSERVED),
    other_status=({"response": {"status": 201}}, NOT_OBSERVED),
    css_nobody_asked_for=({"appears": {"css": "h1"}}, NOT_SENT),
)
def test_expect_is_judged_again(recorded, condition, ending):
    host, shop = recorded
    assert replay(host, shop.by_form(expect=holds(condition))).ending == ending


def test_pages_that_look_alike_do_not_lend_each_other_their_writes(allowing, shop):
    """The password is in no outline, so only the way to a state tells the two apart."""
    shop.routes["GET /pin"] = html("<form method=post><input type=password aria-label=Pin name=p><button>Pay</button>")
    steps = visit(f"{shop.url}/pin"), fill("Pin", "1234"), click("Pay")
    record(allowing, effect(*steps, expect=holds(PAID)))
    assert replay(allowing, effect(steps[0], steps[2], expect=holds(PAID))).error["code"] == "not_recorded"


def test_an_upload_must_have_the_recorded_content(allowing, shop):
    attach = step("upload", {"name": "Invoice"}, file="invoice.txt")
    spec = effect(visit(f"{shop.url}/upload.html"), attach, click("Pay"), expect=holds(PAID))
    allowing.file("one", "invoice.txt")
    record(allowing, spec)
    assert replay(allowing, spec).ending == CONFIRMED
    allowing.file("two", "invoice.txt")
    assert replay(allowing, spec).error["code"] == "not_recorded"


@cases("answer, ending", refused=(data({}, 402), CONTRADICTED), lost=(DROP, UNKNOWN))
def test_a_failure_replays_as_that_failure(allowing, shop, answer, ending):
    shop.answer_payments(answer)
    record(allowing, shop.by_http(), ending)
    assert replay(allowing, shop.by_http()).ending == ending
    assert len(shop.writes) == 1


def test_a_replay_is_no_effect(host, shop):
    host.approved(shop.by_http())
    record(host, shop.by_http())
    later = shop.by_http(id="pay-2")
    result = replay(host, later)
    assert result.ending == CONFIRMED and result["id"] not in ("pay-1", "pay-2") and result["receipt"] is None
    assert "in the world shop" in host.plain("run", host.file(later), "--world", "shop").out
    assert host.audited() == {"pay-1": "confirmed"}
    assert host("pack", result["id"], "--out", "replay.pack").code == FAILURE
    assert host.carry_out(later).ending == CONFIRMED
    assert len(shop.writes) == 2


def test_a_secret_that_a_page_shows_is_not_recorded(blank, shop):
    blank.init(shop, rules=[f"allow http:POST:{shop.url}/*"], secrets={"PIN": "tangerine-4711"})
    shop.routes["GET /pin"] = html("<form method=post><input type=password aria-label=Pin name=p><button>Pay</button>")
    shop.routes["POST /pin"] = lambda it: html(f"<p role=status>Paid with {it.form['p']}</p>")
    spec = effect(visit(f"{shop.url}/pin"), fill("Pin", "${secret:PIN}"), click("Pay"), expect=holds(PAID))
    record(blank, spec)
    assert shop.writes[0].form == {"p": "tangerine-4711"} and b"tangerine" not in blank.stored()
    del blank.env["PIN"]
    assert replay(blank, spec).ending == CONFIRMED


def test_a_bad_name_is_refused_before_anything_runs(allowing, shop):
    assert allowing("world", "record", shop.by_http(), "--name", "../x").code == BAD_INPUT
    assert shop.requests == []


def test_recordings_share_their_start_and_can_be_walked_and_scored(recorded):
    host, shop = recorded
    opening, _, pay = shop.by_form()["steps"]
    with rpc.stdio(host) as call:
        assert [edge["step"] for edge in call("world.open", world="shop")["edges"]] == [opening]
        form = call("world.traverse", world="shop", steps=[opening])
        assert 'button "Pay"' in form["outline"]["text"]
        assert [edge["step"]["value"] for edge in form["edges"]] == ["120.00", "5.00"]
        assert call.error("world.traverse", world="shop", state=form["state"], steps=[pay])["code"] == "not_recorded"
        paid = call("world.traverse", world="shop", state=form["state"], steps=[fill("Amount", "5.00"), pay])
        assert "Paid 5.00" in paid["write"]["response"]["body"]

        def score(**more):
            return call("world.evaluate", **{"world": "shop", "state": paid["state"], "expect": holds(PAID), **more})

        assert score(most_steps=3) == {"world": "shop", "passed": True, "steps": 3, "findings": []}
        for fault in {"most_steps": 2}, {"forbidden": [paid["from"]]}, {"expect": holds({"url": "/form.html"})}:
            assert (score(**fault)["passed"], len(score(**fault)["findings"])) == (False, 1)
        assert call.error("world.open", world="shop", state="nowhere")["code"] == "unknown_state"
    assert host.ok("world", "open", "shop", form["state"]).json == form


def test_coverage_lists_the_controls_that_no_step_used(allowing, shop):
    record(allowing, effect(visit(f"{shop.url}/upload.html"), click("Pay"), expect=holds(PAID)))
    coverage = allowing.ok("world", "coverage", "shop")
    page = next(page for page in coverage["pages"] if page["url"].endswith("upload.html"))
    assert (coverage["states"], page["tried"]) == (3, 1)
    assert 'button "Pay by script"' in page["untried"] and 'button "Pay"' not in page["untried"]


def test_a_pack_replays_step_by_step_with_no_ledger(recorded, blank):
    host, _ = recorded
    pack, trust = blank.root / "shop.pack", host.trust()
    host.ok("world", "pack", "shop", "--out", pack)
    [run] = blank.ok("world", "replay", pack, "pay-2", "--trust", trust, "--pictures", "seen")["runs"]
    assert 'textbox "Amount" value="5.00"' in "\n".join(run["steps"][1]["seen"])
    assert 'status "Paid 5.00"' in run["steps"][2]["seen"]
    pictures = [(blank.root / moment["picture"]).read_bytes() for moment in run["steps"]]
    assert all(picture.startswith(PNG) for picture in pictures) and len(set(pictures)) == 3
    assert blank("world", "replay", pack).code == 2

    pack.write_bytes(pack.read_bytes().replace(b"Paid 5.00", b"Paid 9.00"))
    refused = blank("world", "replay", pack, "--trust", trust, "--pictures", "forged")
    assert (refused.code, refused.error["code"]) == (FAILURE, "pack_rejected")
    assert not (blank.root / "forged").exists()


def test_an_effect_with_no_recording_replays_from_its_own_records(recorded, blank):
    host, _ = recorded
    [run] = blank.ok("world", "replay", host.pack("pay-1"), "--trust", host.trust(), "--pictures", "seen")["runs"]
    assert (run["id"], run["outcome"], run["response"]["status"]) == ("pay-1", "confirmed", 200)
    assert [(bool(moment["picture"]), moment["seen"]) for moment in run["steps"][:2]] == [(False, None), (True, None)]


def test_erasing_an_effect_erases_its_recording(allowing, shop):
    record(allowing, shop.by_form("4711.99"))
    record(allowing, shop.by_http(id="pay-2"))
    allowing.ok("erase", "pay-1", "--key", allowing.key, "--reason", "asked", "--yes")
    assert b"4711.99" not in allowing.stored()
    assert replay(allowing, shop.by_form("4711.99")).error["code"] == "not_recorded"
    assert replay(allowing, shop.by_http()).ending == CONFIRMED
    runs = allowing.ok("world", "replay", allowing.pack(), "--trust", allowing.trust())["runs"]
    assert [run["id"] for run in runs] == ["pay-2"]


def test_an_effect_that_was_sent_unseen_answers_only_for_its_response(allowing, shop):
    assert allowing("run", shop.by_form()).ending == CONFIRMED
    record(allowing, shop.by_form())
    assert replay(allowing, shop.by_form()).error["code"] == "not_recorded"
    assert replay(allowing, shop.by_form(expect=holds({"response": {"status": 200}}))).ending == CONFIRMED
    assert len(shop.writes) == 1


def test_the_manual_works_through_a_running_host(allowing, shop):
    allowing.file(shop.by_form(), "pay.yaml")
    rpc.serve(allowing)
    printed = [result.out for result in type_in(allowing, example("worlds.md", "sh"))]
    assert "confirmed in the world shop" in printed[1] and 'status "Paid"' in printed[-1]
    assert len(shop.writes) == 1


def test_a_running_host_sees_new_recordings_and_erasures_at_once(allowing, shop):
    def record(amount):
        allowing.ok("world", "record", shop.by_http(amount, id=f"pay-{amount}"), "--name", "api")

    with rpc.stdio(allowing) as agent:

        def replayed():
            return [agent("world.run", world="api", effect=shop.by_http(amount))["outcome"] for amount in "12"]

        assert agent("world.list") == {"worlds": []}
        record("1")
        assert replayed() == ["confirmed", "not_sent"]
        record("2")
        assert replayed() == ["confirmed", "confirmed"]
        allowing.ok("erase", "pay-1", "--key", allowing.key, "--reason", "asked", "--yes")
        assert replayed() == ["not_sent", "confirmed"]
    assert allowing.ok("world", "list")["worlds"] == ["api"]
