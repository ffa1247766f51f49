"""Taking a job's steps on the event loop, one for each turn."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, Generic

import qt
import slicer

from ..errors import InputError
from ..steps import Steps, T
from . import application

_running: list["Task[Any]"] = []


class Task(Generic[T]):
    """Work under way."""

    def __init__(self, steps: Steps[T]) -> None:
        self.done = self.cancelled = False
        self.error: Exception | None = None
        self._steps = steps
        self._callbacks: list[Callable[[Task[T]], None]] = []
        _running.append(self)
        _timer().start(0)

    def when_ended(self, callback: Callable[["Task[T]"], None]) -> None:
        """It is called with the task, once that has finished, failed or been cancelled."""
        callback(self) if self.done else self._callbacks.append(callback)

    def cancel(self) -> None:
        if not self.done:
            self.cancelled = True
            self._step()

    def result(self) -> T:
        """Wait for it, while the application stays alive. Raises what the work raised."""
        try:
            while not self.done:
                self._step()
                application.process_events()
        finally:
            self.cancel()  # if the wait was interrupted
        if self.error:
            raise self.error
        return self._value

    def _step(self) -> None:
        # A step can set off an observer that comes back here.
        if self.done or inspect.getgeneratorstate(self._steps) == inspect.GEN_RUNNING:
            return
        try:
            if self.cancelled:
                self._steps.close()
                raise InputError("Cancelled.")
            next(self._steps)
            return
        except StopIteration as end:
            self._value: T = end.value
            self.cancelled = False  # too late
        except Exception as error:
            self.error = error
        self.done = True
        _running.remove(self)
        for callback in self._callbacks:
            callback(self)


def cancel_all() -> None:
    for task in list(_running):
        task.cancel()


@cache
def _timer() -> Any:
    timer = qt.QTimer()
    timer.connect("timeout()", _turn)
    return timer


def _turn() -> None:
    # Progress dialogs turn the event loop while the scene is half loaded or half closed.
    if not (slicer.mrmlScene.IsImporting() or slicer.mrmlScene.IsClosing()):
        for task in list(_running):
            task._step()
    if not _running:
        _timer().stop()
