"""What is missing on a first start, and the ways to get it."""

from collections.abc import Callable

import qt

from ..worker.requests import Readiness
from . import application, installation, jobs
from .tasks import Task
from .widgets import Note, button, row, section

_ADVICE = (
    "Install downloads them through Slicer's PyTorch extension: about 200 MB, or 3 GB with an NVIDIA GPU. "
    "Slicer's own packages are left as they are."
)


class InstallationSection:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.ready: Readiness | None = None  # None until the worker has answered
        self._on_change = on_change
        self._asking: Task[Readiness] | None = None
        self.widget, form = section("Installation", collapsed=True)
        self._state, self._message = Note("installation state"), Note("installation message")
        self._installers = row(
            button("install", "Install", lambda: self._install("")),
            button("install from folder", "Install from a folder...", self._install_offline, "Needs no network."),
            stretched=None,
        )
        self._own = button("own python", "Use Slicer's Python", lambda: self._use(""))
        tip = "A Python on this computer in which DLRegistration's packages are installed."
        other = button("other python", "Use another Python...", self._pick_python, tip)
        for widget in (
            self._state.widget,
            self._installers,
            row(other, self._own, stretched=None),
            self._message.widget,
        ):
            form.addRow(widget)

    @property
    def is_unusable(self) -> bool:
        return self.ready is not None and bool(self.ready.missing or self.ready.problem)

    def check(self) -> None:
        """It also warms the worker, so that the first run does not wait for torch."""
        if not self._asking or self._asking.done:
            self._asking = Task(jobs.get_ready())
            self._asking.when_ended(self._checked)

    def refresh(self) -> None:
        other = application.other_python()
        can_install = self.is_unusable and not other
        text = f"Registration runs in {other or 'the Python of Slicer'}."
        if self.ready and self.is_unusable:
            text = f"{text if other else ''} {jobs.why_not_ready(self.ready)} {_ADVICE if can_install else ''}".strip()
        self._state.say(text, "check" if self.is_unusable else "")
        self._installers.setVisible(can_install)
        self._own.setVisible(bool(other))

    def _checked(self, task: Task[Readiness]) -> None:
        if not task.cancelled:
            self.ready = Readiness(problem=str(task.error)) if task.error else task.result()
            self.widget.collapsed = not self.is_unusable
            self._on_change()

    def _install(self, wheel_folder: str) -> None:
        self._stop_worker()  # Windows cannot replace a file that a process has loaded
        self._installers.setEnabled(False)
        with self._message.catching():
            installation.install(self.ready.missing if self.ready and self.ready.missing else ["torch"], wheel_folder)
        self._installers.setEnabled(True)
        self.check()

    def _install_offline(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.widget, "The folder with the .whl files"):
            self._install(folder)

    def _pick_python(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.widget, "The program python"):
            self._use(path)

    def _use(self, python: str) -> None:
        application.set_other_python(python)
        self._stop_worker()
        self.check()

    def _stop_worker(self) -> None:
        if self._asking:
            self._asking.cancel()
        jobs.worker.stop()
