"""Times each feature through each door that offers it, on a small input and on one ten times the usual size.

It needs Chromium, Node, ssh-keygen, and a Python that has berthos-sdk. Each figure is a median, and each answer
is checked. The desktop and the inbox need more around them, and have scripts of their own.
"""

import base64
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from clients import DOORS, HERE, Door, Json

from support import arguments, command, seconds, serving

Table = dict[str, dict[str, list[float]]]
"""For each feature and door, the milliseconds at each size."""

COUNT = {"role": "button", "name": "Count"}
LEDGER_SIZE, WORLD_SIZES = 1000, {"small": 1, "large": 20}
numbers = itertools.count()


class Site(BaseHTTPRequestHandler):
    """`/rows/N` is a page with that many, and `/json/N` that many bytes."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self) -> None:
        kind, _, size = urlsplit(self.path).path[1:].partition("/")
        if kind == "rows":
            rows = "".join(f"<tr><td>INV-{n}<td>{n}.00<td><button>Pay {n}</button>" for n in range(int(size)))
            self.answer("text/html", (HERE / "features.html").read_text().replace("<!-- rows -->", rows))
        elif kind == "json":
            self.answer("application/json", json.dumps([{"id": 100_000 + n} for n in range(int(size) // 16)]))
        else:
            self.answer("text/javascript", (HERE.parent / "sdk/appspace.js").read_text())

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.answer("text/html", "<p role=status>Paid</p>")

    def answer(self, kind: str, text: str) -> None:
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def site() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def payment(origin: str, fields: int) -> Json:
    number = next(numbers)
    body = {f"line {n}": f"{number}.{n}" for n in range(fields)}
    return {"id": f"pay-{number}", "steps": [{"action": "http", "url": f"{origin}/payments", "json": body}]}


def by_form(origin: str, number: int) -> Json:
    steps = [
        {"action": "open", "url": f"{origin}/rows/10"},
        {"action": "fill", "target": {"name": "Amount"}, "value": str(number)},
        {"action": "click", "target": {"role": "button", "name": "Pay"}},
    ]
    return {"id": f"form-{next(numbers)}", "steps": steps, "expect": {"all": [{"response": {"status": 200}}]}}


@dataclass
class Through:
    """The features that every door offers."""

    door: Door
    origin: str
    rounds: int
    times: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def call(self, method: str, **params: Any) -> Any:
        return self.door(method, params)[1]

    def time(self, method: str, sizes: str, params: Json | Callable[[], Json], **expected: object) -> Any:
        taken: list[float] = []
        results = []
        # Two figures of a slow call say as much as five of a quick one.
        while len(taken) < self.rounds and (len(taken) < 2 or sum(taken) < 300):
            milliseconds, result = self.door(method, params() if callable(params) else params)
            if result.get("error") or any(result[key] != value for key, value in expected.items()):
                raise SystemExit(f"{method} should give {expected}, and gave {str(result)[:1000]}")
            taken.append(milliseconds)
            results.append(result)
        self.times[f"`{method}`, {sizes}"].append(statistics.median_low(taken))
        return results[-1]

    def effects(self, large: bool) -> None:
        sizes, fields = "3 / 1,000 fields", 1000 if large else 3
        sent = self.time("effect.run", sizes, lambda: {"effect": payment(self.origin, fields)}, outcome="confirmed")
        self.time("effect.show", sizes, {"id": sent["id"]}, receipt=sent["receipt"])
        self.time("effect.list", "10 / 1,000 effects", {"limit": LEDGER_SIZE if large else 10})
        self.time("http.read", "1 / 1,000 KB", {"url": f"{self.origin}/json/{10**6 if large else 1000}"}, status=200)

    def pages(self, large: bool) -> None:
        sizes, url = "300 / 5,000 rows", f"{self.origin}/rows/{5000 if large else 300}"
        page = {"surface": self.call("surface.open", url=url)["surface"]}
        first = self.time("surface.observe", sizes, page)
        further = {**page, "continuation": first["continuation"]}
        self.time("surface.observe", f"a further page of {sizes}", further, digest=first["digest"])
        self.time("surface.observe", f"a query in {sizes}", {**page, "query": COUNT}, count=1)
        self.time("surface.act", sizes, {**page, "steps": [{"action": "click", "target": COUNT}]}, sent=False)
        self.call("surface.close", **page)

    def python(self, large: bool) -> None:
        size, sizes, session = 10**7 if large else 1000, "1 / 100 MB", {"name": f"state-{next(numbers)}"}
        given = {"code": "len(files['a'])", "files": {"a": base64.b64encode(bytes(size)).decode()}}
        self.time("machine.run", "a file of 1 / 10,000 KB", given, value=str(size))
        self.call("machine.run", code=f"import os; del files; data = os.urandom({10**8 if large else 10**6})")
        self.time("machine.restore", sizes, {"checkpoint": self.time("machine.checkpoint", sizes, {})["checkpoint"]})
        self.call("session.create", **session)
        self.time("session.checkpoint", sizes, session, added_bytes=0)
        self.time("session.open", sizes, session, variables=["os", "data"])
        self.call("machine.reset")

    def worlds(self, large: bool) -> None:
        name, sizes = "large" if large else "small", "1 / 20 recordings"
        self.time("world.run", sizes, {"world": name, "effect": by_form(self.origin, 0)}, outcome="confirmed")
        self.time("world.coverage", sizes, {"world": name}, recordings=WORLD_SIZES[name])

    def audits(self, large: bool) -> None:
        read = {"action": "http", "method": "GET", "url": f"{self.origin}/json/100"}
        scenario = {"steps": [read], "expect": {"all": [{"response": {"status": 200}}]}}
        contract = {"name": "api", "scenarios": [{"name": f"s{n}", **scenario} for n in range(100 if large else 1)]}
        audit = self.time("audit.run", "1 / 100 scenarios", {"contract": contract}, verdict="passed")["id"]
        self.time("audit.compare", "1 / 100 scenarios", {"reference": audit, "current": audit}, verdict="passed")

    def appspace(self, large: bool) -> None:
        surface = self.call("surface.open", url=f"{self.origin}/rows/10?state={10**6 if large else 1000}")["surface"]
        here, sizes = {"surface": surface, "world": f"app-{next(numbers)}"}, "20 states of 1 / 1,000 KB"
        first, *_ = [self.call("appspace.checkpoint", **here)["checkpoint"] for _ in range(20)]
        self.time("appspace.checkpoint", sizes, here)
        self.time("appspace.restore", sizes, {**here, "checkpoint": first}, checkpoint=first)
        self.call("surface.close", surface=surface)

    def apps(self, large: bool) -> None:
        text = "x" * (100_000 if large else 100)
        call = {"app": "probe", "export": "run", "input": {"code": f"result = '{text}'"}}
        self.call("app.call", **call)
        self.time("app.call", "0.1 / 100 KB", call, result=text)


FAMILIES = ["effects", "pages", "python", "worlds", "audits", "appspace", "apps"]


def make_ledger(binary: Path, ledger: Path, origin: str) -> None:
    rules = [f"--rule=allow {it}" for it in (f"http:POST:{origin}/*", "app:invoke:probe")]
    command(binary, "init", "--dir", ledger, "--origin", origin, *rules)
    command(binary, "app", "add", HERE.parent / "tests/resident/probe", "--dir", ledger)
    with serving(binary, ledger) as host:
        for world, size in WORLD_SIZES.items():
            host.each("world.record", ({"world": world, "effect": by_form(origin, n)} for n in range(size)), 2)
        host.each("effect.run", ({"effect": payment(origin, 3)} for _ in range(LEDGER_SIZE)), 4)


def operators(binary: Path, folder: Path, origin: str, rows: int) -> dict[str, float]:
    """What only the command line offers, each timed once."""
    folder.mkdir()
    key, effect, sheet, pack, trust = (folder / name for name in ("key", "pay.json", "rows.csv", "pack", "trust"))

    def run(*words: str | Path) -> float:
        # The statement that `approve` shows would bury the table.
        line: list[str | Path] = [binary, *words, "--dir", folder / "ledger"]
        return 1000 * seconds(lambda: subprocess.run(line, check=True, capture_output=True))

    command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    step = {"action": "http", "url": f"{origin}/payments", "json": {"invoice": "${number}"}}
    effect.write_text(json.dumps({"id": "pay-${number}", "steps": [step]}))
    sheet.write_text("number\n" + "".join(f"{n}\n" for n in range(rows)))
    run("init", "--origin", origin, f"--approver=ana={key}.pub")
    run("trust", "--out", trust)
    with serving(binary, folder / "ledger") as host:
        host.each("effect.run", ({"effect": effect.read_text(), "params": {"number": n}} for n in range(rows)), 4)
    return {
        "approve --waiting": run("approve", "--waiting", "--key", key, "--yes"),
        "run --each": run("run", effect, "--each", sheet),
        "pack": run("pack", "--out", pack),
        "verify": run("verify", pack, "--trust", trust, "--require", "confirmed"),
        "report": run("report", pack, "--trust", trust, "--out", folder / "report.html"),
    }


def show(table: Table, doors: list[str]) -> None:
    print(f"| ms, small / large | {' | '.join(doors)} |\n|{'---|' * (len(doors) + 1)}")
    for feature, row in table.items():
        cells = (" / ".join(f"{ms:,.{1 if ms < 10 else 0}f}" for ms in row.get(door, [])) for door in doors)
        print(f"| {feature} | {' | '.join(cells)} |")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--doors", nargs="+", choices=DOORS, default=list(DOORS))
    parser.add_argument("--features", nargs="+", choices=[*FAMILIES, "operators"], default=[*FAMILIES, "operators"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    binary = options.sendonce.absolute()
    table: Table = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as name, site() as origin:
        folder = Path(name)
        os.environ |= {"SENDONCE_PYTHON": sys.executable, "SENDONCE_PROJECT": name, "SENDONCE_LOG": "warn"}
        make_ledger(binary, folder / "start", origin)
        for door in options.doors:
            with DOORS[door](binary, shutil.copytree(folder / "start", folder / door)) as call:
                through = Through(call, origin, options.rounds)
                for family, large in itertools.product(FAMILIES, (False, True)):
                    if family in options.features:
                        getattr(through, family)(large)
            shutil.rmtree(folder / door)
            for feature, times in through.times.items():
                table[feature][door] = times
        for rows in (10, 1000) if "operators" in options.features and "CLI" in options.doors else ():
            for words, taken in operators(binary, folder / str(rows), origin, rows).items():
                table[f"`{words}`, 10 / 1,000 effects"]["CLI"].append(taken)
    show(table, options.doors)


if __name__ == "__main__":
    main()
