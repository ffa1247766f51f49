"""Deformable registration of two chest CTs."""

import numpy as np
import torch

from ..compute.fields import field_value, least_jacobian, then_rigid, unfolded
from ..compute.filters import regrid
from ..compute.image import Image
from ..geometry import Volume
from ..networks.generator import FlowGenerator
from ..networks.loading import Generator, device_of
from ..options import Progress, no_progress
from .chest import ChestPair
from .field_of_view import field_of_view
from .lung_network import network_field, no_field, single_pass_field
from .overlap import Sight
from .preprocessing import prepare
from .search import SEARCH_MM, best_start, correlation_starts
from .verdict import Outcome, field_doubts

_NETWORK_LEVELS = ((18, 4), (12, 4), (8, 4), (5, 2))  # voxel size in mm, passes
NETWORK_LEVELS_ALONE = (*_NETWORK_LEVELS, (3, 3), (2, 2))
_FIELD_PITCH_MM = 4.0


@torch.inference_mode()
def register(
    fixed_volume: Volume,
    moving_volume: Volume,
    generator: Generator | None,
    refine: bool = True,
    progress: Progress = no_progress,
    body_stiffness: float = 1,
) -> Outcome:
    """Without a generator it is the refinement alone, on the CPU."""
    progress(0.05, "Preparing the scans")
    device = device_of(generator)
    fixed, moving = (prepare(volume, device) for volume in (fixed_volume, moving_volume))
    fixed_seen, moving_seen = (field_of_view(scan.base, 7) for scan in (fixed, moving))

    progress(0.1, "Aligning the scans rigidly")
    fine = Sight(fixed.base, fixed_seen), Sight(moving.base, moving_seen)
    coarse = fine[0].at(SEARCH_MM), fine[1].at(SEARCH_MM)
    rigid = best_start(fine, coarse, correlation_starts(*coarse))
    # Moving the header aligns the scan without resampling it.
    moving = moving.carried(rigid.inverse())
    moving_seen = Image(moving_seen.values, moving.base.grid)

    progress(0.15, "Running the network")
    chest = ChestPair(fixed, fixed_seen, moving, moving_seen)
    if isinstance(generator, FlowGenerator):
        levels = _NETWORK_LEVELS if refine else NETWORK_LEVELS_ALONE
        field = network_field(generator, fixed, Sight(moving.base, moving_seen), levels, both_ways=not refine)
    else:
        field = single_pass_field(generator, fixed, moving, chest.lungs) if generator else no_field(fixed.base)
        field = chest.refine_coarsely(field) if refine and chest.has_lungs else field

    knots = fixed_volume.canonical().grid.with_spacing(_FIELD_PITCH_MM).widened(1)
    if refine:
        progress(0.3, "Refining the body")
        body = chest.refine_body(field, body_stiffness)
        progress(0.45, "Refining the lungs")
        field = chest.join(chest.refine_lungs(field) if chest.has_lungs else body, body, knots)

    progress(0.9, "Checking the field")
    field = unfolded(regrid(field, knots))
    match, jacobian = chest.match(field), float(least_jacobian(field).min())
    return Outcome(
        field_value(then_rigid(field, rigid)),
        field_doubts(match, jacobian, chest.has_lungs),
        {**vars(match), "least_jacobian": jacobian},
        _middle_of_right_lung_mm(chest.lungs) if chest.has_lungs else fixed.base.grid.centre_mm,
    )


def _middle_of_right_lung_mm(lungs: Volume) -> np.ndarray:
    points_mm = lungs.grid.index_to_lps(np.argwhere(lungs.voxels)[::10, ::-1])
    return points_mm[points_mm[:, 0] <= np.median(points_mm[:, 0])].mean(0)
