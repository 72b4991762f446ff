"""Saves the machine's variables as one stream, and loads them in another process.

An image is a heading, then a pickle for each variable and each setting of a module. These share one memo, so two names
for one object stay one object. The host asks for it in a throwaway fork, so nothing here touches the live state.
"""

import contextlib
import functools
import gc
import importlib
import io
import operator
import pickle
import sys
from typing import IO, Any

import sendonce_cell
import sendonce_modules
import sendonce_values

IMPLIED = {"__name__", "__doc__", "__package__", "__loader__", "__spec__", "__builtins__", "__warningregistry__"}

unsaved: dict[str, str] = {}
# Pickling changes some modules, so a second try must not look again.
module_changes = functools.cache(sendonce_modules.changes)


def save(out: IO[bytes]) -> dict[str, Any]:
    """If the answer is not `whole`, the stream is useless, and another call leaves out what spoiled it."""
    gc.disable()
    scope, changed = sendonce_cell.scope(), module_changes()
    variables = {name: value for name, value in scope.items() if name not in IMPLIED and name not in unsaved}
    values = variables | settings()
    # A change renumbers the memo of all that follows, so the large values come first.
    names = sorted(values, key=lambda name: -magnitude(values[name]))
    pickle.dump(([], list(values)), out, 5)
    pickler = sendonce_values.Pickler(out)
    for place, name in enumerate(names):
        try:
            pickler.doubtful = False
            pickler.dump((name, values[name]))
            if pickler.doubtful:
                try_out(values[name])
        except Exception as error:
            unsaved[name] = reason(error)
            for later in names[place + 1 :]:
                try:
                    try_out(values[later])
                except Exception as later_error:
                    unsaved[later] = reason(later_error)
            return {"whole": False, "names": [], "unsaved": {}}
    return {"whole": True, "names": [str(name) for name in variables], "unsaved": changed | views(variables) | unsaved}


def settings() -> dict[str, Any]:
    found = {}
    for key in sendonce_modules.in_use():
        try:
            found[key] = sendonce_modules.get(key)
        except Exception as error:
            unsaved[key] = reason(error)
    return {key: value for key, value in found.items() if key not in unsaved}


def magnitude(value: object) -> int:
    with contextlib.suppress(Exception):
        return operator.length_hint(value).bit_length() // 4
    return 0


class Stranger(pickle.Unpickler):
    """Loads as a new process would, with none of the machine's names to lean on."""

    def find_class(self, module: str, name: str) -> Any:
        if module == "__main__":
            raise pickle.UnpicklingError(f"{name} can only be saved by name")
        return super().find_class(module, name)


def try_out(value: object) -> None:
    """Some objects save and then fail to load, which would cost the whole image. Arrays are not copied for this."""
    stream = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    sendonce_values.Pickler(stream, buffers.append).dump(value)
    stream.seek(0)
    Stranger(stream, buffers=buffers).load()


def views(values: dict[str, Any]) -> dict[str, str]:
    """The arrays that share memory now, and will not once they are loaded."""
    if "numpy" not in sys.modules:
        return {}
    owners: dict[int, str] = {}
    found = {}
    for name, value in values.items():
        if isinstance(value, sys.modules["numpy"].ndarray):
            owner = owners.setdefault(id(value if value.base is None else value.base), name)
            if values[owner] is not value:
                found[name] = f"it is saved as a copy, and no longer shares memory with {owner}"
    return found


def reason(error: BaseException) -> str:
    return sendonce_cell.clip(f"{type(error).__name__}: {error}", 300)


def load(source: IO[bytes]) -> str | None:
    """Returns what went wrong, if anything did."""
    scope, unpickler = sendonce_cell.scope(), Stranger(source)
    # The collector would walk the new objects again and again, and find none to free.
    gc.disable()
    try:
        states, order = pickle.load(source)
        for _ in order:
            name, scope[name] = unpickler.load()
        scope.update({name: scope.pop(name) for name in order})
        sendonce_modules.restore({key: scope.pop(key) for key in order if key in sendonce_modules.SETTINGS})
        # An older image has its settings in the heading.
        for module, setter, state in states:
            getattr(importlib.import_module(module), setter)(state)
    except Exception as error:
        return reason(error)
    finally:
        gc.enable()
    return None
