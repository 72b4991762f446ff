"""Trees, targets and procedures on real apps. What counts is the file or the output that the app produced."""

import base64
import os
import re
import signal
import sqlite3
import struct
import zlib

from support import rpc
from support.desktop import ALLOW, ENTRY, OK, activate, answer, press, set_value, steps
from support.host import BAD_INPUT, CONFIRMED, CONTRADICTED, NOT_OBSERVED, NOT_SENT, REJECTED, REPOSITORY, UNKNOWN
from support.marks import cases
from support.waiting import eventually

SAVE = {"action": "menu_click", "path": ["File", "Save"]}


def test_a_tree_has_its_shape_and_says_when_a_limit_cut_it(desktop, blank):
    zenity = desktop.open("zenity", "--entry", "--title", "Who", "--entry-text", "Ana")
    whole = blank.ok("tree", "zen")
    assert (whole["app"], whole["pid"], whole["truncated"]) == ("zenity", zenity.pid, False)
    window = whole["tree"]["children"][0]
    assert (whole["tree"]["role"], window["role"], window["title"], window["path"]) == (
        "AXApplication",
        "AXWindow",
        "Who",
        [0],
    )
    assert desktop.value("zenity") == "Ana"
    for limit, nodes in [("--depth", 2), ("--max-nodes", 1)]:
        cut = blank.ok("tree", "zenity", limit, 1)
        assert (cut["truncated"], cut["nodes"]) == (True, nodes)
    assert [it["ref"] for it in blank.ok("find", "zenity", "--role=AXButton", "--title-contains=ok")["matches"]] == [OK]
    assert blank("tree", "absent").error["code"] == "app_not_found"


def test_nothing_is_pressed_until_the_steps_are_approved(desktop, blank):
    host, zenity = blank.init(), desktop.open("zenity", "--entry")
    procedure = steps(set_value(ENTRY, "${who}"), press({**OK, "app": "zen"}), description="Answer")
    who = 'who=Zoë\n"${secret:X}"'
    waiting = host.rehearsed(procedure, "--param", who)
    assert host.rehearsed(procedure, "--param", who)["id"] == waiting["id"]
    statement = host.statement(waiting["id"])
    assert re.search(r'step 1 = ax_set_value in zenity: .*value="Zoë\\n', statement)
    assert re.search(r'step 2 = ax_press in zenity: .*"title":"OK"', statement)
    assert desktop.value("zenity") == ""
    host.approve(waiting["id"])
    assert host("run", procedure, "--param", who).ending == CONFIRMED
    assert answer(zenity) == who.removeprefix("who=")
    assert host.audited() == {waiting["id"]: "confirmed"}


@cases("editor", gtk="mousepad", qt="featherpad")
def test_the_procedure_in_the_docs_saves_a_file(desktop, blank, editor):
    host = blank.init(rules=[f"allow desktop:*:{editor}", f"read desktop:file:{blank.root}/*"])
    path = desktop.edit(editor, "old")
    source = re.search(r"```yaml\n(.*?)```", (REPOSITORY / "docs/desktop.md").read_text(), re.S)[1]
    result = host(
        "run",
        host.file(source, "note.yaml"),
        *(f"--param={it}" for it in [f"editor={editor}", f"path={path}", "note=007"]),
    )
    assert result.ending == CONFIRMED
    assert path.read_text().strip() == "007 (was old)"
    assert result["result"]["before"] == "old" and [it["ok"] for it in result["result"]["verify_results"]] == [True]


def test_a_target_that_is_not_exactly_one_element_sends_nothing(desktop, blank):
    host, zenity = blank.init(rules=[ALLOW]), desktop.open("zenity", "--entry", "--entry-text", "kept")
    for element, code in [
        ({"role": "AXButton"}, "target_ambiguous"),
        ({"role": "AXButton", "title": "Okay"}, "target_not_found"),
        ({"title": "OK", "path": [0, 0]}, "target_not_found"),
    ]:
        result = desktop.run({**press({"app": "zenity", **element}), "timeout": 0})
        assert (result.ending, result.error["code"]) == (NOT_SENT, code)
        assert '"OK"' in result.error["message"]
    path = host.ok("find", "zenity", "--title", "OK")["matches"][0]["path"]
    assert desktop.run(press({"path": [{"role": "AXWindow"}, {"index": path[1]}, *path[2:]]})).ending == CONFIRMED
    assert answer(zenity) == "kept"


def test_an_app_that_is_not_running_fails_the_rehearsal(desktop, blank):
    result = blank.init()("run", steps({**activate("absent"), "timeout": 0}))
    assert (result.ending, result.error["code"]) == (NOT_SENT, "app_not_found")


def test_a_saved_title_picks_a_row_and_a_press_selects_that_row_alone(desktop, blank):
    host = blank.init()
    zenity = desktop.open("zenity", "--list", "--multiple", "--text=two", "--column=A", "one", "two")
    procedure = steps(
        {"sensor": "ax_value", "element_ref": {"app": "zenity", "role": "AXStaticText"}, "save_as": "wanted"},
        press({"role": "AXCell", "title": "one"}),
        press({"role": "AXCell", "title": "${wanted}"}),
        press(OK),
    )
    assert '{"saved":"wanted"}' in host.statement(host.rehearsed(procedure)["id"])
    assert (host.carry_out(procedure).ending, answer(zenity)) == (CONFIRMED, "two")


def test_a_row_of_a_list_too_long_to_read_is_not_taken_for_absent(desktop, blank):
    blank.init(rules=["read desktop:read:zenity"])
    desktop.open("zenity", "--list", "--column=A", *range(5001))
    absent = {"verify": "ax.absent", "timeout": 0}
    assert desktop.run({**absent, "element_ref": {"app": "zenity", "title": "7"}}).ending == NOT_OBSERVED
    assert desktop.run({**absent, "element_ref": {**OK, "title": "Pay"}}).ending == CONFIRMED


def test_an_effect_with_targets_is_confirmed_by_its_expect_and_runs_once(desktop, blank):
    host, zenity = blank.init(rules=[ALLOW]), desktop.open("zenity", "--forms", "--add-entry=User", "--add-entry=Town")
    button = {"app": "zenity", "role": "button", "name": "OK"}
    effect = steps(
        {"action": "fill", "target": {"app": "zenity", "role": "textbox"}, "value": "x"},
        {"action": "click", "target": button},
        id="form-1",
        expect={"all": [{"disappears": button}]},
    )
    assert host("run", effect).error["code"] == "target_ambiguous"
    zenity.kill()
    zenity.wait()
    zenity = desktop.open("zenity", "--entry")
    first = host("run", effect)
    assert (first.ending, answer(zenity)) == (CONFIRMED, "x")
    desktop.open("zenity", "--entry")
    assert (host("run", effect)["receipt"], desktop.value("zenity")) == (first["receipt"], "")
    unmet = {**effect, "id": "form-2", "steps": effect["steps"][:1], "expect": {**effect["expect"], "within_ms": 0}}
    assert host("run", unmet).ending == NOT_OBSERVED


def test_the_policy_sees_every_capability_under_the_apps_whole_name(desktop, blank):
    host = blank.init(rules=["deny desktop:press:zenity", "allow desktop:*:zenity", "allow desktop:*:ZEN"])
    desktop.open("zenity", "--entry")
    assert desktop.run(set_value(ENTRY, "x"), press({**OK, "app": "ZEN"})).ending == REJECTED
    for unlisted in [
        {"action": "menu_click", "script": "beep"},
        {"sensor": "screenshot"},
        {"action": "open_app", "name": "sh"},
    ]:
        host.rehearsed(steps(set_value(ENTRY, "x"), unlisted))
    assert desktop.value("zenity") == ""


def test_an_agent_reads_only_the_windows_and_files_that_a_rule_gives_it(desktop, blank):
    shared, private = blank.file("open", "shared/a.txt"), blank.file("closed", "private.txt")
    host = blank.init(
        rules=["read desktop:read:zenity", f"read desktop:file:{shared.parent}/*", f"read desktop:file:{blank.dir}/*"]
    )
    (shared.parent / "link").symlink_to(private)
    desktop.open("zenity", "--entry", "--title", "Who")
    desktop.edit("mousepad", "diary")
    with rpc.stdio(host) as agent:
        assert agent("desktop.tree", app="zenity")["nodes"] > 5
        for method, params in [
            ("desktop.tree", {"app": "mouse"}),
            ("desktop.find", {"app": "mousepad"}),
            ("surface.open", {"url": "desktop:mousepad"}),
        ]:
            assert agent.error(method, **params)["code"] == "policy_denied"
        read = agent(
            "desktop.run",
            procedure=steps({"sensor": "window_title", "app": "zenity", "save_as": "t"}, **{"return": "${t}"}),
        )
        assert (read["outcome"], read["result"], read["effect"]) == ("confirmed", "zenity — Who", None)
        guess = agent("desktop.run", procedure=steps(press({"app": "mousepad", "value": "wrong"})))
        assert (guess["outcome"], guess["error"]) == (None, None)

        def exists(path):
            return agent("desktop.run", procedure=steps({"verify": "file.exists", "path": str(path)}))

        assert [exists(path)["outcome"] for path in (shared, private)] == ["confirmed", None]
        assert {exists(path)["error"]["code"] for path in (shared.parent / "link", host.dir / "host.key")} == {
            "policy_denied"
        }
        assert agent.error("desktop.run", procedure=str(host.file(steps()).with_suffix("")))["code"] == "bad_procedure"


def test_a_window_is_a_surface(desktop, blank):
    host = blank.init(rules=["read desktop:read:zenity", "allow desktop:set_value:zenity"])
    zenity = desktop.open("zenity", "--entry")
    with rpc.stdio(host) as agent:
        surface = agent("surface.open", url="desktop:zenity")["surface"]
        button = re.search(r'button "OK".* \[(\w+)\]', agent("surface.observe", surface=surface)["text"])[1]
        fill = {"action": "fill", "target": {"role": "textbox"}, "value": "seen"}
        assert agent("surface.act", surface=surface, steps=[fill])["outcome"] == "confirmed"
        assert 'value="seen"' in agent("surface.observe", surface=surface)["text"]
        waiting = agent("surface.act", surface=surface, steps=[{"action": "click", "target": {"ref": button}}])
    assert '"name":"OK"' in host.statement(waiting["id"]) and zenity.poll() is None
    host.approve(waiting["id"])
    assert (host("commit", waiting["id"]).ending, answer(zenity)) == (CONFIRMED, "seen")


def test_a_failed_verifier_never_reads_as_confirmed(desktop, blank):
    blank.init(rules=[ALLOW])
    desktop.open("zenity", "--entry")
    wrong = {"verify": "ax.state", "element_ref": ENTRY, "value": "other", "timeout": 0}
    right = [
        {**wrong, "value": "a"},
        {"verify": "ax.exists", "element_ref": OK},
        {"verify": "ax.absent", "element_ref": {"title": "No"}},
    ]
    assert desktop.run(set_value(ENTRY, "a"), *right).ending == CONFIRMED
    soft = desktop.run(set_value(ENTRY, "a"), wrong, set_value(ENTRY, "soft"))
    assert (soft.ending, soft.error["code"], desktop.value("zenity")) == (NOT_OBSERVED, "E_VERIFY", "soft")
    assert (soft["result"]["success"], soft["result"]["verify_results"][0]["ok"]) == (False, False)
    hard = desktop.run(set_value(ENTRY, "a"), wrong, set_value(ENTRY, "hard"), verify_mode="hard")
    assert (hard.ending, hard.error["code"], desktop.value("zenity")) == (CONTRADICTED, "E_VERIFY", "a")


def test_sqlite_verifiers_see_rows_that_came_after_their_snapshot(desktop, blank):
    host = blank.init(rules=[ALLOW])
    desktop.open("zenity", "--entry")
    path = (
        desktop.home
        / ".local/share/DaVinciResolve/Resolve Disk Database/Resolve Projects/Users/a/Projects/Film/Project.db"
    )
    path.parent.mkdir(parents=True)
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript("""
        PRAGMA journal_mode = WAL; CREATE TABLE Sm2MpMedia (Name); CREATE TABLE "odd "" name" (a);
        CREATE TABLE Sm2TiItem (DbType, Name, Start, Duration, MediaFilePath);
        INSERT INTO Sm2TiItem (DbType) VALUES ('Sm2TiVideoClip');""")
    procedure = steps(
        {"verify": "sqlite.snapshot", "path": str(path), "as": "tables"},
        {"verify": "davinci.db_snapshot", "as": "before"},
        set_value(ENTRY, "go"),
        {"verify": "davinci.db_delta", "field": "timeline_video", "baseline": "before", "min_delta": 1, "timeout": 60},
        {"verify": "sqlite.delta", "table": "Sm2TiItem", "baseline": "tables", "min_delta": 2},
        {"verify": "davinci.media_pool_name", "name": "${clip_basename}"},
        {"verify": "davinci.timeline_clips", "min_clips": 3},
        {"verify": "sqlite.delta", "table": 'odd " name', "baseline": "tables", "timeout": 0},
        {"verify": "davinci.media_pool_name", "name": "%' OR '1'='1", "timeout": 0},
    )
    running = host.start("run", procedure, "--param", "filepath=/clips/it's.mov")
    eventually(lambda: desktop.value("zenity") == "go", "the action")
    database.executescript("""
        INSERT INTO Sm2MpMedia VALUES ('IT''S.mov');
        INSERT INTO Sm2TiItem (DbType) VALUES ('Sm2TiVideoClip'), ('Sm2TiAudioClip');""")
    found = running.finish()["result"]["verify_results"]
    assert [it["ok"] for it in found] == [True] * 6 + [False] * 2
    assert [found[2]["delta"], found[3]["delta"]] == [1, 2]


def test_a_crash_is_unknown_at_its_step_and_no_step_is_repeated(desktop, blank):
    host = blank.init(rules=[ALLOW])
    desktop.open("zenity", "--entry")
    procedure = steps(set_value(ENTRY, "1"), set_value(ENTRY, "2"), {"action": "wait", "ms": 600000}, press(OK))
    running = host.start("run", procedure)
    eventually(lambda: desktop.value("zenity") == "2", "the second step")
    running.kill()
    assert desktop.run(set_value(ENTRY, "untouched")).ending == CONFIRMED
    again = host("run", {**procedure, "description": "Said another way"})
    assert (again.ending, desktop.value("zenity")) == (UNKNOWN, "untouched")
    assert "step 2" in again.error["message"]


def test_packs_are_searched_in_order_and_a_prompt_comes_first(desktop, blank):
    host, zenity = blank.init(rules=[ALLOW]), desktop.open("zenity", "--entry")
    packs = [host.root / "first", desktop.home / ".case/procedures", desktop.home / ".case-sdk/procedures"]
    host.env["CASE_SDK_PROCEDURES_PATH"] = f"/absent:{packs[0]}"
    for number, pack in enumerate(packs):
        (pack / "ask").mkdir(parents=True)
        procedure = steps(set_value(ENTRY, str(number)), press(OK), description=f"pack {number}")
        for name in "abc"[: number + 1]:
            host.file(
                {**procedure, "requires_user_action": True, "user_action_prompt": "Sit down"}, pack / f"ask/{name}.json"
            )
    listed = host.ok("procedures")["procedures"]
    assert {it["name"]: it["description"] for it in listed} == {"ask/a": "pack 0", "ask/b": "pack 1", "ask/c": "pack 2"}
    refused = host("run", "ask/b")
    assert (refused.code, refused.error["code"], refused.error["message"]) == (
        130,
        "E_USER_ACTION_REQUIRED",
        "Sit down",
    )
    assert host.ok("list")["effects"] == []
    assert (host("run", "ask/b", "--yes").ending, answer(zenity)) == (CONFIRMED, "1")

    zenity, (keyboard, terminal) = desktop.open("zenity", "--entry"), os.openpty()
    asking = host.spawn("run", "ask/c", stdin=terminal)
    assert asking.process.stderr.readline() == b"Sit down\n"
    os.write(keyboard, b"\n")
    assert (asking.finish().code, answer(zenity)) == (0, "2")


def test_a_secret_goes_only_into_its_apps_password_field(desktop, blank):
    blank.env.update(PIN="hunter-2468", OTHER="other-1357")
    host = blank.init(rules=[ALLOW])
    host.change_policy("add", "--secret=PIN=desktop:zenity", "--secret=OTHER=desktop:mousepad")
    zenity = desktop.open("zenity", "--forms", "--add-entry=User", "--add-password=Pin")
    pin, user = (it["ref"] for it in host.ok("find", "zenity", "--role", "AXTextField")["matches"])
    for refused in [set_value(user, "${secret:PIN}"), set_value(pin, "${secret:OTHER}")]:
        assert (result := desktop.run(refused)).ending == NOT_SENT and result.error["code"] == "secret_refused"
    assert (
        desktop.run(activate("zenity"), {"action": "type", "text": "${secret:PIN}"}).error["code"] == "secret_refused"
    )
    assert desktop.run(set_value(pin, "${secret:PIN}")).ending == CONFIRMED
    assert "hunter" not in host.ok("tree", "zenity").out
    assert (desktop.run(press(OK)).ending, answer(zenity)) == (CONFIRMED, "|hunter-2468")
    assert b"hunter" not in host.stored()


def test_a_screenshot_is_a_png_of_its_region(desktop, blank):
    blank.init(rules=[ALLOW])
    desktop.open("zenity", "--entry", "--title", "Who")
    x, y, _, _ = desktop.window("Who")
    sensor = {"sensor": "screenshot", "region": {"x": x - 1, "y": y + 2, "width": 4, "height": 1}, "save_as": "shot"}
    shot = desktop.run(sensor, **{"return": "${shot}"})["result"]
    png = base64.b64decode(re.search(r'"png_b64":"(.*?)"', shot)[1])
    row = zlib.decompressobj().decompress(png[png.index(b"IDAT") + 4 :])
    assert struct.unpack(">II", png[16:24]) == (4, 1)
    assert row[1:4] == bytes(3) and min(row[10:13]) > 200, "the black desktop, and then the light window"


def test_a_hung_app_times_out_and_holds_up_no_other(desktop, blank):
    zenity = desktop.open("zenity", "--entry")
    desktop.edit("mousepad")
    os.kill(zenity.pid, signal.SIGSTOP)
    assert blank.ok("tree", "mousepad")["nodes"] > 100
    blank.env["CASE_SDK_STEP_TIMEOUT"] = "1"
    assert blank("tree", "zenity").error["code"] == "app_hung"


def test_with_no_desktop_the_error_and_doctor_say_what_to_do(blank):
    host = blank.init(rules=[ALLOW])
    host.use_as_chromium("exit 1")
    for name in ["DISPLAY", "WAYLAND_DISPLAY", "AT_SPI_BUS_ADDRESS"]:
        host.env.pop(name, None)
    host.env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={host.root}/absent"
    assert "dbus-run-session" in host("tree", "zenity").advice
    assert host("run", steps(press(OK), id="a")).ending == NOT_SENT
    assert "DISPLAY" in host("revoke").advice
    host.env["WAYLAND_DISPLAY"] = "absent"
    fixes = {check["name"]: check["fix"] for check in host("doctor")["checks"] if not check["ok"]}
    assert "at-spi2-core" in fixes["desktop accessibility"] and "X11" in fixes["desktop input"]


@cases(
    "step, named",
    action=({"action": "ax_pres"}, "ax_press"),
    key=({"action": "hotkey", "combo": ["ctrl", "entr"]}, "entr"),
    empty=(press({"app": "zenity"}), "element_ref"),
    parameter=({"action": "type", "text": "${absent}"}, "absent"),
    saved_as_an_app=(press({"app": "${t}", "title": "OK"}), "sensor"),
    secret_as_a_title=(press({"title": "${t}${secret:PIN}"}), "secret"),
    program=({"action": "open_app", "name": "/bin/sh"}, "/bin/sh"),
    path=({"verify": "file.exists", "path": "/a/../b"}, "full path"),
    timeout=({**press(OK), "timeout": -1}, "seconds"),
)
def test_a_mistake_in_a_procedure_is_named(blank, step, named):
    result = blank.init()("run", steps({"sensor": "screenshot", "save_as": "t"}, step))
    assert result.code == BAD_INPUT and named in result.advice
