"""Pickles what `pickle` only names: the functions and classes that were defined in the machine.

A function keeps the machine's variables as its globals, so after loading it sees later assignments as it did before.
Images name the `make_` and `fill_` functions below, so their names and parameters never change.
"""

import abc
import contextlib
import enum
import functools
import importlib
import importlib.util
import marshal
import pickle
import random
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import IO, Any

# Whatever these save, they load.
RELIABLE = {"builtins", "collections", "datetime", "decimal", "numpy", "pandas"}
FUNCTION_STATE = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__", "__annotations__"),
)
HEAP_TYPE, IMMUTABLE_TYPE = 1 << 9, 1 << 8
CACHED = type(functools.cache(len))


class Pickler(pickle.Pickler):
    def __init__(self, out: IO[bytes], on_buffer: Callable[[pickle.PickleBuffer], None] | None = None) -> None:
        super().__init__(out, 5, buffer_callback=on_buffer)
        self.doubtful = False
        """Whether it has met something that might not load again."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if reduce := REDUCERS.get(kind):
            reduced = reduce(value)
        elif isinstance(value, type):
            reduced = reduce_class(value)
        elif isinstance(value, types.ModuleType):
            reduced = reduce_module(value)
        elif isinstance(value, enum.Enum) and is_local(kind):
            reduced = reduce_member(value)
        elif kind.__module__ == "dataclasses":
            reduced = reduce_constant(value, sys.modules["dataclasses"])
        elif value is random._inst:
            # `from random import choice` binds a method of this.
            reduced = reduce_constant(value, random)
        else:
            self.doubtful |= kind.__module__.partition(".")[0] not in RELIABLE or isinstance(value, BaseException)
            return NotImplemented
        self.doubtful |= reduced is not NotImplemented
        return reduced


def is_importable(value: Any) -> bool:
    found: Any = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def is_local(kind: type) -> bool:
    return kind.__flags__ & (HEAP_TYPE | IMMUTABLE_TYPE) == HEAP_TYPE and not is_importable(kind)


def reduce_constant(value: object, module: types.ModuleType) -> Any:
    """For markers that a module compares by identity."""
    name = next((name for name, constant in vars(module).items() if constant is value), None)
    return (getattr, (module, name)) if name else NotImplemented


# Modules


def reduce_module(module: types.ModuleType) -> Any:
    name = module.__name__
    if sys.modules.get(name) is not module or not (module.__spec__ or name == "__main__"):
        raise pickle.PicklingError(f"the module {name} cannot be imported")
    # `import xml.dom` binds only `xml`.
    parts = sorted(part for part in sys.modules if part.startswith(f"{name}.") and "._" not in part)
    return make_module, (name, parts)


def make_module(name: str, parts: list[str]) -> types.ModuleType:
    module = importlib.import_module(name)
    for part in parts:
        with contextlib.suppress(ImportError):
            importlib.import_module(part)
    return module


# Functions


def reduce_function(function: types.FunctionType) -> Any:
    if is_importable(function):
        return NotImplemented
    home: Any = sys.modules.get(function.__globals__.get("__name__", ""))
    if getattr(home, "__dict__", None) is not function.__globals__:
        home = {name: value for name, value in function.__globals__.items() if name != "__builtins__"}
    state = {name: getattr(function, name) for name in FUNCTION_STATE}
    return make_function, (function.__code__, home, function.__closure__), state, None, None, fill_function


def make_function(code: types.CodeType, home: Any, closure: Any) -> types.FunctionType:
    return types.FunctionType(code, home if isinstance(home, dict) else vars(home), closure=closure)


def fill_function(function: types.FunctionType, state: dict[str, Any]) -> None:
    for name, value in state.items():
        setattr(function, name, value)


def make_code(magic: bytes, version: str, code: bytes) -> Any:
    if magic != importlib.util.MAGIC_NUMBER:
        raise pickle.UnpicklingError(f"its functions were compiled by Python {version}, and run only there")
    return marshal.loads(code)


def reduce_cell(cell: types.CellType) -> Any:
    try:
        return make_cell, (), [cell.cell_contents], None, None, fill_cell
    except ValueError:
        return make_cell, ()


def make_cell() -> types.CellType:
    return types.CellType()


def fill_cell(cell: types.CellType, contents: list[Any]) -> None:
    [cell.cell_contents] = contents


def reduce_method(method: Any) -> Any:
    """`pickle` would look the method up by name, in a class that may not be filled yet."""
    if isinstance(method.__func__, types.FunctionType) and not is_importable(method.__func__):
        return types.MethodType, (method.__func__, method.__self__)
    return NotImplemented


def reduce_cached(cached: Any) -> Any:
    return NotImplemented if is_importable(cached) else (make_cached, (cached.__wrapped__, cached.cache_parameters()))


def make_cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


# Classes


def reduce_class(kind: type) -> Any:
    if not is_local(kind):
        return NotImplemented if is_importable(kind) else reduce_constant(kind, types)
    own = vars(kind)
    early = {name: own[name] for name in ("__module__", "__slots__", "__orig_bases__") if name in own}
    remade = (types.MemberDescriptorType, types.GetSetDescriptorType)
    state = {name: value for name, value in own.items() if not isinstance(value, remade) and name != "_abc_impl"}
    shape = type(kind), kind.__name__, kind.__bases__, {**early, "__qualname__": kind.__qualname__}
    return make_class, shape, state, None, None, fill_class


def make_class(meta: Any, name: str, bases: tuple[type, ...], early: dict[str, Any]) -> Any:
    """What the metaclass and the machine's own hooks did to the class is in its state, and must not be done twice."""
    plain: Any = abc.ABCMeta if issubclass(meta, abc.ABCMeta) else type
    with hooks_off({parent for base in bases for parent in base.__mro__ if is_local(parent)}):
        return plain.__new__(meta, name, bases, early)


@contextlib.contextmanager
def hooks_off(kinds: set[type]) -> Iterator[None]:
    hooks = {kind: vars(kind)["__init_subclass__"] for kind in kinds if "__init_subclass__" in vars(kind)}
    for kind in hooks:
        type.__delattr__(kind, "__init_subclass__")
    try:
        yield
    finally:
        for kind, hook in hooks.items():
            type.__setattr__(kind, "__init_subclass__", hook)


def fill_class(kind: type, state: dict[str, Any]) -> None:
    for name, value in state.items():
        type.__setattr__(kind, name, value)


def reduce_member(member: Any) -> Any:
    base = member._member_type_
    return make_member, (type(member), base, () if base is object else base.__getnewargs__(member)), vars(member)


def make_member(kind: type, base: Any, arguments: tuple[Any, ...]) -> Any:
    return base.__new__(kind, *arguments)


def reduce_variable(variable: Any) -> Any:
    options = {name: getattr(variable, f"__{name}__") for name in ("bound", "covariant", "contravariant")}
    return make_variable, (variable.__name__, variable.__constraints__, options)


def make_variable(name: str, constraints: tuple[Any, ...], options: dict[str, Any]) -> Any:
    make: Any = typing.TypeVar
    return make(name, *constraints, **options)


VERSION = "{}.{}".format(*sys.version_info)
REDUCERS: dict[type, Callable[[Any], Any]] = {
    types.FunctionType: reduce_function,
    types.CodeType: lambda code: (make_code, (importlib.util.MAGIC_NUMBER, VERSION, marshal.dumps(code))),
    types.CellType: reduce_cell,
    types.MethodType: reduce_method,
    types.MappingProxyType: lambda proxy: (types.MappingProxyType, (dict(proxy),)),
    property: lambda it: (property, (it.fget, it.fset, it.fdel, it.__doc__)),
    classmethod: lambda it: (classmethod, (it.__func__,)),
    staticmethod: lambda it: (staticmethod, (it.__func__,)),
    functools.cached_property: lambda it: (functools.cached_property, (it.func,), {"attrname": it.attrname}),
    typing.TypeVar: reduce_variable,
    CACHED: reduce_cached,
}
