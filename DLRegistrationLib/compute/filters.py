"""Blurring and changes of resolution between grids that share their axes.

Each is one banded matrix product an axis, which on a CPU beats convolution and pooling.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..geometry import Grid, Volume
from .image import Image
from .lanes import each

_SLAB_VOXELS = 2**20  # small enough to stay in the processor's cache
_CPU_BLOCK = 32

Band = list[tuple[slice, slice, Tensor]]  # a matrix as the dense blocks along its diagonal: targets, sources, weights


@lru_cache(maxsize=256)
def _band(sources: int, targets: int, first: float, step: float, sigma: float, device: torch.device) -> Band:
    """The weights of linear interpolation blurred by a Gaussian; lengths in source voxels.

    A sampled Gaussian alone would pull each target towards the nearest thick slice.
    """
    positions = (first + step * np.arange(targets)).clip(0, sources - 1)
    # A GPU has arithmetic to spare, and pays for each call.
    rows = _CPU_BLOCK if device.type == "cpu" and targets > 1.5 * _CPU_BLOCK else targets
    band = []
    for start in range(0, targets, rows):
        here = positions[start : start + rows]
        low, high = max(0, int(here[0] - 4 * sigma)), min(sources, int(here[-1] + 4 * sigma) + 2)
        offsets = torch.from_numpy(here[:, None] - np.arange(low - 1, high + 1))
        t = offsets / max(sigma, 1e-6)
        ramp = offsets * torch.special.ndtr(t) + sigma * torch.exp(-0.5 * t.square().clamp_max(100)) / math.tau**0.5
        weights = ramp.diff(n=2, dim=1)
        weights *= weights > 1e-5  # denormal numbers would slow the product tenfold
        weights = (weights / weights.sum(1, keepdim=True)).float().to(device, non_blocking=True)
        band.append((slice(start, start + len(here)), slice(low, high), weights))
    return band


def _bands(source: Grid, target: Grid, sigma_mm: ArrayLike, device: torch.device) -> list[Band]:
    if np.abs(source.direction - target.direction).max() > 1e-6:
        raise ValueError("the grids do not share their axes")
    first, step = source.lps_to_index(target.origin_mm), target.spacing_mm / source.spacing_mm
    # Linear interpolation brings a variance of 1/6 voxel² by itself.
    sigma = np.sqrt(((np.asarray(sigma_mm) / source.spacing_mm) ** 2 - 1 / 6).clip(0))
    lengths = np.column_stack([first, step, sigma]).round(6).tolist()
    return [_band(int(source.size[a]), int(target.size[a]), *lengths[a], device) for a in range(3)]


def _along_rows(band: Band, values: Tensor) -> Tensor:
    """Apply a band to the last axis but one."""
    result = values.new_empty(*values.shape[:-2], band[-1][0].stop, values.shape[-1])
    for targets, sources, weights in band:
        torch.matmul(weights, values[..., sources, :], out=result[..., targets, :])
    return result


def _in_plane(bands: Sequence[Band], values: Tensor) -> Tensor:
    rows = values.flatten(0, -2)
    result = values.new_empty(len(rows), bands[0][-1][0].stop)
    for targets, sources, weights in bands[0]:
        torch.mm(rows[:, sources], weights.T, out=result[:, targets])
    return _along_rows(bands[1], result.unflatten(0, values.shape[:-1]))


def _across_slices(bands: Sequence[Band], values: Tensor) -> Tensor:
    return _along_rows(bands[2], values.flatten(-2)).unflatten(-1, values.shape[-2:])


def regrid(image: Image, grid: Grid, sigma_mm: ArrayLike = 0) -> Image:
    """Interpolate linearly onto a grid with the same axes, blurring by `sigma_mm`. Edge values continue outwards."""
    bands = _bands(image.grid, grid, sigma_mm, image.values.device)
    if grid.size[:2].prod() > 4 * image.grid.size[:2].prod():  # work across the slices where they are small
        return Image(_in_plane(bands, _across_slices(bands, image.values)), grid)
    return Image(_across_slices(bands, _in_plane(bands, image.values)), grid)


def regrid_volume(
    volume: Volume, window: tuple[float, float], grid: Grid, sigma_mm: ArrayLike, device: torch.device
) -> Image:
    """`regrid` for a whole scan, clamped to a window, without ever holding all its voxels as floats."""
    volume = volume.around(grid.corners_mm(), 3 * float(np.max(sigma_mm)))
    bands = _bands(volume.grid, grid, sigma_mm, device)
    count = max(1, _SLAB_VOXELS // volume.voxels[0].size)
    planes = torch.empty(len(volume.voxels), *grid.shape[1:], device=device)

    def fill(start: int) -> None:
        slab = torch.from_numpy(volume.voxels[start : start + count].astype(np.float32, order="C")).to(device)
        if volume.voxels.dtype.kind == "f":
            slab.nan_to_num_(window[0])
        planes[start : start + count] = _in_plane(bands, slab.clamp_(*window))

    each(fill, range(0, len(planes), count))
    return Image(_across_slices(bands, planes), grid)


def blur(values: Tensor, sigma_voxels: ArrayLike) -> Tensor:
    """Blur the last three axes. The widths are ordered i, j, k."""
    sigmas = np.sqrt((np.broadcast_to(sigma_voxels, 3) ** 2 - 1 / 6).clip(0)).round(4).tolist()
    bands = [_band(n, n, 0, 1, s, values.device) for n, s in zip(values.shape[:-4:-1], sigmas, strict=True)]
    return _across_slices(bands, _in_plane(bands, values))


def local_contrast(values: Tensor, sigma_voxels: ArrayLike, flat: float, seen: Tensor | None = None) -> Tensor:
    """Remove the local mean and contrast, and with them shading, wrong HU and the lung's change of density.

    Detail much fainter than `flat` stays faint. Voxels that are not `seen` become zero and leave no edge.
    """
    if seen is None:
        detail = values - blur(values, sigma_voxels)
        return detail * blur(detail * detail, sigma_voxels).add_(flat**2).rsqrt_()
    share = blur(seen, sigma_voxels).clamp_min_(1e-3)
    detail = (values - blur(values * seen, sigma_voxels).div_(share)).mul_(seen)
    return detail * blur(detail * detail, sigma_voxels).div_(share).add_(flat**2).rsqrt_()


def slopes(values: Tensor) -> Tensor:
    """Central differences per voxel along i, j and k, as [3, ...]; zero on the outermost voxels."""
    result = values.new_empty(3, *values.shape)
    for axis in range(3):
        dim, inner = -1 - axis, values.shape[-1 - axis] - 2
        result[axis].select(dim, 0).zero_(), result[axis].select(dim, -1).zero_()
        if inner > 0:
            torch.sub(
                values.narrow(dim, 2, inner), values.narrow(dim, 0, inner), out=result[axis].narrow(dim, 1, inner)
            )
    return result.mul_(0.5)
