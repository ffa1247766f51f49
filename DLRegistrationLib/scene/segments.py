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

_KIND = "DLRegistration.Kind"  # a segment's tag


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


def state_of(nodes: Iterable[Node]) -> list[Any]:
    """Changes with each edit."""
    listed = ((node, node.GetSegmentation()) for node in nodes)
    return [
        (node, node.GetParentTransformNode(), [stamp_of(node, s.GetSegment(key)) for key in s.GetSegmentIDs()])
        for node, s in listed
    ]


def stamp_of(node: Node, segment: Node) -> Any:
    source = segment.GetRepresentation(node.GetSegmentation().GetSourceRepresentationName())
    return segment.GetName(), source.GetMTime() if source else 0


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
        if segment and only(Structure(segment.GetName() or key, None, tag_of(segment, _KIND))):
            found.append((yield from segment_of(node, key, None if parent in unheeded else parent)))
    return found


def segment_of(node: Node, key: str, parent: Node) -> Steps[Segment]:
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
    return Segment(segment.GetName() or key, mask, tag_of(segment, _KIND), colour)


def tag_of(segment: Node, name: str) -> str:
    value = vtk.reference("")
    return str(value) if segment.GetTag(name, value) else ""
