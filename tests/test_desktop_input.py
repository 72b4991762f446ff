"""The mouse and keyboard: what arrives, where it may go, and who can stop it."""

import json
import signal

import psutil

from support.desktop import ALLOW, OK, activate, answer, hotkey, press, steps, typing
from support.host import CONFIRMED, NOT_SENT, UNKNOWN
from support.marks import cases
from support.waiting import eventually

# More characters that no keyboard has than a keyboard has unused keys.
TEXT = "Grüße, $5 & <b>!\n" + "".join(map(chr, range(0x4E00, 0x4E30))) + " Ωж 🙂 end"


@cases("editor, manager", gtk=("mousepad", False), qt_under_a_window_manager=("featherpad", True))
def test_any_text_is_typed_as_it_is(desktop, blank, editor, manager):
    blank.init(rules=[ALLOW])
    if manager:
        desktop.start("openbox")
        eventually(lambda: desktop.start("xdotool", "get_num_desktops").wait() == 0, "the window manager")
    path = desktop.edit(editor, "old")
    desktop.open("zenity", "--entry")
    desktop.xdotool("key", "Caps_Lock")
    saved = {"verify": "file.contains", "path": str(path), "text": "end", "timeout": 60}
    assert (
        desktop.run(activate(editor), hotkey("cmd", "a"), typing(TEXT), hotkey("ctrl", "s"), saved).ending == CONFIRMED
    )
    assert (path.read_text().strip(), desktop.value("zenity")) == (TEXT, "")


def test_an_opened_app_gets_the_focus_and_none_of_the_secrets(desktop, blank):
    blank.env["PIN"] = "hunter-2468"
    host = blank.init(rules=[ALLOW])
    host.change_policy("add", "--secret=PIN=desktop:zenity")
    path = host.root / "new.txt"
    result = desktop.run(
        {"action": "open_app", "name": "mousepad"},
        typing("fresh"),
        {"action": "menu_click", "path": ["File", "Save As"]},
        {
            "action": "ax_set_value",
            "element_ref": {"role": "AXTextField", "title": "Name:"},
            "value": str(path),
            "timeout": 60,
        },
        {"action": "click", "target": {"role": "button", "name": "Save", "within": {"role": "dialog"}}},
        {"verify": "file.contains", "path": str(path), "text": "fresh", "timeout": 60},
    )
    mousepad = psutil.Process(host.ok("tree", "mousepad")["pid"])
    environment = mousepad.environ()
    mousepad.kill()
    assert (result.ending, path.read_text().strip()) == (CONFIRMED, "fresh") and "PIN" not in environment


@cases("runs", in_one_run=1, after_the_run_that_opened_it=2)
def test_a_dialog_that_a_menu_opened_can_be_read_and_typed_into(desktop, blank, runs):
    host = blank.init(rules=[ALLOW])
    desktop.edit("mousepad", "kept")
    path = host.root / "saved.txt"
    opening = [{"action": "menu_click", "app": "mousepad", "path": ["File", "Save As..."]}]
    if runs == 2:
        assert desktop.run(opening.pop()).ending == CONFIRMED
        eventually(lambda: desktop.window("Save As"), "the dialog")
        assert "Save As" in [it["title"] for it in host.ok("tree", "mousepad")["tree"]["children"]]
    name = {"app": "mousepad", "role": "AXTextField", "title": "Name:"}
    result = desktop.run(
        *opening,
        {"verify": "ax.exists", "element_ref": name, "timeout": 60, "mode": "hard"},
        {**hotkey("ctrl", "a"), "app": "mousepad"},
        # The dialog completes a folder's name as it is typed, and can garble a whole path.
        typing(f"{path.name}\n"),
        {"verify": "file.contains", "path": str(path), "text": "kept", "timeout": 60},
    )
    assert (result.ending, path.read_text().strip()) == (CONFIRMED, "kept")


def test_input_never_goes_to_another_app(desktop, blank):
    host, zenity = blank.init(rules=[ALLOW]), desktop.open("zenity", "--entry", "--title", "Who")
    desktop.edit("mousepad")
    assert desktop.run(activate("mousepad")).ending == CONFIRMED
    for step, code in [
        (typing("x", app="zenity"), "focus_lost"),
        ({"action": "click_ref", "element_ref": OK}, "focus_lost"),
        ({"action": "click", "x": 1270, "y": 790, "app": "mousepad"}, "target_covered"),
    ]:
        result = desktop.run({**step, "timeout": 0})
        assert (result.ending, result.error["code"]) == (NOT_SENT, code)

    running = host.start("run", steps(activate("zenity"), typing("z" * 600, interval=0.3)))
    eventually(lambda: desktop.value("zenity"), "the typing")
    desktop.xdotool("search", "--onlyvisible", "--name", "Mousepad", "windowfocus")
    result = running.finish()
    assert (result.ending, result.error["code"], desktop.value("mousepad", "AXTextArea")) == (UNKNOWN, "focus_lost", "")
    assert desktop.run(activate("zenity"), {"action": "click_ref", "element_ref": OK}).ending == CONFIRMED
    assert set(answer(zenity)) == {"z"}


def test_the_pointer_clicks_drags_and_scrolls(desktop, blank):
    blank.init(rules=[ALLOW])
    zenity = desktop.open("zenity", "--scale", "--title", "Level", "--print-partial")
    x, y, width, height = desktop.window("Level")
    left, right, line = x + 22, x + width - 4, y + height // 2 + 3
    slider = {"sensor": "ax_value", "element_ref": {"role": "AXSlider"}}
    result = desktop.run(
        activate("zenity"),
        {"action": "drag", "start_x": left, "start_y": line, "end_x": right, "end_y": line, "duration_ms": 100},
        {**slider, "save_as": "dragged"},
        {"action": "scroll", "clicks": -1, "x": x + width // 2, "y": line},
        {**slider, "save_as": "scrolled"},
        {"action": "mouse_down", "x": x + width // 2, "y": line},
        {"action": "mouse_up", "x": x + 4, "y": line},
        {**slider, "save_as": "released"},
        {"action": "ax_set_value", "element_ref": {"role": "AXSlider"}, "value": 42},
        press(OK),
        **{"return": ["${dragged}", "${scrolled}", "${released}"]},
    )
    dragged, scrolled, released = map(int, result["result"])
    assert (dragged, released) == (100, 0) and 0 < scrolled < 100
    assert answer(zenity).split()[-1] == "42"


@cases("how", revoked="revoke", cancelled="interrupt", touched="touch")
def test_control_can_be_ended_and_nothing_stays_held(desktop, blank, how):
    host, outer = blank.init(rules=[ALLOW]), blank.env["DISPLAY"]
    # To the inner server, input from the outer one is a person's.
    desktop.serve("Xephyr", "-screen", "900x700")
    desktop.open("zenity", "--entry", "--title", "Who")
    x, y, _, _ = desktop.window("Who")
    hold = {"action": "mouse_down", "x": x + 3, "y": y + 3, "button": "middle"}
    running = host.start(
        "run", steps(activate("zenity"), hold, typing("a"), {"action": "wait", "ms": 600000}, typing("b"))
    )
    eventually(lambda: desktop.value("zenity") == "a", "the typing")
    assert desktop.held() == ["button[2]"]
    if how == "revoke":
        assert host.ok("revoke")["revoked"]
    elif how == "interrupt":
        running.process.send_signal(signal.SIGINT)
    else:
        desktop.xdotool("mousemove", 50, 50, "mousemove", 60, 60, display=outer)
    result = running.finish()
    assert (result.ending, result.error["code"]) == (UNKNOWN, "cancelled" if how == "interrupt" else "control_lost")
    assert (desktop.value("zenity"), desktop.held(), host.ok("revoke")["revoked"]) == ("a", [], False)


def test_the_next_run_releases_a_button_that_a_killed_one_held(desktop, blank):
    host = blank.init(rules=[ALLOW])
    desktop.open("zenity", "--entry", "--title", "Who")
    x, y, _, _ = desktop.window("Who")
    hold = {"action": "mouse_down", "x": x + 3, "y": y + 3, "button": "middle"}
    running = host.start("run", steps(activate("zenity"), hold, {"action": "wait", "ms": 600000}))
    eventually(desktop.held, "the button")
    running.kill()
    assert (desktop.run(activate("zenity")).ending, desktop.held()) == (CONFIRMED, [])


def test_two_runs_take_turns_at_the_keyboard(desktop, blank):
    host, zenity = blank.init(rules=[ALLOW]), desktop.open("zenity", "--entry")
    runs = [
        host.start("run", steps(activate("zenity"), hotkey("end"), typing(letter * 10, interval=0.03)))
        for letter in "ab"
    ]
    assert [run.finish().ending for run in runs] == [CONFIRMED] * 2
    assert desktop.run({"action": "fn_key", "key": "f9", "app": "zenity"}, hotkey("enter")).ending == CONFIRMED
    assert answer(zenity) in ("a" * 10 + "b" * 10, "b" * 10 + "a" * 10)


def test_a_recording_replays_by_names_and_keeps_the_password_out(desktop, blank):
    form = ("zenity", "--forms", "--title", "Login", "--add-entry=User", "--add-password=Pin")
    zenity, out = desktop.open(*form), blank.root / "login.json"
    x, y, width, height = desktop.window("Login")
    desktop.xdotool("search", "--name", "Login", "windowfocus", "--sync")
    recording = blank.start("record", "zenity", "--out", out)
    assert b"Recording" in recording.process.stderr.readline()
    desktop.xdotool("type", "Ana ${x}")
    eventually(lambda: desktop.host.ok("find", "zenity", "--value", "Ana ${x}")["matches"], "the name")
    desktop.xdotool("key", "Tab", "type", "hunter-2468")
    desktop.xdotool("mousemove", x + width - 40, y + height - 22, "click", 1)
    assert (answer(zenity), recording.finish().code) == ("Ana ${x}|hunter-2468", 0)
    assert "hunter" not in out.read_text() and json.loads(out.read_text())["steps"][-1]["element_ref"] == OK

    blank.env["PASSWORD"] = "another-1357"
    blank.init(rules=[ALLOW]).change_policy("add", "--secret=PASSWORD=desktop:zenity")
    zenity = desktop.open(*form, "--width", 700)
    assert (blank("run", out).ending, answer(zenity)) == (CONFIRMED, "Ana ${x}|another-1357")
