"""Times `http` effects through `serve`, beside DBOS workflows that post the same request.

An allowed effect stands beside a workflow of one step. A signed one stands beside a workflow of the same five steps:
prepare, rehearse, check a grant, send, seal. One Python approver signs for both, with Ed25519.

It needs `pip install dbos cryptography`. DBOS keeps its state in SQLite in WAL mode, which syncs each commit, as
sendonce does. Both open a new connection for each request, and the server counts them.
"""

import base64
import hashlib
import importlib
import itertools
import json
import os
import sqlite3
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from support import Job, Rpc, Server, arguments, command, counting_server, payment, seconds, serving

ROUNDS = 5
NAMES = (f"invoice-{number}" for number in itertools.count())

Sender = Callable[[list[str], int], object]


def strings(*parts: bytes) -> bytes:
    return b"".join(len(part).to_bytes(4) + part for part in parts)


class Approver:
    def __init__(self) -> None:
        self.key = Ed25519PrivateKey.generate()
        self.public = strings(b"ssh-ed25519", self.key.public_key().public_bytes_raw())

    def sshsig(self, text: str) -> str:
        about = strings(b"sendonce-grant", b"", b"sha512")
        signature = self.key.sign(b"SSHSIG" + about + strings(hashlib.sha512(text.encode()).digest()))
        blob = b"SSHSIG\0\0\0\1" + strings(self.public) + about + strings(strings(b"ssh-ed25519", signature))
        encoded = base64.b64encode(blob).decode()
        lines = [encoded[at : at + 70] for at in range(0, len(encoded), 70)]
        return "\n".join(["-----BEGIN SSH SIGNATURE-----", *lines, "-----END SSH SIGNATURE-----\n"])


def through_sendonce(host: Rpc, server: Server, approver: Approver) -> dict[str, Sender]:
    def allowed(name: str) -> Job:
        yield "effect.run", {"effect": payment(name, f"{server.origin}/allowed")}

    def signed(name: str) -> Job:
        run = "effect.run", {"effect": payment(name, f"{server.origin}/signed")}
        yield run
        text = (yield "approval.statement", {"ids": [name], "expires_ms": 60_000})["statement"]
        yield "approval.grant", {"ids": [name], "statement": text, "proof": {"ssh": approver.sshsig(text)}}
        yield run

    def send(job: Callable[[str], Job], names: list[str], at_once: int) -> None:
        host.run(map(job, names), at_once)

    return {"allowed": partial(send, allowed), "signed": partial(send, signed)}


def through_dbos(folder: Path, server: Server, approver: Approver) -> dict[str, Sender]:
    dbos = importlib.import_module("dbos")
    database = folder / "dbos.sqlite"
    sqlite3.connect(database).execute("pragma journal_mode = wal").connection.close()
    dbos.DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{database}", "log_level": "ERROR"})

    def post(body: str) -> bytes:
        connection = HTTPConnection(server.origin.removeprefix("http://"))
        connection.request("POST", "/pay", body, {"Content-Type": "application/json"})
        return connection.getresponse().read()

    def grant(request: str) -> bytes:
        signature = approver.key.sign(request.encode())
        approver.key.public_key().verify(signature, request.encode())
        return signature

    works: dict[str, Callable[[Any], Any]] = {
        "prepare": lambda name: {"invoice": name},
        "rehearse": lambda effect: json.dumps(effect),
        "grant": grant,
        "send": post,
        "seal": lambda evidence: hashlib.sha256(evidence).hexdigest(),
    }
    step = {name: dbos.DBOS.step(name=name)(work) for name, work in works.items()}

    def lifecycle(name: str) -> None:
        request = step["rehearse"](step["prepare"](name))
        step["seal"](step["grant"](request) + step["send"](request))

    allowed = dbos.DBOS.workflow(name="allowed")(lambda name: step["send"](json.dumps({"invoice": name})))
    signed = dbos.DBOS.workflow(name="signed")(lifecycle)
    dbos.DBOS.launch()

    def send(workflow: Callable[[str], object], names: list[str], at_once: int) -> None:
        def pay(name: str) -> None:
            with dbos.SetWorkflowID(name):
                workflow(name)

        with ThreadPoolExecutor(at_once) as threads:
            list(threads.map(pay, names))

    return {"allowed": partial(send, allowed), "signed": partial(send, signed)}


def bare(folder: Path, server: Server) -> Sender:
    """The limit, one at a time: two synced writes into space that the file has, and a request on a new connection."""
    file = os.open(folder / "bare", os.O_RDWR | os.O_CREAT)
    os.write(file, bytes(1 << 16))

    def send(names: list[str], _: int) -> None:
        for name in names:
            os.pwrite(file, bytes(1500), 0)
            os.fdatasync(file)
            server.post(name)
            os.pwrite(file, bytes(700), 1500)
            os.fdatasync(file)

    return send


def rate(send: Sender, server: Server, count: int, at_once: int) -> float:
    took = seconds(partial(send, list(itertools.islice(NAMES, count)), at_once))
    server.expect(count)
    return count / took


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--effects", type=int, default=600)
    options, approver = parser.parse_args(), Approver()
    with counting_server() as server, tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "key").write_bytes(b"ssh-ed25519 " + base64.b64encode(approver.public))
        policy = ["--origin", server.origin, "--rule", f"allow http:POST:{server.origin}/allowed"]
        command(options.sendonce, "init", "--dir", folder / "ledger", *policy, "--approver", f"bench={folder / 'key'}")
        with serving(options.sendonce, folder / "ledger", "--approvals") as host:
            sides = through_sendonce(host, server, approver), through_dbos(folder, server, approver)
            for kind, at_once in itertools.product(("allowed", "signed"), (1, 16)):
                rounds = [[rate(side[kind], server, options.effects, at_once) for side in sides] for _ in range(ROUNDS)]
                ours, theirs = (statistics.median(rates) for rates in zip(*rounds, strict=True))
                figures = f"sendonce {ours:,.0f}, DBOS {theirs:,.0f} ({ours / theirs:.1f}x)"
                print(f"{kind}, {at_once:2} at once, effects/s: {figures}", flush=True)
        importlib.import_module("dbos").DBOS.destroy()
        limit = statistics.median(rate(bare(folder, server), server, options.effects, 1) for _ in range(ROUNDS))
        print(f"two syncs and a request, with nothing else: {limit:,.0f}/s")


if __name__ == "__main__":
    main()
