"""Times allowed `http` effects through `serve`, beside a one-step DBOS workflow that posts the same request.

It needs `pip install dbos`. DBOS keeps its state in SQLite in WAL mode, which syncs each commit, as sendonce does.
Both open a new connection for each request, and the server counts them.
"""

import importlib
import itertools
import json
import sqlite3
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from support import Rpc, Server, arguments, command, counting_server, seconds, serving

ROUNDS = 3
NAMES = (f"invoice-{number}" for number in itertools.count())

Sender = Callable[[list[str], int], object]


def through_sendonce(host: Rpc, server: Server) -> Sender:
    def call(name: str) -> dict[str, object]:
        step = {"action": "http", "method": "POST", "url": f"{server.origin}/pay", "json": {"invoice": name}}
        return {"effect": {"id": name, "purpose": "Pay an invoice", "steps": [step]}}

    return lambda names, at_once: host.each("effect.run", map(call, names), at_once)


def through_dbos(folder: Path, server: Server) -> Sender:
    dbos = importlib.import_module("dbos")
    database = folder / "dbos.sqlite"
    sqlite3.connect(database).execute("pragma journal_mode = wal").connection.close()
    dbos.DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{database}", "log_level": "ERROR"})

    def post(name: str) -> bytes:
        connection = HTTPConnection(server.origin.removeprefix("http://"))
        connection.request("POST", "/pay", json.dumps({"invoice": name}), {"Content-Type": "application/json"})
        return connection.getresponse().read()

    step = dbos.DBOS.step()(post)
    workflow = dbos.DBOS.workflow(name="pay")(lambda name: step(name))
    dbos.DBOS.launch()

    def pay(name: str) -> None:
        with dbos.SetWorkflowID(name):
            workflow(name)

    def send(names: list[str], at_once: int) -> None:
        with ThreadPoolExecutor(at_once) as threads:
            list(threads.map(pay, names))

    return send


def rate(send: Sender, server: Server, count: int, at_once: int) -> float:
    took = seconds(partial(send, list(itertools.islice(NAMES, count)), at_once))
    server.expect(count)
    return count / took


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--effects", type=int, default=1000)
    options = parser.parse_args()
    with counting_server() as server, tempfile.TemporaryDirectory() as folder:
        ledger = Path(folder) / "ledger"
        command(options.sendonce, "init", "--dir", ledger, "--rule", f"allow http:POST:{server.origin}/pay")
        with serving(options.sendonce, ledger) as host:
            senders = [through_sendonce(host, server), through_dbos(Path(folder), server)]
            for at_once in (1, 16):
                rounds = [[rate(send, server, options.effects, at_once) for send in senders] for _ in range(ROUNDS)]
                ours, theirs = (statistics.median(rates) for rates in zip(*rounds, strict=True))
                print(
                    f"{at_once:2} at once, effects/s: sendonce {ours:,.0f}, DBOS {theirs:,.0f} ({ours / theirs:.1f}x)"
                )
        importlib.import_module("dbos").DBOS.destroy()


if __name__ == "__main__":
    main()
