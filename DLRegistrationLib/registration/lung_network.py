"""Running the generator from coarse to fine."""

from collections.abc import Iterable

import numpy as np
import torch

from ..compute.filters import blur, regrid
from ..compute.image import Image, mixed
from ..compute.sampling import warp
from ..networks.generator import SIZE_MULTIPLE, Generator
from .overlap import Sight
from .preprocessing import Scan, shrink


def network_field(generator: Generator, fixed: Scan, moving: Sight, levels: Iterable[tuple[float, int]]) -> Image:
    """The fixed-to-moving field after some passes at each voxel size (mm) that the scan's own voxels allow."""
    field = Image(fixed.base.values.new_zeros(3, 1, 1, 1), fixed.base.grid.box(np.zeros(3), np.ones(3)))
    for voxel_mm, passes in levels:
        if voxel_mm < 0.9 * fixed.volume.grid.spacing_mm.min():
            break
        grid = fixed.base.grid.with_spacing(voxel_mm, SIZE_MULTIPLE)
        knots = grid.with_spacing(2 * voxel_mm)
        target = shrink(fixed.base, voxel_mm, grid).values
        both = shrink(Image(torch.stack([moving.density.values, moving.seen.values]), moving.density.grid), voxel_mm)
        field = regrid(field, knots)
        for _ in range(passes):
            # Each pass adds noise of its own, which the next could not tell from motion.
            field = Image(blur(field.values, 0.8), knots)
            warped, seen = warp(both, regrid(field, grid), "border").values
            # Where the moving scan saw nothing, the generator is shown no difference.
            vectors = generator(target[None], torch.lerp(target, warped, seen)[None])[0]
            field = Image(field.values + mixed(grid.direction * voxel_mm, vectors), knots)
    return field
