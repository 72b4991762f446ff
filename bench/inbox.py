"""Times the inbox in Chromium, with many waiting effects on a ledger of finished ones.

Build first: cargo build --release --workspace
"""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

from support import Rpc, arguments, command, counting_server, seconds, serving


def payments(origin: str, kind: str, count: int) -> Iterator[dict[str, Any]]:
    for number in range(count):
        step = {"action": "http", "method": "POST", "url": f"{origin}/{kind}", "json": {"invoice": number}}
        yield {"effect": {"id": f"{kind}-{number}", "purpose": "Pay an invoice", "steps": [step]}}


def add_authenticator(page: Page) -> None:
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    abilities = dict.fromkeys(["hasResidentKey", "hasUserVerification", "isUserVerified"], True)
    options = {"protocol": "ctap2", "transport": "internal", **abilities}
    devtools.send("WebAuthn.addVirtualAuthenticator", {"options": options})


def use(page: Page, host: Rpc, origin: str, waiting: int) -> None:
    def timed(name: str, act: Callable[[], object], until: str) -> None:
        def work() -> None:
            act()
            page.wait_for_function(f"() => {until}")

        print(f"  {name + ', ms':40}{1000 * seconds(work):10,.0f}", flush=True)

    def says(part: str, text: str) -> str:
        return f"document.getElementById('{part}').textContent.includes('{text}')"

    timed("enrol, and see the list", lambda: page.click("#enrol"), says("total", f"{waiting:,}"))
    timed("load the page again", page.reload, says("total", f"{waiting:,}"))
    late = payments(origin, "late", 1)
    timed("a new effect shows", lambda: host.each("effect.run", late), says("total", f"{waiting + 1:,}"))
    timed("search", lambda: page.fill("#search", "late-0"), says("rows", "late-0"))
    timed("open one", lambda: page.click("#rows button"), says("statement", "late-0"))
    timed("approve one", lambda: page.click("#approve"), says("total", f"{waiting:,}"))
    timed("clear the search", lambda: page.fill("#search", ""), says("rows", "signed-0"))
    timed("select all", lambda: page.click("#all"), says("review-chosen", f"{waiting:,}"))
    timed("open all", lambda: page.click("#review-chosen"), says("statement", f"for {waiting} effects"))
    timed("approve all", lambda: page.click("#approve"), says("toast", f"approved {waiting:,}"))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--waiting", type=int, default=5000)
    parser.add_argument("--finished", type=int, default=50_000)
    options = parser.parse_args()
    with counting_server() as server, tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        ledger, origin = Path(folder) / "ledger", server.origin
        sendonce = [options.sendonce, "--dir", ledger, "--json"]
        command(*sendonce, "init", "--origin", origin, "--rule", f"allow http:POST:{origin}/allowed")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(600_000)
        add_authenticator(page)
        with serving(options.sendonce, ledger) as host:
            host.each("effect.run", payments(origin, "allowed", options.finished), 16)
            host.each("effect.run", payments(origin, "signed", options.waiting), 16)
            print(f"{options.waiting:,} waiting and {options.finished:,} finished effects")
            with subprocess.Popen([*sendonce, "inbox", "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE) as inbox:
                try:
                    assert inbox.stdout
                    inbox.stdout.readline()
                    page.goto(json.loads(command(*sendonce, "approver", "invite", "bob").output)["url"])
                    use(page, host, origin, options.waiting)
                finally:
                    inbox.terminate()
        server.expect(options.finished)


if __name__ == "__main__":
    main()
