"""A result in the scene as values again, with whatever has been drawn or edited since, for the worker."""

import json
from typing import Any

from ..io.records import Records, SceneScan
from ..steps import Steps
from .carried import edits_in
from .nodes import Node
from .results import Result
from .rt_objects import doses_on, plans_on, points_on
from .segments import segments_of


def scan_of(result: Result, number: int | None) -> Steps[SceneScan]:
    """The fixed scan, or a pair's moving scan."""
    role = "fixed" if number is None else f"moving{number}"
    volume = result.fixed() if number is None else next(p for p in result.pairs if p.number == number).moving()
    node, segments = result.scan_node(role), []
    for segmentation in result.segmentations(role):
        # Users put a scan and its drawings under the result's transform to look at them.
        segments += yield from segments_of(segmentation, result.transforms)
    carried = carried_node(result, role)
    edits = (yield from edits_in(carried)) if carried else []
    records = Records(points_on(node), plans_on(node), (yield from doses_on(node)))
    return SceneScan(volume.plain(), result.identity(role), segments, records, edits)


def carried_node(result: Result, role: str) -> Node:
    """The segmentation that holds what was carried to a scan."""
    return result.node.GetNodeReference(f"{role}Carried")


def wishes_of(result: Result) -> dict[str, Any]:
    """The gate and the weights."""
    return dict(json.loads(result.node.GetParameter("wishes") or "{}"))


def change_wishes(result: Result, **changes: Any) -> None:
    result.node.SetParameter("wishes", json.dumps(wishes_of(result) | changes))
