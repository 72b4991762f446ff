"""A live page, and a gate for other clients, as tests use them."""

import json
import subprocess
from typing import Any, Self

from .host import Host
from .rpc import Rpc
from .steps import PAID, Json, click, fill, holds
from .waiting import PATIENCE, eventually

PAY = [fill("Amount", "120.00"), click("Pay")]


class Surface:
    def __init__(self, rpc: Rpc, url: str, **more: Any) -> None:
        self.rpc = rpc
        self.opened = rpc("surface.open", url=url, **more)
        self.id = self.opened["surface"]

    def observe(self, **params: Any) -> Json:
        return self.rpc("surface.observe", surface=self.id, **params)

    def act(self, *steps: Json, **params: Any) -> Json:
        return self.rpc("surface.act", surface=self.id, steps=steps, **params)

    def pay(self, **params: Any) -> Json:
        return self.act(*PAY, **{"expect": holds(PAID), **params})

    def shows(self, text: str) -> None:
        def probe() -> bool:
            answer = self.rpc.answer(self.rpc.start("surface.observe", {"surface": self.id}))
            return text in answer.get("result", {}).get("text", "")

        eventually(probe, f"the page to show {text}")

    def tells(self, kind: str, *earlier: Json) -> Json:
        """The first event of this kind, from these answers or from later ones."""
        answers = iter(earlier)

        def probe() -> list[Json]:
            return [event[kind] for event in (next(answers, None) or self.observe()).get("events", []) if kind in event]

        return eventually(probe, f"a {kind} event")[0]


class Curl:
    """A request that may still be held."""

    def __init__(self, gate: "Gate", url: str, *options: str) -> None:
        through = ["--proxy", gate.proxy, "--noproxy", "", "--cacert", gate.certificate]
        argv = ["curl", "-q", "-sS", "-w", "\n%{http_code}", *through, *options, url]
        self.process = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def wait_until_sent(self) -> None:
        """For a request with a body and `--verbose`."""
        assert any(line.startswith("} [") for line in self.process.stderr)

    def finish(self) -> tuple[int, str]:
        body, _, status = self.process.communicate(timeout=PATIENCE)[0].rpartition("\n")
        return int(status), body

    def leave(self) -> None:
        self.process.kill()
        self.process.communicate()


class Gate:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.command = host.start("gate", "--listen", "127.0.0.1:0")
        ready = json.loads(self.command.process.stdout.readline())
        self.proxy, self.certificate, self.spki = ready["proxy"], ready["certificate"], ready["spki"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.command.process.poll() is None:
            self.command.process.terminate()
            assert self.command.finish().code == 0

    def post(self, url: str, body: str = "amount=120.00") -> Curl:
        return Curl(self, url, "--data", body)

    def effects(self, state: str) -> list[Json]:
        """Waits until there is an effect in this state, and returns all such."""
        return eventually(lambda: self.host.ok("list", "--state", state)["effects"], f"an effect that is {state}")
