"""New boxes, lines and point lists, for the user to drag."""

from pathlib import Path

import numpy as np
import slicer

from ..errors import InputError
from ..geometry import Grid
from ..io.landmarks import check_inside, read_points
from ..options import BOX_MARGIN_MM
from ..steps import finish
from .nodes import Node, add_node, nodes_of
from .segments import segmentations_on, segments_of
from .space import flipped


def add_box_at_target(scan_node: Node) -> Node:
    """Around all the targets that are drawn on a scan."""
    points_mm = [
        segment.mask.grid.corners_mm()
        for node in segmentations_on(scan_node)
        for segment in finish(segments_of(node, only=lambda structure: structure.is_target))
        if segment.mask
    ]
    if not points_mm:
        raise InputError("No target is drawn on the CT. Name a segment as a GTV, CTV or PTV.")
    low, high = np.min(flipped(points_mm), (0, 1)), np.max(flipped(points_mm), (0, 1))
    box = add_box()
    box.SetCenterWorld(((low + high) / 2).tolist())
    box.SetSize(*(high - low + 2 * BOX_MARGIN_MM))
    return box


def load_points(path: Path, role: str, scan: Grid) -> Node:
    points_mm = read_points(path, role, scan)[0]
    check_inside(points_mm, scan, role)
    node = add_node("vtkMRMLMarkupsFiducialNode", path.name.split(".")[0])
    node.CreateDefaultDisplayNodes()
    with slicer.util.NodeModify(node):
        for number, point in enumerate(flipped(points_mm).tolist(), 1):
            node.AddControlPoint(point, str(number))
    return node


def add_line() -> Node:
    """Across the first slice view, for the user to drag."""
    line = add_node("vtkMRMLMarkupsLineNode", "Profile line")
    line.CreateDefaultDisplayNodes()
    centre, across = _crossing_ras()
    for side in (-60, 60):
        line.AddControlPointWorld((centre + side * across).tolist())
    return line


def add_box() -> Node:
    """Where the slice views cross, for the user to drag."""
    box = add_node("vtkMRMLMarkupsROINode", "Match box")
    box.CreateDefaultDisplayNodes()
    box.GetDisplayNode().SetFillOpacity(0)
    box.SetCenterWorld(_crossing_ras()[0].tolist())
    box.SetSize(100, 100, 100)
    return box


def _crossing_ras() -> tuple[np.ndarray, np.ndarray]:
    """The point that all slice views share, and the first one's horizontal."""
    frames = [slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3] for view in nodes_of("vtkMRMLSliceNode")]
    frames = frames or [np.eye(3, 4)]
    middle = frames[0][:, 3]
    offsets = [frame[:, 2] @ (frame[:, 3] - middle) for frame in frames]
    return middle + np.linalg.lstsq([frame[:, 2] for frame in frames], offsets, rcond=None)[0], frames[0][:, 0]
