"""Rigid registration of a CBCT to its planning CT."""

from dataclasses import dataclass, replace
from functools import partial

from ..compute.filters import regrid
from ..compute.lanes import each, lanes, together
from ..couch.local_match import LocalMatch
from ..geometry import Rigid, Volume
from ..networks.loading import RigidNetwork, device_of
from ..networks.voting import VotingSwinNet
from ..options import FOCUSES, Progress, no_progress
from . import regions
from .field_of_view import field_of_view
from .local_refinement import local_match
from .overlap import SURROUNDINGS_MM, Overlap, Sight
from .parts import Part, blended, head_and_neck
from .preprocessing import Scan, prepare
from .rigid_evidence import best_agreement, evidence_of
from .rigid_network import NetworkViews, SkullBase
from .rigid_refinement import fit_rigid
from .search import SEARCH_MM, best_start, correlation_starts
from .verdict import NO_HEAD, Doubt, Outcome, lost_part_doubts, rigid_doubts, unlike_ct_doubts

_MIDDLE_MM = 4.0
_CBCT_RIM_MM = 10.0  # a body cut by the field leaves a bright rim
_LAST_STEPS, _LAST_POINTS, _LAST_WINDOW_VOXELS = 60, 120_000, 3.0


@dataclass(frozen=True)
class _Levels:
    """A scan at the resolutions that the whole of it is matched at."""

    scan: Scan
    base: Sight
    middle: Sight
    coarse: Sight

    @classmethod
    def of(cls, scan: Scan, rim_mm: float) -> "_Levels":
        base = Sight(scan.base, field_of_view(scan.base, rim_mm, at_grid_sides=rim_mm > 0))
        middle = base.at(_MIDDLE_MM)
        return cls(scan, base, middle, middle.at(SEARCH_MM))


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
    # A planning CT sees the whole cross-section, so its outline is skin and is kept.
    fixed, moving = together(
        lambda: _Levels.of(prepare(fixed_volume, device, _MIDDLE_MM), -_CBCT_RIM_MM),
        lambda: _Levels.of(prepare(moving_volume, device), _CBCT_RIM_MM),
    )

    progress(0.3, "Running the network")
    views, start, rival = _first_match(fixed, moving, network, start, refine)
    roi_region, roi_centre_mm = regions.masked(roi, fixed.scan.base.values) if roi else (None, None)
    survey, overlap = together(
        partial(views.survey, start, roi_centre_mm), partial(Overlap, fixed.middle, moving.middle, start)
    )
    view, base = survey
    parts = [Part.of("region of interest", roi_region, overlap)] if roi_region else head_and_neck(overlap, base, focus)
    parts = parts or [Part.of("overlap", None, overlap)]
    doubts = [NO_HEAD] if parts[0].region is None and focus != "whole" else []
    if bone_only:
        density = fixed.scan.around(overlap.grid.corners_mm(), 0)
        parts = [part.within(partial(regions.near_bone, density=density)) for part in parts]

    def placed(part: Part) -> Part:
        # The network knows heads and necks. Elsewhere it would spoil a start that has already been fitted.
        if not refine or part.name in regions.SLABS_MM:
            part = replace(part, fixed_to_moving=views.improve(view, part.region, start, passes=1 if refine else 4))
        return part.refined(overlap) if refine else part

    progress(0.6, "Refining" if refine else "Running the network")
    parts = each(placed, parts)
    main, rest = together(
        lambda: _refined_finely(parts[0], fixed, moving) if refine else parts[0],
        lambda: _Rest.of(parts, fixed, moving, base, focus),
    )

    progress(0.9, "Checking the match")
    evidence = evidence_of(main, rest.overlap, fixed.middle, moving.middle, rival)
    doubts += rest.doubts + rigid_doubts(main.name, evidence, bone_only)
    if any(doubt is not NO_HEAD for doubt in doubts):
        doubts += unlike_ct_doubts((fixed.scan, moving.scan))
    return Outcome(blended([main, *rest.parts], focus), doubts, vars(evidence), view.centre_mm, rest.local_match)


def _first_match(
    fixed: _Levels, moving: _Levels, network: RigidNetwork | None, given: Rigid | None, refine: bool
) -> tuple[NetworkViews, Rigid, float]:
    """The network's views, a transform for the whole overlap, and how well the best match elsewhere does."""
    bases, coarse = (fixed.base, moving.base), (fixed.coarse, moving.coarse)
    starts, views = together(
        lambda: [given] if given else correlation_starts(*coarse),
        lambda: NetworkViews(network, fixed.scan, moving.scan),
    )
    estimate = partial(views.first_estimate, starts[0])
    if not refine:
        return views, estimate(), 0.0
    # The shipped network votes on each part once it is near, and on the whole overlap only if no start convinces.
    if isinstance(network, VotingSwinNet):
        return views, *best_start(bases, coarse, starts, [estimate])
    return views, *best_start(bases, coarse, [estimate, *starts[1:]])


def _refined_finely(part: Part, fixed: _Levels, moving: _Levels) -> Part:
    """Only the main part needs this. No rigid transform fits a neck so well that it would show."""
    if not len(part.tissue_mm):
        return part
    density, start = fixed.scan.around(part.some_mm, SURROUNDINGS_MM), part.fixed_to_moving
    fine = Sight(density, regrid(fixed.base.seen, density.grid))
    overlap = Overlap(fine, moving.base, start, window_voxels=_LAST_WINDOW_VOXELS)
    fit = fit_rigid(overlap, part.core or part.region, start, _LAST_STEPS, _LAST_POINTS, precisely=True)
    return replace(part, fixed_to_moving=fit.fixed_to_moving)


@dataclass(frozen=True)
class _Rest:
    """All that need not wait for the main part's last fit."""

    overlap: Overlap  # as the main part places it
    parts: list[Part]  # the others that found a match
    doubts: list[Doubt]  # about those that did not
    local_match: LocalMatch | None

    @classmethod
    def of(cls, parts: list[Part], fixed: _Levels, moving: _Levels, base: SkullBase | None, focus: str) -> "_Rest":
        main, *others = parts
        overlap = Overlap(fixed.middle, moving.middle, main.fixed_to_moving)
        lost = [lost_part_doubts(part.name, best_agreement(overlap, part)) for part in others]
        others = [part for part, doubts in zip(others, lost, strict=True) if not doubts]
        doubts = [doubt for own in lost for doubt in own]
        return cls(overlap, others, doubts, local_match([main, *others], focus, overlap, base))
