"""What every command has in common, and the ones that stand alone: doctor and demo."""

import re

import pytest

from support.host import BAD_INPUT, CONFIRMED, FAILURE, NOT_SENT

COMMANDS = "init policy run prepare rehearse commit seal statement approve deny show list pack trust verify fsck"


@pytest.fixture
def without_chromium(blank):
    blank.env.pop("SENDONCE_CHROMIUM", None)
    blank.env["PATH"] = str(blank.root)
    return blank


def test_help_lists_every_command(blank):
    result = blank.plain("--help")

    listed = set(re.findall(r"^\s+(\w+)", result.out, re.MULTILINE))
    assert result.code == 0 and listed >= {*COMMANDS.split(), "doctor", "demo"}
    assert re.match(r"sendonce \d+\.\d+", blank.plain("--version").out)


@pytest.mark.parametrize("args", ["launch", "run", "list --colour", "pack", "verify x --require anything"])
def test_bad_usage_exits_64_and_is_json_when_asked(host, args):
    for_people, for_programs = host.plain(*args.split()), host(*args.split())

    assert (for_people.code, for_people.out) == (BAD_INPUT, "") and for_people.err
    assert for_programs.code == BAD_INPUT and for_programs.error


def test_with_no_ledger_the_next_step_is_init(blank, shop):
    for command in ["list"], ["run", shop.by_http()], ["fsck"], ["policy", "show"]:
        result = blank(*command)
        assert result.code == FAILURE and "init" in result.advice
    assert not blank.dir.exists()


@pytest.mark.parametrize("command", ["show", "rehearse", "commit", "seal", "statement"])
def test_an_unknown_id_is_named(host, command):
    result = host(command, "no-such-id")

    assert result.code != 0 and "no-such-id" in result.advice


def test_the_folder_comes_from_the_flag_then_the_environment_then_the_default(blank):
    blank.ok("init", "--dir", "by-flag")
    assert (blank.root / "by-flag/log").exists() and not blank.dir.exists()

    del blank.env["SENDONCE_DIR"]
    blank.ok("init")
    assert (blank.root / ".sendonce/log").exists()


def test_of_several_inits_at_once_exactly_one_makes_the_ledger(blank):
    results = [racer.finish() for racer in [blank.start("init") for _ in range(6)]]

    assert [result.code for result in results].count(0) == 1
    blank.ok("fsck")


def test_list_and_show_print_each_effect_in_the_same_shape(host, shop):
    host.ok("prepare", shop.by_http(id="a"))
    host.rehearsed(shop.by_http(id="b"))
    host.approved(shop.by_http(id="c"))
    host.carry_out(shop.by_http(id="d"))

    listed = {effect["id"]: (effect["state"], effect["outcome"]) for effect in host.ok("list")["effects"]}

    assert listed == {
        "a": ("prepared", None),
        "b": ("waiting_approval", None),
        "c": ("approved", None),
        "d": ("sealed", "confirmed"),
    }
    for name in listed:
        assert host.ok("show", name).json.keys() >= {"id", "state", "outcome", "receipt", "response", "error"}


def test_output_for_people_gives_the_next_step(host, shop):
    payment = host.file(shop.by_http())

    waiting = host.plain("run", payment)
    assert waiting.code == 3 and "sendonce approve pay-1" in waiting.out
    approved = host.plain("approve", "pay-1", "--key", host.key, "--yes")
    assert re.search("sendonce (run|commit)", approved.out)
    assert "confirmed" in host.plain("run", payment).out
    assert "verified" in host.plain("verify", host.pack(), "--trust", host.trust()).out.lower()


def test_a_reader_that_goes_away_causes_no_panic(allowing, shop):
    allowing.ok("run", shop.by_http())
    command = allowing.spawn("list")

    command.process.stdout.close()

    assert b"panicked" not in command.process.stderr.read()


def test_doctor_passes_a_sound_set_up(host):
    assert "chromium" in host.ok("doctor").out.lower()


def test_doctor_names_a_secret_that_is_not_set(blank, shop):
    host = blank.init(shop, secrets={"SHOP_PASSWORD": "long enough"})
    sound = host("doctor")
    del host.env["SHOP_PASSWORD"]

    result = host("doctor")

    assert "SHOP_PASSWORD" in result.out and result.json != sound.json


def test_with_no_chromium_http_effects_work_and_browser_effects_say_what_to_install(without_chromium, shop):
    host = without_chromium.init(shop)

    assert host.carry_out(shop.by_http()).ending == CONFIRMED
    result = host("run", shop.by_form(id="pay-2"))
    assert result.ending == NOT_SENT or result.code == FAILURE
    assert "SENDONCE_CHROMIUM" in result.advice
    assert "SENDONCE_CHROMIUM" in host("doctor").out


def test_a_chromium_that_fails_to_start_is_reported(host, shop):
    host.use_as_chromium("exit 1")

    result = host("run", shop.by_form())

    assert result.code in (FAILURE, 4) and "chromium" in result.advice.lower()


@pytest.mark.parametrize("machine", ["blank", "without_chromium"])
def test_the_demo_tells_the_whole_story_and_leaves_nothing_behind(request, machine):
    host = request.getfixturevalue(machine)
    before = set(host.root.iterdir())

    result = host.plain("demo")

    story = (result.out + result.err).lower()
    assert result.code == 0
    assert all(word in story for word in ("confirmed", "outcome_unknown", "verified", "rejected"))
    assert bool(re.search(r"(no|without) chromium|chromium.* not ", story)) == (machine == "without_chromium")
    assert set(host.root.iterdir()) == before and list(host.temp.iterdir()) == []


def test_the_demo_prints_one_object_with_json(without_chromium):
    assert isinstance(without_chromium.ok("demo").json, dict)
