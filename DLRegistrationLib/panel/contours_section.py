"""Carrying contours and dose, and a 4DCT's motion and maps. Once carried, they follow the user's edits."""

import re
from collections.abc import Callable
from typing import Any

import qt

from ..clinic.answers import Answers
from ..errors import InputError
from ..scene.carried import touched_in
from ..scene.nodes import Node, offered
from ..scene.outgoing import carried_node, change_wishes, wishes_of
from ..scene.results import MADE_HERE, Result
from ..scene.segments import state_of
from . import application, finishing
from .display import Display
from .run_row import RunRow
from .tasks import Task
from .widgets import Choice, Note, button, group, named, row, section

_PAUSE_MS = 1500  # after the last stroke


class ContoursSection:
    def __init__(self, display: Display, on_change: Callable[[], None]) -> None:
        self._display, self._on_change = display, on_change
        self._followed: dict[Result, Any] = {}  # the drawings that each result's answers were made from
        self._said: dict[Result, str] = {}
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._catch_up)
        self.widget, form = section("Contours and dose", collapsed=True)
        tip = "Segmentations that were loaded with a scan, or drawn on it, are carried in any case."
        self._extra = Choice("segmentation", self._choose_extra, tip)
        form.addRow("Also on the fixed scan:", self._extra.widget)
        self._gate_rows, rows = group(form)
        self._ends = [Choice(f"gate {end}", self._gater(number)) for number, end in enumerate(("from", "to"))]
        rows.addRow("Gate from, to:", row(*(end.widget for end in self._ends), stretched=None))
        self._weight_rows, rows = group(form)
        self._weights = named(qt.QLineEdit(), "weights")
        self._weights.setPlaceholderText("Equal; or one for each, with spaces between")
        self._weights.connect("editingFinished()", self._weigh)
        rows.addRow("Weights:", self._weights)
        self._run = RunRow("carry", "Carry contours and dose", lambda: self._start(False), on_change)
        self._maps = button(
            "maps", "Make the maps", lambda: self._start(True), "Average, MIP, mid-position, amplitude and ventilation."
        )
        self._edit = button("edit", "Edit on the shown scan", self._open_editor)
        self._plot = button("plot", "Plot", self._show_plot)
        self._lines = Note("answers")
        for widget in (self._run.widget, row(self._maps, self._edit, self._plot, stretched=None), self._lines.widget):
            form.addRow(widget)

    def stop(self) -> None:
        self._timer.stop()

    def refresh(self) -> None:
        result = self._display.result
        self.widget.setVisible(result is not None)
        if result is None:
            self._followed.clear()
            return
        cycle, wishes = result.cycle, wishes_of(result)
        own = [node for node in offered("vtkMRMLSegmentationNode") if not node.GetAttribute(MADE_HERE)]
        self._extra.offer(
            [(None, "Nothing"), *((node, node.GetName() or "") for node in own)],
            result.node.GetNodeReference("fixedDrawing"),
        )
        self._gate_rows.setVisible(cycle is not None)
        self._weight_rows.setVisible(cycle is not None or result.is_course)
        gate = wishes.get("gate") or [None]
        for end, label in zip(self._ends, (gate[0], gate[-1]), strict=True):
            end.offer([(None, "No gate"), *((one, one) for one in (cycle.labels if cycle else ()))], label)
        if not self._weights.hasFocus():
            self._weights.setText(" ".join(f"{weight:g}" for weight in wishes.get("weights") or ()))
        self._maps.setVisible(cycle is not None)
        self._maps.setEnabled(not self._run.is_busy)
        self._edit.setEnabled(carried_node(result, self._role()) is not None)
        self._plot.setEnabled(result.node.GetNodeReference("plot0") is not None)
        is_stale = self._is_stale(result)
        self._lines.say("" if is_stale else self._said.get(result, ""))
        has_failed = all(pair.verdict == "failed" for pair in result.pairs)
        self._run.refresh(
            "A failed result carries nothing." * has_failed,
            "The drawings have changed; the rest follows in a moment." * is_stale,
        )
        if is_stale and not self._run.is_busy:
            self._timer.start(_PAUSE_MS)

    def _is_stale(self, result: Result) -> bool:
        has_answers = any(carried_node(result, role) for role in result.roles)
        return has_answers and self._followed.setdefault(result, _drawings(result)) != _drawings(result)

    def _catch_up(self) -> None:
        if (result := self._display.result) and self._is_stale(result):
            self._start(
                result.node.GetNodeReference("volume-MIP") is not None
                and self._followed[result][0] != _drawings(result)[0]
            )

    def _start(self, with_maps: bool) -> None:
        result = self._display.result
        if result is None or self._run.is_busy:
            return
        self._followed[result], self._said[result] = _drawings(result), ""

        def done(found: tuple[dict[str, Node], Answers]) -> None:
            nodes, answers = found
            where = f"{len(nodes)} nodes are in the result's folder, in the Data module."
            self._said[result] = "\n".join([*answers.lines, where]) if nodes else "Nothing is drawn or planned here."
            self._run.message.say(" ".join(answers.notes), "check")

        self._run.start(lambda progress: Task(finishing.answer(result, with_maps, progress)), done)

    def _role(self) -> str:
        pair = self._display.pair
        return f"moving{pair.number}" if pair else "fixed"

    def _choose_extra(self, node: Node) -> None:
        if result := self._display.result:
            result.node.SetNodeReferenceID("fixedDrawing", node and node.GetID())
        self._on_change()

    def _gater(self, number: int) -> Callable[[str | None], None]:
        def gate(label: str | None) -> None:
            if (result := self._display.result) and result.cycle:
                labels, window = result.cycle.labels, wishes_of(result).get("gate") or [label]
                ends = [window[0], window[-1]]
                ends[number] = label
                if set(ends) <= set(labels):
                    first, last = map(labels.index, ends)
                    change_wishes(result, gate=(labels * 2)[first : first + (last - first) % len(labels) + 1])
                else:
                    change_wishes(result, gate=None)
            self._on_change()

        return gate

    def _weigh(self) -> None:
        words = self._weights.text.replace(";", " ").split()
        with self._run.message.catching():
            if not all(re.fullmatch(r"\d*[.,]?\d+,?", word) for word in words):
                raise InputError("The weights must be numbers with spaces between them.")
            if result := self._display.result:
                change_wishes(result, weights=[float(word.rstrip(",").replace(",", ".")) for word in words] or None)
        self._on_change()

    def _open_editor(self) -> None:
        if result := self._display.result:
            for role in result.roles:
                if node := carried_node(result, role):
                    node.GetDisplayNode().SetVisibility(role == self._role())
            application.open_segment_editor(carried_node(result, self._role()), result.scan(self._role()).browsed_to())

    def _show_plot(self) -> None:
        if result := self._display.result:
            application.show_chart(result.node.GetNodeReference("plot0"))


def _drawings(result: Result) -> Any:
    """Changes with anything that the answers depend on, but not when they replace their own earlier segments."""
    drawn = [node for role in result.roles for node in result.segmentations(role)]
    carried = filter(None, (carried_node(result, role) for role in result.roles))
    places = [
        pair.transform.GetTransformToParent().GetMTime() if result.kind == "rigid" else pair.number
        for pair in result.pairs
    ]
    return wishes_of(result).get("weights"), wishes_of(result).get("gate"), places, state_of(drawn), touched_in(carried)
