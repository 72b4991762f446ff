"""A PostgreSQL server of the tests' own, and a wire to it that can be cut."""

import contextlib
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from .server import authority

PASSWORD = "correct-horse"
PORT = 5432


def _program(name: str) -> str:
    debians = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: int(path.parts[-3]))
    return str(debians[-1]) if debians else name


class Postgres:
    """It offers TLS with a certificate from `authority()`, and asks for a password."""

    def __init__(self, number: int = 0) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.data, self._names = self.folder / "data", itertools.count(1)
        # An address that is this process's alone, so that nothing can take the port during a restart.
        self.address = ".".join(map(str, (os.getpid() + (127 << 24) + (number + 1 << 22)).to_bytes(4)))
        self._how: dict[str, Any] = {"cwd": self.folder, "check": True, "stdout": subprocess.DEVNULL}

    def __enter__(self) -> Self:
        authority().issue_cert(self.address).private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        (self.folder / "server.pem").chmod(0o600)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._how |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in self.folder, *self.folder.iterdir():
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        login = ["--username=admin", "--auth=trust"]
        self._run("initdb", "--no-sync", "--no-locale", "--encoding=UTF8", *login, self.data)
        pem = self.folder / "server.pem"
        settings = {"listen_addresses": self.address, "unix_socket_directories": self.folder, "port": PORT}
        settings |= {"ssl": "on", "ssl_cert_file": pem, "ssl_key_file": pem}
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
        (self.data / "pg_hba.conf").write_text("local all all trust\nhost all all 127.0.0.0/8 scram-sha-256\n")
        self.start()
        self.sql("postgres", f"CREATE USER clerk PASSWORD '{PASSWORD}'")
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        self._run("pg_ctl", "start", "--wait", "--pgdata", self.data, "--log", self.folder / "log")

    def write_back(self) -> None:
        """Recovery syncs every file, which on a busy disk could take longer than hosts wait."""
        self._run("initdb", "--sync-only", self.data)

    def crash(self) -> None:
        """Stops with no checkpoint, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate", "--pgdata", self.data)

    def new_database(self) -> str:
        name = f"books_{next(self._names)}"
        self.sql("postgres", f"CREATE DATABASE {name} OWNER clerk")
        return name

    def url(self, database: str | None = None, at: str | None = None) -> str:
        return f"postgres://clerk:{PASSWORD}@{at or self.address}/{database or self.new_database()}"

    def sql(self, database: str, statement: str) -> str:
        login = ["--host", str(self.folder), "--port", str(PORT), "--username=admin", "--dbname", database]
        psql = [_program("psql"), "--no-psqlrc", "--no-align", "--tuples-only", *login, "--command", statement]
        return subprocess.check_output(psql, text=True).strip()

    def _run(self, program: str, *args: object) -> None:
        subprocess.run([_program(program), *map(str, args)], **self._how)


class Wire:
    """Passes bytes between hosts and PostgreSQL, until a host sends `word`. Then `fault` gets the connection, once."""

    def __init__(self, postgres: Postgres) -> None:
        self._server, self._listener = (postgres.address, PORT), socket.create_server(("127.0.0.1", 0))
        self.at = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.struck, self.mended = threading.Event(), threading.Event()
        self._word: bytes | None = None
        self._fault: Callable[[Link], None] = lambda _: None
        self._is_cut = False
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.mended.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def at_word(self, word: bytes, fault: "Callable[[Link], None]") -> None:
        self._word, self._fault = word, fault

    def cut(self) -> None:
        """Nothing passes, and nobody is told, until `mended` is set."""
        self._is_cut = True

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                link = Link(self._listener.accept()[0], socket.create_connection(self._server))
                for direction in self._ask, self._answer:
                    threading.Thread(target=self._pass, args=(link, direction), daemon=True).start()

    def _pass(self, link: "Link", direction: "Callable[[Link], bool]") -> None:
        with contextlib.suppress(OSError):
            while direction(link):
                pass
        link.close()

    def _ask(self, link: "Link") -> bool:
        link.message = link.host.recv(1 << 16)
        if self._word and self._word in link.message:
            self._word = None
            self._fault(link)
            self.struck.set()
        self._wait_while_cut()
        link.server.sendall(link.message)
        return bool(link.message)

    def _answer(self, link: "Link") -> bool:
        answer = link.server.recv(1 << 16)
        if link.on_commit and b"INSERT 0 1" in answer:
            link.on_commit()
        self._wait_while_cut()
        link.host.sendall(answer)
        return bool(answer)

    def _wait_while_cut(self) -> None:
        if self._is_cut:
            self.mended.wait()


class Link:
    def __init__(self, host: socket.socket, server: socket.socket) -> None:
        self.host, self.server, self.message = host, server, b""
        self.on_commit: Callable[[], None] | None = None
        """Runs when the server says that it has appended a record, before the host hears of it."""
        for end in host, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self) -> None:
        for end in self.host, self.server:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
