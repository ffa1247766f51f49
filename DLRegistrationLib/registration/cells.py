"""The voxels of a region, grouped by the cell between eight knots that they lie in."""

import itertools

import numpy as np
import torch
from torch import Tensor

from ..compute.image import as_tensor
from ..geometry import Grid


def cell_grids(box: Grid, anchor_mm: np.ndarray, voxel_mm: np.ndarray, pitch_mm: float) -> tuple[Grid, Grid]:
    """Voxels that cover a box, and knots about `pitch_mm` apart with whole voxels between them.

    Their lattice has a knot at the anchor, so that it does not move with the box.
    """
    per_cell = np.round(pitch_mm / voxel_mm).clip(1)
    lattice = Grid(1, voxel_mm * per_cell, anchor_mm, box.direction)
    indices = lattice.lps_to_index(box.corners_mm())
    knots = lattice.box(np.floor(indices.min(0) + 1e-3), np.ceil(indices.max(0) - 1e-3) + 1)
    return Grid.centred((knots.size - 1) * per_cell, voxel_mm, knots.centre_mm, box.direction), knots


class Cells:
    """Moves values between knots and voxels by small dense products, touching only the cells that a region meets."""

    def __init__(self, region: Tensor, knots: Grid) -> None:
        self._knot_shape = knots.shape
        self._counts = [n - 1 for n in knots.shape]
        self._sides = [n // count for n, count in zip(region.shape, self._counts, strict=True)]
        counted = region.view(self._counts[0], self._sides[0], self._counts[1], self._sides[1], -1).view(torch.uint8)
        k, j, i = counted.amax(1).amax(2).unflatten(-1, (-1, self._sides[2])).amax(-1).nonzero().unbind(1)
        offsets = np.indices(self._sides).reshape(3, -1).T
        rows, columns = region.shape[1:]
        starts = (k * self._sides[0] * rows + j * self._sides[1]) * columns + i * self._sides[2]
        self._voxels = starts.int()[:, None] + torch.tensor(
            offsets @ [rows * columns, columns, 1], dtype=torch.int32, device=region.device
        )
        corners = np.array(list(itertools.product((0, 1), repeat=3)))
        strides = np.array([knots.shape[1] * knots.shape[2], knots.shape[2], 1])
        first = (k * knots.shape[1] + j) * knots.shape[2] + i
        self._corners = (first[:, None] + torch.tensor(corners @ strides, device=region.device)).flatten()
        within = (offsets + 0.5) / self._sides
        self._basis = as_tensor(np.where(corners[:, None], within, 1 - within).prod(-1), region)

    def pick(self, values: Tensor) -> Tensor:
        """[..., k, j, i] voxels to [..., cells, voxels in a cell]."""
        channels = values.reshape(-1, values.shape[-3:].numel())
        picked = values.new_empty(len(channels), self._voxels.numel())
        for channel, out in zip(channels, picked, strict=True):  # selecting is quick only in one dimension
            torch.index_select(channel, 0, self._voxels.flatten(), out=out)
        return picked.view(*values.shape[:-3], *self._voxels.shape)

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
