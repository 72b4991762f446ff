"""Drives the built `sendonce` binary as a user would."""

import itertools
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import psutil

from .keys import new_key, sign
from .server import Server, authority
from .steps import Json
from .waiting import PATIENCE, eventually

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("SENDONCE", REPOSITORY / "target/debug/sendonce")).resolve()

# Each way in which `run` and `commit` end: the exit code and the outcome.
CONFIRMED = (0, "confirmed")
WAITING = (3, None)
NOT_SENT = (4, "not_sent")
REJECTED = (4, "rejected")
CONTRADICTED = (5, "contradicted")
NOT_OBSERVED = (6, "not_observed")
AMBIGUOUS = (6, "ambiguous")
UNKNOWN = (6, "outcome_unknown")

FAILURE, BAD_INPUT = 1, 64


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Json:
        return json.loads(self.out)

    def __getitem__(self, key: str) -> Any:
        return self.json[key]

    @property
    def ending(self) -> tuple[int, str | None]:
        return self.code, self.json.get("outcome")

    @property
    def error(self) -> Json:
        """The error, which must always give a cause and a next step."""
        error = self["error"]
        assert error and error["code"] and error["message"] and error["hint"], self
        assert isinstance(error["retryable"], bool), self
        return error

    @property
    def advice(self) -> str:
        return f"{self.error['message']} {self.error['hint']}"


class Command:
    """A `sendonce` process that may still be running."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process

    def finish(self) -> Result:
        out, err = self.process.communicate(timeout=PATIENCE)
        result = Result(self.process.returncode, out.decode(), err.decode())
        print(f"$ {shlex.join(self.process.args)}\n{result.err[:3000]}{result.out[:3000]}[exit {result.code}]")
        assert "panicked at" not in result.err, result
        return result

    def kill(self) -> Result:
        self.process.kill()
        return self.finish()

    def descendants(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children(recursive=True)


class Host:
    """One working folder with one ledger. Its approver is `ana`, whose private key is `key`."""

    def __init__(self, root: Path) -> None:
        root.mkdir()
        self.root, self.dir = root, root / "ledger"
        # Not under `root`: Chromium puts a socket in here, and a socket's path must be short.
        self.temp = Path(tempfile.mkdtemp())
        self.env = {**os.environ, "SENDONCE_DIR": str(self.dir), "TMPDIR": str(self.temp)}
        self.env.pop("SSH_AUTH_SOCK", None)  # The keys of whoever runs the tests stay out of them.
        self.key = new_key(root / "ana")
        self._commands: list[Command] = []
        self._numbers = itertools.count(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for command in self._commands:
            command.process.kill()
            command.process.wait()
        shutil.rmtree(self.temp, ignore_errors=True)

    # Any command

    def spawn(self, *args: object, under: Sequence[str] = (), stdin: int = subprocess.DEVNULL) -> Command:
        """Starts a command exactly as given. `under` is a program to run it with, such as `clock("+1h")`."""
        argv = [*under, str(BINARY), *map(str, args)]
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = Command(subprocess.Popen(argv, cwd=self.root, env=self.env, start_new_session=True, **pipes))
        self._commands.append(command)
        return command

    def start(self, *args: object, under: Sequence[str] = ()) -> Command:
        """Starts a command with `--json`. An argument that is a dict is written to a file first."""
        return self.spawn(*(self.file(arg) if isinstance(arg, dict) else arg for arg in args), "--json", under=under)

    def __call__(self, *args: object, under: Sequence[str] = ()) -> Result:
        return self.start(*args, under=under).finish()

    def ok(self, *args: object) -> Result:
        result = self(*args)
        assert result.code == 0, result
        return result

    def plain(self, *args: object, under: Sequence[str] = ()) -> Result:
        """Runs a command for its output to people."""
        return self.spawn(*args, under=under).finish()

    def file(self, content: Json | str | bytes, name: str | None = None) -> Path:
        path = self.root / (name or f"file-{next(self._numbers)}.json")
        path.parent.mkdir(exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def use_as_chromium(self, shell_script: str) -> None:
        program = self.file(f"#!/bin/sh\n{shell_script}\n", "browser.sh")
        program.chmod(0o755)
        self.env["SENDONCE_CHROMIUM"] = str(program)

    # The usual stages

    def init(self, *origins: Server, rules: Iterable[str] = (), secrets: Mapping[str, str] = {}) -> Self:
        """Makes the ledger. Each secret is put in the environment and tied to the first origin."""
        options = ["--approver", f"ana={self.key}.pub", "--ca", self.file(authority().cert_pem.bytes(), "ca.pem")]
        options += [f"--origin={origin.url}" for origin in origins]
        options += [f"--rule={rule}" for rule in rules]
        options += [f"--secret={name}={origins[0].url}" for name in secrets]
        self.env.update(secrets)
        self.ok("init", *options)
        return self

    def join(self, other: "Host") -> Self:
        """Becomes another host of a ledger in PostgreSQL."""
        shutil.copytree(other.dir, self.dir, ignore=shutil.ignore_patterns("*.sock"))
        self.key = other.key
        return self

    def change_policy(self, verb: str, *options: object) -> Result:
        return self.ok("policy", verb, *options, "--key", self.key, "--yes")

    def rehearsed(self, effect: Json | Path, *options: object) -> Result:
        result = self("run", effect, *options)
        assert (result.ending, result["state"]) == (WAITING, "waiting_approval"), result
        return result

    def wait_for_state(self, effect_id: str, state: str) -> None:
        eventually(lambda: self("show", effect_id).json.get("state") == state, f"{effect_id} to be {state}")

    def statement(self, effect_id: str = "pay-1", *options: object, under: Sequence[str] = ()) -> str:
        result = self.plain("statement", effect_id, *options, under=under)
        assert result.code == 0, result
        return result.out

    def approve(self, effect_id: str = "pay-1", *options: object) -> Result:
        return self.ok("approve", effect_id, "--key", self.key, "--yes", *options)

    def approve_signed(self, effect_id: str, statement: str, signature: bytes | None = None) -> Result:
        """Hands in a signature that was made elsewhere: by default Ana's, over `statement`."""
        signature = sign(statement, self.key) if signature is None else signature
        files = self.file(statement, "statement.txt"), self.file(signature, "statement.txt.sig")
        return self("approve", effect_id, "--statement", files[0], "--signature", files[1])

    def deny(self, effect_id: str = "pay-1", reason: str = "wrong account") -> Result:
        return self("deny", effect_id, "--key", self.key, "--reason", reason, "--yes")

    def approved(self, effect: Json | Path, *options: object) -> Json | Path:
        self.approve(self.rehearsed(effect, *options)["id"])
        return effect

    def carry_out(self, effect: Json | Path, *options: object) -> Result:
        """Rehearses, approves and sends."""
        return self("run", self.approved(effect, *options), *options)

    # Evidence

    def pack(self, *ids: str) -> Path:
        path = self.root / f"evidence-{next(self._numbers)}.pack"
        self.ok("pack", *ids, "--out", path)
        return path

    def trust(self) -> Path:
        path = self.root / f"host-{next(self._numbers)}.trust"
        self.ok("trust", "--out", path)
        return path

    def audited(self, *ids: str) -> dict[str, str | None]:
        """Packs and verifies, and returns each effect's outcome as the auditor sees it."""
        report = self.ok("verify", self.pack(*ids), "--trust", self.trust())
        assert report["verdict"] == "verified", report
        return {effect["id"]: effect["outcome"] for effect in report["effects"]}

    def stored(self) -> bytes:
        """Every byte that the host has left on disk."""
        paths = [*self.dir.rglob("*"), *self.temp.rglob("*")]
        return b"\n".join(path.read_bytes() for path in paths if path.is_file())


def clock(offset: str) -> list[str]:
    """For `under`: runs a command with its clock off by, say, `+20s` or `+2h`."""
    return ["faketime", "-m", "--exclude-monotonic", "-f", offset.removesuffix("s")]
