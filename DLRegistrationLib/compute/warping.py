"""Pulling a whole scan through a displacement field, in a fifth of SimpleITK's time."""

from collections.abc import Iterator

import numpy as np
import torch

from ..anatomy.tissue import AIR_HU
from ..geometry import Field, Grid, Volume
from .fields import field_image
from .filters import regrid
from .image import Image
from .sampling import sample_slab, unit_points

_SLAB_VOXELS = 2**19


def warped_slabs(
    moving: Volume, grid: Grid, grid_to_moving: Field, dtype: np.dtype
) -> Iterator[tuple[slice, np.ndarray]]:
    """The scan on a grid with the field's axes, a few slices at a time. It is air where the scan does not reach."""
    knots = grid_to_moving.grid
    source = torch.empty(moving.grid.shape, device="cpu")
    source.numpy()[:] = moving.voxels
    places = Image(unit_points(moving.grid, knots, field_image(grid_to_moving).values), knots)
    for slices, slab in grid.slabs(_SLAB_VOXELS):
        unit = regrid(places.around(slab.corners_mm()), slab).values
        values = sample_slab(source, unit)
        values.masked_fill_(unit.abs_().amax(0) > 1, AIR_HU)
        yield slices, (values.round_() if dtype.kind == "i" else values).numpy().astype(dtype)
