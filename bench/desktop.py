"""Times reading real apps' whole trees, beside pyatspi reading the same role, name, states and children.

Run it on a desktop of its own, with a Python that has pyatspi (on Debian, /usr/bin/python3 with python3-pyatspi):
xvfb-run -a -s "-screen 0 1280x800x24" dbus-run-session /usr/bin/python3 bench/desktop.py
"""

import importlib
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from support import Rpc, arguments, command, median_ms, serving

APPS = {"mousepad": "GTK, with a cache", "featherpad": "Qt, with none"}
WHOLE = {"max_depth": 50, "max_children": 10_000, "max_nodes": 50_000}
SETTLING_SECONDS = 3


def walk(element: Any) -> int:
    _ = element.getRole(), element.name, element.getState()
    return 1 + sum(walk(child) for child in element)


def theirs(name: str) -> int:
    desktop = importlib.import_module("pyatspi").Registry.getDesktop(0)
    return sum(walk(app) for app in desktop if app.name.lower() == name)


def compare(host: Rpc, name: str) -> None:
    def ours() -> int:
        return int(host.each("desktop.tree", [{"app": name, **WHOLE}])[0]["nodes"])

    give_up = time.monotonic() + 60
    while not theirs(name) and time.monotonic() < give_up:
        time.sleep(0.1)
    time.sleep(SETTLING_SECONDS)
    if (nodes := ours()) != theirs(name):
        raise SystemExit(f"{name}: sendonce read {nodes} elements, and pyatspi {theirs(name)}")
    own, peer = median_ms(ours), median_ms(lambda: theirs(name))
    print(f"{name} ({APPS[name]}), {nodes} elements: sendonce {own:.1f} ms, pyatspi {peer:.1f} ms, {peer / own:.1f}x")


def main() -> None:
    sendonce = arguments(__doc__).parse_args().sendonce
    with tempfile.TemporaryDirectory() as home:
        ledger = Path(home, "ledger")
        command(sendonce, "init", "--dir", ledger, "--rule", "read desktop:read:*")
        environment = {**os.environ, "HOME": home, "QT_LINUX_ACCESSIBILITY_ALWAYS_ON": "1"}
        with serving(sendonce, ledger) as host:
            for name in APPS:
                with subprocess.Popen([name], env=environment, stderr=subprocess.DEVNULL) as app:
                    try:
                        compare(host, name)
                    finally:
                        app.kill()


if __name__ == "__main__":
    main()
