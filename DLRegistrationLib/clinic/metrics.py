"""The measures of AAPM TG-132, each against its tolerance. Without independent evidence, one is not assessed."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..geometry import Field, Rigid, Structure
from ..words import Table
from .carrying import depth_on

_LEAST_DICE = 0.8


class Metric(NamedTuple):
    name: str
    value: str
    tolerance: str
    outcome: str  # "pass", "FAIL" or "not assessed"


def metrics_table(metrics: list[Metric]) -> Table:
    return {title.capitalize(): [one[n] for one in metrics] for n, title in enumerate(Metric._fields)}


def not_assessed(name: str, why: str, tolerance: str) -> Metric:
    return Metric(name, why, tolerance, "not assessed")


def distance_metric(name: str, distances_mm: np.ndarray, voxel_mm: float, needs: str = "") -> Metric:
    tolerance = f"Mean within {voxel_mm:.1f} mm"
    if not len(distances_mm):
        return not_assessed(name, needs, tolerance)
    mean, high = distances_mm.mean(), np.quantile(distances_mm, 0.95)
    value = f"Mean {mean:.2f}, 95th percentile {high:.2f}, largest {distances_mm.max():.2f} mm"
    return Metric(name, value, tolerance, "pass" if mean <= voxel_mm else "FAIL")


def contour_metrics(pairs: list[tuple[Structure, Structure]], voxel_mm: float) -> list[Metric]:
    """Each pair is a carried structure, and the same one as it was drawn on that scan."""
    dice, apart, tolerance = "Dice", "Mean distance to agreement", f"At least {_LEAST_DICE:.2f}"
    needs, metrics = "Needs a structure drawn under one name on both scans", []
    for carried, drawn in pairs:
        if not (carried.depth and drawn.depth):
            metrics.append(Metric(f"{dice}, {drawn.name}", "It was carried out of the scan", tolerance, "FAIL"))
            continue
        own = carried.depth.grid
        box = own.spanning(np.vstack([own.corners_mm(), drawn.depth.grid.corners_mm()]))
        a, b = (depth_on(depth, box).voxels > 0 for depth in (carried.depth, drawn.depth))
        overlap = 2 * (a & b).sum() / max(a.sum() + b.sum(), 1)
        metrics.append(
            Metric(f"{dice}, {drawn.name}", f"{overlap:.2f}", tolerance, "pass" if overlap >= _LEAST_DICE else "FAIL")
        )
        ours, theirs = (box.index_to_lps(np.argwhere(mask & ~ndimage.binary_erosion(mask))[:, ::-1]) for mask in (a, b))
        both = [
            KDTree(to).query(one[:: 1 + len(one) // 5000])[0] for one, to in ((ours, theirs), (theirs, ours)) if len(to)
        ]
        metrics.append(distance_metric(f"{apart}, {drawn.name}", np.concatenate(both), voxel_mm))
    return metrics or [not_assessed(dice, needs, tolerance), distance_metric(apart, np.zeros(0), voxel_mm, needs)]


def jacobian_metric(transform: Rigid | Field, tissue_mm: np.ndarray) -> Metric:
    name, tolerance = "Jacobian determinant, in the body", "None at or below 0"
    if isinstance(transform, Rigid):
        return Metric(name, "1, as the transform is rigid", tolerance, "not applicable")
    grid = transform.grid
    start, stop = grid.span_of(tissue_mm)
    part = Field(
        transform.vectors_mm[start[2] : stop[2], start[1] : stop[1], start[0] : stop[0]], grid.box(start, stop)
    )
    ratios = part.jacobian(slice(0, part.grid.shape[0]))
    marked = np.zeros(ratios.shape, bool)
    marked[tuple(part.grid.lps_to_index(tissue_mm).round().astype(int).clip(0, part.grid.size - 1).T[::-1])] = True
    ratios = ratios[ndimage.maximum_filter(marked, 3)]
    value = f"From {ratios.min():.2f} to {ratios.max():.2f}; {100 * (ratios <= 0).mean():.2f} % folded"
    return Metric(name, value, tolerance, "pass" if ratios.min() > 0 else "FAIL")
