"""The measurements that a rigid verdict rests on."""

import numpy as np

from ..compute.lanes import together
from .overlap import Overlap, Region, Sight
from .parts import Part
from .regions import near_bone
from .rigid_refinement import fit_rigid
from .verdict import LEAST_PART_AGREEMENT, RigidEvidence

_POINTS = 20_000
_STEPS_BACK = 12


def evidence_of(part: Part, overlap: Overlap, fixed: Sight, moving: Sight, rival: float) -> RigidEvidence:
    def here() -> tuple[float, float, float]:
        tissue, bone = (
            _agreement(overlap, one, part) for one in (part.region, near_bone(part.region, overlap.density))
        )
        return tissue, bone, len(overlap.tissue_mm(part.region)) * overlap.grid.voxel_mm3 / 1000

    found, round_trip_mm = together(here, lambda: _round_trip_mm(part, fixed, moving))
    return RigidEvidence(*found, rival, round_trip_mm)


def best_agreement(overlap: Overlap, part: Part) -> float:
    """Where the soft tissue has changed, the bones can still vouch for a part."""
    tissue = _agreement(overlap, part.region, part)
    if tissue >= LEAST_PART_AGREEMENT:
        return tissue
    return _agreement(overlap, near_bone(part.region, overlap.density), part)


def _agreement(overlap: Overlap, region: Region | None, part: Part) -> float:
    return fit_rigid(overlap, region, part.fixed_to_moving, 0, _POINTS).agreement()


def _round_trip_mm(part: Part, fixed: Sight, moving: Sight) -> float:
    """How far the fit moves when it is made again on the other scan's edges."""
    if not len(part.tissue_mm):
        return 0.0
    back, region, moved_mm = part.fixed_to_moving.inverse(), part.region, part.fixed_to_moving(part.some_mm)
    theirs = (lambda grid: region(back.carry(grid))) if region else None
    fit = fit_rigid(Overlap(moving, fixed, back, moved_mm), theirs, back, _STEPS_BACK, _POINTS // 2)
    return float(np.linalg.norm(fit.fixed_to_moving(moved_mm) - part.some_mm, axis=1).mean())
