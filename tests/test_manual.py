"""The manual's examples work as they are written, and all that it names exists.

A page's own tests run its examples for real. The checks here cover every block of every page, new ones included.
"""

import ast
import json
import re
import shlex
import subprocess

import pytest
import yaml
from jsonschema import Draft202012Validator

from support.host import BAD_INPUT, BINARY, CONFIRMED, REPOSITORY
from support.marks import cases
from support.messages import Reply, html

PAGES = {page: page.read_text() for page in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
BLOCKS = [(page.name, language, code) for page, text in PAGES.items() for language, code in FENCE.findall(text)]
PROSE = {page: FENCE.sub("", text) for page, text in PAGES.items()}
FILE_TYPES = (".py", ".js", ".mjs", ".yaml", ".json", ".xml")
SCHEMA = Draft202012Validator(json.loads((REPOSITORY / "docs/effect.schema.json").read_text()))

LOGIN = html(
    '<form method="post" action="/login"><label>Password <input type="password" name="password"></label>'
    "<button>Sign in</button></form>"
)


def blocks(page, language, shop):
    text = (REPOSITORY / page).read_text().replace("https://shop.example", shop.url)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell(host, script, *options):
    env = {**host.env, "SHOP_PASSWORD": "correct horse", "PATH": f"{BINARY.parent}:{host.env['PATH']}"}
    command = ["bash", *options, "-c", script]
    ran = subprocess.run(command, cwd=host.root, env=env, input="y\n", text=True, capture_output=True)
    assert ran.returncode == 0, ran
    return ran


def test_the_readmes_first_effect_pays_once_and_verifies(blank, shop):
    shop.routes["GET /login"] = LOGIN
    shop.routes["POST /login"] = Reply(303, b"", [("Location", "/form.html")])
    blank.file(blocks("README.md", "yaml", shop)[0], "pay.yaml")
    for made_by_the_fixture in blank.root.glob("ana*"):
        made_by_the_fixture.unlink()

    ran = shell(blank, blocks("README.md", "sh", shop)[1])

    assert "verified: 1 effect" in ran.stdout, ran
    assert 'form amount = "120.00"' in ran.stderr
    assert [write.path for write in shop.writes] == ["/login", "/login", "/payments"]


def test_the_effect_references_example_is_sent_as_typed(blank, shop):
    host = blank.init(shop, secrets={"SHOP_TOKEN": "token-of-the-shop"})
    shop.routes["POST /orders/7/refunds"] = Reply(201, b'{"state": "refunded"}', [])
    refund = host.file(blocks("docs/effects.md", "yaml", shop)[0], "refund.yaml")

    result = host.carry_out(refund, "--param", "order=7", "--param", 'reason=a "dent"')

    assert result.ending == CONFIRMED
    assert [write.body for write in shop.writes] == [b'{"amount":120.00,"reason":"a \\"dent\\""}']


def test_an_approver_can_keep_the_key_off_the_host(host, shop):
    host.rehearsed(payment := shop.by_http(id="invoice-1042"))

    shell(host, blocks("docs/approvers.md", "sh", shop)[0], "-e")

    assert host("run", payment).ending == CONFIRMED


def test_the_policy_pages_rule_is_added(host, shop):
    shell(host, blocks("docs/policy.md", "sh", shop)[0])

    assert f"read http:POST:{shop.url}/login*" in host.plain("policy", "show").out


def test_the_auditors_page_verifies_and_erases(host, shop):
    host.carry_out(shop.by_http("needle-4711", id="invoice-1042"))

    ran = shell(host, "".join(blocks("docs/auditors.md", "sh", shop)), "-e")

    assert "verified: 1 effect" in ran.stdout and b"needle-4711" not in host.stored()


def test_the_storage_page_restores_rotates_and_moves(host, new_host, shop, postgres):
    host.carry_out(shop.by_http())
    backup, lift, rotate, stores = blocks("docs/storage.md", "sh", shop)

    shell(host, backup + lift + rotate, "-e")
    for who, line in zip([other := new_host("other"), host], stores.splitlines(), strict=True):
        shell(who, re.sub(r"postgres://\S+", postgres.url(), line))

    assert "hold" not in host.ok("policy", "show", "--dir", "restored").json
    assert (other.dir / "store.json").exists() and (host.dir / "store.json").exists()
    assert host.audited() == {"pay-1": "confirmed"}


def commands_in(language, code):
    """The arguments of each `sendonce` command in a block of shell."""
    rest = code.replace("\\\n", " ").replace("--group sendonce-agents", "--group 0")
    while start := re.search(
        r"(?:^\$ |; |&& | -- )sendonce " + ("" if language == "console" else "|^sendonce "), rest, re.M
    ):
        rest = rest[start.end() :]
        words = re.match(r"""(?:'[^']*'|"[^"]*"|(?! [#&|<>]| -- |[;\n]).)*""", rest, re.DOTALL)[0]
        yield shlex.split(words)


def test_every_command_in_the_manual_has_real_options_and_values(blank):
    """`--help` stops a command once the arguments before it are parsed, so none of them does anything."""
    shells = [(page, language, code) for page, language, code in BLOCKS if language in ("sh", "console")]
    commands = {(page, *words) for page, language, code in shells for words in commands_in(language, code)}

    refused = [
        (page, words) for page, *words in [*commands, ("none", "run", "--no")] if blank.plain(*words, "--help").code
    ]

    assert len(commands) > 50 and refused == [("none", ["run", "--no"])]


def test_every_block_is_valid_in_its_language():
    def checked_by(*command):
        return lambda code: subprocess.run(command, input=code, text=True, check=True)

    def json_values(code):
        while code := code.strip():
            code = code[json.JSONDecoder().raw_decode(code)[1] :]

    readers = {"json": json_values, "python": ast.parse, "yaml": yaml.safe_load, "sh": checked_by("bash", "-n")}
    readers["js"] = checked_by("node", "--check", "--input-type=module")
    for page, language, code in BLOCKS:
        print(page, code)
        readers.get(language, str)(code)


def test_the_schema_accepts_every_example():
    files = [*REPOSITORY.glob("docs/examples/*.yaml"), *REPOSITORY.glob("cli/src/commands/demo/*.yaml")]
    texts = [*(code for _, language, code in BLOCKS if language == "yaml"), *(path.read_text() for path in files)]
    documents = [{"id": "steps", "steps": it} if isinstance(it, list) else it for it in map(yaml.safe_load, texts)]
    effects = [it for it in documents if "id" in it and "steps" in it]

    SCHEMA.check_schema(SCHEMA.schema)
    assert len(effects) > 15 and [error.message for it in effects for error in SCHEMA.iter_errors(it)] == []


@pytest.fixture
def sound():
    return {"id": "a", "steps": [{"action": "open", "url": "http://127.0.0.1/"}]}


@cases(
    "mistake",
    unknown_key={"expects": {}},
    no_id={"id": None},
    steps_not_a_list={"steps": {"action": "screenshot"}},
    no_action={"steps": [{"acton": "open"}]},
    unknown_action={"steps": [{"action": "clik", "target": {"name": "Pay"}}]},
    no_value={"steps": [{"action": "fill", "target": {"name": "Amount"}}]},
    unknown_key_in_a_target={"steps": [{"action": "click", "target": {"label": "Pay"}}]},
    unknown_condition={"expect": {"all": [{"shows_up": {"name": "Paid"}}]}},
    time_in_words={"expect": {"all": [{"url": "/done"}], "within_ms": "5 s"}},
)
def test_the_schema_refuses_what_the_host_does(host, sound, mistake):
    assert SCHEMA.is_valid(sound) and not SCHEMA.is_valid(sound | mistake)
    assert (host("prepare", sound | mistake).code, host("prepare", sound).code) == (BAD_INPUT, 0)


def test_every_link_in_the_manual_leads_somewhere():
    def leads_somewhere(page, name, anchor):
        path = (page.parent / name).resolve() if name else page
        if not anchor or not path.is_file():
            return path.exists()
        headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text()), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    links = [
        (page, *link) for page, text in PROSE.items() for link in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text)
    ]
    assert links and [link for link in links if not leads_somewhere(*link)] == []


def test_every_path_operation_and_option_that_the_manual_names_exists(blank):
    operations = {it["name"] for it in blank.ok("operations")["operations"]}
    families = "|".join({name.partition(".")[0] for name in operations})
    script = blank.plain("completions", "bash").out
    words = set(re.findall(r"[\w-]+", script))
    commands = "|".join(re.findall(r"^  ([a-z]+)  ", blank.plain("--help").out, re.MULTILINE))

    def is_missing(span):
        if re.fullmatch(r"(core|ledger|actuators|cli|sdk|tests|docs|fixtures|bench)/[\w./-]*", span):
            return not (REPOSITORY / span).exists()
        if name := re.match(rf"({families})\.[a-z_]+(?= |$)", span):
            return name[0] not in operations and not name[0].endswith(FILE_TYPES)
        if re.match(rf"(sendonce|{commands}) ", span) and ", version " not in span:
            return not words >= set(re.findall(r"(?<=^sendonce )[a-z]+|(?<= )--[a-z-]+", span.partition(" -- ")[0]))
        return False

    spans = [
        (page.name, span) for page, text in PROSE.items() for span in re.findall(r"`([^`]+)`", without_theirs(text))
    ]
    assert all(map(is_missing, ["core/absent.rs", "effect.absent", "run --absent", "sendonce absent"]))
    assert [(page, span) for page, span in spans if is_missing(span)] == []


def without_theirs(text):
    """The first column of the tables for people who migrate has other projects' names."""
    return re.sub(r"^\|.*? \|", "", text, flags=re.MULTILINE) if text.startswith("# Migrating") else text
