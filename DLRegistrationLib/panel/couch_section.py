"""The couch correction of the shown CBCT, what it leaves, and a course's trend."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt

from ..clinic.correction import Correction
from ..clinic.course import Entry, course_errors
from ..clinic.room import in_lps
from ..couch.shift import CouchShift
from ..options import DOFS, POSITIONS
from ..scene import couch
from ..scene.nodes import Node, offered
from ..scene.results import Result
from ..scene.space import flipped
from ..words import COUCH_ORDER
from . import application
from .display import Display
from .finishing import follow_couch
from .tasks import Task
from .widgets import Choice, Note, button, row, section

_MACHINE = {
    None: "From the CBCT, if that is certain",
    "marked": "As acquired; at its marked isocentre",
    "centre": "As acquired; at its centre",
    "plan": "As acquired; at the plan's isocentre",
}
_LABELS = {
    "position": "Position",
    "isocenter": "Plan's isocentre",
    "cbct_isocenter": "Machine's isocentre",
    "dof": "Couch",
    "tolerance_mm": "Tolerance",
}
_MOST_LINES = 8


class CouchSection:
    def __init__(self, display: Display, on_change: Callable[[], None]) -> None:
        self._display, self._on_change = display, on_change
        self._task: Task[dict[str, Node]] | None = None
        self._followed: Any = None
        self.widget, form = section("Couch")
        self._shift, self._left, self._trend, self._message = map(
            Note, ("couch", "remaining", "trend", "couch message")
        )
        form.addRow(self._shift.widget)
        self._choices = {name: Choice(name, self._changer(name)) for name in _LABELS}
        for name, choice in self._choices.items():
            form.addRow(f"{_LABELS[name]}:", choice.widget)
        online = button("online table", "Online shifts from a table...", self._ask_table)
        self._course_row = row(button("plot trend", "Plot the trend", self._plot), online, stretched=None)
        for widget in (self._left.widget, self._trend.widget, self._course_row, self._message.widget):
            form.addRow(widget)

    def refresh(self) -> None:
        result, pair = self._display.result, self._display.pair
        self.widget.setVisible(result is not None and result.kind == "rigid")
        if not (result and pair and result.kind == "rigid"):
            return
        self._offer(result)
        self._course_row.setVisible(result.is_course)
        found, wanted = couch.current(result), (couch.inputs_of(result), result.node.GetParameter("online"))
        if wanted != self._followed or (found is None and self._task and self._task.done and not self._task.error):
            self._follow(result, wanted)
        # Numbers that are out of date are never shown.
        shown = found and found[pair.number]
        self._shift.say(*(_shift_text(shown, pair.is_nudged) if shown else ("Working...", "")))
        self._left.say(_remainder_text(shown) if shown else "")
        self._trend.say(
            _trend_text(couch.entries(result, found), pair.number, result) if found and result.is_course else ""
        )

    def _follow(self, result: Result, wanted: Any) -> None:
        def ended(task: Task[dict[str, Node]]) -> None:
            if not task.cancelled:
                self._message.complain(task.error) if task.error else self._message.say("")
                self._on_change()

        if self._task:
            self._task.cancel()
        self._followed, self._task = wanted, Task(follow_couch(result))
        self._task.when_ended(ended)

    def _offer(self, result: Result) -> None:
        setup = couch.setup_of(result)
        points = {
            tuple(
                flipped(node.GetNthControlPointPosition(n)).tolist()
            ): f"{node.GetNthControlPointLabel(n)} in {node.GetName()}"
            for node in offered("vtkMRMLMarkupsFiducialNode")
            if node.GetNumberOfControlPoints() <= 12
            for n in range(node.GetNumberOfControlPoints())
        }
        options: dict[str, dict[Any, str]] = {
            "position": {None: "From the CBCT", **{position: position for position in POSITIONS}},
            "isocenter": {None: "From the plan"} | points,
            "cbct_isocenter": _MACHINE | {point: f"As acquired; at {text}" for point, text in points.items()},
            "dof": {dof: f"{dof} degrees of freedom" for dof in DOFS},
            "tolerance_mm": {
                mm: f"{mm:g} mm for targets and the cord" for mm in sorted({1, 2, 3, 5, setup.tolerance_mm})
            },
        }
        for name, choice in self._choices.items():
            value = getattr(setup, name)
            choice.offer([*options[name].items(), *([] if value in options[name] else [(value, in_lps(value))])], value)

    def _changer(self, name: str) -> Callable[[Any], None]:
        def change(value: Any) -> None:
            if result := self._display.result:
                couch.change_setup(result, **{name: value})
            self._on_change()

        return change

    def _ask_table(self) -> None:
        path = qt.QFileDialog.getOpenFileName(self.widget, "Load the online shifts", "", "Tables (*.csv *.tsv *.txt)")
        with self._message.catching():
            if path and self._display.result:
                couch.use_online_table(self._display.result, Path(path))
        self._on_change()

    def _plot(self) -> None:
        if chart := self._display.result and self._display.result.node.GetNodeReference("trend0"):
            application.show_chart(chart)


def _shift_text(correction: Correction, is_nudged: bool) -> tuple[str, str]:
    if correction.shift is None:
        return "\n".join(correction.lines()), "check"
    sources = correction.found.source_lines()
    return "\n".join([COUCH_ORDER + " It follows your nudge." * is_nudged, "", *correction.lines(), "", *sources]), ""


def _remainder_text(correction: Correction) -> str:
    """The head and the neck, and then the worst structures."""
    seen = [one for one in correction.remainders if one.high_mm is not None]
    seen.sort(key=lambda one: (one.name not in ("Head", "Neck"), -(one.high_mm or 0)))
    lines = [f"{one.name}: {one.mean_mm:.1f} mm, in places {one.high_mm:.1f}" for one in seen[:_MOST_LINES]]
    more = [f"The other {len(seen) - _MOST_LINES} are in the exported report."] * (len(seen) > _MOST_LINES)
    return "\n".join(["Error that remains:", *lines, *more]) if lines else ""


def _trend_text(entries: list[Entry], number: int, result: Result) -> str:
    def numbers(shift: CouchShift | None) -> str:
        return (
            "{:+.1f}, {:+.1f}, {:+.1f} mm; {:+.1f}, {:+.1f}, {:+.1f} deg".format(
                *(round(value, 1) + 0.0 for value in shift)
            )
            if shift
            else "not known"
        )

    entry = entries[[pair.number for pair in result.pairs].index(number)]
    shifts, errors = entry.shifts(), course_errors(entries).get("ours", {})
    lines = [f"{entry.visit.label}, {entry.visit.when:%Y-%m-%d %H:%M}"]
    lines += [f"Online: {numbers(shifts['online'])}", f"Ours less online: {numbers(shifts['difference'])}"]
    lines += [f"Course, {kind}: {numbers(shift)}" for kind, shift in errors.items()]
    return "\n".join(lines)
