"""Pulling a whole scan through a displacement field, in a fifth of SimpleITK's time."""

import threading
from collections.abc import Callable
from functools import partial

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
_BLOCK_VOXELS = 2**26  # only what a block needs of the scan is held as floats


@lanes()
def warp_in_slabs(
    moving: Volume, grid: Grid, grid_to_moving: Field, dtype: np.dtype, take: Callable[[slice, np.ndarray], None]
) -> None:
    """Give `take` the scan on a grid with the field's axes, a few slices at a time and in any order.

    It is air where the scan does not reach.
    """
    moving, field, taking = moving.canonical(), field_image(grid_to_moving), threading.Lock()

    def reached(scan: Grid, target: Grid) -> tuple[slice, Grid]:
        """The scan's slices that the target draws on."""
        depths = displaced(field.around(target.corners_mm()), np.linalg.inv(scan.index_to_lps_matrix))[2]
        depths.clamp_(0, scan.shape[0] - 1)
        first, stop = int(depths.min()), min(int(depths.max()) + 2, scan.shape[0])
        return slice(first, stop), scan.box((0, 0, first), (*scan.size[:2], stop))

    def pull(source: Image, first: int, piece: tuple[slice, Grid]) -> None:
        slices, slab = piece
        knots, (depths, part) = field.around(slab.corners_mm()), reached(source.grid, slab)
        tall = TallImage(Image(source.values[depths], part))  # the fewer slices it has, the more exact it is
        places = regrid(Image(displaced(knots, tall.from_lps), knots.grid), slab).values
        beyond = tall.beyond(places)
        values = tall.at(places).masked_fill_(beyond, AIR_HU)
        voxels = (values.round_() if dtype.kind == "i" else values).numpy().astype(dtype, copy=False)
        with taking:
            take(slice(first + slices.start, first + slices.stop), voxels)

    for slices, block in grid.slabs(_BLOCK_VOXELS):
        depths, part = reached(moving.grid, block)
        source = Image(torch.from_numpy(moving.voxels[depths].astype(np.float32, order="C")), part)
        each(partial(pull, source, slices.start), block.slabs(_SLAB_VOXELS))
