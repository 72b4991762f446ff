"""Times `verify` beside its floor: the same pack's hashes and signature checks alone, on all cores.

Build first: cargo build --release --workspace --bins --examples
The ledgers are made under TMPDIR. A million signed effects need about 7 GB there.
"""

import json
import tempfile
from pathlib import Path

from support import RELEASE, arguments, command

ORIGIN = "https://shop.example"
REPEATS = 3


def measure(sendonce: Path, examples: Path, folder: Path, size: int, kind: str) -> dict[str, float]:
    ledger, pack, trust = folder / "ledger", folder / "all.pack", folder / "host.trust"
    command(examples / "fill", ledger, str(size), ORIGIN, *(["signed"] if kind == "signed" else []))
    command(sendonce, "pack", "--dir", ledger, "--out", pack)
    command(sendonce, "trust", "--dir", ledger, "--out", trust)

    floor = min(float(command(examples / "floor", pack).output) for _ in range(REPEATS))
    figures = {"floor, effects/s": size / floor}
    given: list[str | Path] = [pack, "--trust", trust, "--require", "confirmed"]
    # A child's peak counts its parent's memory at the fork, so the long answer goes to a file.
    answer = folder / "answer.json"
    ways: dict[str, list[str | Path]] = {
        "verify": [sendonce, "verify", *given],
        "verify --json": ["sh", "-c", 'exec "$@" >"$0"', answer, sendonce, "verify", *given, "--json"],
        "report to CSV": [sendonce, "report", *given, "--out", folder / "report.csv"],
    }
    for name, words in ways.items():
        runs = [command(*words) for _ in range(REPEATS)]
        seconds = min(run.seconds for run in runs)
        figures[f"{name}, effects/s"] = size / seconds
        figures[f"{name}, % of the floor"] = 100 * floor / seconds
        figures[f"{name}, peak MB"] = max(run.peak_mb for run in runs)
    with answer.open("rb") as file:
        file.seek(max(0, answer.stat().st_size - 4096))
        tree = json.loads(file.read().rpartition(b'"tree":')[2].rstrip().removesuffix(b"}"))
    if tree["records"] < 5 * size:
        raise SystemExit(f"only {tree['records']} records were verified")
    return figures


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--examples", type=Path, default=RELEASE / "examples")
    parser.add_argument("--size", type=int, default=1_000_000)
    parser.add_argument("--kinds", nargs="+", choices=["allowed", "signed"], default=["allowed", "signed"])
    options = parser.parse_args()
    for kind in options.kinds:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(options.sendonce, options.examples, Path(folder), options.size, kind)
        print(f"{options.size:,} {kind} effects, best of {REPEATS}")
        print("\n".join(f"  {name:32}{figure:12,.1f}" for name, figure in figures.items()), flush=True)


if __name__ == "__main__":
    main()
