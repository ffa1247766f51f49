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


def displaced(field: Image, lps_to_target: np.ndarray) -> Tensor:
    """Where a field sends its knots, through a 4x4 matrix, as [3, k, j, i]."""
    return mixed(lps_to_target[:3, :3], field.values).add_(lattice(field.grid, lps_to_target, field.values))


def sample(values: Tensor, unit: Tensor, outside: Outside = "zeros") -> Tensor:
    """Interpolate [..., k, j, i] values at [3, ...] unit coordinates."""
    channels = values.reshape(-1, *values.shape[-3:])
    return _grid_sample(channels, unit.flatten(1), outside).reshape(*values.shape[:-3], *unit.shape[1:])


class TallImage:
    """Interpolates one [k, j, i] image three times as fast as `sample`. Beyond the image, its edge's values go on.

    Only torch's 2D sampler is vectorised. It is shown the slices as one tall image, with the next slice as a second
    channel. Float32 then places a point within 0.005 voxels for every 50,000 rows.
    """

    def __init__(self, image: Image) -> None:
        values = image.values.contiguous() if image.grid.size[2] > 1 else image.values.repeat(2, 1, 1)
        self._depth, (self._slices, self._rows, columns) = len(image.values), values.shape
        self._tall = values.as_strided(
            (2, (self._slices - 1) * self._rows, columns), (self._rows * columns, columns, 1)
        )
        # To unit coordinates along i, to those of the first slice along j, and to the index k.
        self.from_lps = lps_to_unit(image.grid)
        self.from_lps[1] = (self.from_lps[1] + [0, 0, 0, 2 - self._slices]) / (self._slices - 1)
        self.from_lps[2] = np.linalg.inv(image.grid.index_to_lps_matrix)[2]

    def on(self, grid: Grid, grid_to_image: Rigid) -> Tensor:
        return self.at(lattice(grid, self.from_lps @ grid_to_image.matrix, self._tall))

    def beyond(self, places: Tensor) -> Tensor:
        """Which of [3, ...] points that `from_lps` has mapped lie beyond the image's outer faces."""
        x, y, k = places
        most = (k - (self._depth - 1) / 2).abs_().mul_(2 / self._depth)
        return most.clamp_min_((y + 1).mul_(self._slices - 1).sub_(1).abs_()).clamp_min_(x.abs()) > 1

    def at(self, places: Tensor) -> Tensor:
        """The values at [3, ...] points that `from_lps` has mapped. The points are overwritten."""
        points, step = places.flatten(1), 2 / (self._slices - 1)
        below = points[2].clamp_(0, self._slices - 1).floor().clamp_max_(self._slices - 2)
        half_row = step / self._rows / 2
        points[1].clamp_(half_row - 1, step - half_row - 1).add_(below, alpha=step)
        lower, upper = _grid_sample(self._tall, points[:2], "border")
        return lower.lerp_(upper, points[2].sub_(below)).view(places.shape[1:])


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
    return Image(sample(image.values, displaced(field, lps_to_unit(image.grid)), outside), field.grid)
