"""Times Chromium loading a page with 100 subresources through `sendonce gate`, beside no gate.

Needs `pip install playwright trustme h2`, and drives the `chromium` on PATH. Loads alternate between the two, each in
a new browser context and from a new server address, so that both start with no connection and no cache.
"""

import asyncio
import base64
import hashlib
import importlib
import json
import multiprocessing
import shutil
import socket
import ssl
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import cast
from urllib.parse import parse_qs, urlsplit

import trustme
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from playwright.sync_api import Browser, sync_playwright

from support import arguments, command

PARTS = 100
DELAYS_MS = (30, 0)
PROTOCOLS = {"HTTP/1.1": [], "HTTP/1.1 over TLS": ["http/1.1"], "HTTP/2": ["h2"]}
Respond = Callable[[str, bytes], None]


def answer(target: str, respond: Respond) -> None:
    """`/?ms=N` is the page, whose parts each come N ms late."""
    url = urlsplit(target)
    delay = int(parse_qs(url.query).get("ms", ["0"])[0])
    if url.path == "/":
        parts = "".join(f'<script src="/{number}.js?ms={delay}"></script>' for number in range(PARTS))
        respond("text/html", f'<!doctype html><link rel="icon" href="data:,">{parts}'.encode())
    else:
        body = b"globalThis.parts = (globalThis.parts ?? 0) + 1;".ljust(2048)
        asyncio.get_running_loop().call_later(delay / 1000, respond, "text/javascript", body)


class Http1(asyncio.Protocol):
    unread = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def data_received(self, data: bytes) -> None:
        *heads, self.unread = (self.unread + data).split(b"\r\n\r\n")
        for head in heads:
            answer(head.split()[1].decode(), self.respond)

    def respond(self, kind: str, body: bytes) -> None:
        head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n\r\n"
        self.transport.write(head.encode() + body)


class Http2(Http1):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        settings = importlib.import_module("h2.config").H2Configuration(client_side=False, header_encoding="ascii")
        self.peer = importlib.import_module("h2.connection").H2Connection(settings)
        self.peer.initiate_connection()

    def data_received(self, data: bytes) -> None:
        for event in self.peer.receive_data(data):
            if hasattr(event, "headers"):
                answer(dict(event.headers)[":path"], partial(self.respond_on, event.stream_id))
        self.transport.write(self.peer.data_to_send())

    def respond_on(self, stream: int, kind: str, body: bytes) -> None:
        self.peer.send_headers(stream, [(":status", "200"), ("content-type", kind)])
        self.peer.send_data(stream, body, end_stream=True)
        self.transport.write(self.peer.data_to_send())


def serve(listeners: list[socket.socket], certificate: trustme.LeafCert, offered: list[str]) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(tls)
    tls.set_alpn_protocols(offered)
    loop = asyncio.new_event_loop()
    for listener in listeners:
        protocol = Http2 if "h2" in offered else Http1
        loop.run_until_complete(loop.create_server(protocol, sock=listener, ssl=tls if offered else None))
    loop.run_forever()


@contextmanager
def sites(count: int, certificate: trustme.LeafCert, offered: list[str]) -> Iterator[list[str]]:
    """That many origins, served by a process of their own."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        server = multiprocessing.get_context("fork").Process(target=serve, args=(listeners, certificate, offered))
        server.start()
        stack.callback(server.kill)
        yield [f"http{'s' if offered else ''}://127.0.0.1:{it.getsockname()[1]}" for it in listeners]


@contextmanager
def gate(sendonce: Path, origins: list[str], authority: trustme.CA) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder, authority.cert_pem.tempfile() as trusted:
        ledger = Path(folder, "ledger")
        command(sendonce, "init", "--dir", ledger, "--ca", trusted, *(f"--origin={origin}" for origin in origins))
        words: list[str | Path] = [sendonce, "gate", "--dir", ledger, "--listen", "127.0.0.1:0", "--json"]
        with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout
                yield json.loads(process.stdout.readline())
            finally:
                process.terminate()


def load_ms(browser: Browser, url: str, proxy: str | None) -> float:
    """From the start of the navigation to the load event, by the page's own clock."""
    with browser.new_context(proxy={"server": proxy, "bypass": "<-loopback>"} if proxy else None) as context:
        page = context.new_page()
        page.goto(url)
        if (parts := page.evaluate("globalThis.parts")) != PARTS:
            raise SystemExit(f"{parts} of {PARTS} scripts ran")
        return float(page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart"))


def spki(certificate: trustme.LeafCert) -> str:
    key = x509.load_pem_x509_certificate(certificate.cert_chain_pems[0].bytes()).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
    return base64.b64encode(digest).decode()


def compare(sendonce: Path, name: str, loads: int) -> None:
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    with (
        sites(loads * len(DELAYS_MS), certificate, PROTOCOLS[name]) as origins,
        gate(sendonce, origins, authority) as gated,
        sync_playwright() as playwright,
    ):
        trusted = f"--ignore-certificate-errors-spki-list={gated['spki']},{spki(certificate)}"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[trusted])
        for delay in DELAYS_MS:
            urls = [f"{origins.pop()}/?ms={delay}" for _ in range(loads)]
            pairs = [[load_ms(browser, url, proxy) for proxy in (None, gated["proxy"])] for url in urls]
            direct, through = (statistics.median(times) for times in zip(*pairs, strict=True))
            print(f"| {name} | {delay} | {direct:.0f} | {through:.0f} | {through / direct - 1:+.0%} |", flush=True)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--loads", type=int, default=15)
    options = parser.parse_args()
    print(f"| Server | Delay, ms | No gate, median ms of {options.loads} | Gate | Difference |\n|---|---|---|---|---|")
    for name in PROTOCOLS:
        compare(options.sendonce, name, options.loads)


if __name__ == "__main__":
    main()
