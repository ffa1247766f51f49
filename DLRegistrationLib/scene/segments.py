"""Structures as segments, and back."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import slicer
import vtk

from ..errors import InputError
from ..geometry import Structure, Volume
from ..io.records import Segment
from ..steps import Steps
from .nodes import Node, add_node, offered
from .regions import segment_image
from .space import FLIP, matrix_from
from .volumes import as_displayed, copied

_KIND, _CARRIED = "DLRegistration.Kind", "DLRegistration.Carried"  # a segment's tags
_untouched: dict[Any, Any] = {}  # carried segments' stamps, which spare looking at their voxels


def add_segmentation(name: str, scan_node: Node) -> Node:
    node = add_node("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity2DFill(0)
    node.SetReferenceImageGeometryParameterFromVolumeNode(scan_node)
    return node


def put_segment(node: Node, segment: Segment) -> Steps[Node]:
    """Add it, or replace the one of its name."""
    image = slicer.vtkOrientedImageData()
    if segment.mask:
        image.ShallowCopy((yield from copied(segment.mask)).image)
        image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(FLIP @ segment.mask.grid.index_to_lps_matrix))
    added, segments = slicer.vtkSegment(), node.GetSegmentation()
    added.SetName(segment.name)
    added.SetColor(*np.divide(segment.colour, 255))
    added.SetTag(_KIND, segment.kind)
    added.AddRepresentation(slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName(), image)
    if earlier := segments.GetSegmentIdBySegmentName(segment.name):
        segments.RemoveSegment(earlier)
    segments.AddSegment(added)
    return added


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
            _untouched[added] = _stamp(node, added)
        else:
            segments.RemoveSegment(key)


def edits_in(node: Node) -> Steps[list[Segment]]:
    """The segments that are no longer as they were carried."""
    segments, edits = node.GetSegmentation(), []
    for key in segments.GetSegmentIDs():
        if (segment := segments.GetSegment(key)) and _is_touched(node, key):
            found = yield from _segment_of(node, key, None)
            if _summary(found.mask) == _tag(segment, _CARRIED):
                _untouched[segment] = _stamp(node, segment)  # saving a scene rearranges its label maps
            else:
                edits.append(found)
    return edits


def touched_in(nodes: Iterable[Node]) -> list[Any]:
    """Changes with each edit of a carried segment."""
    return [
        (key, _stamp(node, node.GetSegmentation().GetSegment(key)))
        for node in nodes
        for key in node.GetSegmentation().GetSegmentIDs()
        if _is_touched(node, key)
    ]


def state_of(nodes: Iterable[Node]) -> list[Any]:
    """Changes with each edit."""
    listed = ((node, node.GetSegmentation()) for node in nodes)
    return [
        (node, node.GetParentTransformNode(), [_stamp(node, s.GetSegment(key)) for key in s.GetSegmentIDs()])
        for node, s in listed
    ]


def forget_segments() -> None:
    _untouched.clear()


def _stamp(node: Node, segment: Node) -> Any:
    source = segment.GetRepresentation(node.GetSegmentation().GetSourceRepresentationName())
    return segment.GetName(), source.GetMTime() if source else 0


def _is_touched(node: Node, key: str) -> bool:
    segment = node.GetSegmentation().GetSegment(key)
    return bool(_untouched.get(segment) != _stamp(node, segment))


def _summary(mask: Volume | None) -> str:
    """Its voxels' number and centre, which do not depend on how they are stored."""
    if mask is None:
        return "empty"
    sums = [mask.voxels.sum(others, dtype=np.int64) for others in ((0, 1), (0, 2), (1, 2))]
    centre_mm = mask.grid.index_to_lps([along @ np.arange(len(along)) / along.sum() for along in sums])
    return " ".join(map(str, [sums[0].sum(), *(centre_mm + 1e-4).round(2).tolist()]))


def segmentations_on(scan_node: Node) -> list[Node]:
    """Those that were loaded with a volume, or drawn on it."""
    role = slicer.vtkMRMLSegmentationNode.GetReferenceImageGeometryReferenceRole()
    return [
        node for node in offered("vtkMRMLSegmentationNode") if scan_node and node.GetNodeReference(role) is scan_node
    ]


def segments_of(
    node: Node, unheeded: Sequence[Node] = (), only: Callable[[Structure], bool] = bool
) -> Steps[list[Segment]]:
    """Where they are displayed, unless their parent is one of the `unheeded` transforms."""
    parent, found = node.GetParentTransformNode(), []
    for key in node.GetSegmentation().GetSegmentIDs():
        segment = node.GetSegmentation().GetSegment(key)  # the user may have removed it meanwhile
        if segment and only(Structure(segment.GetName() or key, None, _tag(segment, _KIND))):
            found.append((yield from _segment_of(node, key, None if parent in unheeded else parent)))
    return found


def _segment_of(node: Node, key: str, parent: Node) -> Steps[Segment]:
    segment, mask = node.GetSegmentation().GetSegment(key), None
    try:
        image = segment_image(node, key)
    except InputError:
        pass  # it is empty
    else:
        shown = yield from as_displayed(image, matrix_from(image.GetImageToWorldMatrix), parent, 0)
        mask = Volume(shown.voxels > 0, shown.grid)
        mask = mask.around(mask.bounds_mm()) if mask.voxels.any() else None
    yield
    colour = tuple(round(255 * part) for part in segment.GetColor())
    return Segment(segment.GetName() or key, mask, _tag(segment, _KIND), colour)


def _tag(segment: Node, name: str) -> str:
    value = vtk.reference("")
    return str(value) if segment.GetTag(name, value) else ""
