"""How structures move through a breath, and the space that they sweep."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..geometry import Field, Grid, Rigid, Structure, Volume
from ..words import Plot, Table
from .carrying import depth_on

_DIRECTIONS = "Left", "Posterior", "Superior"
_SAMPLES = 4000


@dataclass(frozen=True, eq=False)
class Trajectory:
    name: str
    labels: list[str]
    centres_mm: np.ndarray  # (phases, 3); NaN where a phase failed
    volumes_ml: list[float | None]
    flags: list[str]  # for each phase, what to know about it

    @property
    def range_mm(self) -> np.ndarray:
        """Peak to peak along L, P and S."""
        return np.asarray(np.nanmax(self.centres_mm, 0) - np.nanmin(self.centres_mm, 0))

    @property
    def range_3d_mm(self) -> float:
        return float(np.nanmax(np.linalg.norm(self.centres_mm[:, None] - self.centres_mm, axis=2)))


def moved_centre_mm(structure: Structure, transform: Rigid | Field) -> np.ndarray:
    """The centre of where it goes. From its points, since slices would round the answer."""
    points_mm = structure.samples_mm(_SAMPLES)
    moved_mm = transform(points_mm)
    swelling = np.linalg.det(np.stack([transform(points_mm + step) - moved_mm for step in np.eye(3)], -1)).clip(1e-3)
    return np.asarray(structure.centre_mm + np.average(moved_mm, 0, swelling) - points_mm.mean(0))


def trajectories_table(trajectories: Sequence[Trajectory], reference: int) -> Table:
    rows = [(one, n) for one in trajectories for n in range(len(one.labels))]
    moves_mm = [one.centres_mm[n] - one.centres_mm[reference] for one, n in rows]
    return {
        "Structure": [one.name for one, _ in rows],
        "Phase": [one.labels[n] for one, n in rows],
        **{
            f"{word}, mm": [None if np.isnan(m[a]) else float(m[a]) for m in moves_mm]
            for a, word in enumerate(_DIRECTIONS)
        },
        "Volume, ml": [one.volumes_ml[n] for one, n in rows],
        "Note": [one.flags[n] for one, n in rows],
    }


def ranges_table(trajectories: Sequence[Trajectory]) -> Table:
    axes = "Left-right", "Front-back", "Head-foot"
    return {
        "Structure": [one.name for one in trajectories],
        **{f"{word}, mm": [float(one.range_mm[a]) for one in trajectories] for a, word in enumerate(axes)},
        "3D, mm": [one.range_3d_mm for one in trajectories],
        "Notes": [
            "; ".join(f"{label}: {flag}" for label, flag in zip(t.labels, t.flags, strict=True) if flag)
            for t in trajectories
        ],
    }


def trajectory_plot(one: Trajectory, reference: int) -> Plot:
    (known,) = np.nonzero(np.isfinite(one.centres_mm[:, 0]))
    moves_mm = one.centres_mm[known] - one.centres_mm[reference]
    curves = {word: ((known + 1).tolist(), moves_mm[:, axis].tolist()) for axis, word in enumerate(_DIRECTIONS)}
    return Plot(f"Motion of {one.name}", "Phase", f"mm from {one.labels[reference]}", curves, {}, one.labels)


def union_name(structure: Structure) -> str:
    """A GTV over all its motion is an internal GTV. Only a CTV's is an ITV."""
    for drawn, swept in (("GTV", "IGTV"), ("CTV", "ITV")):
        if drawn in structure.name.upper():
            return re.sub(drawn, swept, structure.name, count=1, flags=re.IGNORECASE)
        if structure.kind == drawn:
            return f"{swept} of {structure.name}"
    return f"{structure.name}, all phases"


def union(named: Structure, structures: Sequence[Structure], scan: Grid) -> Structure:
    """On a scan's slices."""
    depths = [one.depth for one in structures if one.depth]
    if not depths:
        return replace(named, depth=None)
    box = scan.box(*scan.span_of(np.vstack([depth.grid.corners_mm() for depth in depths])))
    pixel_mm = depths[0].grid.spacing_mm[:2].mean()
    box = box.with_spacing([pixel_mm, pixel_mm, box.spacing_mm[2]])
    deepest = np.maximum.reduce([depth_on(depth, box).voxels for depth in depths])
    return replace(named, depth=Volume(deepest, box) if (deepest > 0).any() else None)


def amplitude(fields: Mapping[str, Field], is_tissue: np.ndarray) -> Volume:
    """For each knot in tissue, the longest distance between its places in any two phases, in mm."""
    grid = next(iter(fields.values())).grid
    vectors = [np.zeros(3, np.float32), *(field.vectors_mm[is_tissue] for field in fields.values())]
    squares, voxels = np.zeros(int(is_tissue.sum()), np.float32), np.zeros(grid.shape, np.float32)
    for a, b in itertools.combinations(vectors, 2):
        np.maximum(squares, np.einsum("ni,ni->n", a - b, a - b), out=squares)
    voxels[is_tissue] = np.sqrt(squares)
    return Volume(voxels, grid)
