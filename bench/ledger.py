"""Times the ledger at several sizes: commands from a cold start, `verify`, and effects a second through `serve`.

Build first: cargo build --release --workspace --bins --examples
The ledgers are made under TMPDIR, which should be on a real disk. A million effects need about 4 GB there.
"""

import itertools
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import RELEASE, Server, arguments, command, counting_server, median_ms, payment, seconds, serving

REPEATS = 15
NUMBERS = itertools.count()


@dataclass(frozen=True)
class Bench:
    sendonce: Path
    server: Server
    folder: Path
    size: int

    @property
    def ledger(self) -> Path:
        return self.folder / "ledger"

    def do(self, *words: str | Path) -> None:
        command(self.sendonce, *words, "--dir", self.ledger, "--json")

    def payment(self) -> dict[str, Any]:
        return payment(f"bench-{next(NUMBERS)}", f"{self.server.origin}/allowed")

    def cold_starts(self) -> dict[str, float]:
        files = [self.folder / f"{number}.json" for number in range(REPEATS)]
        for file in files:
            file.write_text(json.dumps(self.payment()))
        figures = {
            "show, ms": median_ms(lambda: self.do("show", f"fill-{self.size // 2}"), REPEATS),
            "list, ms": median_ms(lambda: self.do("list"), REPEATS),
            "run, ms": median_ms(lambda: self.do("run", files.pop()), REPEATS),
        }
        self.server.expect(REPEATS)
        return figures

    def verification(self) -> dict[str, float]:
        pack, trust = self.folder / "all.pack", self.folder / "host.trust"
        self.do("pack", "--out", pack)
        self.do("trust", "--out", trust)
        verified = command(self.sendonce, "verify", pack, "--trust", trust)
        return {"verify, effects/s": (self.size + REPEATS) / verified.seconds, "verify, peak MB": verified.peak_mb}

    def rate(self, count: int, at_once: int) -> float:
        calls = [{"effect": self.payment()} for _ in range(count)]
        results: list[Any] = []
        with serving(self.sendonce, self.ledger) as host:
            # The host's start is no part of the rate.
            host.each("effect.run", [{"effect": self.payment()}])
            took = seconds(lambda: results.extend(host.each("effect.run", calls, at_once)))
        if [result["outcome"] for result in results] != ["confirmed"] * count:
            raise SystemExit("not every effect was confirmed")
        self.server.expect(count + 1)
        return count / took


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--fill", type=Path, default=RELEASE / "examples" / "fill")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 100_000, 1_000_000])
    parser.add_argument("--signed", action="store_true", help="fill with effects that have a grant each")
    parser.add_argument("--effects", type=int, default=3000, help="how many go through `serve` for each rate")
    options = parser.parse_args()
    with counting_server() as server:
        for size in options.sizes:
            with tempfile.TemporaryDirectory() as folder:
                bench = Bench(options.sendonce, server, Path(folder), size)
                command(options.fill, bench.ledger, str(size), server.origin, *(["signed"] if options.signed else []))
                figures = bench.cold_starts() | bench.verification()
                for at_once in (1, 16) if options.effects else ():
                    figures[f"serve, {at_once} at once, effects/s"] = bench.rate(options.effects, at_once)
            print(f"{size:,} effects")
            print("\n".join(f"  {name:32}{figure:12,.1f}" for name, figure in figures.items()), flush=True)


if __name__ == "__main__":
    main()
