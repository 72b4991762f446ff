"""The examples in docs/, so that tests run them as they are printed."""

import re
import shlex

from .host import REPOSITORY, Host, Result


def example(page: str, language: str) -> str:
    """The page's first block in that language."""
    return re.findall(f"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)[0]


def type_in(host: Host, commands: str) -> list[Result]:
    """Runs each line, which must be a `sendonce` command that succeeds."""
    results = [host.plain(*shlex.split(line.removeprefix("sendonce "))) for line in commands.splitlines()]
    assert [result.code for result in results] == [0] * len(results)
    return results
