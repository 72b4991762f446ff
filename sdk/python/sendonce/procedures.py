"""Desktop procedures as generators, for branches and loops: `python -m sendonce.procedures FILE --param K=V`.

Each action is an effect of its own. A run that stopped for an approver starts from the top when it is run again, and is
given the recorded answers until it is back where it was. So a procedure must yield the same steps for the same answers.
"""

import argparse
import hashlib
import inspect
import json
import runpy
import sys
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from ._host import Host, start
from ._values import Error

_EXITS = {"confirmed": 0, None: 3, "not_sent": 4, "rejected": 4, "contradicted": 5}


class _Step:
    kind: ClassVar[str]

    def __init__(self, name: str, /, **args: Any) -> None:
        self.name, self.args = name, args


class Action(_Step):
    """Yields `{"ok": True}`."""

    kind = "action"


class Sensor(_Step):
    """Yields what it saw, such as `{"value": ...}`."""

    kind = "sensor"


class Verify(_Step):
    """Yields its finding, whose `ok` says whether it held."""

    kind = "verify"


class ClientError(Error):
    """Raised inside a procedure, at the `yield` of a step that failed."""


Procedure = Callable[[dict[str, Any]], Generator[_Step, Any, Any]]


def run(
    host: Host,
    procedure: Procedure,
    params: Mapping[str, Any] | None = None,
    *,
    id: str | None = None,
    wait_ms: int = 0,
) -> dict[str, Any]:
    """Returns `outcome`, `result` and `error`, and the `effect` that it stopped at if it has not ended."""
    params = dict(params or {})
    source = hashlib.sha256(inspect.getsource(procedure).encode()).hexdigest()
    name = id or host.call("desktop.begin", {"name": json.dumps([source, params], sort_keys=True, default=str)})["run"]
    steps, number = procedure(params), 0
    try:
        step = next(steps)
        while True:
            number += 1
            asked = {"run": name, "number": number, "step": {**step.args, step.kind: step.name}, "wait_ms": wait_ms}
            ran: dict[str, Any] = host.call(
                "desktop.step", {**asked, "purpose": f"Step {number} of {procedure.__name__}"}
            )
            error = ran["error"]
            if ran["outcome"] in (None, "outcome_unknown") or (error and error["code"] == "cancelled"):
                return ran
            if error and ran["result"] is None:
                step = steps.throw(ClientError(error["code"], error["message"], error["hint"], error["retryable"]))
            else:
                step = steps.send(ran["result"] or {"ok": True})
    except StopIteration as stop:
        return {**host.call("desktop.end", {"run": name}), "result": stop.value}
    except ClientError:
        return dict(host.call("desktop.end", {"run": name}))
    finally:
        steps.close()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m sendonce.procedures", description="Runs a file's `procedure`.")
    parser.add_argument("file", type=Path)
    parser.add_argument("--param", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--id", help="run it once under this id, however often it is asked for")
    parser.add_argument("--wait", type=float, default=0, metavar="SECONDS", help="for an approver, at each step")
    options = parser.parse_args()
    if not options.file.is_file() or not all("=" in pair for pair in options.param):
        parser.error("give a Python file, and each parameter as NAME=VALUE")
    procedure = runpy.run_path(str(options.file)).get("procedure")
    if not inspect.isgeneratorfunction(procedure):
        parser.error("the file must define a generator `procedure(params)`")
    params = dict(pair.split("=", 1) for pair in options.param)
    try:
        with start() as host:
            ending = run(host, procedure, params, id=options.id, wait_ms=round(options.wait * 1000))
    except Error as error:
        print(json.dumps({"error": {key: getattr(error, key) for key in ("code", "message", "hint", "retryable")}}))
        return 64 if error.code.startswith("bad_") else 1
    print(json.dumps(ending, default=str))
    return _EXITS.get(ending["outcome"], 6)


if __name__ == "__main__":
    # The file imports this module by its name, and must catch the same `ClientError` that is thrown.
    from sendonce import procedures

    sys.exit(procedures.main())
