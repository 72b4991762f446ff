"""Adds copies of the apps in `resident/` to a host, and calls them."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from .host import REPOSITORY, Host, Result
from .rpc import Rpc
from .steps import Json

ALLOW = "allow app:invoke:*"


def copy(host: Host, name: str, more: str = "") -> Path:
    """`more` is added to its manifest. The host's Python becomes the tests' own, which has the SDK."""
    host.env["SENDONCE_PYTHON"] = sys.executable
    folder = shutil.copytree(REPOSITORY / "tests/resident" / name, host.root / name, dirs_exist_ok=True)
    with (folder / "berth.yml").open("a") as manifest:
        manifest.write(more)
    return folder


def signed(host: Host) -> list[object]:
    return ["--key", host.key, "--yes"]


def add(host: Host, name: str, more: str = "", *options: object) -> Path:
    folder = copy(host, name, more)
    host.ok("app", "add", folder, "--workspace", host.root / "workspace", *signed(host), *options)
    return folder


def call(host: Host, app: str, export: str, *options: object, **given: Any) -> Result:
    return host("app", "call", app, export, "--input", json.dumps(given), *options)


def ask(client: Rpc, app: str, export: str, **given: Any) -> Json:
    return client("app.call", app=app, export=export, input=given)


def probe(client: Rpc, code: str) -> Json:
    return ask(client, "probe", "run", code=code)


def notes(host: Host) -> list[str]:
    """One line for each call of `add` that reached the app."""
    file = host.root / "workspace/notes/all.txt"
    return file.read_text().splitlines() if file.exists() else []


def edit(file: Path, old: str, new: str) -> None:
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
