"""Real applications that know nothing of sendonce, each with one user and a database that tests can read."""

import base64
import contextlib
import json
import os
import pwd
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from .host import REPOSITORY
from .waiting import eventually

HERE = Path(__file__).parent
USER, PASSWORD = "clerk", "tr0ub4dor & três/9"


@dataclass(frozen=True)
class App:
    port: int
    database: Path

    def column(self, query: str) -> list[Any]:
        with contextlib.closing(sqlite3.connect(f"file:{self.database}?mode=ro", uri=True, timeout=30)) as database:
            return [value for (value,) in database.execute(query)]


@contextlib.contextmanager
def django_admin() -> Iterator[App]:
    with tempfile.TemporaryDirectory() as folder:
        app = App(_unused_port(), Path(folder, "site.sqlite3"))
        env = {
            **os.environ,
            "PYTHONPATH": str(HERE),
            "DJANGO_SETTINGS_MODULE": "django_site.settings",
            "DJANGO_SUPERUSER_PASSWORD": PASSWORD,
            "SITE_DATABASE": str(app.database),
        }
        django = [sys.executable, "-m", "django"]
        subprocess.run([*django, "migrate", "-v0"], env=env, check=True)
        subprocess.run([*django, "createsuperuser", "--noinput", "--username", USER, "--email="], env=env, check=True)
        with _serving([*django, "runserver", "--noreload", f"127.0.0.1:{app.port}"], app.port, env=env):
            yield app


@contextlib.contextmanager
def gitea() -> Iterator[App]:
    """Gitea, with the repository `clerk/books`."""
    with tempfile.TemporaryDirectory() as folder:
        app = App(_unused_port(), Path(folder, "gitea.db"))
        # A copy, because the user that runs it may not be able to reach the original.
        program = shutil.copy(os.environ.get("GITEA", REPOSITORY / "target/gitea/bin/gitea"), folder)
        # Gitea refuses to run as root.
        account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        settings = Path(folder, "app.ini")
        settings.write_text((HERE / "gitea.ini").read_text().format(folder=folder, port=app.port, user=account.pw_name))
        how = {"cwd": folder, "env": {"PATH": os.environ["PATH"], "HOME": folder, "USER": account.pw_name}}
        if os.geteuid() == 0:
            how |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            for path in folder, settings:
                os.chown(path, account.pw_uid, account.pw_gid)
        command = [program, "--work-path", folder, "--config", settings]
        user = ["--username", USER, "--password", PASSWORD, "--email", "clerk@example.com"]
        subprocess.run([*command, "migrate"], check=True, **how)
        subprocess.run([*command, "admin", "user", "create", *user, "--must-change-password=false"], check=True, **how)
        with _serving([*command, "web"], app.port, **how):
            _create_repository(app.port, "books")
            yield app


def _create_repository(port: int, name: str) -> None:
    login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
    headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
    with contextlib.closing(HTTPConnection("127.0.0.1", port)) as api:
        api.request("POST", "/api/v1/user/repos", json.dumps({"name": name, "private": True}), headers)
        answer = api.getresponse()
        assert answer.status == 201, answer.read()


def _unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextlib.contextmanager
def _serving(command: list[Any], port: int, **how: Any) -> Iterator[None]:
    def accepts() -> bool:
        assert process.poll() is None, f"{command} stopped"
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, **how) as process:
        try:
            eventually(accepts, f"{command} to listen")
            yield
        finally:
            process.kill()
