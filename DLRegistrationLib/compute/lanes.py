"""Two pieces of work at a time, each with half of torch's threads.

Torch alone splits every small operation over all cores and waits for the slowest. That gains little on two cores, and
is four times slower as soon as another program uses one of them. Two lanes wait for each other only where they join.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import torch

A = TypeVar("A")
B = TypeVar("B")

_other_lane: ContextVar[ThreadPoolExecutor | None] = ContextVar("other_lane", default=None)


@contextmanager
def lanes() -> Iterator[None]:
    """Within this, `together` has a second lane, and no gradients are kept. It also serves as a decorator."""
    threads = torch.get_num_threads()
    with torch.inference_mode():
        if threads < 2 or _other_lane.get():
            yield
            return
        with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(threads // 2,)) as lane:
            token = _other_lane.set(lane)
            torch.set_num_threads(threads // 2)
            try:
                yield
            finally:
                lane.shutdown(cancel_futures=True)
                _other_lane.reset(token)
                torch.set_num_threads(threads)


def together(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """Both results. The first runs in this thread, and so does the second if no other has begun it by then."""
    lane = _other_lane.get()
    if lane is None:
        return first(), second()
    offered = lane.submit(copy_context().run, torch.inference_mode()(second))
    return first(), second() if offered.cancel() else offered.result()


def each(work: Callable[[A], B], items: Iterable[A]) -> list[B]:
    """The results in order. Whichever lane is free takes the next item."""
    waiting = iter(list(enumerate(items)))

    def take() -> dict[int, B]:
        return {number: work(item) for number, item in waiting}

    ours, theirs = together(take, take)
    done = ours | theirs
    return [done[number] for number in range(len(done))]


class Shared:
    """Values that either lane may need first. Each is made once."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._values: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], A]) -> A:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._values:
                self._values[key] = make()
            return self._values[key]
