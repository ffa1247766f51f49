"""The profile along a line, and the error at landmarks. Both follow their points and the transform."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import qt
from vtk.util import numpy_support

from ..scene import markups, measures
from ..scene.nodes import Node, offered
from ..scene.results import Pair
from ..scene.settings import Settings
from . import application
from .widgets import Choice, Note, button, row, section

_FILTER = "Landmarks (*.csv *.tsv *.txt *.pts *.json *.fcsv)"


class MeasureSection:
    def __init__(self, settings: Settings, on_change: Callable[[], None]) -> None:
        self._settings, self._on_change = settings, on_change
        self._pair: Pair | None = None
        self._measured: dict[str, Any] = {}
        self._chart_wanted = False
        self.widget, form = section("Measure", collapsed=True)
        self._line = Choice("line", self._choose_line, "A line on the fixed scan.")
        form.addRow("Profile along:", row(self._line.widget, button("new line", "New line", self._new_line)))
        self._profile_message, self._errors = Note("profile message"), Note("landmark error")
        form.addRow(self._profile_message.widget)
        tip = "The same landmarks in the same order, each list placed on its own scan before registration."
        self._lists = {
            "fixed": Choice("fixed points", lambda node: self._choose_points("fixed", node), tip),
            "moving": Choice("moving points", lambda node: self._choose_points("moving", node), tip),
        }
        for scan, choice in self._lists.items():
            file = button(f"{scan} points file", "File...", self._loader(scan))
            form.addRow(f"{scan.title()} scan's points:", row(choice.widget, file))
        form.addRow(self._errors.widget)

    def watched(self) -> list[Node]:
        return list(filter(None, [self._settings.node("line"), *map(self._points, self._lists)]))

    def forget(self) -> None:
        """Something has moved."""
        self._measured.clear()

    def refresh(self, pair: Pair | None, has_result: bool) -> None:
        self.widget.setVisible(has_result)
        self._pair = pair
        line, lists = self._settings.node("line"), [self._points(scan) for scan in self._lists]
        self._line.offer(_options("vtkMRMLMarkupsLineNode"), line)
        for choice, node in zip(self._lists.values(), lists, strict=True):
            choice.offer(_options("vtkMRMLMarkupsFiducialNode"), node)
        if self._is_new("profile", (pair, line)):
            with self._profile_message.catching():
                if pair and line:
                    chart = measures.profile(pair, line)
                    if self._chart_wanted:
                        self._chart_wanted = False
                        application.show_chart(chart)
        if self._is_new("landmarks", (pair, lists)):
            with self._errors.catching():
                if pair and all(lists):
                    self._errors.say(_summary(pair, measures.landmark_errors(pair, *lists)))

    def _points(self, scan: str) -> Node:
        return self._pair.result.node.GetNodeReference(measures.points_role(self._pair, scan)) if self._pair else None

    def _choose_points(self, scan: str, node: Node) -> None:
        if self._pair:
            self._pair.result.node.SetNodeReferenceID(measures.points_role(self._pair, scan), node and node.GetID())
        self._on_change()

    def _loader(self, scan: str) -> Callable[[], None]:
        def load() -> None:
            path = qt.QFileDialog.getOpenFileName(self.widget, "Load landmarks", "", _FILTER)
            with self._errors.catching():
                if path and self._pair:
                    grid = (self._pair.result.fixed() if scan == "fixed" else self._pair.moving()).grid
                    self._choose_points(scan, markups.load_points(Path(path), scan, grid))

        return load

    def _is_new(self, name: str, inputs: Any) -> bool:
        is_new, self._measured[name] = self._measured.get(name) != inputs, inputs
        return is_new

    def _choose_line(self, line: Node) -> None:
        self._chart_wanted = True
        self.forget()
        self._settings.set_node("line", line)

    def _new_line(self) -> None:
        self._choose_line(markups.add_line())


def _options(class_name: str) -> list[tuple[Node, str]]:
    return [(None, "None"), *((node, node.GetName() or "") for node in offered(class_name))]


def _summary(pair: Pair, table: Node) -> str:
    before, after = (numpy_support.vtk_to_numpy(table.GetTable().GetColumn(n)) for n in (2, 3))
    return (
        f"Mean error at {len(after)} landmarks of {pair.name}: {before.mean():.1f} mm before, {after.mean():.1f} mm "
        f"after. The worst is {after.max():.1f} mm, at point {np.argmax(after) + 1}. Each is in the table "
        f"'{table.GetName()}'."
    )
