"""Long work as a generator of short steps, so that Slicer's event loop can turn between them."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import TypeAlias, TypeVar

T = TypeVar("T")
Steps: TypeAlias = Generator[None, None, T]


def finish(steps: Steps[T]) -> T:
    """Take all the steps at once."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


def guarded(steps: Steps[T], check: Callable[[], None]) -> Steps[T]:
    """The same steps, each after a check that may raise."""
    with closing(steps):
        while True:
            check()
            try:
                next(steps)
            except StopIteration as end:
                return end.value
            yield
