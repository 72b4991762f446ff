"""Code for the machine: one of each kind of thing that a session must keep. `check()` runs after it is reopened."""

import abc
import collections
import contextlib
import dataclasses
import decimal
import enum
import functools
import random
import typing
import xml.dom.minidom
from random import randrange

T = typing.TypeVar("T")
rate = 2
rows = [{"n": 1}]
alias, loop = rows, []
loop.append(loop)
registry = []
Pair = collections.namedtuple("Pair", "left right")
decimal.getcontext().prec = 5


def scaled(n, *, extra=1):
    return n * rate + extra


def counter():
    count = 0

    def step():
        nonlocal count
        count += 1

    return step, lambda: count


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@contextlib.contextmanager
def managed():
    yield rate


class Shape(abc.ABC):
    def __init_subclass__(cls):
        registry.append(cls.__name__)

    @abc.abstractmethod
    def area(self): ...

    def describe(self):
        return f"area {self.area()}"


class Square(Shape):
    def __init__(self, side):
        self.side = side

    def area(self):
        return self.side**2

    def describe(self):
        return f"square of {super().describe()}"

    @property
    def edge(self):
        return self.side * 4

    @functools.cached_property
    def double(self):
        return self.side * 2

    @classmethod
    def unit(cls):
        return cls(1)


class Colour(enum.Enum):
    RED = 1
    BLUE = 2

    def shout(self):
        return self.name + "!"


class Level(enum.IntFlag):
    LOW = 1
    HIGH = 2


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: int
    tags: tuple = dataclasses.field(default_factory=tuple)


class Row(typing.TypedDict):
    n: int


class Span(typing.NamedTuple):
    start: int
    end: int = 9


class Box(typing.Generic[T]):
    item: T


step, peek = counter()
step()
square = Square(3)
described = square.describe
points = {Point(1): Colour.BLUE}
level, pair = Level.LOW | Level.HIGH, Pair(1, 2)


def check():
    global rate
    assert alias is rows and loop[0] is loop
    rate = 10
    with managed() as seen:
        assert (scaled(2), seen) == (21, 10)
    step()
    assert (peek(), fibonacci(60)) == (2, 1548008755920)
    assert isinstance(square, Shape) and described.__self__ is square and described() == "square of area 9"
    assert (square.edge, square.double, Square.unit().side) == (12, 6, 1)
    assert registry == ["Square"] and Shape.__abstractmethods__ == {"area"}
    assert points[Point(1)] is Colour.BLUE is Colour(2) and [it.shout() for it in Colour] == ["RED!", "BLUE!"]
    assert level == 3 and level & Level.HIGH is Level.HIGH
    assert dataclasses.asdict(dataclasses.replace(Point(1), x=2)) == {"x": 2, "tags": ()}
    assert pair._replace(left=5) == Pair(5, 2) and Span(1).end == 9 and Row(n=1) == rows[0] and Box[int]()
    assert xml.dom.minidom.parseString("<a/>") and str(decimal.Decimal(1) / 3) == "0.33333"
    return random.random(), randrange(10**9)
