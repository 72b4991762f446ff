"""Times looking at a page and clicking a button, through each door and through Playwright and Playwright MCP.

It needs Chromium, Node, `pip install mcp playwright`, and `npm install @playwright/mcp` for --playwright-mcp.
The click changes the page and sends nothing. Each figure is a median, and each row checks that every click landed.
"""

import functools
import json
import re
import shutil
import statistics
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.types import TextContent
from playwright.sync_api import sync_playwright

from support import arguments, command, median_ms, serving

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "sdk/python"))

import sendonce  # noqa: E402

CHROMIUM = shutil.which("chromium") or "chromium"
CLICK = [{"action": "click", "target": {"role": "button", "name": "Count"}}]
SIZES = 10, 5000

Figures = tuple[float, float, str]
"""Milliseconds to observe and to act, and the last observation."""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def site(folder: Path) -> Iterator[str]:
    for size in SIZES:
        rows = "".join(f"<tr><td>INV-{n}<td>{n}.00<td><button>Pay {n}</button>" for n in range(size))
        (folder / f"{size}.html").write_text((HERE / "doors.html").read_text().replace("<!-- rows -->", rows))
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def tools(folder: Path, program: Path, *args: str) -> Iterator[Callable[..., list[str]]]:
    """Calls an MCP server's tools with the official client, and gives the text of their answers."""
    server = StdioServerParameters(command=str(program), args=list(args), cwd=folder)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

        def use(tool: str, /, **given: Any) -> list[str]:
            result = portal.call(client.call_tool, tool, given)
            if result.is_error:
                raise SystemExit(f"{tool} failed: {result.content}")
            return [block.text for block in result.content if isinstance(block, TextContent)]

        yield use


@dataclass(frozen=True)
class Bench:
    binary: Path
    peer: Path
    folder: Path
    rounds: int

    @property
    def ledger(self) -> Path:
        return self.folder / "ledger"

    def time(self, observe: Callable[[], str], act: Callable[[], object]) -> Figures:
        return median_ms(observe, self.rounds), median_ms(act, self.rounds), observe()

    def through(self, call: Callable[[str, dict[str, Any]], Any], url: str) -> Figures:
        page = {"surface": call("surface.open", {"url": url})["surface"]}
        return self.time(
            lambda: call("surface.observe", page)["text"], lambda: call("surface.act", {**page, "steps": CLICK})
        )

    def json_rpc(self, url: str) -> Figures:
        with serving(self.binary, self.ledger) as rpc:
            return self.through(lambda method, params: rpc.each(method, [params])[0], url)

    def python(self, url: str) -> Figures:
        with sendonce.start(self.ledger, binary=self.binary) as host:
            return self.through(host.call, url)

    def javascript(self, url: str) -> Figures:
        given = {"binary": self.binary, "dir": self.ledger, "url": url, "steps": CLICK, "rounds": self.rounds}
        seen = json.loads(command("node", HERE / "doors.mjs", json.dumps(given, default=str)).output)
        return statistics.median(seen["observe"]), statistics.median(seen["act"]), seen["text"]

    def mcp(self, url: str) -> Figures:
        with tools(self.folder, self.binary, "mcp", f"--dir={self.ledger}") as use:
            surface = json.loads(use("surface_open", url=url)[0])["surface"]
            return self.time(
                lambda: use("surface_observe", surface=surface)[1],
                lambda: use("surface_act", surface=surface, steps=CLICK),
            )

    def playwright(self, url: str) -> Figures:
        with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM) as browser:
            page = browser.new_page()
            page.goto(url)
            button = page.get_by_role("button", name="Count", exact=True)
            return self.time(page.locator("body").aria_snapshot, button.click)

    def playwright_mcp(self, url: str) -> Figures:
        options = "--headless", "--isolated", "--no-sandbox", f"--executable-path={CHROMIUM}"
        with tools(self.folder, self.peer, *options) as use:
            use("browser_navigate", url=url)
            (button,) = re.findall(r'button "Count" \[ref=(\w+)\]', use("browser_snapshot")[0])
            return self.time(lambda: use("browser_snapshot")[0], lambda: use("browser_click", target=button))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--playwright-mcp", type=Path, default=Path("node_modules/.bin/playwright-mcp"))
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, site(Path(folder)) as origin:
        bench = Bench(options.sendonce.absolute(), options.playwright_mcp.absolute(), Path(folder), options.rounds)
        command(bench.binary, "init", "--dir", bench.ledger, "--origin", origin)
        print("| Rows | Door | Observe, ms | Act, ms | Observation, KB |\n|---|---|---|---|---|")
        doors = bench.json_rpc, bench.mcp, bench.python, bench.javascript, bench.playwright, bench.playwright_mcp
        for size in SIZES:
            for door in doors:
                observe, act, text = door(f"{origin}/{size}.html")
                if f"Clicked {bench.rounds} times" not in text:
                    raise SystemExit(f"{door.__name__} lost a click: {text[:500]}")
                print(f"| {size} | {door.__name__} | {observe:.1f} | {act:.1f} | {len(text) / 1000:.1f} |", flush=True)


if __name__ == "__main__":
    main()
