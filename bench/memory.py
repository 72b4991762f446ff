"""Times checkpoint, restore, saving and reopening at several sizes of state, beside cloudpickle and a synced file.

Run it with a Python that has numpy and cloudpickle. The ledgers are made under TMPDIR, which should be on a real disk.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from support import Rpc, arguments, command, median_ms, seconds, serving

BUILD = "import numpy; data = numpy.random.default_rng(1).random({} * 125_000); rows = list(range(1000))"
CHANGE = "data[0] += 1"
CHECK = "float(data.sum())"
COLD_LOAD = "import cloudpickle, sys; cloudpickle.load(open(sys.argv[1], 'rb'))"
REPEATS = 5


def call(host: Rpc, method: str, **params: Any) -> Any:
    return host.each(method, [params])[0]


def ours(sendonce: Path, ledger: Path, megabytes: int) -> dict[str, float]:
    command(sendonce, "init", "--dir", ledger)
    with serving(sendonce, ledger) as host:
        call(host, "machine.run", code=BUILD.format(megabytes))
        checkpoint = call(host, "machine.checkpoint")["checkpoint"]
        names = (f"session-{number}" for number in range(REPEATS))

        def change_and_save() -> None:
            call(host, "machine.run", code=CHANGE)
            call(host, "session.checkpoint", name="session-0")

        times = {
            "checkpoint": median_ms(lambda: call(host, "machine.checkpoint")),
            "restore": median_ms(lambda: call(host, "machine.restore", checkpoint=checkpoint)),
            "first save": median_ms(lambda: call(host, "session.create", name=next(names)), REPEATS),
            "save after a small change": median_ms(change_and_save, REPEATS),
        }
        expected = call(host, "machine.run", code=CHECK)

    def reopen() -> float:
        with serving(sendonce, ledger) as host:
            taken = seconds(lambda: call(host, "session.open", name="session-0"))
            if call(host, "machine.run", code=CHECK) != expected:
                raise SystemExit("the reopened state differs")
            return taken

    return {**times, "reopen in a new process": 1000 * sorted(reopen() for _ in range(REPEATS))[REPEATS // 2]}


def theirs(path: Path, megabytes: int) -> dict[str, float]:
    cloudpickle = importlib.import_module("cloudpickle")
    state: dict[str, Any] = {}
    exec(BUILD.format(megabytes), {}, state)
    image = cloudpickle.dumps(state)

    new_paths = (path.with_suffix(f".{number}") for number in range(REPEATS))

    def save(path: Path) -> None:
        with path.open("wb") as out:
            cloudpickle.dump(state, out)
            out.flush()
            os.fdatasync(out.fileno())

    return {
        "checkpoint": median_ms(lambda: cloudpickle.dumps(state), REPEATS),
        "restore": median_ms(lambda: cloudpickle.loads(image), REPEATS),
        "first save": median_ms(lambda: save(next(new_paths)), REPEATS),
        "save after a small change": median_ms(lambda: save(path), REPEATS),
        "reopen in a new process": median_ms(lambda: command(sys.executable, "-c", COLD_LOAD, path), REPEATS),
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[1, 100, 500])
    options = parser.parse_args()
    os.environ["SENDONCE_PYTHON"] = sys.executable
    print("| State | Median ms | sendonce | cloudpickle |\n|---|---|---|---|")
    for megabytes in options.megabytes:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["SENDONCE_PROJECT"] = folder
            peer = theirs(Path(folder, "image"), megabytes)
            for what, taken in ours(options.sendonce, Path(folder, "ledger"), megabytes).items():
                print(f"| {megabytes} MB | {what} | {taken:.1f} | {peer[what]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
