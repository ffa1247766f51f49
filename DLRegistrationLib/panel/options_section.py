"""The settings of a run that few people need."""

from typing import Any

from ..errors import InputError
from ..scene.measures import add_box
from ..scene.regions import regions
from ..scene.selection import Selection
from ..scene.settings import Settings
from ..worker.requests import Readiness
from .widgets import Choice, button, check_box, group, row, section

_FOCUSES = {"head-first": "The head, heeding the neck", "head": "The skull alone", "whole": "Everything alike"}


class OptionsSection:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._selection = settings, Selection(settings)
        self.widget, form = section("Options", collapsed=True)
        self._rigid_rows, rows = group(form)
        tip = "A box or segment lies on the CT. Let it reach about 5 mm beyond the edges that are to be matched."
        self._focus = Choice("focus", self._choose_focus, tip)
        box = button(
            "new box", "New box", lambda: self._choose_focus((add_box(), "")), "Drag its handles in the views."
        )
        rows.addRow("Match:", row(self._focus.widget, box))
        self._tissue = Choice("tissue", lambda bone_only: settings.update(bone_only=bone_only))
        rows.addRow("Tissue:", self._tissue.widget)
        self._device = Choice("device", lambda device: settings.update(device=device))
        form.addRow("Device:", self._device.widget)
        tip = "Without it you get the network's own estimate, which is less accurate."
        self._refine = check_box("refine", "Refine the network's estimate", lambda on: settings.update(refine=on), tip)
        form.addRow(self._refine)

    def options(self) -> dict[str, Any]:
        settings = self._settings
        options = {"device": settings["device"], "refine": settings["refine"]}
        if self._selection.workflow() != "rigid":
            return options
        focus = self._chosen_focus()
        if focus is None:
            raise InputError("The box or segment to match has been removed. Choose again under Options.")
        return options | {"bone_only": settings["bone_only"], "focus" if focus in _FOCUSES else "roi": focus}

    def summary(self) -> str:
        """Whatever is not the default, since this section is folded away."""
        settings, is_rigid = self._settings, self._selection.workflow() == "rigid"
        changes = {
            f"Match: {self._focus.widget.currentText}.": is_rigid and settings["focus"] != next(iter(_FOCUSES)),
            "Bone only.": is_rigid and settings["bone_only"],
            "No refinement.": not settings["refine"],
        }
        return " ".join(text for text, applies in changes.items() if applies)

    def refresh(self, ready: Readiness | None) -> None:
        settings, focus = self._settings, self._chosen_focus()
        self._rigid_rows.setVisible(self._selection.workflow() == "rigid")
        drawn = [((node, segment), name) for name, node, segment in regions()]
        self._focus.offer([*_FOCUSES.items(), *drawn, *([] if focus else [(None, "A removed region")])], focus)
        self._tissue.offer([(False, "All tissue"), (True, "Bone only")], settings["bone_only"])
        automatic = f"Automatic ({ready.gpu or 'CPU'})" if ready else "Automatic"
        self._device.offer([("auto", automatic), ("cpu", "CPU")], settings["device"])
        self._refine.setChecked(settings["refine"])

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
