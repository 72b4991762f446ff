"""A scriptable loopback server, over http or https, that keeps connections alive and records every request."""

import contextlib
import socket
import ssl
import threading
from collections.abc import Callable
from functools import cache
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Self

import trustme
from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, Message

from .messages import Answer, HangUp, Reply, Request, html

READS = ("GET", "HEAD", "OPTIONS")


@cache
def authority() -> trustme.CA:
    """The certificate authority behind every https server here. Hosts learn it through `init --ca`."""
    return trustme.CA()


class Server:
    def __init__(self, scheme: str = "http", address: str = "127.0.0.1") -> None:
        self.routes: dict[str, Answer] = {}
        """Answers by method and path, such as `POST /payments`."""
        self.requests: list[Request] = []
        self.socket_messages: list[str | bytes] = []
        self.on_connect: Callable[[], object] = lambda: None
        """Runs before the TLS handshake, so it can stall a client that has sent nothing yet."""
        self._tls = None
        if scheme == "https":
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority().issue_cert(address).configure_cert(self._tls)
        self._listen((address, 0))
        self.address = self._listener.server_address
        self.url = f"{scheme}://{address}:{self.address[1]}"

    @property
    def writes(self) -> list[Request]:
        return [request for request in self.requests if request.method not in READS]

    @property
    def written(self) -> list[str]:
        """The path of each write, in order."""
        return [request.path for request in self.writes]

    def requests_to(self, path: str) -> list[Request]:
        return [request for request in self.requests if request.path == path]

    def unrouted(self, request: Request) -> Answer:
        return html(f"nothing at {request.path}", 404)

    @contextlib.contextmanager
    def down(self):
        """Refuses connections for a while. The port stays bound, so that nothing else can take it."""
        self.close()
        with socket.socket() as placeholder:
            placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            placeholder.bind(self.address)
            yield
        self._listen(self.address)

    def close(self) -> None:
        self._listener.shutdown()
        self._listener.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _listen(self, address: tuple[str, int]) -> None:
        self._listener = _Listener(address, self)
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()


class _Listener(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, address: tuple[str, int], owner: Server) -> None:
        self.owner = owner
        super().__init__(address, _Connection)

    def finish_request(self, request: socket.socket, client_address: tuple[str, int]) -> None:
        self.owner.on_connect()
        tls = self.owner._tls
        # Clients that are killed, or that distrust the certificate, are part of the tests.
        with contextlib.suppress(OSError), tls.wrap_socket(request, server_side=True) if tls else request as stream:
            super().finish_request(stream, client_address)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener
    _used = False

    def _exchange(self) -> None:
        owner = self.server.owner
        request = Request(self.command, self.path, self.headers, self._read_body(), self._used)
        self._used = True
        owner.requests.append(request)
        if self.headers.get("Upgrade", "").lower() == "websocket":
            self._echo_socket_messages()
            return
        answer = owner.routes.get(f"{request.method} {request.path}", owner.unrouted)
        while callable(answer):
            answer = answer(request)
        if isinstance(answer, HangUp):
            self.close_connection = True
            self.wfile.write(answer.after)
        else:
            self._write(answer)

    do_GET = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = _exchange

    def _read_body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline().strip() or b"0", 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def _write(self, reply: Reply) -> None:
        self.send_response_only(reply.status)
        for name, value in reply.headers:
            self.send_header(name, value)
        if self.command == "HEAD" or reply.status in (204, 304):
            self.end_headers()
        elif isinstance(reply.body, bytes):
            self.send_header("Content-Length", str(len(reply.body)))
            self.end_headers()
            self.wfile.write(reply.body)
        else:
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for chunk in reply.body:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

    def _echo_socket_messages(self) -> None:
        self.close_connection = True
        peer = WSConnection(ConnectionType.SERVER)
        peer.initiate_upgrade_connection([(k.encode(), v.encode()) for k, v in self.headers.items()], self.path)
        self.wfile.write(peer.send(AcceptConnection()))
        while received := self.rfile.read1():
            peer.receive_data(received)
            for event in peer.events():
                if isinstance(event, Message):
                    self.server.owner.socket_messages.append(event.data)
                    self.wfile.write(peer.send(event))

    def log_message(self, *_: object) -> None:
        """`Server.requests` is the log."""
