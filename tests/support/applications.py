"""Sites that are harder to drive than the shop, and the examples in the docs that drive them."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from http.cookies import SimpleCookie
from pathlib import Path
from urllib.parse import parse_qsl

import graphql
import pyotp

from .apps import HERE, PASSWORD, USER, App
from .host import REPOSITORY
from .messages import Answer, Request, data, redirect
from .server import Server
from .shop import RECEIPT, Shop

EXAMPLES = REPOSITORY / "docs/examples"


def example(name: str, site: Server, **parameters: str) -> list[object]:
    """The arguments of `run` for an example in the docs."""
    given = {"site": site.url, **parameters}
    return [EXAMPLES / f"{name}.yaml", *(f"--param={name}={value}" for name, value in given.items())]


def page(shop: Shop, name: str, request: Request) -> Answer:
    return Shop.unrouted(shop, replace(request, method="GET", target=f"/{name}"))


def session_of(request: Request) -> str | None:
    cookie = SimpleCookie(request.headers.get("Cookie", "")).get("session")
    return cookie and cookie.value


class Bank(Shop):
    """The shop behind a password and a one-time code."""

    def __init__(self) -> None:
        super().__init__()
        self.seed, self.sessions = pyotp.random_base32(), set()
        self.secrets = {"BANK_PASSWORD": PASSWORD, "BANK_SEED": self.seed}
        self.routes["POST /login"] = lambda it: page(
            self, "code.html" if it.form["password"] == PASSWORD else "login.html", it
        )
        self.routes["POST /login/code"] = self._verify

    def admit(self, to: str) -> Answer:
        self.sessions.add(session := secrets.token_hex(16))
        return redirect(303, to, [("Set-Cookie", f"session={session}; Path=/; HttpOnly")])

    def unrouted(self, request: Request) -> Answer:
        if request.path == "/login.js" or session_of(request) in self.sessions:
            return super().unrouted(request)
        return page(self, "login.html", request)

    def _verify(self, request: Request) -> Answer:
        is_right = pyotp.TOTP(self.seed).verify(request.form["code"], valid_window=1)
        return self.admit("/form.html") if is_right else page(self, "login.html", request)


class Wizard(Shop):
    """Keeps one draft, which each page adds to and the last one carries out."""

    PAGES = ("payee", "amount", "reference")

    def __init__(self) -> None:
        super().__init__()
        self.draft, self.transfers = {}, []
        self.values["tariff"] = "standard"
        for name in self.PAGES:
            self.routes |= {f"GET /transfer/{name}": self._show, f"POST /transfer/{name}": self._take}

    def _show(self, request: Request) -> Answer:
        name = request.path.rpartition("/")[2]
        self.values |= {"page": name, "label": name.title(), "button": "Send" if name == self.PAGES[-1] else "Next"}
        return page(self, "wizard.html", request)

    def _take(self, request: Request) -> Answer:
        name = request.path.rpartition("/")[2]
        self.draft[name] = request.form[name]
        if name != self.PAGES[-1]:
            return redirect(303, f"/transfer/{self.PAGES[self.PAGES.index(name) + 1]}")
        self.transfers.append(dict(self.draft))
        return RECEIPT


class Bills(Shop):
    """A GraphQL server at its most lenient: it takes batches, forms, persisted queries and mutations by GET."""

    SCHEMA = graphql.build_schema("""
        type Bill { number: String!, paid: Boolean! }
        type Query { bills(note: String): [Bill!]!, balance: Int! }
        type Mutation { pay(number: String!): Bill! }
        directive @mark on VARIABLE_DEFINITION
    """)
    PERSISTED = 'mutation { pay(number: "7") { paid } }'

    def __init__(self) -> None:
        super().__init__()
        self.paid: list[str] = []
        self.routes |= {f"{method} {path}": self._answer for method in ("GET", "POST") for path in ("/graphql", "/api")}

    def _answer(self, request: Request) -> Answer:
        in_url = dict(parse_qsl(request.target.partition("?")[2]))
        match request.headers.get_content_type():
            case "application/json":
                asked = json.loads(request.body)
            case "application/graphql":
                asked = {"query": request.body.decode()}
            case _:
                asked = request.form
        return data([self._run(one) for one in asked] if isinstance(asked, list) else self._run(asked | in_url))

    def _run(self, asked: dict) -> object:
        def pay(_: object, number: str) -> object:
            self.paid.append(number)
            return {"number": number, "paid": True}

        root = {"bills": [{"number": it, "paid": it in self.paid} for it in ("7", "8")], "balance": 5, "pay": pay}
        source = self.PERSISTED if "extensions" in asked or "documentId" in asked else asked["query"]
        more = {"variable_values": asked.get("variables"), "operation_name": asked.get("operationName")}
        return graphql.graphql_sync(self.SCHEMA, source, root, **more).formatted


@contextlib.contextmanager
def billing() -> Iterator[App]:
    """Django's admin, with invoices."""
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "site.sqlite3")
        words = [sys.executable, "-m", "billing", database, USER, PASSWORD]
        with subprocess.Popen(words, env={**os.environ, "PYTHONPATH": str(HERE)}, stdout=subprocess.PIPE) as server:
            try:
                yield App(int(server.stdout.readline()), database)
            finally:
                server.kill()
