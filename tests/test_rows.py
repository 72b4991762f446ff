"""`run --each`, and one signature for many effects."""

import re
import signal

import pytest

from support.applications import EXAMPLES, billing, example
from support.apps import PASSWORD
from support.host import BAD_INPUT, CONFIRMED, REPOSITORY, UNKNOWN, WAITING
from support.marks import cases
from support.messages import DROP, Hold, Reply, Request, data, in_turn
from support.relay import Relay
from support.steps import effect, http


def outcomes(result):
    return [it["outcome"] for it in result["effects"]]


def sign(host, *choice):
    return host.ok("approve", *(choice or ["--waiting"]), "--key", host.key, "--yes")


@pytest.fixture
def payments(shop):
    payment = http("POST", f"{shop.url}/payments", json={"number": "${number}", "amount": "${amount}", "in": "EUR"})
    return effect(payment, id="pay-${number}")


def sheet(host, count):
    return host.file("number,amount\n" + "".join(f"{number},{number}.50\n" for number in range(count)), "rows.csv")


def numbers(shop):
    return [int(write.json["number"]) for write in shop.writes]


def test_a_spreadsheet_becomes_rows_in_django_but_for_the_one_left_out(blank):
    with billing() as app, Relay("http", app.port) as site:
        rules = [f"read http:POST:{site.url}/admin/login/"]
        host = blank.init(site, rules=rules, secrets={"BILLING_PASSWORD": PASSWORD})
        run = ["run", *example("invoices", site), "--each", EXAMPLES / "invoices.csv"]
        stored = "select number || '/' || customer from billing_invoice"
        assert (host(*run).code, app.column(stored)) == (WAITING[0], [])

        sign(host, "--waiting", "--except", "invoice-009")
        for result in host(*run), host(*run):
            assert (result.code, outcomes(result)) == (WAITING[0], ["confirmed", "confirmed", None])
        assert app.column(stored) == ["007/Acme", "008/Müller, Söhne & Co"]
        assert site.written == ["/admin/login/", *["/admin/billing/invoice/add/"] * 2]
        assert host.audited() == {"invoice-007": "confirmed", "invoice-008": "confirmed", "invoice-009": None}


def test_the_docs_show_each_example_as_it_is_run():
    page = (REPOSITORY / "docs/applications.md").read_text()
    shown = re.findall(r"\(examples/([\w.-]+)\).*?```yaml\n(.*?)```", page, re.DOTALL)
    assert len(shown) == 6
    assert [name for name, text in shown if text not in (EXAMPLES / name).read_text()] == []


def test_one_statement_has_what_is_common_once_and_the_rest_as_a_table(host, shop, payments):
    rows = host.file('number,amount\n1,1.50\n2,"2 | 3\n  pay-3 | 4"\n', "rows.csv")
    host("run", payments, "--each", rows)
    statement = host.statement("pay-1", "pay-2")
    assert statement.count(f"POST {shop.url}/payments") == statement.count('"EUR"') == 1
    table = [line.split() for line in statement.splitlines() if line.startswith("  pay-")]
    assert (len(table), table[0]) == (2, ["pay-1", "|", '"1.50"', "|", '"1"'])


def test_a_signed_batch_covers_only_its_own_rows_as_they_were(host, shop, payments):
    host("run", payments, "--each", sheet(host, 3))
    sign(host, "pay-0", "pay-1")
    host.deny("pay-1")
    changed = host("run", payments, "--each", host.file("number,amount\n2,2.50\n0,999\n", "changed.csv"))
    assert (changed.error["code"], shop.writes) == ("id_conflict", [])
    assert "line 3" in changed.error["message"]

    result = host("run", payments, "--each", sheet(host, 3))
    assert (result.code, outcomes(result), numbers(shop)) == (4, ["confirmed", "rejected", None], [0])
    assert host.audited("pay-0", "pay-1") == {"pay-0": "confirmed", "pay-1": "rejected"}
    part = host.pack("pay-0")
    assert host("verify", part, "--trust", host.trust())["verdict"] == "incomplete"
    assert b"1.50" not in part.read_bytes()


@pytest.mark.parametrize("jobs", [1, 4])
@cases("how", killed=signal.SIGKILL, interrupted=signal.SIGINT)
def test_each_row_is_sent_once_wherever_the_batch_is_stopped(host, shop, payments, how, jobs):
    run = ["run", payments, "--each", sheet(host, 12), "--jobs", jobs]
    host(*run)
    sign(host)
    for answered in 0, 3:
        hold = Hold(data({}))
        shop.answer_payments(in_turn(*[data({})] * answered, hold))
        running = host.start(*run)
        hold.wait_until_reached()
        running.process.send_signal(how)
        stopped = running.finish()
        hold.release()
        assert how == signal.SIGKILL or (stopped.code, stopped.error["code"]) == (UNKNOWN[0], "cancelled")

    result = host(*run)
    confirmed = {number for number, outcome in enumerate(outcomes(result)) if outcome == "confirmed"}
    assert (result.code, set(outcomes(result))) == (UNKNOWN[0], {"confirmed", "outcome_unknown"})
    assert len(numbers(shop)) == len(set(numbers(shop))) and confirmed < set(numbers(shop))
    assert jobs > 1 or (numbers(shop), len(confirmed)) == (list(range(12)), 10)
    assert list(host.audited().values()).count("confirmed") == len(confirmed)


def test_two_runs_of_one_batch_share_the_rows(allowing, shop, payments):
    both = [allowing.start("run", payments, "--each", rows) for rows in [sheet(allowing, 20)] * 2]
    assert [run.finish().code for run in both] == [0, 0]
    assert numbers(shop) == list(range(20))


def test_a_batch_can_wait_for_its_signature(host, shop, payments):
    running = host.start("run", payments, "--each", sheet(host, 3), "--wait", "90s")
    host.wait_for_state("pay-2", "waiting_approval")
    sign(host)
    assert (outcomes(running.finish()), numbers(shop)) == (["confirmed"] * 3, [0, 1, 2])


def test_a_server_that_stops_answering_does_not_put_every_row_in_doubt(allowing, shop, payments):
    run = ["run", payments, "--each", sheet(allowing, 14)]
    shop.answer_payments(DROP)
    result = allowing(*run)
    assert (result.code, result.error["code"], len(shop.writes)) == (UNKNOWN[0], "batch_halted", 10)

    shop.answer_payments(data({}))
    assert (outcomes(allowing(*run))[10:], numbers(shop)) == (["confirmed"] * 4, list(range(14)))


@cases(
    "text",
    bom_and_crlf='\ufeffnumber,amount\r\n007,120.00\r\n8,"1,5"\r\n',
    semicolons="number;amount\n007;120.00\n8;1,5",
    tabs="number\tamount\n007\t120.00\n8\t1,5\n",
    old_mac='number,amount\r007,120.00\r8,"1,5"\r',
    title_and_empty_rows="Invoices, March;\n;\nnumber;amount\n007;120.00\n;\n\n8;1,5\n;\n",
    other_columns='note,amount,,number,\nx,120.00,,007,\n,"1,5",,8,\n',
    spaced_and_capitalised="Number; Amount\n007; 120.00\n8; 1,5\n",
)
def test_a_sheet_means_the_same_however_it_was_saved(allowing, shop, payments, text):
    assert allowing("run", payments, "--each", allowing.file(text, "rows.csv")).code == CONFIRMED[0]
    assert [(it.json["number"], it.json["amount"]) for it in shop.writes] == [("007", "120.00"), ("8", "1,5")]


@cases(
    "text, cause",
    extra_value=("number,amount\r\n1,5\r\n\r\n2,1,50\r\n", "line 4"),
    extra_value_under_no_name=("number,amount,\n1,5,\n2,1,50\n", "line 3"),
    short_row=("number,amount\n1,5\n2\n", "line 3"),
    same_id=('number,amount\n1,"5\n6"\n1,7\n', "line 4"),
    no_id=("number,amount\n1,5\n,5\n", "line 3"),
    open_quote=('number,amount\n1,5\n2,"6\n3,7\n', "line 3"),
    header_again=("number,amount\n1,5\nnumber,amount\n", "line 3"),
    space_before_quote=('number, amount\n1, "5"\n', "line 2"),
    total=("number,amount\n1,5\n2,6\nTotal,11\n", "line 4"),
    missing_column=("number,sum\n1,5\n", '"amount"'),
    column_twice=("number,amount,amount\n1,5,6\n", '"amount"'),
    no_rows=("number,amount\n", "no row"),
    not_utf8=("number,amount\n1,5 €\n".encode("cp1252"), "UTF-8"),
)
def test_a_bad_row_is_named_before_anything_is_sent(allowing, shop, payments, text, cause):
    result = allowing("run", payments, "--each", allowing.file(text, "rows.csv"))
    assert (result.code, shop.requests) == (BAD_INPUT, [])
    assert cause in result.error["message"]


def test_rows_with_one_profile_share_the_cache_and_nothing_else(host, shop):
    script = shop.unrouted(Request("GET", "/hoarder.js", None, b"", False))
    shop.routes["GET /hoarder.js"] = Reply(200, script.body, [script.headers[0], ("Cache-Control", "max-age=600")])
    payment = shop.on_page("hoarder.html", "${amount}", id="pay-${number}", profile="clerk")
    run = ["run", payment, "--each", sheet(host, 6)]
    host(*run)
    sign(host)

    assert outcomes(host(*run)) == ["confirmed"] * 6
    assert [write.form for write in shop.writes] == [{"found": "", "amount": f"{number}.50"} for number in range(6)]
    assert len(shop.requests_to("/hoarder.js")) < len(shop.requests_to("/hoarder.html")) == 12
    assert shop.requests_to("/.sendonce-blank") == []


def test_ids_that_a_spreadsheet_has_rewritten_are_not_sent_again(allowing, shop, payments):
    def run(*numbers):
        rows = "number,amount\n" + "".join(f"{number},1.50\n" for number in numbers)
        return allowing("run", payments, "--each", allowing.file(rows, "rows.csv"))

    assert run("007", "120000000000001").code == 0
    for rewritten, named in ("7", "pay-007"), ("1.2E+14", "rounded"):
        refused = run("8", rewritten)
        assert refused.code == BAD_INPUT and named in refused.advice and "line 3" in refused.advice
    assert len(shop.writes) == 2

    allowing.ok("prepare", payments, "--param", "number=7", "--param", "amount=1.50")
    assert (run("7").code, len(shop.writes)) == (0, 3)


def test_an_answer_indented_with_tabs_is_printed_as_json(allowing, shop, payments):
    shop.answer_payments(Reply(200, b'{\n\t"paid": "a\\tb"\r\n}', [("Content-Type", "application/json")]))

    [row] = allowing.ok("run", payments, "--each", sheet(allowing, 1))["effects"]
    shown, called = allowing.ok("show", "pay-0"), allowing.plain("call", "effect.show", '{"id": "pay-0"}')

    assert [it["response"]["json"] for it in (row, shown, called)] == [{"paid": "a\tb"}] * 3
