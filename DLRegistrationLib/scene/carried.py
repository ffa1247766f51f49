"""Segments that were carried to a scan, and telling which of them the user has edited since."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..geometry import Volume
from ..io.records import Segment
from ..steps import Steps
from .nodes import Node
from .segments import put_segment, segment_of, stamp_of, tag_of

_CARRIED = "DLRegistration.Carried"  # a segment's tag: its summary as it was carried
_untouched: dict[Any, Any] = {}  # carried segments' stamps, which spare looking at their voxels


def replace_carried(node: Node, carried: Sequence[Segment]) -> Steps[None]:
    """What the user has edited or added stays as it is."""
    edited, segments = {segment.name for segment in (yield from edits_in(node))}, node.GetSegmentation()
    wanted = {segment.name: segment for segment in carried}
    for name in dict.fromkeys([*wanted, *(segments.GetSegment(key).GetName() for key in segments.GetSegmentIDs())]):
        key = segments.GetSegmentIdBySegmentName(name)
        if name in edited or (key and _is_touched(node, key)):
            continue
        if name in wanted:
            added = yield from put_segment(node, wanted[name])
            added.SetTag(_CARRIED, _summary(wanted[name].mask))
            _untouched[added] = stamp_of(node, added)
        else:
            segments.RemoveSegment(key)


def edits_in(node: Node) -> Steps[list[Segment]]:
    """The segments that are no longer as they were carried."""
    segments, edits = node.GetSegmentation(), []
    for key in segments.GetSegmentIDs():
        if (segment := segments.GetSegment(key)) and _is_touched(node, key):
            found = yield from segment_of(node, key, None)
            if _summary(found.mask) == tag_of(segment, _CARRIED):
                _untouched[segment] = stamp_of(node, segment)  # saving a scene rearranges its label maps
            else:
                edits.append(found)
    return edits


def touched_in(nodes: Iterable[Node]) -> list[Any]:
    """Changes with each edit of a carried segment."""
    return [
        (key, stamp_of(node, node.GetSegmentation().GetSegment(key)))
        for node in nodes
        for key in node.GetSegmentation().GetSegmentIDs()
        if _is_touched(node, key)
    ]


def forget_segments() -> None:
    _untouched.clear()


def _is_touched(node: Node, key: str) -> bool:
    segment = node.GetSegmentation().GetSegment(key)
    return bool(_untouched.get(segment) != stamp_of(node, segment))


def _summary(mask: Volume | None) -> str:
    """Its voxels' number and centre, which do not depend on how they are stored."""
    if mask is None:
        return "empty"
    voxels, centre_mm = mask.moments()
    return " ".join(map(str, [int(voxels), *(centre_mm + 1e-4).round(2).tolist()]))
