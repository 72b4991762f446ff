"""Waiting for a condition, so that no test depends on how fast the machine is."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 90
"""Seconds after which anything counts as a hang."""


def eventually(probe: Callable[[], T], what: str, every: float = 0.01) -> T:
    """Returns the first true value of `probe`."""
    give_up = time.monotonic() + PATIENCE
    while True:
        if found := probe():
            return found
        if time.monotonic() > give_up:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(every)
