"""Times a payment by form: live, while it is recorded, and replayed from a world. It needs Chromium."""

import itertools
import json
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from support import arguments, command, median_ms, serving

FORM = b"<form method=post><label>Amount <input name=amount></label><button>Pay</button></form>"
PAID = b"<p role=status>Paid</p>"
REPEATS = 9


class Shop(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    writes = 0

    def do_GET(self) -> None:
        self.answer(FORM)

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        Shop.writes += 1
        self.answer(PAID)

    def answer(self, page: bytes) -> None:
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n" % len(page) + page)

    def log_message(self, *_: object) -> None:
        pass


def measure(sendonce: Path, folder: Path, origin: str) -> None:
    ledger, file, numbers = folder / "ledger", folder / "pay.json", itertools.count()
    command(sendonce, "init", "--dir", ledger, "--origin", origin, "--rule", f"allow http:POST:{origin}/*")
    steps = [
        {"action": "open", "url": origin},
        {"action": "fill", "target": {"role": "textbox", "name": "Amount"}, "value": "120.00"},
        {"action": "click", "target": {"role": "button", "name": "Pay"}},
    ]

    def effect() -> dict[str, Any]:
        return {"id": f"pay-{next(numbers)}", "steps": steps, "expect": {"all": [{"appears": {"role": "status"}}]}}

    def by_command(*words: str) -> None:
        file.write_text(json.dumps(effect()))
        command(sendonce, "--dir", ledger, "--json", *words, file)

    commands = [
        median_ms(lambda: by_command("run"), REPEATS),
        median_ms(lambda: by_command("world", "record", "--name", "one"), REPEATS),
        median_ms(lambda: by_command("run", "--world", "one"), REPEATS),
    ]
    with serving(sendonce, ledger) as host:

        def by_call(method: str, **params: str) -> None:
            [result] = host.each(method, [{"effect": effect(), **params}])
            if result["outcome"] != "confirmed":
                raise SystemExit(f"{method} ended as {result}")

        calls = [
            median_ms(lambda: by_call("effect.run"), REPEATS),
            median_ms(lambda: by_call("world.record", world="two"), REPEATS),
            median_ms(lambda: by_call("world.run", world="two"), REPEATS),
        ]
    if Shop.writes != 4 * REPEATS:
        raise SystemExit(f"expected {4 * REPEATS} writes, but the server counted {Shop.writes}")
    print(f"| median ms of {REPEATS} | as a command | on a running host |\n|---|---|---|")
    for name, cold, warm in zip(["live", "recorded", "replayed"], commands, calls, strict=True):
        print(f"| {name} | {cold:.1f} | {warm:.1f} |")


def main() -> None:
    sendonce = arguments(__doc__).parse_args().sendonce
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        measure(sendonce, Path(folder), f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


if __name__ == "__main__":
    main()
