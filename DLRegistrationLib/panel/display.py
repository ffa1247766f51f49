"""Keeping the slice views in step with the review's settings, whether the panel or the console changed them."""

from contextlib import suppress
from typing import Any

import slicer

from ..errors import InputError
from ..scene import couch
from ..scene.carried import forget_segments
from ..scene.layers import look_at
from ..scene.results import Pair, Result, results
from ..scene.settings import Settings
from ..scene.space import interpolate_linearly, matrix_from
from ..scene.views import View, Viewer
from ..steps import Steps, guarded
from .tasks import Task, cancel_all

_WIDEST_VIEW_MM = 420.0


class Display:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._viewer = Viewer(on_taken_over=lambda: settings.update(mode="off"))
        self._task: Task[None] | None = None
        self._shown: Any = None
        scene = slicer.mrmlScene
        scene.AddObserver(scene.StartCloseEvent, lambda *_: self._close())
        scene.AddObserver(scene.StartImportEvent, lambda *_: self.release())
        scene.AddObserver(scene.EndImportEvent, lambda *_: self._reopen())
        scene.AddObserver(scene.NodeRemovedEvent, lambda *_: self._task and Task(self._after_removal()))

    @property
    def result(self) -> Result | None:
        chosen, known = Result(self._settings.node("result")), results()
        return chosen if chosen in known else next(reversed(known), None)

    @property
    def pair(self) -> Pair | None:
        """None while the fixed scan is shown as one of the phases."""
        result, number = self.result, self._settings["pair"]
        if result is None or (number is None and result.kind != "rigid"):
            return None
        return next((pair for pair in result.pairs if pair.number == number), result.pairs[0])

    @property
    def view(self) -> View:
        view = View(**{name: self._settings[name] for name in View.__dataclass_fields__})
        result = self.result
        if result and result.kind == "rigid":
            return View(View.mode if view.mode == "jacobian" else view.mode, view.before, view.window)
        return view

    def choose(self, result: Result, fresh: bool = False) -> None:
        """A `fresh` result is shown as fusion, with the views on what was matched."""
        pair = result.pairs[0]
        self._settings.set_node("result", result.node)
        self._settings.update(pair=pair.number)
        if fresh:
            self._settings.update(mode=View.mode, before=False, window="all" if result.kind == "rigid" else "lung")
            extents_mm = (float(scan.grid.extent_mm.max()) for scan in (result.fixed(), pair.moving()))
            centre_mm = pair.centre_mm if result.kind == "rigid" else result.fixed().grid.centre_mm
            look_at(centre_mm, min(_WIDEST_VIEW_MM, 1.2 * min(extents_mm)), pair.centre_mm)

    def update(self) -> Task[None]:
        """The task that brings the views up to date. It is the last one again if nothing has changed."""
        result, pair, view = self.result, self.pair, self.view
        matrix = pair and pair.transform.IsLinear() and matrix_from(pair.transform.GetMatrixTransformToParent).tolist()
        wanted = result, pair, view, matrix
        if self._task is None or self._task.cancelled or wanted != self._shown:
            if self._task:
                self._task.cancel()
            self._shown, self._task = wanted, Task(self._steps(result, pair, view))
        return self._task

    def release(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._shown = None
        self._viewer.hide()

    def _steps(self, result: Result | None, pair: Pair | None, view: View) -> Steps[None]:
        try:
            if pair:
                yield from pair.catch_up()
            if result is None or view.mode == "off":
                self._viewer.hide()
            else:
                yield from guarded(self._viewer.show(result, pair, view), (pair or result.pairs[0]).check_present)
        except Exception:
            self._viewer.hide()  # the last picture would pass for this one
            raise

    def _after_removal(self) -> Steps[None]:
        yield  # references to the node are cleared after the event
        if self._task and self._shown[0] and self._shown[0] != self.result:
            self._settings.update(mode="off")
            self.update()

    def _reopen(self) -> None:
        """Our layers are not saved, so a saved scene's views name nodes that are not there."""
        self.release()
        for pair in (pair for result in results() if result.kind != "rigid" for pair in result.pairs):
            with suppress(InputError):  # it says so itself when it is shown
                interpolate_linearly(pair.transform)
        if results():
            self.update()

    def _close(self) -> None:
        cancel_all()
        couch.forget()
        forget_segments()
        self.release()
