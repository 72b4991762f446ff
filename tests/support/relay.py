"""Stands in front of a real application, to count its writes and to lose an answer."""

from collections.abc import Iterator
from http.client import HTTPConnection

from .messages import DROP, Answer, Reply, Request
from .server import Server

PER_CONNECTION = {"connection", "keep-alive", "transfer-encoding", "content-length"}


class Relay(Server):
    def __init__(self, scheme: str, app_port: int) -> None:
        super().__init__(scheme)
        self._scheme, self._app_port = scheme, app_port

    def lose_answers_to(self, route: str) -> None:
        """The application still does the work."""

        def lose(request: Request) -> Answer:
            b"".join(self.unrouted(request).body)
            return DROP

        self.routes[route] = lose

    def unrouted(self, request: Request) -> Reply:
        app = HTTPConnection("127.0.0.1", self._app_port)
        headers = {name: value for name, value in request.headers.items() if name.lower() not in PER_CONNECTION}
        app.request(request.method, request.target, request.body, {**headers, "X-Forwarded-Proto": self._scheme})
        answer = app.getresponse()

        def body() -> Iterator[bytes]:
            with answer:
                yield from iter(answer.read1, b"")
            app.close()

        return Reply(
            answer.status, body(), [pair for pair in answer.getheaders() if pair[0].lower() not in PER_CONNECTION]
        )
