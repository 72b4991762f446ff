"""A small shop: it serves `tests/pages`, and takes any write as a payment."""

import mimetypes
import re
import secrets
from pathlib import Path
from typing import Any

from .messages import Answer, Reply, Request, html
from .server import READS, Server
from .steps import PAID, Json, click, effect, fill, holds, http, visit

PAGES = Path(__file__).parent.parent / "pages"
RECEIPT = html('<p role="status">Paid</p>')


class Shop(Server):
    def __init__(self, scheme: str = "http", address: str = "127.0.0.1") -> None:
        super().__init__(scheme, address)
        self.values = {"payee": "acme"}
        """What a page gets for `{{name}}`. `{{fresh}}` differs on every load."""

    def answer_payments(self, answer: Answer) -> None:
        self.routes["POST /payments"] = answer

    def unrouted(self, request: Request) -> Answer:
        if request.method not in READS:
            return RECEIPT
        page = PAGES / request.path.lstrip("/")
        if page not in PAGES.iterdir():
            return super().unrouted(request)
        values = {"fresh": secrets.token_hex(8), "partner": self.url, **self.values}
        text = re.sub(r"\{\{(\w+)\}\}", lambda name: values[name[1]], page.read_text())
        kind = f"{mimetypes.guess_type(page)[0]}; charset=utf-8"
        return Reply(200, text.encode(), [("Content-Type", kind), ("Cache-Control", "no-store")])

    def by_http(self, amount: str = "120.00", **more: Any) -> Json:
        """A payment through the shop's API."""
        return effect(http("POST", f"{self.url}/payments", json={"amount": amount}), **more)

    def by_form(self, amount: str = "120.00", **more: Any) -> Json:
        """A payment through a plain HTML form."""
        return self.on_page("form.html", amount, **more)

    def by_script(self, how: str = "fetch", amount: str = "120.00", **more: Any) -> Json:
        """A payment through one of the behaviours in `scripted.js`."""
        return self.on_page(f"scripted.html?{how}", amount, **more)

    def on_page(self, page: str, amount: str = "120.00", **more: Any) -> Json:
        steps = visit(f"{self.url}/{page}"), fill("Amount", amount), click("Pay")
        return effect(*steps, **{"expect": holds(PAID), **more})
