"""Putting a finished run into the scene."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer

from ..couch.local_match import LocalMatch
from ..geometry import Move
from ..io.records import Identity
from .nodes import Node, add_node, file_under, parent_item
from .results import FORMAT_VERSION, MADE_HERE, Result
from .scans import Scan
from .space import rigid_of
from .summary import failure_mark
from .volumes import SceneVolume


@dataclass(frozen=True, eq=False)
class Registered:
    """One moving scan's outcome, before it enters the scene."""

    scan: Scan
    displayed: SceneVolume
    record: dict[str, Any]  # as in result.json
    transform: Node
    centre_mm: np.ndarray
    warped: SceneVolume | None  # a course's are made when they are first shown
    identity: Identity | None
    local_match: LocalMatch | None


def add_result(
    fixed: Scan,
    displayed: SceneVolume,
    identity: Identity | None,
    outcomes: Sequence[Registered],
    fixed_place: int,
    **facts: Any,
) -> Result:
    """`fixed_place` is how many of the moving scans come before the fixed one in a breath. `facts` join the record."""
    what = (
        outcomes[0].scan.name
        if len(outcomes) == 1
        else f"{len(outcomes)} {'CBCTs' if facts['is_course'] else 'phases'}"
    )
    result = Result(add_node("vtkMRMLScriptedModuleNode", f"Registration of {what} to {fixed.name}"))
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    folder = hierarchy.CreateFolderItem(parent_item(fixed.shown_node), result.name)
    record: dict[str, Any] = {"format_version": FORMAT_VERSION, "fixed_place": fixed_place, "pairs": []}
    record |= facts
    # Apart from the record, which is parsed at every refresh.
    for role, one in {"fixed": identity, **{f"moving{n}": o.identity for n, o in enumerate(outcomes)}}.items():
        if one:
            result.node.SetParameter(f"{role}Identity", one.to_json())
    result.write_record(record)
    result.node.SetAttribute(MADE_HERE, uuid.uuid4().hex)
    for number, outcome in enumerate(outcomes):
        name = f"{outcome.scan.name} to {fixed.name}{failure_mark(outcome.record['verdict'])}"
        transform = result.adopt(f"transform{number}", add_node(outcome.transform, name))
        file_under(folder, transform)
        if outcome.local_match:
            result.node.SetParameter(f"localMatch{number}", outcome.local_match.to_json())
        move = Move.of(rigid_of(transform).inverse(), outcome.centre_mm) if transform.IsLinear() else None
        record["pairs"].append(
            {"result": outcome.record, "centre_mm": outcome.centre_mm.tolist(), "automatic_move": move}
        )
        result.write_record(record)
        record["pairs"][-1]["moving"] = result.remember(f"moving{number}", outcome.scan, outcome.displayed)
    record["fixed"] = result.remember("fixed", fixed, displayed)
    result.write_record(record)
    for pair, outcome, entry in zip(result.pairs, outcomes, record["pairs"], strict=True):
        if outcome.warped:
            pair.store_warped(outcome.warped, entry["automatic_move"])
    result.add("table", "vtkMRMLTableNode", f"Summary of {what} to {fixed.name}")
    result.update_table()
    return result
