"""Regions that are fitted by themselves, since one robust fit over a bent neck would lock onto either end."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..geometry import Rigid
from . import regions
from .overlap import Overlap, Region
from .rigid_network import SkullBase
from .rigid_refinement import fit_rigid

_HEAD_SHARE = 0.85
_MOST_HEAD_GIVEN_UP_MM = 1.5
_LEAST_PART_ML = 100.0
_MOST_STEPS, _MOST_POINTS = 60, 40_000


@dataclass(frozen=True, eq=False)
class Part:
    name: str
    region: Region | None  # None is everywhere
    tissue_mm: np.ndarray
    fixed_to_moving: Rigid
    core: Region | None = None  # of a head: what lies well clear of the neck

    @classmethod
    def of(cls, name: str, region: Region | None, overlap: Overlap) -> "Part":
        return cls(name, region, overlap.tissue_mm(region), overlap.start)

    @property
    def some_mm(self) -> np.ndarray:
        """Enough of its points to find its box, or a mean over it."""
        return self.tissue_mm[:: 1 + len(self.tissue_mm) // 2000]

    def within(self, narrowed: Callable[[Region | None], Region]) -> "Part":
        return replace(self, region=narrowed(self.region), core=self.core and narrowed(self.core))

    def refined(self, overlap: Overlap) -> "Part":
        fit = fit_rigid(overlap, self.region, self.fixed_to_moving, _MOST_STEPS, _MOST_POINTS)
        return replace(self, fixed_to_moving=fit.fixed_to_moving)


def head_and_neck(overlap: Overlap, base: SkullBase | None, focus: str) -> list[Part]:
    """The parts to fit, the head first; none if the overlap holds no head."""
    if base is None:
        return []
    names = {"head": ["head"], "head-first": ["head", "neck"], "whole": list(regions.SLABS_MM)}[focus]
    like = overlap.density.values
    parts = [Part.of(name, regions.slab(base, regions.SLABS_MM[name], like), overlap) for name in names]
    parts = [part for part in parts if len(part.tissue_mm) * overlap.grid.voxel_mm3 / 1000 >= _LEAST_PART_ML]
    if not parts or parts[0].name != "head":
        return []
    return [replace(parts[0], core=regions.clear_of_neck(base, parts[0].some_mm, like)), *parts[1:]]


def weighted_points(parts: list[Part], focus: str) -> tuple[np.ndarray, np.ndarray]:
    """All the parts' points, and how much each counts."""
    points_mm, counts = np.vstack([part.tissue_mm for part in parts]), [len(part.tissue_mm) for part in parts]
    if focus == "head-first" and len(parts) > 1:
        return points_mm, np.repeat(np.divide([_HEAD_SHARE, 1 - _HEAD_SHARE], counts), counts)
    return points_mm, np.ones(len(points_mm))


def blended(parts: list[Part], focus: str) -> Rigid:
    """The one rigid transform nearest to each part's own."""
    main = parts[0]
    if len(parts) == 1:
        return main.fixed_to_moving
    sources, weights = weighted_points(parts, focus)
    nearest = Rigid.fitted(sources, np.vstack([part.fixed_to_moving(part.tissue_mm) for part in parts]), weights)
    ideal, actual = main.fixed_to_moving(main.tissue_mm), nearest(main.tissue_mm)
    given_up_mm = np.linalg.norm(actual - ideal, axis=1).mean()
    if focus == "whole" or given_up_mm <= _MOST_HEAD_GIVEN_UP_MM:
        return nearest
    # However far the neck has bent, the head comes first.
    targets = ideal + (actual - ideal) * _MOST_HEAD_GIVEN_UP_MM / given_up_mm
    return Rigid.fitted(main.tissue_mm, targets, np.ones(len(targets)))
