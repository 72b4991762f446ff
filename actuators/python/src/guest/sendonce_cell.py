"""Runs one piece of a user's code, and reports its value, its output and its exception."""

import ast
import contextlib
import io
import linecache
import signal
import sys
import traceback
from typing import Any

MOST_TEXT = 1 << 20
MOST_TRACEBACK = 1 << 15
MOST_SOURCES = 1000

running = False
count = 0


class Capture(io.RawIOBase):
    """Keeps the start of what is written, and counts the rest."""

    def __init__(self) -> None:
        self.kept, self.lost = bytearray(), 0
        self.text = io.TextIOWrapper(self, "utf-8", "backslashreplace", write_through=True)

    @property
    def name(self) -> str:
        return "<output>"

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """The next run needs it too."""

    def write(self, data: Any) -> int:
        room = MOST_TEXT - len(self.kept)
        self.kept += data[:room]
        self.lost += max(0, len(data) - room)
        return len(data)

    def take(self) -> str:
        kept, lost, self.kept, self.lost = self.kept, self.lost, bytearray(), 0
        return kept.decode(errors="replace") + (f"\n[{lost} more bytes were cut]" if lost else "")


stdout, stderr = Capture(), Capture()


def scope() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def prepare() -> None:
    sys.stdout, sys.stderr = stdout.text, stderr.text
    signal.signal(signal.SIGINT, interrupt)


def interrupt(*_: object) -> None:
    global running
    if running:
        running = False
        raise KeyboardInterrupt


def run(code: str) -> dict[str, str | None]:
    global running
    value = error = None
    try:
        try:
            running = True
            value = evaluate(code)
        finally:
            running = False
    except BaseException as raised:
        error = describe(raised)
    return {"value": value, "error": error, "stdout": stdout.take(), "stderr": stderr.take()}


def evaluate(code: str) -> str | None:
    global count
    count += 1
    name = f"<run {count}>"
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    linecache.cache.pop(f"<run {count - MOST_SOURCES}>", None)
    tree = compile(code, name, "exec", ast.PyCF_ONLY_AST)
    assert isinstance(tree, ast.Module)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    expression = compile(ast.Expression(last.value), name, "eval") if isinstance(last, ast.Expr) else None
    exec(compile(tree, name, "exec"), scope())
    return clip(repr(eval(expression, scope())), MOST_TEXT) if expression else None


def describe(error: BaseException) -> str:
    with contextlib.suppress(Exception):
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith("<sendonce_")]
        return clip("".join(report.format()).rstrip(), MOST_TRACEBACK)
    return type(error).__name__


def clip(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}[{len(text) - most} characters were cut]{text[-most // 2 :]}"
