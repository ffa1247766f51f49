"""The voxels of a region, grouped by the cell between eight knots that they lie in."""

import itertools

import numpy as np
import torch
from torch import Tensor

from ..compute.image import as_tensor
from ..geometry import Grid


def cell_grids(box: Grid, voxel_mm: np.ndarray, pitch_mm: float) -> tuple[Grid, Grid]:
    """Voxels that cover a box, and knots about `pitch_mm` apart with whole voxels between them."""
    per_cell = np.round(pitch_mm / voxel_mm).clip(1)
    voxels = box.with_spacing(voxel_mm, per_cell)
    return voxels, Grid.centred(voxels.size / per_cell + 1, voxel_mm * per_cell, voxels.centre_mm, voxels.direction)


class Cells:
    """Moves values between knots and voxels by small dense products, touching only the cells that a region meets."""

    def __init__(self, region: Tensor, knots: Grid) -> None:
        self._knot_shape = knots.shape
        self._counts = [n - 1 for n in knots.shape]
        self._sides = [n // count for n, count in zip(region.shape, self._counts, strict=True)]
        self._places = self._blocks(region).flatten(-3).any(-1).nonzero().unbind(1)
        corners = np.array(list(itertools.product((0, 1), repeat=3)))
        strides = np.array([knots.shape[1] * knots.shape[2], knots.shape[2], 1])
        k, j, i = self._places
        first = (k * knots.shape[1] + j) * knots.shape[2] + i
        self._corners = (first[:, None] + torch.tensor(corners @ strides, device=region.device)).flatten()
        within = (np.indices(self._sides).reshape(3, -1).T + 0.5) / self._sides
        self._basis = as_tensor(np.where(corners[:, None], within, 1 - within).prod(-1), region)

    def _blocks(self, values: Tensor) -> Tensor:
        split = [n for pair in zip(self._counts, self._sides, strict=True) for n in pair]
        return values.view(*values.shape[:-3], *split).movedim((-5, -3), (-3, -2))

    def pick(self, values: Tensor) -> Tensor:
        """[..., k, j, i] voxels to [..., cells, voxels in a cell]."""
        k, j, i = self._places
        return self._blocks(values)[..., k, j, i, :, :, :].flatten(-3)

    def spread(self, at_knots: Tensor) -> Tensor:
        """Interpolate [c, k, j, i] knot values to [c, cells, voxels in a cell]."""
        return (
            at_knots.flatten(1).index_select(1, self._corners).unflatten(1, (len(self._corners) // 8, 8)) @ self._basis
        )

    def gather(self, at_voxels: Tensor) -> Tensor:
        """The mean of [c, cells, voxels in a cell] values around each knot, weighted as `spread` weights them."""
        at_corners = (at_voxels @ (self._basis.T / self._basis.shape[1])).flatten(1)
        total = at_voxels.new_zeros(len(at_voxels), int(np.prod(self._knot_shape)))
        return total.index_add_(1, self._corners, at_corners).view(-1, *self._knot_shape)
