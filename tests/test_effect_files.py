"""An effect file means what was typed, and a wrong one is refused with its cause."""

import json

import pytest

from support.host import BAD_INPUT, CONFIRMED
from support.marks import both_schemes, cases
from support.steps import effect, http, step

URL = "http://shop.invalid/payments"
"""For files that are only prepared, and never run."""
POST = http("POST", URL, body="1")


def yaml_effect(*steps):
    return "id: pay-1\npurpose: Pay\nsteps:\n" + "".join(f"  - {each}\n" for each in steps)


def with_raw_json(url, text):
    return json.dumps(effect(http("POST", url, json="HERE"))).replace('"HERE"', text)


@cases("encoding, newline", plain=("utf-8", "\n"), bom_and_crlf=("utf-8-sig", "\r\n"), utf16=("utf-16", "\r\n"))
def test_yaml_scalars_are_sent_as_typed(allowing, shop, encoding, newline):
    typed = {"a": "120.00", "b": "007", "c": "no", "d": "1e3", "e": "0x1F", "f": "2031-02-03", "g": "null", "h": "1:30"}
    form = ", ".join(f"{name}: {value}" for name, value in typed.items())
    text = yaml_effect(f'{{action: http, method: POST, url: "{shop.url}/payments", form: {{{form}}}}}')

    allowing.ok("run", allowing.file(text.replace("\n", newline).encode(encoding), "pay.yaml"))

    assert [write.form for write in shop.writes] == [typed]


@both_schemes
def test_yaml_scalars_are_filled_in_as_typed(allowing, shop):
    typed = {"Amount": "120.00", "Reference": "007", "Note": "no"}
    text = "\ufeff" + yaml_effect(
        f'{{action: open, url: "{shop.url}/controls.html"}}',
        *(
            f"{{action: fill, target: {{role: textbox, name: {name}}}, value: {value}}}"
            for name, value in typed.items()
        ),
        "{action: click, target: {role: button, name: Pay}}",
    )

    allowing("run", allowing.file(text.replace("\n", "\r\n"), "pay.yaml"))

    assert [{name: write.form[name.lower()] for name in typed} for write in shop.writes] == [typed]


@both_schemes
def test_json_is_sent_exactly_as_signed(host, shop):
    body = '{"z":1e-7,"😀":9007199254740993,"a":120.00,"n":null,"t":true,"s":"007","l":[-0,{}]}'
    payment = host.file("\ufeff" + with_raw_json(f"{shop.url}/payments", body))
    host.rehearsed(payment)
    assert all(part in host.statement() for part in ("1e-7", "😀", "9007199254740993", "120.00"))
    host.approve()

    assert host("run", payment).ending == CONFIRMED

    assert [(write.body.decode(), write.headers["Content-Type"]) for write in shop.writes] == [
        (body, "application/json")
    ]


def test_json_written_in_yaml_keeps_its_types(allowing, shop):
    body = '{sum: 120.00, code: "007", ok: true, none: null, word: no, list: [1, two]}'
    text = yaml_effect(f'{{action: http, method: POST, url: "{shop.url}/payments", json: {body}}}')

    allowing.ok("run", allowing.file(text, "pay.yaml"))

    assert shop.writes[0].body == b'{"sum":120.00,"code":"007","ok":true,"none":null,"word":"no","list":[1,"two"]}'


def test_a_parameter_stays_text_wherever_it_is_put(allowing, shop):
    text = 'a","admin":true,"b":"&c=${other}\\\n'
    url = f"{shop.url}/payments"

    allowing.ok("run", effect(http("POST", url, json={"note": "${x}"}), id="json"), f"--param=x={text}")
    allowing.ok("run", effect(http("POST", url, form={"note": "${x}"}), id="form"), f"--param=x={text}")
    allowing.ok("run", effect(http("POST", url + "?note=${x}", body="${$}{x}"), id="url"), "--param=x=1&admin=1")

    assert shop.writes[0].json == shop.writes[1].form == {"note": text}
    assert "&" not in shop.writes[2].target and shop.writes[2].body == b"${x}"


def test_parameters_make_the_id_and_the_content(allowing, shop):
    template = shop.by_http("${sum}", id="pay-${number}")

    def run(number, amount):
        return allowing("run", template, f"--param=number={number}", f"--param=sum={amount}")

    assert [run(1, "5")["id"], run(2, "5")["id"], run(1, "5")["id"]] == ["pay-1", "pay-2", "pay-1"]
    assert run(1, "6").error["code"] == "id_conflict"
    assert len(shop.writes) == 2


@cases("options, word", missing=([], "sum"), malformed=(["--param=sum"], "sum"))
def test_a_missing_parameter_is_named(allowing, shop, options, word):
    result = allowing("run", shop.by_http("${sum}"), *options)

    assert result.code == BAD_INPUT and word in result.advice
    assert shop.requests == []


def test_the_same_content_in_another_form_is_the_same_effect(allowing, shop):
    first = allowing.ok("run", effect(http("POST", f"{shop.url}/payments", body="1"), purpose="Pay"))
    text = "# A comment\n" + yaml_effect(f'{{body: "1", url: "{shop.url}/payments", method: POST, action: http}}')

    assert allowing.ok("run", allowing.file(text, "pay.yml"))["receipt"] == first["receipt"]
    assert len(shop.writes) == 1


def test_a_typo_costs_no_id(host, shop):
    host.rehearsed(shop.by_http("1200.0"))

    assert host.carry_out(shop.by_http("120.00")).ending == CONFIRMED
    assert [write.json["amount"] for write in shop.writes] == ["120.00"]
    assert host.audited() == {"pay-1": "confirmed"}


@both_schemes
def test_other_content_after_approval_is_a_conflict_and_the_approved_content_still_goes(host, shop):
    payment = host.approved(shop.by_http("1.00"))

    assert host("run", shop.by_http("9000.00")).error["code"] == "id_conflict"
    assert shop.writes == []

    assert host("run", payment).ending == CONFIRMED
    assert host("run", shop.by_http("9000.00")).error["code"] == "id_conflict"
    assert [write.json["amount"] for write in shop.writes] == ["1.00"]


@pytest.mark.parametrize("name", ["../../outside", "two words", "счёт/№7"])
def test_an_id_is_only_a_name(host, shop, name):
    assert host.carry_out(shop.by_http(id=name)).ending == CONFIRMED

    assert host.audited(name) == {name: "confirmed"}
    assert list(host.root.parent.rglob("outside*")) == []


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@cases(
    "content, word",
    empty=("", ""),
    binary=(bytes(range(256)), ""),
    latin1=(json.dumps(effect(POST, purpose="März"), ensure_ascii=False).encode("latin-1"), "UTF-8"),
    a_list=("[1, 2]", ""),
    cut_short=(json.dumps(effect(POST))[:-5], "line"),
    two_documents=(json.dumps(effect(POST)) + "\n---\n" + json.dumps(effect(POST)), ""),
    empty_id=(effect(POST, id=""), "id"),
    long_id=(effect(POST, id="x" * 100_000), "id"),
    no_steps=(effect(), "step"),
    misspelt_key=(effect(POST, expcet={}), "expcet"),
    misspelt_step_key=(effect(http("POST", URL, jsno={})), "jsno"),
    unknown_action=(effect(step("clik", {"css": "a"})), "clik"),
    empty_target=(effect(step("open", url=URL), step("click") | {"target": {}}), "target"),
    two_bodies=(effect(http("POST", URL, body="1", json={})), "body"),
    not_a_url=(effect(http("POST", "payments")), "payments"),
    open_placeholder=(effect(http("POST", URL, body="${sum")), "${"),
    empty_expect=(effect(POST, expect={"all": []}), "expect"),
    wrong_type=(effect(POST, expect={"all": [{"response": {"status": "fine"}}]}), "fine"),
    repeated_key=('{"id": "a", ' + json.dumps(effect(POST))[1:], "id"),
    repeated_json_key=(with_raw_json(URL, '{"payee": "a", "payee": "b"}'), "payee"),
    deep=(with_raw_json(URL, "[" * 50_000 + "]" * 50_000), ""),
    alias_bomb=(ALIASES, ""),
    oversized=(b"#" * 80_000_000, ""),
)
def test_a_bad_file_is_refused_with_its_cause_and_records_nothing(host, content, word):
    path = host.file(content, "bad.yaml")

    result = host("prepare", path)

    path.unlink()
    assert result.code == BAD_INPUT and word in result.advice.replace(str(path), "")
    assert len(result.out) < 5000
    assert host.ok("list")["effects"] == []


@pytest.mark.parametrize("path", ["missing.yaml", "ledger"])
def test_a_path_that_is_no_effect_file_is_named(host, path):
    result = host("run", path)

    assert result.code == BAD_INPUT and path in result.advice


def test_a_body_of_half_a_megabyte_is_within_the_limits(host, shop):
    body = "0123456789" * 50_000

    assert host.carry_out(effect(http("POST", f"{shop.url}/payments", body=body))).ending == CONFIRMED
    assert [write.body for write in shop.writes] == [body.encode()]


def test_a_multipart_field_is_answered_without_its_parts_headers(host, shop):
    part = 'Content-Disposition: form-data; name="amount"'
    body, kind = f"--x\r\n{part}\r\n\r\n7\r\n--x--\r\n", {"Content-Type": "multipart/form-data; boundary=x"}
    waiting = host.rehearsed(effect(http("POST", f"{shop.url}/payments", headers=kind, body=body)))
    assert waiting["request"]["fields"][-1] == {"place": "form", "name": "amount", "value": "7"}
