"""Linear interpolation at any points. Resampling pulls: each target voxel asks where it lies in the source."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..geometry import Grid, Rigid
from .image import Image, as_tensor, mixed

Outside = Literal["zeros", "border"]


def lps_to_unit(grid: Grid) -> np.ndarray:
    """The 4x4 matrix from LPS to `grid_sample`'s coordinates, in which the grid's outer faces are at -1 and 1."""
    index_to_unit = np.diag([*(2 / grid.size), 1])
    index_to_unit[:3, 3] = 1 / grid.size - 1
    return index_to_unit @ np.linalg.inv(grid.index_to_lps_matrix)


def lattice(grid: Grid, lps_to_target: np.ndarray, like: Tensor) -> Tensor:
    """Every voxel of a grid through a 4x4 matrix, as [3, k, j, i]. Composing in float64 keeps far origins exact."""
    matrix = as_tensor((lps_to_target @ grid.index_to_lps_matrix)[:3], like)[..., None, None, None]
    k, j, i = (torch.arange(n, device=like.device) for n in grid.shape)
    return (matrix[:, 3] + matrix[:, 0] * i + matrix[:, 1] * j[:, None]) + matrix[:, 2] * k[:, None, None]


def unit_points(source: Grid, grid: Grid, displacement_mm: Tensor) -> Tensor:
    """Where the voxels of `grid`, displaced by [3, k, j, i] vectors, lie in the unit coordinates of `source`."""
    matrix = lps_to_unit(source)
    return mixed(matrix[:3, :3], displacement_mm).add_(lattice(grid, matrix, displacement_mm))


def sample(values: Tensor, unit: Tensor, outside: Outside = "zeros") -> Tensor:
    """Interpolate [..., k, j, i] values at [3, ...] unit coordinates."""
    channels, points = values.reshape(-1, *values.shape[-3:]), unit.flatten(1)
    # grid_sample gives each batch item one CPU thread, so the points are dealt out as a batch.
    count = points.shape[1]
    parts = min(torch.get_num_threads(), 1 + count // 4096)
    if count % parts:
        points = functional.pad(points, (0, -count % parts))
    batch = points.unflatten(1, (parts, 1, 1, -1)).movedim(0, -1)
    found = functional.grid_sample(channels.expand(parts, *channels.shape), batch, "bilinear", outside, False)
    return found.transpose(0, 1).flatten(1)[:, :count].reshape(*values.shape[:-3], *unit.shape[1:])


def resample(image: Image, grid: Grid, grid_to_image: Rigid | None = None, outside: Outside = "zeros") -> Image:
    """Pull an image onto any grid, through a rigid transform if there is one."""
    matrix = lps_to_unit(image.grid) @ (grid_to_image or Rigid()).matrix
    return Image(sample(image.values, lattice(grid, matrix, image.values), outside), grid)


def warp(image: Image, field: Image, outside: Outside = "zeros") -> Image:
    """Pull an image onto a displacement field's grid through that field."""
    return Image(sample(image.values, unit_points(image.grid, field.grid, field.values), outside), field.grid)
