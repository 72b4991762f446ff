"""Short ways to write the parts of an effect file."""

from typing import Any

Json = dict[str, Any]


def effect(*steps: Json, id: str = "pay-1", purpose: str = "Pay an invoice", **more: Any) -> Json:
    return {"id": id, "purpose": purpose, "steps": list(steps), **more}


def step(action: str, target: Json | None = None, **more: Any) -> Json:
    return {"action": action, **({"target": target} if target else {}), **more}


def http(method: str, url: str, **more: Any) -> Json:
    return step("http", method=method, url=url, **more)


def visit(url: str) -> Json:
    return step("open", url=url)


def named(role: str, name: str, **more: Any) -> Json:
    return {"role": role, "name": name, **more}


def click(button: str, **more: Any) -> Json:
    return step("click", named("button", button), **more)


def fill(textbox: str, value: str) -> Json:
    return step("fill", named("textbox", textbox), value=value)


def status(text: str) -> Json:
    return {"role": "status", "name_contains": text}


def holds(*items: Json) -> Json:
    """An `expect` that should come true, and so can afford to wait on a busy machine."""
    return {"all": list(items), "within_ms": 30_000}


def briefly(*items: Json) -> Json:
    """An `expect` that should stay false, and so is waited out."""
    return {"all": list(items), "within_ms": 700}


PAID = {"appears": status("Paid")}
