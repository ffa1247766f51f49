"""Checks that the user draws: a profile along a line, and the error at landmarks."""

from pathlib import Path

import numpy as np
import slicer

from ..errors import InputError
from ..geometry import Grid, Volume
from ..io.landmarks import read_points
from ..options import BOX_MARGIN_MM
from ..steps import finish
from .nodes import Node, add_node, fill_table, nodes_of
from .results import Pair
from .segments import segmentations_on, segments_of
from .space import between_nodes, flipped, through

_PROFILE_POINTS = 300
_CURVES = {"Fixed": (0.8, 0.0, 0.8), "Moving, before": (0.6, 0.6, 0.6), "Moving, after": (0.0, 0.6, 0.0)}


def profile(pair: Pair, line: Node) -> Node:
    """A chart of both scans' stored values along a line in the fixed scan. It replaces the result's last one."""
    ends_mm = _points_mm(line, pair)
    if len(ends_mm) != 2 or np.array_equal(*ends_mm):
        raise InputError(f"'{line.GetName()}' needs two different end points.")
    points_mm = np.linspace(ends_mm[0], ends_mm[1], _PROFILE_POINTS)
    moved_mm = through(pair.transform.GetTransformFromParent(), points_mm)
    result, moving = pair.result, pair.moving()
    curves = _values(result.fixed(), points_mm), _values(moving, points_mm), _values(moving, moved_mm)
    table = result.add("profile", "vtkMRMLTableNode", "Profile")
    distances_mm = np.linalg.norm(points_mm - ends_mm[0], axis=1).tolist()
    fill_table(table, {"Distance, mm": distances_mm, **dict(zip(_CURVES, curves, strict=True))})
    chart = result.add("chart", "vtkMRMLPlotChartNode", "Profile chart")
    with slicer.util.NodeModify(chart):
        chart.SetTitle(f"{pair.name} and {result.record['fixed']['name']}")
        chart.SetXAxisTitle("Distance along the line, mm")
        chart.SetYAxisTitle("HU, as stored")
        chart.RemoveAllPlotSeriesNodeIDs()
        for number, (name, colour) in enumerate(_CURVES.items()):
            series = result.add(f"curve{number}", "vtkMRMLPlotSeriesNode", name)
            series.SetAndObserveTableNodeID(table.GetID())
            series.SetXColumnName("Distance, mm")
            series.SetYColumnName(name)
            series.SetPlotType(series.PlotTypeScatter)
            series.SetMarkerStyle(series.MarkerStyleNone)
            series.SetColor(*colour)
            chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart


def landmark_errors(pair: Pair, fixed_points: Node, moving_points: Node) -> Node:
    """A table of each landmark's distance from its partner, before and after. The lists are paired by order."""
    if fixed_points is moving_points:
        raise InputError("Choose two point lists: one placed on the fixed scan, and one on the moving scan.")
    fixed_mm, moving_mm = _points_mm(fixed_points, pair), _points_mm(moving_points, pair)
    if len(fixed_mm) != len(moving_mm) or not len(fixed_mm):
        raise InputError(
            f"'{fixed_points.GetName()}' has {len(fixed_mm)} points and '{moving_points.GetName()}' has "
            f"{len(moving_mm)}. They need the same landmarks, in the same order."
        )
    found_mm = through(pair.transform.GetTransformFromParent(), fixed_mm)
    columns = {
        f"On the {scan} scan": [points.GetNthControlPointLabel(n) for n in range(len(fixed_mm))]
        for scan, points in {"fixed": fixed_points, "moving": moving_points}.items()
    }
    for when, points_mm in {"Before": fixed_mm, "After": found_mm}.items():
        columns[f"{when}, mm"] = np.linalg.norm(points_mm - moving_mm, axis=1).round(3).tolist()
    table = pair.result.add(
        f"landmarks{pair.number}", "vtkMRMLTableNode", f"Landmark error of {pair.transform.GetName()}"
    )
    fill_table(table, columns)
    for scan, points in {"fixed": fixed_points, "moving": moving_points}.items():
        pair.result.node.SetNodeReferenceID(points_role(pair, scan), points.GetID())
    return table


def points_role(pair: Pair, scan: str) -> str:
    """A list is kept with its own scan, so that it is never measured against another fraction or phase."""
    return "fixedPoints" if scan == "fixed" else f"movingPoints{pair.number}"


def landmarks_of(pair: Pair) -> tuple[np.ndarray, np.ndarray] | None:
    """The two lists that were last measured, if they still pair up."""
    lists = [pair.result.node.GetNodeReference(points_role(pair, scan)) for scan in ("fixed", "moving")]
    if not all(lists) or lists[0] is lists[1]:
        return None
    fixed_mm, moving_mm = (_points_mm(node, pair) for node in lists)
    return (fixed_mm, moving_mm) if len(fixed_mm) == len(moving_mm) > 0 else None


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
    if outside := np.flatnonzero(~scan.widened(2).holds(points_mm)).tolist():
        raise InputError(
            f"Landmark {outside[0] + 1} of {path} lies outside its scan. Is the file in RAS, or in voxels?"
        )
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


def _points_mm(markups: Node, pair: Pair) -> np.ndarray:
    """Where they are displayed, but for the result's own transform, under which users like to put them."""
    if not (hasattr(markups, "IsA") and markups.IsA("vtkMRMLMarkupsNode")):
        raise InputError(f"A line or a point list is needed, not {type(markups).__name__}.")
    if markups.GetNumberOfDefinedControlPoints() != markups.GetNumberOfControlPoints():
        raise InputError(f"'{markups.GetName()}' has points that have not been placed.")
    ancestor = parent = markups.GetParentTransformNode()
    while ancestor and ancestor is not pair.transform:
        ancestor = ancestor.GetParentTransformNode()
    return through(between_nodes(parent, ancestor), flipped(slicer.util.arrayFromMarkupsControlPoints(markups)))


def _values(volume: Volume, points_mm: np.ndarray) -> list[float]:
    found = volume.grid.interpolate(volume.voxels[..., None], points_mm)[:, 0]
    return list(np.where(volume.grid.holds(points_mm), found, np.nan).tolist())
