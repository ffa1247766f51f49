"""Checks that the user draws: a profile along a line, and the error at landmarks."""

import numpy as np
import slicer

from ..errors import InputError
from ..geometry import Volume
from .charts import fill_chart, put_series, put_table
from .nodes import Node, fill_table
from .results import Pair
from .space import between_nodes, flipped, through

_PROFILE_POINTS = 300
_CURVES = {"Fixed": (204, 0, 204), "Moving, before": (153, 153, 153), "Moving, after": (0, 153, 0)}


def profile(pair: Pair, line: Node) -> Node:
    """A chart of both scans' stored values along a line in the fixed scan. It replaces the result's last one."""
    ends_mm = _points_mm(line, pair)
    if len(ends_mm) != 2 or np.array_equal(*ends_mm):
        raise InputError(f"'{line.GetName()}' needs two different end points.")
    points_mm = np.linspace(ends_mm[0], ends_mm[1], _PROFILE_POINTS)
    moved_mm = through(pair.transform.GetTransformFromParent(), points_mm)
    result, moving = pair.result, pair.moving()
    curves = _values(result.fixed(), points_mm), _values(moving, points_mm), _values(moving, moved_mm)
    distances_mm, x = np.linalg.norm(points_mm - ends_mm[0], axis=1).tolist(), "Distance, mm"
    table = put_table(result, "Profile", {x: distances_mm, **dict(zip(_CURVES, curves, strict=True))})
    series = [
        put_series(result, f"curve{number}", name, table, (x, name), colour)
        for number, (name, colour) in enumerate(_CURVES.items())
    ]
    titles = f"{pair.name} and {result.record['fixed']['name']}", "Distance along the line, mm", "HU, as stored"
    return fill_chart(result.add("chart", "vtkMRMLPlotChartNode", "Profile chart"), titles, series)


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
