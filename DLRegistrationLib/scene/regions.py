"""A region of interest in the scene as a mask."""

from typing import Any

import numpy as np
import slicer

from ..errors import InputError
from ..geometry import Grid, Volume
from ..steps import Steps
from .nodes import Node, offered
from .scans import Scan
from .space import matrix_from
from .volumes import SceneVolume, as_displayed

Region = Node | tuple[Node, str]  # a box, a label map, or a segmentation with a segment's name or ID

_BOX_VOXELS = 100  # a side


def regions() -> list[tuple[str, Node, str]]:
    """The name, node and segment ID of each box and segment in the scene."""
    found = [(f"Box: {box.GetName()}", box, "") for box in offered("vtkMRMLMarkupsROINode")]
    for node in offered("vtkMRMLSegmentationNode"):
        segments = node.GetSegmentation()
        for segment in segments.GetSegmentIDs():
            found.append((f"Segment: {segments.GetSegment(segment).GetName()} ({node.GetName()})", node, segment))
    return found


def mask_of(region: Region) -> Steps[Volume]:
    """Positive within the region, where it is displayed."""
    node, segment = region if isinstance(region, tuple) else (region, "")
    is_a = getattr(node, "IsA", lambda name: False)
    if is_a("vtkMRMLMarkupsROINode"):
        image, index_to_ras = _box(node)
    elif is_a("vtkMRMLSegmentationNode"):
        image = segment_image(node, segment)
        index_to_ras = matrix_from(image.GetImageToWorldMatrix)
    else:
        return (yield from Scan.of(node, "A region that is no box or segment").displayed(0)).plain()
    return (yield from as_displayed(image, index_to_ras, node.GetParentTransformNode(), 0)).plain()


def _box(node: Node) -> tuple[Any, np.ndarray]:
    size_mm = np.array(node.GetSize())
    if not size_mm.min() > 0:
        raise InputError(f"The box '{node.GetName()}' has not been drawn: it has no volume.")
    box = SceneVolume.blank(Grid.centred(_BOX_VOXELS + 4, size_mm / _BOX_VOXELS, 0), np.uint8)
    box.voxels[:] = np.pad(np.ones((_BOX_VOXELS,) * 3, np.uint8), 2)
    return box.image, slicer.util.arrayFromVTKMatrix(node.GetObjectToNodeMatrix()) @ box.grid.index_to_lps_matrix


def segment_image(node: Node, wanted: str) -> Any:
    segments = node.GetSegmentation()
    names = {segment: segments.GetSegment(segment).GetName() for segment in segments.GetSegmentIDs()}
    found = [wanted] if wanted in names else [segment for segment, name in names.items() if wanted in ("", name)]
    if len(found) != 1:
        raise InputError(
            f"Name one segment of '{node.GetName()}', as (node, name). It has: {', '.join(names.values())}."
        )
    # On a copy, because converting contours to voxels would change the user's node.
    copy = slicer.vtkMRMLSegmentationNode()
    copy.GetSegmentation().SetSourceRepresentationName(segments.GetSourceRepresentationName())
    copy.GetSegmentation().CopyConversionParameters(segments)
    copy.GetSegmentation().CopySegmentFromSegmentation(segments, found[0])
    image = slicer.vtkOrientedImageData()
    if (
        not (copy.CreateBinaryLabelmapRepresentation() and copy.GetBinaryLabelmapRepresentation(found[0], image))
        or image.IsEmpty()
        or image.GetScalarRange()[1] == 0
    ):
        raise InputError(f"The segment '{names[found[0]]}' is empty.")
    return image
