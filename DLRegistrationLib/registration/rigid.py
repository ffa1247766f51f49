"""Rigid registration of a CBCT to its planning CT."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ..compute.lanes import each, lanes, together
from ..couch.local_match import LocalMatch, six_points_like
from ..geometry import Rigid, Volume
from ..networks.loading import RigidNetwork, device_of
from ..options import FOCUSES, Progress, no_progress
from . import regions
from .field_of_view import field_of_view
from .local_refinement import local_field
from .overlap import Overlap, Region, Sight
from .preprocessing import Scan, prepare, shrink
from .rigid_network import NetworkViews, SkullBase
from .rigid_refinement import fit_rigid
from .search import SEARCH_MM, best_start, correlation_starts
from .verdict import (
    LEAST_PART_AGREEMENT,
    NO_HEAD,
    Outcome,
    RigidEvidence,
    lost_part_doubts,
    rigid_doubts,
    unlike_ct_doubts,
)

_HEAD_SHARE = 0.85
_MOST_HEAD_GIVEN_UP_MM = 1.5
_LEAST_PART_ML = 100.0
_MIDDLE_MM = 4.0
_CBCT_RIM_MM = 10.0  # a body cut by the field leaves a bright rim
_MOST_STEPS, _MOST_POINTS = 60, 40_000
_STEPS_BACK = 12
_POINTS_TO_JUDGE, _POINTS_TO_SHOW = 20_000, 300


@dataclass(eq=False)
class _Part:
    """A region that is fitted by itself: one robust fit over a bent neck would lock onto either end."""

    name: str
    region: Region | None  # None is everywhere
    tissue_mm: np.ndarray
    fixed_to_moving: Rigid
    core: Region | None = None  # of a head: what lies well clear of the neck


@dataclass(frozen=True)
class _Levels:
    """A scan at the three resolutions that it is matched at."""

    scan: Scan
    fine: Sight
    middle: Sight
    coarse: Sight

    @classmethod
    def of_ct(cls, volume: Volume, device: torch.device) -> "_Levels":
        """It sees the whole cross-section, so its outline is skin, and is kept with a margin that need not be exact."""
        scan = prepare(volume, device)
        density = shrink(scan.base, _MIDDLE_MM)
        middle = Sight(density, field_of_view(density, -_CBCT_RIM_MM))
        return cls(scan, Sight(scan.base, middle.seen), middle, middle.at(SEARCH_MM))

    @classmethod
    def of_cbct(cls, volume: Volume, device: torch.device) -> "_Levels":
        scan = prepare(volume, device)
        fine = Sight(scan.base, field_of_view(scan.base, _CBCT_RIM_MM, at_grid_sides=True))
        middle = fine.at(_MIDDLE_MM)
        return cls(scan, fine, middle, middle.at(SEARCH_MM))


@lanes()
def register(
    fixed_volume: Volume,
    moving_volume: Volume,
    network: RigidNetwork | None,
    focus: str = FOCUSES[0],
    roi: Volume | None = None,
    bone_only: bool = False,
    refine: bool = True,
    progress: Progress = no_progress,
    start: Rigid | None = None,
) -> Outcome:
    """Without a network it is the refinement alone, on the CPU. If the `start` leads nowhere, it searches."""
    progress(0.05, "Preparing the scans")
    device = device_of(network)
    fixed, moving = together(
        lambda: _Levels.of_ct(fixed_volume, device), lambda: _Levels.of_cbct(moving_volume, device)
    )
    fine, middle, coarse = (fixed.fine, moving.fine), (fixed.middle, moving.middle), (fixed.coarse, moving.coarse)

    progress(0.3, "Running the network")
    starts, views = together(
        lambda: [start] if start else correlation_starts(*coarse),
        lambda: NetworkViews(network, fixed.scan, moving.scan),
    )
    roi_region, roi_centre_mm = regions.masked(roi, fixed.scan.base.values) if roi else (None, None)
    estimate = partial(views.first_estimate, starts[0])
    start, rival = (
        best_start((fixed.middle, moving.fine), coarse, [estimate, *starts[1:]]) if refine else (estimate(), 0.0)
    )
    (view, base), overlap = together(lambda: views.survey(start, roi_centre_mm), lambda: Overlap(*middle, start))
    if roi_region:
        parts = [_Part("region of interest", roi_region, overlap.tissue_mm(roi_region), start)]
    else:
        parts = _head_and_neck(overlap, base, focus) or [_Part("overlap", None, overlap.tissue_mm(None), start)]
    main = parts[0]
    doubts = [NO_HEAD] if main.region is None and focus != "whole" else []
    if bone_only:
        for part in parts:
            part.region = regions.near_bone(part.region, fixed.scan.base)

    def place(part: _Part) -> None:
        # The network knows heads and necks. Elsewhere it would spoil a start that has already been fitted.
        if not refine or main.name == "head":
            part.fixed_to_moving = views.improve(view, part.region, start, passes=1 if refine else 4)
        if refine:
            _refine(part, overlap)

    progress(0.6, "Refining" if refine else "Running the network")
    each(place, parts)

    def refine_finely() -> None:
        if refine:
            finer = Overlap(*fine, placed)
            each(lambda part: _refine(part, finer, precisely=True), parts)

    placed = main.fixed_to_moving
    overlap = together(refine_finely, lambda: Overlap(*middle, placed))[1]

    progress(0.9, "Checking the match")
    for part in parts[1:]:
        if lost := lost_part_doubts(part.name, _best_agreement(overlap, part)):
            parts.remove(part)
            doubts += lost
    evidence, local = together(
        lambda: _evidence(main, overlap, middle, rival), lambda: _local_match(parts, focus, overlap, base)
    )
    doubts += rigid_doubts(main.name, evidence, bone_only)
    if any(doubt is not NO_HEAD for doubt in doubts):
        doubts += unlike_ct_doubts((fixed.scan, moving.scan))
    return Outcome(_blend(parts, focus), doubts, vars(evidence), view.centre_mm, local)


def _local_match(parts: list[_Part], focus: str, overlap: Overlap, base: SkullBase | None) -> LocalMatch | None:
    """Of the head and the neck too, whatever was matched."""
    if len(parts[0].tissue_mm) < 4:
        return None
    missing = {"head", "neck"} - {part.name for part in parts}
    others = [part for part in (_head_and_neck(overlap, base, FOCUSES[0]) if missing else ()) if part.name in missing]
    each(lambda part: _refine(part, overlap), others)
    lost = [part for part in others if _best_agreement(overlap, part) < LEAST_PART_AGREEMENT]
    fits = [(part.tissue_mm, None if part in lost else part.fixed_to_moving) for part in parts + others]
    field, seen = local_field(overlap, fits)
    rng = np.random.default_rng(0)
    regions_mm = {part.name: rng.choice(part.tissue_mm, _POINTS_TO_SHOW).round(1) for part in parts + others}
    matched_mm = six_points_like(np.vstack([part.tissue_mm for part in parts]), _weights(parts, focus))
    return LocalMatch(field, seen, regions_mm, matched_mm)


def _weights(parts: list[_Part], focus: str) -> np.ndarray:
    """Of all the parts' points."""
    counts = [len(part.tissue_mm) for part in parts]
    if focus == "head-first" and len(parts) > 1:
        return np.repeat(np.divide([_HEAD_SHARE, 1 - _HEAD_SHARE], counts), counts)
    return np.ones(sum(counts))


def _head_and_neck(overlap: Overlap, base: SkullBase | None, focus: str) -> list[_Part]:
    """The parts to fit, the head first; none if the overlap holds no head."""
    if base is None:
        return []
    parts = []
    for name in {"head": ["head"], "head-first": ["head", "neck"], "whole": list(regions.SLABS_MM)}[focus]:
        region = regions.slab(base, regions.SLABS_MM[name], overlap.density.values)
        tissue_mm = overlap.tissue_mm(region)
        if len(tissue_mm) * overlap.grid.voxel_mm3 / 1000 >= _LEAST_PART_ML:
            parts.append(_Part(name, region, tissue_mm, overlap.start))
        elif name == "head":
            return []
    parts[0].core = regions.clear_of_neck(base, parts[0].tissue_mm, overlap.density.values)
    return parts


def _refine(part: _Part, overlap: Overlap, precisely: bool = False) -> None:
    region = regions.near_bone(part.core, overlap.density) if precisely and part.core else part.region
    part.fixed_to_moving = fit_rigid(
        overlap, region, part.fixed_to_moving, _MOST_STEPS, _MOST_POINTS, precisely
    ).fixed_to_moving


def _agreement(overlap: Overlap, region: Region | None, part: _Part) -> float:
    return fit_rigid(overlap, region, part.fixed_to_moving, 0, _POINTS_TO_JUDGE).agreement


def _best_agreement(overlap: Overlap, part: _Part) -> float:
    """Where the soft tissue has changed, the bones can still vouch for a part."""
    tissue = _agreement(overlap, part.region, part)
    if tissue >= LEAST_PART_AGREEMENT:
        return tissue
    return _agreement(overlap, regions.near_bone(part.region, overlap.density), part)


def _evidence(part: _Part, overlap: Overlap, sights: tuple[Sight, Sight], rival: float) -> RigidEvidence:
    tissue, bone = (
        _agreement(overlap, r, part) for r in (part.region, regions.near_bone(part.region, overlap.density))
    )
    shared_ml = len(overlap.tissue_mm(part.region)) * overlap.grid.voxel_mm3 / 1000
    return RigidEvidence(tissue, bone, shared_ml, rival, _round_trip_mm(part, *sights))


def _round_trip_mm(part: _Part, fixed: Sight, moving: Sight) -> float:
    """How far the fit moves when it is made again on the other scan's edges."""
    back, region = part.fixed_to_moving.inverse(), part.region
    theirs = (lambda grid: region(back.carry(grid))) if region else None
    back = fit_rigid(Overlap(moving, fixed, back), theirs, back, _STEPS_BACK, _POINTS_TO_JUDGE // 2).fixed_to_moving
    points_mm = part.tissue_mm[::20]
    return (
        float(np.linalg.norm(back(part.fixed_to_moving(points_mm)) - points_mm, axis=1).mean())
        if len(points_mm)
        else 0.0
    )


def _blend(parts: list[_Part], focus: str) -> Rigid:
    """The one rigid transform nearest to each part's own."""
    main = parts[0]
    if len(parts) == 1:
        return main.fixed_to_moving
    sources = np.vstack([part.tissue_mm for part in parts])
    targets = np.vstack([part.fixed_to_moving(part.tissue_mm) for part in parts])
    blended = Rigid.fitted(sources, targets, _weights(parts, focus))
    ideal, actual = main.fixed_to_moving(main.tissue_mm), blended(main.tissue_mm)
    given_up_mm = np.linalg.norm(actual - ideal, axis=1).mean()
    if focus == "whole" or given_up_mm <= _MOST_HEAD_GIVEN_UP_MM:
        return blended
    # However far the neck has bent, the head comes first.
    targets = ideal + (actual - ideal) * _MOST_HEAD_GIVEN_UP_MM / given_up_mm
    return Rigid.fitted(main.tissue_mm, targets, np.ones(len(targets)))
