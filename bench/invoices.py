"""Enters invoices in Django's admin: rehearsed, signed and committed by sendonce, and once by plain Playwright.

Needs `pip install django playwright`. Both drive the `chromium` on PATH, each against a new database.
With --http it instead prints the peak memory of `run --each` for rows that are `http` steps.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from support import Finished, arguments, command, counting_server, seconds

ROOT = Path(__file__).resolve().parent.parent
USER, PASSWORD = "clerk", "only for this benchmark"
Row = tuple[str, str, str]


@contextmanager
def billing(rows: list[Row]) -> Iterator[str]:
    """Gives the site's address. Fails afterwards unless each row is in its database once."""
    with tempfile.TemporaryDirectory() as folder:
        database = f"{folder}/site.sqlite3"
        words = [sys.executable, "-m", "billing", database, USER, PASSWORD]
        env = {**os.environ, "PYTHONPATH": str(ROOT / "tests/support")}
        with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                assert server.stdout
                yield f"http://127.0.0.1:{int(server.stdout.readline())}"
            finally:
                server.kill()
        with closing(sqlite3.connect(database)) as stored:
            found = stored.execute("select number, customer, printf('%.2f', amount) from billing_invoice").fetchall()
        if sorted(found) != rows:
            raise SystemExit(f"the database has {len(found)} invoices, which are not the {len(rows)} rows")


def by_playwright(site: str, rows: list[Row]) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{site}/admin/")
        page.get_by_label("Username:").fill(USER)
        page.get_by_label("Password:").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url(f"{site}/admin/")
        for row in rows:
            page.goto(f"{site}/admin/billing/invoice/add/")
            for label, value in zip(("Number:", "Customer:", "Amount:"), row, strict=True):
                page.get_by_label(label).fill(value)
            page.get_by_role("button", name="Save", exact=True).click()
            page.get_by_text("was added successfully").wait_for()


def by_sendonce(sendonce: Path, effect: Path, site: str, rows: list[Row]) -> dict[str, Finished]:
    with tempfile.TemporaryDirectory() as folder:
        key, sheet = Path(folder, "key"), Path(folder, "rows.csv")
        os.environ.update(SENDONCE_DIR=f"{folder}/ledger", BILLING_PASSWORD=PASSWORD)
        sheet.write_text("".join(",".join(row) + "\n" for row in [("number", "customer", "amount"), *rows]))
        command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        policy = [f"--origin={site}", f"--secret=BILLING_PASSWORD={site}", f"--rule=read http:POST:{site}/admin/login/"]
        command(sendonce, "init", f"--approver=ana={key}.pub", *policy)
        run: list[str | Path] = [sendonce, "run", effect, "--each", sheet, f"--param=site={site}"]
        return {
            "rehearse": command("sh", "-c", '"$@"; test $? = 3', "waits", *run),
            "approve": command(
                "sh", "-c", '"$@" 2>/dev/null', "signs", sendonce, "approve", "--waiting", "--key", key, "--yes"
            ),
            "commit": command(*run),
        }


def invoices(count: int) -> list[Row]:
    return [(f"{number:05}", f"Customer {number % 37}", f"{100 + number}.50") for number in range(count)]


def compare(sendonce: Path, rows: list[Row]) -> None:
    def timed(enter: Callable[[str], object]) -> float:
        with billing(rows) as site:
            return seconds(lambda: enter(site))

    stages: dict[str, Finished] = {}
    plain = timed(lambda site: by_playwright(site, rows))
    ours = timed(lambda site: stages.update(by_sendonce(sendonce, ROOT / "docs/examples/invoices.yaml", site, rows)))
    parts = ", ".join(f"{name} {stage.seconds:.1f} s" for name, stage in stages.items())
    print(f"{len(rows)} invoices: Playwright {plain:.1f} s, sendonce {ours:.1f} s ({parts}), ratio {ours / plain:.2f}")


def memory(sendonce: Path, rows: list[Row]) -> None:
    body = {name: f"${{{name}}}" for name in ("number", "customer", "amount")}
    step = {"action": "http", "method": "POST", "url": "${site}/invoices", "json": body}
    with counting_server() as server, tempfile.NamedTemporaryFile("w", suffix=".json") as effect:
        print(json.dumps({"id": "invoice-${number}", "steps": [step]}), file=effect, flush=True)
        stages = by_sendonce(sendonce, Path(effect.name), server.origin, rows)
        server.expect(len(rows))
    parts = ", ".join(f"{name} {stage.peak_mb:.0f} MB in {stage.seconds:.1f} s" for name, stage in stages.items())
    print(f"{len(rows)} http rows: {parts}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500])
    parser.add_argument("--http", action="store_true")
    options = parser.parse_args()
    for count in options.rows:
        (memory if options.http else compare)(options.sendonce, invoices(count))


if __name__ == "__main__":
    main()
