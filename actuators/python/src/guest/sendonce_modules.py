"""The state that lives inside imported modules: the settings that an image keeps, and the changes that it cannot.

A module is saved as its name. To tell what that loses, each one is remembered as it was when the code imported it.
Images name the keys of `SETTINGS`, so those never change.
"""

import builtins
import contextlib
import importlib
import operator
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sendonce_cell

MOST_LISTED = 100
# Their private names hold caches, and their settings have getters.
FAMILIAR = {*sys.stdlib_module_names, "numpy", "pandas"}
# Python itself keeps changing these, as it imports and prints.
RESTLESS = {
    *("sys.modules", "sys.meta_path", "sys.path_hooks", "sys.path_importer_cache", "sys.stdout", "sys.stderr"),
    *("copy.dispatch_table", "pickle.dispatch_table"),
}
# Libraries use these on the code's behalf, so they are kept whoever imported them.
SHARED = {"random", "numpy.random", "decimal"}

Import = tuple[str, tuple[str, ...]]
imports: dict[Import, None] = {}
"""What the code has imported, and the names that it took from there."""
remembered: dict[str, dict[str, list[object]]] = {}
plain_import = builtins.__import__


def watching_import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
) -> types.ModuleType:
    module = plain_import(name, globals, locals, fromlist, level)
    if globals is sendonce_cell.scope():
        watch([(name, tuple(fromlist or ()))])
    return module


def prepare() -> None:
    vars(builtins)["__import__"] = watching_import


def watch(more: Iterable[Import]) -> None:
    for name, members in more:
        if (name, members) in imports:
            continue
        imports[name, members] = None
        parts = name.split(".")
        if parts[0] in FAMILIAR:
            named = [".".join(parts[: end + 1]) for end in range(len(parts))] + [f"{name}.{it}" for it in members]
            wanted = [it for it in named if "._" not in f".{it}"]
        else:
            wanted = [it for it in list(sys.modules) if it.partition(".")[0] == parts[0]]
        remembered.update({it: attributes(it) for it in wanted if it not in remembered and it in sys.modules})


def attributes(name: str) -> dict[str, list[object]]:
    """Each attribute's value, followed by what that holds."""
    module = sys.modules.get(name)
    hidden = "_" if name.partition(".")[0] in FAMILIAR else "__"
    found = object.__getattribute__(module, "__dict__") if isinstance(module, types.ModuleType) else {}
    return {
        key: [value, *held_by(value)]
        for key, value in list(found.items())
        if not (str(key).startswith(hidden) or issubclass(type(value), types.ModuleType))
        and f"{name}.{key}" not in RESTLESS
    }


def held_by(value: Any) -> Iterable[object]:
    """It runs none of the value's own code, which a lazy proxy would take for its first use."""
    kind = type(value)
    if kind is list or kind is set:
        return list(value)
    # A failure here would fail the code's import.
    with contextlib.suppress(Exception):
        if not issubclass(kind, dict) and kind.__dictoffset__ and not callable(value):
            value = object.__getattribute__(value, "__dict__")
        if issubclass(type(value), dict):
            return [*dict.keys(value), *dict.values(value)]
    return ()


def changes() -> dict[str, str]:
    """What has changed inside the modules since they were imported, each with the reason why it is not saved."""
    changed = []
    for name, before in remembered.items():
        now = attributes(name)
        for key in before.keys() | now.keys():
            old, new = before.get(key, []), now.get(key, [])
            if (len(old) != len(new) or any(map(operator.is_not, old, new))) and not is_lazy(name, old, new):
                changed.append(f"{name}.{key}")
    reason = "it has changed inside its module, which is saved only by name"
    return dict.fromkeys(sorted(set(changed) - SETTINGS.keys())[:MOST_LISTED], reason)


def is_lazy(name: str, old: list[object], new: list[object]) -> bool:
    """Whether a package has only loaded one of its own classes or functions on first use."""
    if old or not issubclass(type(new[0]), (type, types.FunctionType)):
        return False
    return str(new[0].__module__).partition(".")[0] == name.partition(".")[0]


def pandas_options(options: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in options.items():
        found |= pandas_options(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return found


Setting = tuple[str, Callable[[Any], Any], Callable[[Any, Any], object]]
"""The module, and how to get and to set it there."""


def options(module: str, get: Callable[[Any], dict[str, Any]], put: Callable[[Any, str, Any], object]) -> Setting:
    """Only known keys that differ are set, since another version of the module may have other ones."""

    def put_all(module: Any, saved: dict[str, Any]) -> None:
        for key, value in get(module).items():
            if saved.get(key, value) != value:
                put(module, key, saved[key])

    return module, get, put_all


def set_environment(os: Any, saved: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(saved)


def set_printoption(numpy: Any, key: str, value: Any) -> None:
    # Each call resets the formatter.
    numpy.set_printoptions(**{"formatter": numpy.get_printoptions()["formatter"], key: value})


SETTINGS: dict[str, Setting] = {
    "random.state": ("random", lambda it: it.getstate(), lambda it, state: it.setstate(state)),
    "numpy.random.state": ("numpy.random", lambda it: it.get_state(), lambda it, state: it.set_state(state)),
    "decimal.context": ("decimal", lambda it: it.getcontext(), lambda it, context: it.setcontext(context)),
    "numpy.errors": ("numpy", lambda it: it.geterr(), lambda it, errors: it.seterr(**errors)),
    "numpy.printoptions": options("numpy", lambda it: it.get_printoptions(), set_printoption),
    "pandas.options": options("pandas", lambda it: pandas_options(it.options.d), lambda it, *to: it.set_option(*to)),
    "os.environ": ("os", lambda it: dict(it.environ), set_environment),
    "sys.recursionlimit": ("sys", lambda it: it.getrecursionlimit(), lambda it, most: it.setrecursionlimit(most)),
    "csv.field_limit": ("csv", lambda it: it.field_size_limit(), lambda it, most: it.field_size_limit(most)),
    "sendonce.imports": (__name__, lambda _: list(imports), lambda _, saved: watch(saved)),
}


def in_use() -> list[str]:
    """The keys of the settings to keep."""
    wanted = {__name__, *SHARED, *(name.partition(".")[0] for name, _ in imports)}
    return [key for key, (module, _, _) in SETTINGS.items() if module in wanted and module in sys.modules]


def get(key: str) -> Any:
    module, getter, _ = SETTINGS[key]
    return getter(sys.modules[module])


def restore(saved: dict[str, Any]) -> None:
    """In the table's order, so that the modules are remembered with their settings in place."""
    for key, (module, _, setter) in SETTINGS.items():
        if key in saved:
            setter(sys.modules.get(module) or importlib.import_module(module), saved[key])
