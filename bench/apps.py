"""Times a call to a resident app through the ledger, beside writing the same line to the app directly.

Run it with a Python that has berthos-sdk. The ledger is made under TMPDIR, which should be on a real disk.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from support import arguments, command, median_ms, serving

APP = Path(__file__).parent.parent / "tests/resident/probe"
CALLS = 1000
GOAL_MS = 1.0
COUNT = {"code": "calls = globals().get('calls', 0) + 1; result = calls"}


def expect(results: list[int]) -> None:
    if results != list(range(1, CALLS + 1)):
        raise SystemExit("the app did not get each call once")


def direct() -> float:
    words = [sys.executable, "-B", "-m", "berth_sdk.runtime"]
    variables = {**os.environ, "BERTH_CONTEXT_BUS_SOCKET": str(APP / "absent")}
    pipe, ids, results = subprocess.PIPE, itertools.count(), []
    with subprocess.Popen(words, cwd=APP, env=variables, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as app:

        def call() -> None:
            assert app.stdin and app.stdout
            app.stdin.write(json.dumps({"id": next(ids), "export": "run", "input": COUNT}).encode() + b"\n")
            app.stdin.flush()
            results.append(json.loads(app.stdout.readline())["result"])

        taken = median_ms(call, CALLS)
    expect(results)
    return taken


def through(sendonce: Path, ledger: Path, decision: str) -> float:
    command(sendonce, "init", "--dir", ledger, "--rule", f"{decision} app:invoke:probe")
    command(sendonce, "app", "add", APP, "--dir", ledger)
    params, effects = {"app": "probe", "export": "run", "input": COUNT}, []
    with serving(sendonce, ledger) as host:
        taken = median_ms(lambda: effects.extend(host.each("app.call", [params])), CALLS)
    expect([effect["result"] for effect in effects])
    return taken


def two_syncs(folder: Path) -> float:
    with (folder / "synced").open("wb", buffering=0) as file:

        def append() -> None:
            file.write(bytes(1024))
            os.fdatasync(file.fileno())

        return 2 * median_ms(append, CALLS)


def main() -> None:
    sendonce = arguments(__doc__).parse_args().sendonce
    os.environ["SENDONCE_PYTHON"] = sys.executable
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        alone, syncs = direct(), two_syncs(folder)
        allowed, read = (through(sendonce, folder / decision, decision) for decision in ("allow", "read"))
    added = allowed - alone - syncs
    print(f"Medians of {CALLS} calls, in ms")
    for what, milliseconds in [
        ("  an allowed call through sendonce", allowed),
        ("- the app, called directly", alone),
        ("- the disk's two syncs", syncs),
        (f"= added by sendonce (goal: under {GOAL_MS:g})", added),
        ("  a read through sendonce, in all", read),
    ]:
        print(f"{what:40}{milliseconds:7.3f}")
    print("The goal is met." if added < GOAL_MS else "The goal is missed.")


if __name__ == "__main__":
    main()
