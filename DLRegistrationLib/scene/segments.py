"""Structures as segments, and back."""

from collections.abc import Sequence

import numpy as np
import slicer
import vtk

from ..errors import InputError
from ..geometry import Volume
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


def put_segment(node: Node, segment: Segment) -> Steps[None]:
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


def segmentations_on(scan_node: Node) -> list[Node]:
    """Those that were loaded with a volume, or drawn on it."""
    role = slicer.vtkMRMLSegmentationNode.GetReferenceImageGeometryReferenceRole()
    return [
        node for node in offered("vtkMRMLSegmentationNode") if scan_node and node.GetNodeReference(role) is scan_node
    ]


def segments_of(node: Node, unheeded: Sequence[Node] = ()) -> Steps[list[Segment]]:
    """Where they are displayed, unless their parent is one of the `unheeded` transforms."""
    parent, found = node.GetParentTransformNode(), []
    for key in node.GetSegmentation().GetSegmentIDs():
        segment, mask = node.GetSegmentation().GetSegment(key), None
        try:
            image = segment_image(node, key)
        except InputError:
            pass  # it is empty
        else:
            index_to_ras = matrix_from(image.GetImageToWorldMatrix)
            shown = yield from as_displayed(image, index_to_ras, None if parent in unheeded else parent, 0)
            mask = Volume(shown.voxels > 0, shown.grid)
        colour = tuple(round(255 * part) for part in segment.GetColor())
        found.append(Segment(segment.GetName() or key, mask, _tag(segment), colour))
        yield
    return found


def _tag(segment: Node) -> str:
    value = vtk.reference("")
    return str(value) if segment.GetTag(_KIND, value) else ""
