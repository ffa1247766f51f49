"""Saving a result's folder, with its DICOM."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt

from ..scene import couch
from ..scene.results import Result
from .logic import Logic
from .run_row import RunRow
from .widgets import check_box, section


class ExportSection:
    def __init__(self, logic: Logic, on_change: Callable[[], None]) -> None:
        self._logic = logic
        self._acknowledged: Any = None
        self.widget, form = section("Export")

        def acknowledge(is_on: bool) -> None:
            self._acknowledged = _doubt(logic.display.result) if is_on else None
            on_change()

        self._seen = check_box("acknowledge", "I have checked this result", acknowledge)
        self._run = RunRow("export", "Export...", self._export, on_change)
        texts = {"anonymous": "Name no patient in the report", "both_ways": "Measure inverse consistency"}
        self._options = {name: check_box(name, text, lambda is_on: None) for name, text in texts.items()}
        for box in (*self._options.values(), self._seen):
            form.addRow(box)
        form.addRow(self._run.widget)

    def refresh(self) -> None:
        result = self._logic.display.result
        self.widget.setVisible(result is not None)
        if result is None:
            return
        doubt, obstacle = _doubt(result), ""
        self._seen.setVisible(doubt is not None)
        self._seen.setChecked(doubt == self._acknowledged)
        if all(pair.verdict == "failed" for pair in result.pairs):
            obstacle = "A failed result cannot be exported."
        elif result.kind == "rigid" and couch.current(result) is None:
            obstacle = "The couch correction is not yet up to date."
        elif doubt not in (None, self._acknowledged):
            obstacle = "First look at what the verdict says."
        self._run.refresh(
            obstacle, "The report, the transform and all that was carried; for DICOM scans, as DICOM too."
        )

    def _export(self) -> None:
        parent, result = qt.QFileDialog.getExistingDirectory(self.widget, "Export into"), self._logic.display.result
        if parent and result:
            folder = next(f for n in itertools.count(1) if not (f := Path(parent, f"registration-{n}")).exists())
            options = {name: bool(box.checked) for name, box in self._options.items()}
            self._run.start(
                lambda progress: self._logic.start_export(result, folder, progress=progress, **options),
                lambda notes: self._run.message.say(
                    " ".join([f"Saved in {folder}.", *notes]), "check" if notes else "ok"
                ),
            )


def _doubt(result: Result | None) -> Any:
    """What an acknowledgement is for, or None if none is needed."""
    return None if result is None or result.verdict == "ok" else (result, [pair.reasons for pair in result.pairs])
