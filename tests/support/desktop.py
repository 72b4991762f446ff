"""A desktop of the test's own: an X server, a session bus, and real apps on them."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from .host import Host, Result
from .steps import Json
from .waiting import PATIENCE, eventually

ALLOW = "allow desktop:*:*"
OK = {"app": "zenity", "role": "AXButton", "title": "OK"}
ENTRY = {"app": "zenity", "role": "AXTextField"}


def press(element: Json) -> Json:
    return {"action": "ax_press", "element_ref": element}


def set_value(element: Json, value: str) -> Json:
    return {"action": "ax_set_value", "element_ref": element, "value": value}


def activate(app: str) -> Json:
    return {"action": "activate_app", "name": app}


def hotkey(*combo: str) -> Json:
    return {"action": "hotkey", "combo": combo}


def typing(text: str, **more: object) -> Json:
    return {"action": "type", "text": text, **more}


def steps(*each: Json, **keys: object) -> Json:
    return {"steps": list(each), **keys}


class Desktop:
    def __init__(self, host: Host) -> None:
        self.host, self._started = host, []
        # Sockets go in here, and a socket's path must be short.
        self.home = Path(tempfile.mkdtemp())
        for name in [name for name in host.env if name.startswith(("XDG_", "WAYLAND_", "AT_SPI_", "CASE_SDK_"))]:
            del host.env[name]
        host.env.update(HOME=str(self.home), XDG_RUNTIME_DIR=str(self.home), LANG="C.UTF-8", GSETTINGS_BACKEND="memory")
        host.env.update(QT_LINUX_ACCESSIBILITY_ALWAYS_ON="1", DBUS_SESSION_BUS_ADDRESS=f"unix:path={self.home}/bus")
        host.env.update(GTK_IM_MODULE="gtk-im-context-simple", GIO_USE_VFS="local")

    def __enter__(self) -> Self:
        self.serve("Xvfb", "-screen", "0", "1280x800x24")
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._started):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM if process.args[0][0] == "X" else signal.SIGKILL)
            process.wait(PATIENCE)
        shutil.rmtree(self.home, ignore_errors=True)

    def serve(self, *x_server: str) -> None:
        """Starts an X server, on which all that follows runs."""
        server = self.start(*x_server, "-displayfd", "1", "-noreset", "-nolisten", "tcp")
        self.host.env["DISPLAY"] = f":{int(server.stdout.readline())}"
        if len(self._started) == 1:
            address = self.host.env["DBUS_SESSION_BUS_ADDRESS"]
            self.start("dbus-daemon", "--session", f"--address={address}", "--print-address").stdout.readline()
            # A Qt app that starts at the same moment as the accessibility bus may never join it.
            wake = ("--dest=org.a11y.Bus", "/org/a11y/bus", "org.a11y.Bus.GetAddress")
            assert self.start("dbus-send", "--session", "--print-reply", *wake).wait(PATIENCE) == 0

    def start(self, *argv: object) -> subprocess.Popen[str]:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(list(map(str, argv)), env=self.host.env, start_new_session=True, text=True, **pipes)
        self._started.append(process)
        return process

    def open(self, program: str, *args: object) -> subprocess.Popen[str]:
        """Starts an app, and waits for its window."""
        process = self.start(program, *args)
        find = ("find", program, "--role", "AXWindow")
        eventually(lambda: any(it["showing"] for it in self.host(*find).json.get("matches", [])), f"{program}'s window")
        return process

    def edit(self, program: str, text: str = "") -> Path:
        path = self.host.file(text, f"{program}.txt")
        self.open(program, path)
        return path

    def xdotool(self, *args: object, display: str | None = None) -> str:
        env = {**self.host.env, "DISPLAY": display or self.host.env["DISPLAY"]}
        return subprocess.check_output(["xdotool", *map(str, args)], env=env, text=True, timeout=PATIENCE)

    def held(self) -> list[str]:
        """The keys and buttons that a program is holding down."""
        states = [self.start("xinput", "query-state", f"Virtual core XTEST {it}") for it in ("pointer", "keyboard")]
        return [
            word.removesuffix("=down") for state in states for word in state.stdout.read().split() if "=down" in word
        ]

    def window(self, title: str) -> tuple[int, int, int, int]:
        """Its left, top, width and height."""
        shown = self.xdotool("search", "--sync", "--onlyvisible", "--name", title, "getwindowgeometry", "--shell")
        found = dict(line.split("=") for line in shown.split())
        return tuple(int(found[key]) for key in ("X", "Y", "WIDTH", "HEIGHT"))

    def value(self, app: str, role: str = "AXTextField") -> str:
        branches = [self.host.ok("tree", app, "--depth", 30)["tree"]]
        for branch in branches:
            branches += branch["children"]
        return next(it["value"] for it in branches if it["role"] == role and it["showing"] and "value" in it)

    def run(self, *each: Json, **keys: object) -> Result:
        return self.host("run", steps(*each, **keys))


def answer(dialog: subprocess.Popen[str]) -> str:
    """What zenity printed when it was accepted."""
    printed = dialog.communicate(timeout=PATIENCE)[0]
    assert dialog.returncode == 0
    return printed.removesuffix("\n")
