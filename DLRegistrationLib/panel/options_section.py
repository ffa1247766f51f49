"""The settings of a run that few people need."""

from collections.abc import Callable
from typing import Any

import qt

from ..errors import InputError
from ..scene.markups import add_box, add_box_at_target
from ..scene.regions import regions
from ..scene.rt_objects import matches_of
from ..scene.selection import Selection
from ..scene.settings import Settings
from ..worker.requests import Readiness
from .widgets import Choice, Note, button, check_box, group, row, section

_FOCUSES = {"head-first": "The head, heeding the neck", "head": "The head alone", "whole": "Everything alike"}


class OptionsSection:
    def __init__(self, settings: Settings, load_start: Callable[[str], None]) -> None:
        self._settings, self._selection = settings, Selection(settings)
        self.widget, form = section("Options", collapsed=True)
        self._rigid_rows, rows = group(form)
        tip = "A box or segment lies on the CT. Let it reach about 5 mm beyond the edges that are to be matched."
        self._focus = Choice("focus", self._choose_focus, tip)
        box = button(
            "new box", "New box", lambda: self._choose_focus((add_box(), "")), "Drag its handles in the views."
        )
        rows.addRow("Match:", row(self._focus.widget, box, button("target box", "At target", self._box_target)))
        self._message = Note("options message")
        rows.addRow(self._message.widget)
        self._tissue = Choice("tissue", lambda bone_only: settings.update(bone_only=bone_only))
        rows.addRow("Tissue:", self._tissue.widget)
        self._start = Choice("start", lambda node: settings.set_node("start", node), "A match that was made before.")

        def ask_start() -> None:
            if path := qt.QFileDialog.getOpenFileName(self.widget, "Load a DICOM registration", "", "All files (*)"):
                load_start(path)

        rows.addRow("Start from:", row(self._start.widget, button("start file", "REG...", ask_start)))
        text = "These two scans show one patient, whatever their IDs"
        self._one_patient = check_box("one patient", text, self._vouch)
        rows.addRow(self._one_patient)
        self._device = Choice("device", lambda device: settings.update(device=device))
        form.addRow("Device:", self._device.widget)
        tip = "Without it you get the network's own estimate, which is less accurate."
        self._refine = check_box("refine", "Refine the network's estimate", lambda on: settings.update(refine=on), tip)
        form.addRow(self._refine)
        tip = "Takes under half the time, and is less precise."
        self._quick = check_box("quick", "Quick", lambda on: settings.update(quick=on), tip)
        form.addRow(self._quick)

    def options(self) -> dict[str, Any]:
        settings = self._settings
        options = {"device": settings["device"], "refine": settings["refine"]}
        if self._selection.workflow() != "rigid":
            return options | {"quick": settings["quick"]}
        focus = self._chosen_focus()
        if focus is None:
            raise InputError("The box or segment to match has been removed. Choose again under Options.")
        if not self._selection.is_course():
            options |= {"start": self._chosen_start(), "ignore_patient_id": self._is_vouched()}
        return options | {"bone_only": settings["bone_only"], "focus" if focus in _FOCUSES else "roi": focus}

    def summary(self) -> str:
        """Whatever is not the default, since this section is folded away."""
        settings, is_rigid = self._settings, self._selection.workflow() == "rigid"
        changes = {
            f"Match: {self._focus.widget.currentText}.": is_rigid and settings["focus"] != next(iter(_FOCUSES)),
            "Bone only.": is_rigid and settings["bone_only"],
            "Starts from a REG.": is_rigid and self._chosen_start(),
            "Quick.": not is_rigid and settings["quick"] and settings["refine"],
            "No refinement.": not settings["refine"],
        }
        return " ".join(text for text, applies in changes.items() if applies)

    def refresh(self, ready: Readiness | None) -> None:
        settings, focus = self._settings, self._chosen_focus()
        self._rigid_rows.setVisible(self._selection.workflow() == "rigid")
        drawn = [((node, segment), name) for name, node, segment in regions()]
        self._focus.offer([*_FOCUSES.items(), *drawn, *([] if focus else [(None, "A removed region")])], focus)
        self._tissue.offer([(False, "All tissue"), (True, "Bone only")], settings["bone_only"])
        matches = matches_of(*self._selection.ct_and_cbct())
        self._start.offer([(None, "A search"), *((node, node.GetName()) for node in matches)], self._chosen_start())
        for widget in (self._start.widget, self._one_patient):
            widget.setEnabled(not self._selection.is_course())
        self._one_patient.setChecked(self._is_vouched())
        automatic = f"Automatic ({ready.gpu or 'CPU'})" if ready else "Automatic"
        self._device.offer([("auto", automatic), ("cpu", "CPU")], settings["device"])
        self._refine.setChecked(settings["refine"])
        self._quick.setChecked(settings["quick"])
        self._quick.setVisible(self._selection.workflow() != "rigid")
        self._quick.setEnabled(settings["refine"])

    def _box_target(self) -> None:
        with self._message.catching():
            self._choose_focus((add_box_at_target(self._selection.ct_and_cbct()[0]), ""))

    def _chosen_start(self) -> Any:
        start = self._settings.node("start")
        return start if start in matches_of(*self._selection.ct_and_cbct()) else None

    def _vouch(self, is_on: bool) -> None:
        self._settings.set_nodes("onePatient", list(filter(None, self._selection.ct_and_cbct())) if is_on else [])

    def _is_vouched(self) -> bool:
        """It holds only for the scans that it was said of."""
        return self._settings.nodes("onePatient") == list(self._selection.ct_and_cbct())

    def _chosen_focus(self) -> Any:
        """A focus, a node with a segment, or None if that is gone."""
        if self._settings["focus"] in _FOCUSES:
            return self._settings["focus"]
        region = self._settings.node("region"), self._settings["segment"]
        return region if region in [(node, segment) for _, node, segment in regions()] else None

    def _choose_focus(self, focus: Any) -> None:
        if isinstance(focus, tuple):
            self._settings.set_node("region", focus[0])
            self._settings.update(focus="region", segment=focus[1])
        elif focus:
            self._settings.update(focus=focus)
