"""A stiff field on top of the rigid fits, to tell how far each part is from any rigid correction."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial import KDTree
from torch.nn import functional

from ..compute.fields import field_value, then_rigid
from ..compute.filters import blur, regrid
from ..compute.image import Image, as_tensor
from ..compute.sampling import warp
from ..couch.local_match import LocalMatch, six_points_like
from ..geometry import Field, Grid, Rigid
from ..options import FOCUSES
from .field_refinement import FieldLevel, FixedSide
from .overlap import Overlap
from .parts import Part, head_and_neck, weighted_points
from .rigid_evidence import best_agreement
from .rigid_network import SkullBase
from .verdict import LEAST_PART_AGREEMENT

_CELL_VOXELS = 4
_POINTS_TO_SHOW = 300
_STEPS, _SMOOTHNESS = 4, 0.6


def local_match(parts: list[Part], focus: str, overlap: Overlap, base: SkullBase | None) -> LocalMatch | None:
    """Of the head and the neck too, whatever parts were matched."""
    if len(parts[0].tissue_mm) < 4:
        return None
    missing = {"head", "neck"} - {part.name for part in parts}
    others = [part for part in (head_and_neck(overlap, base, FOCUSES[0]) if missing else ()) if part.name in missing]
    others = [part.refined(overlap) for part in others]
    lost = [part for part in others if best_agreement(overlap, part) < LEAST_PART_AGREEMENT]
    fits = [(part.tissue_mm, None if part in lost else part.fixed_to_moving) for part in parts + others]
    rng = np.random.default_rng(0)
    regions_mm = {part.name: rng.choice(part.tissue_mm, _POINTS_TO_SHOW).round(1) for part in parts + others}
    return LocalMatch(*_local_field(overlap, fits), regions_mm, six_points_like(*weighted_points(parts, focus)))


def _local_field(overlap: Overlap, parts: Sequence[tuple[np.ndarray, Rigid | None]]) -> tuple[Field, np.ndarray]:
    """The field from fixed to moving, and how much was seen at each knot.

    Each part is some points and their fit. Around one that found no fit, nothing counts as seen.
    """
    grid = overlap.grid.box((0, 0, 0), -(-overlap.grid.size // _CELL_VOXELS) * _CELL_VOXELS)
    knots = Grid.centred(grid.size // _CELL_VOXELS + 1, grid.spacing_mm * _CELL_VOXELS, grid.centre_mm, grid.direction)
    padding = [n for extra in (grid.size - overlap.grid.size).tolist() for n in (0, extra)]
    # Slopes need all their neighbours seen, and a couch or a mask says nothing of the patient.
    fixed, usable = (functional.pad(values, padding) for values in (overlap.fixed, overlap.edge_strength > 0))

    points_mm = knots.points_mm()
    weights = np.array(
        [(KDTree(own_mm[:: 1 + len(own_mm) // 40]).query(points_mm)[0] ** 2 + 100) ** -2 for own_mm, _ in parts]
    )
    weights /= weights.sum(0)
    fitted = [(weight[..., None], fit) for weight, (_, fit) in zip(weights, parts, strict=True) if fit]
    total = sum(weight for weight, _ in fitted)
    total_mm = sum(weight * overlap.start.inverse()(fit(points_mm)) for weight, fit in fitted)
    start = Image(as_tensor(np.moveaxis(total_mm / total - points_mm, -1, 0), fixed), knots)
    # Only the change is kept smooth, so that the bend between the parts is not ironed out.
    moving = warp(Image(overlap.moving, overlap.grid), regrid(start, grid), "border")
    level = FieldLevel(FixedSide(Image(fixed, grid), usable, knots), moving)
    change = level.refine(Image(torch.zeros_like(start.values), knots), _STEPS, _SMOOTHNESS)
    field = then_rigid(Image(start.values + change.values, knots), overlap.start)
    seen = Image(blur(functional.pad(overlap.seen, padding).to(torch.float32), 1.5), grid)
    return field_value(field), regrid(seen, knots).values.cpu().numpy() * (np.squeeze(total, -1) > 0.5)
