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
    channels = values.reshape(-1, *values.shape[-3:])
    return _grid_sample(channels, unit.flatten(1), outside).reshape(*values.shape[:-3], *unit.shape[1:])


def sample_slab(values: Tensor, unit: Tensor) -> Tensor:
    """`sample` with a border, twice as fast, for contiguous [k, j, i] values and points within a few slices.

    Only torch's 2D sampler is vectorised. It sees the slices as one tall image, with the next slice as a second
    channel. Over hundreds of slices, float32 could not tell that image's rows apart.
    """
    (slices, rows, columns), (x, y, z) = values.shape, unit.flatten(1)
    k = (z * (slices / 2)).add_((slices - 1) / 2).clamp_(0, slices - 1)
    below = k.floor().clamp_max_(slices - 2)
    first, last = (int(n) for n in below.aminmax())
    count = last - first + 1
    y = y.clamp(1 / rows - 1, 1 - 1 / rows).add_(below - first, alpha=2).add_(1 - count).div_(count)
    tall = values[first:].as_strided((2, count * rows, columns), (rows * columns, columns, 1))
    lower, upper = _grid_sample(tall, torch.stack([x, y]), "border")
    return torch.lerp(lower, upper, k.sub_(below)).view(unit.shape[1:])


def _grid_sample(channels: Tensor, points: Tensor, outside: Outside) -> Tensor:
    """[c, ...] values at [axes, n] points, as [c, n]."""
    # grid_sample gives each batch item one CPU thread, so the points are dealt out as a batch.
    axes, count = points.shape
    parts = min(torch.get_num_threads(), 1 + count // 4096)
    if count % parts:
        points = functional.pad(points, (0, -count % parts))
    batch = points.unflatten(1, (parts, *[1] * (axes - 1), -1)).movedim(0, -1)
    found = functional.grid_sample(channels.expand(parts, *channels.shape), batch, "bilinear", outside, False)
    return found.transpose(0, 1).flatten(1)[:, :count]


def resample(image: Image, grid: Grid, grid_to_image: Rigid | None = None, outside: Outside = "zeros") -> Image:
    """Pull an image onto any grid, through a rigid transform if there is one."""
    matrix = lps_to_unit(image.grid) @ (grid_to_image or Rigid()).matrix
    return Image(sample(image.values, lattice(grid, matrix, image.values), outside), grid)


def warp(image: Image, field: Image, outside: Outside = "zeros") -> Image:
    """Pull an image onto a displacement field's grid through that field."""
    return Image(sample(image.values, unit_points(image.grid, field.grid, field.values), outside), field.grid)
