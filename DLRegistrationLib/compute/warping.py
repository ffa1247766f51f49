"""Pulling a whole scan through a displacement field, in a fifth of SimpleITK's time."""

import threading
from collections.abc import Callable

import numpy as np
import torch

from ..anatomy.tissue import AIR_HU
from ..geometry import Field, Grid, Volume
from .fields import field_image
from .filters import regrid
from .image import Image
from .lanes import each, lanes
from .sampling import TallImage, displaced

_SLAB_VOXELS = 2**19


@lanes()
def warp_in_slabs(
    moving: Volume, grid: Grid, grid_to_moving: Field, dtype: np.dtype, take: Callable[[slice, np.ndarray], None]
) -> None:
    """Give `take` the scan on a grid with the field's axes, a few slices at a time and in any order.

    It is air where the scan does not reach.
    """
    moving, field, taking = moving.canonical(), field_image(grid_to_moving), threading.Lock()
    source = torch.empty(moving.grid.shape, device="cpu")
    source.numpy()[:] = moving.voxels

    def pull(piece: tuple[slice, Grid]) -> None:
        slices, slab = piece
        knots = field.around(slab.corners_mm())
        # The fewer slices a tall image has, the more exact it is.
        depths = displaced(knots, np.linalg.inv(moving.grid.index_to_lps_matrix))[2].clamp_(0, len(source) - 1)
        first, stop = int(depths.min()), min(int(depths.max()) + 2, len(source))
        part = Image(source[first:stop], moving.grid.box((0, 0, first), (*moving.grid.size[:2], stop)))
        tall = TallImage(part)
        places = regrid(Image(displaced(knots, tall.from_lps), knots.grid), slab).values
        beyond = tall.beyond(places)
        values = tall.at(places).masked_fill_(beyond, AIR_HU)
        voxels = (values.round_() if dtype.kind == "i" else values).numpy().astype(dtype, copy=False)
        with taking:
            take(slices, voxels)

    each(pull, grid.slabs(_SLAB_VOXELS))
