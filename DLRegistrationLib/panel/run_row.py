"""A button and its Cancel, with the progress and the outcome of whatever is under way."""

from collections.abc import Callable
from typing import Any

import qt

from ..options import Progress
from ..steps import T
from .tasks import Task
from .widgets import Note, button, form_in, named, row


class RunRow:
    def __init__(self, name: str, text: str, on_click: Callable[[], None], on_change: Callable[[], None]) -> None:
        self._task: Task[Any] | None = None
        self._on_change = on_change
        self.widget = qt.QWidget()
        form = form_in(self.widget, margins=False)
        self._button, prefix = button(name, text, on_click), "" if name == "register" else f"{name} "
        self._button.setMinimumHeight(36)
        self._summary, self.message = Note(f"{prefix}summary"), Note(f"{prefix}message")
        self._bar = named(qt.QProgressBar(), f"{prefix}progress")
        self._under_way = row(self._bar, button(f"{prefix}cancel", "Cancel", self.cancel))
        for widget in (self._button, self._under_way, self._summary.widget, self.message.widget):
            form.addRow(widget)

    @property
    def is_busy(self) -> bool:
        return self._task is not None

    def start(self, begin: Callable[[Progress], Task[T]], on_success: Callable[[T], None]) -> None:
        def ended(task: Task[T]) -> None:
            self._task = None
            with self.message.catching():
                self.message.say("Cancelled. Nothing was changed.") if task.cancelled else on_success(task.result())
            self._on_change()

        with self.message.catching():
            self._report(0, "Starting")
            self._task = begin(self._report)
            self._task.when_ended(ended)
        self._on_change()

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def refresh(self, obstacle: str, summary: str) -> None:
        self._button.setEnabled(not obstacle and not self.is_busy)
        self._under_way.setVisible(self.is_busy)
        self._summary.say(obstacle or summary)

    def _report(self, done: float, text: str) -> None:
        self._bar.setValue(round(100 * done))
        self._bar.setFormat(text)
