"""Which scans to register: the user's choice where there is one, and otherwise a guess from the scene."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from ..io.phases import breathing_order, names_a_phase, why_no_phase
from .nodes import Node, parent_item
from .results import MADE_HERE
from .rt_objects import DOSE
from .scans import Scan, phases_of, scan_nodes, sequence_nodes
from .settings import Settings

_CBCT = re.compile(r"cb.?ct|cone|xvi", re.IGNORECASE)


class Selection:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def workflow(self) -> str:
        """The kind of registration."""
        if self._settings["workflow"]:
            return str(self._settings["workflow"])
        if any(_CBCT.search(node.GetName() or "") for node in _loaded()):
            return "rigid"
        group = _likely_phases()
        labelled = len(group) > 1 and all(names_a_phase(node.GetName() or "") for node in group)
        is_4dct = labelled or 2 < len(group) == len(_without_projections(_loaded()))
        return "deformable" if sequence_nodes() or is_4dct else "rigid"

    def ct_and_cbct(self) -> tuple[Node, Node]:
        ct, cbct = self._settings.node("ct"), self._settings.node("cbct")
        free = [node for node in _loaded()[::-1] if node not in (ct, cbct)]  # the latest first
        named = [node for node in free if _CBCT.search(node.GetName() or "")]
        others = [node for node in free if node not in named]
        if cbct is None and (named or len(others) > (ct is None)):
            # Of the two latest scans, the CBCT is the one with the smaller field.
            cbct = named[0] if named else min(others[: 1 if ct else 2], key=_volume_mm3)
        others = [node for node in others if node is not cbct]
        if ct is None and others:
            ct = max(others, key=lambda node: _patient(node) == _patient(cbct))
        return ct, cbct

    def is_course(self) -> bool:
        return bool(self._settings["is_course"]) and self.workflow() == "rigid"

    def choose_course(self, nodes: list[Node]) -> None:
        self._settings.set_node("ct", nodes[0])
        self._settings.set_nodes("cbcts", nodes[1:])

    def left_out(self) -> list[str]:
        """The phases that the user has unticked."""
        phases, likely = self.phases(), _likely_phases()
        return [
            scan.name for scan in self.candidates() if scan not in phases and (self.sequence() or scan.node in likely)
        ]

    def sequence(self) -> Node:
        """None if the phases are separate volumes."""
        if self._settings["phases_chosen"]:
            return self._settings.node("sequence")
        return next(reversed(sequence_nodes()), None)

    def candidates(self) -> list[Scan]:
        """All that could be phases, in breathing order."""
        if sequence := self.sequence():
            return phases_of(sequence)
        return [Scan(node) for node in sorted(_loaded(), key=lambda node: breathing_order(node.GetName() or ""))]

    def phases(self) -> list[Scan]:
        if self.sequence():
            return [scan for scan in self.candidates() if scan.index_value not in self._settings["left_out"]]
        chosen = self._settings.nodes("phases") if self._settings["phases_chosen"] else _likely_phases()
        return [scan for scan in self.candidates() if scan.node in chosen]

    def reference(self) -> Scan | None:
        """None leaves it to the lungs' volume."""
        chosen = Scan(self._settings.node("reference"), self._settings["reference_value"])
        return chosen if chosen in self.phases() else None

    def choose_sequence(self, sequence: Node) -> None:
        self._settings.set_node("sequence", sequence)
        self._settings.set_nodes("phases", _likely_phases())
        self._settings.update(phases_chosen=True, left_out=[])

    def choose_phases(self, phases: list[Scan]) -> None:
        sequence, left_out = self.sequence(), [scan.index_value for scan in self.candidates() if scan not in phases]
        self._settings.set_node("sequence", sequence)
        self._settings.set_nodes("phases", [] if sequence else [scan.node for scan in phases])
        self._settings.update(phases_chosen=True, left_out=left_out if sequence else [])

    def choose_volumes(self, nodes: list[Node]) -> None:
        """Take the phases from these volumes."""
        self.choose_sequence(None)
        self._settings.set_nodes("phases", _without_projections(nodes))

    def choose_reference(self, scan: Scan | None) -> None:
        self._settings.set_node("reference", scan and scan.node)
        self._settings.update(reference_value=scan and scan.index_value)


def _loaded() -> list[Node]:
    return [n for n in scan_nodes() if n.GetImageData() and not (n.GetAttribute(MADE_HERE) or n.GetAttribute(DOSE))]


def _volume_mm3(node: Node) -> float:
    return float(np.prod(node.GetImageData().GetDimensions()) * np.prod(node.GetSpacing()))


def _patient(node: Node) -> int:
    hierarchy = node and node.GetScene().GetSubjectHierarchyNode()
    item = hierarchy and hierarchy.GetItemByDataNode(node)
    return int(hierarchy.GetItemAncestorAtLevel(item, "Patient")) if item else 0


def _without_projections(nodes: list[Node]) -> list[Node]:
    nodes = [node for node in nodes if not why_no_phase(node.GetName() or "")]
    labelled = [node for node in nodes if names_a_phase(node.GetName() or "")]
    return labelled if len(labelled) > 1 else nodes


def _likely_phases() -> list[Node]:
    """The largest set of one study's volumes whose slices have the same place and size; the latest of equals."""
    groups: dict[Any, list[Node]] = defaultdict(list)
    for node in _loaded():
        place = np.round([*node.GetOrigin()[:2], *node.GetSpacing()[:2]], 2).tolist()
        groups[parent_item(node), *node.GetImageData().GetDimensions()[:2], *place].append(node)
    return max(map(_without_projections, reversed(groups.values())), key=len, default=[])
