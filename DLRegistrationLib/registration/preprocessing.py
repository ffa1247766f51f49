"""From a scan's stored values to densities at a working resolution. Training uses the same functions."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..anatomy.tissue import air_and_water
from ..compute.filters import regrid, regrid_volume
from ..compute.image import Image
from ..geometry import Grid, Rigid, Volume

DENSEST = 2.5  # metal and teeth are cut off here
SOLID = 0.5  # denser is tissue; lighter is air or lung
BASE_MM = 2.0
BLUR_VOXELS = 0.5
FINEST = 0.8  # of the scan's own voxels; finer levels make real scans worse
DESCRIPTION = "density (air 0, water 1) up to 2.5, blurred by half a working voxel"


@dataclass(frozen=True)
class Scan:
    """A scan ready for registration."""

    volume: Volume  # canonical, in stored values, cropped to the body
    air: float  # stored values
    water: float
    base: Image  # density, usually at about BASE_MM

    def density(self, grid: Grid, sigma_mm: np.ndarray | float, densest: float = DENSEST) -> Image:
        """Density from the original voxels, for detail finer than `base` holds."""
        return _density(self.volume, self.air, self.water, densest, grid, sigma_mm, self.base.values.device)

    def at(self, voxel_mm: ArrayLike) -> Image:
        """Density from which a network's view with these voxels can be pulled in any orientation."""
        finest_mm = float(np.min(voxel_mm))
        if finest_mm >= max(BASE_MM / 0.7, self.base.grid.spacing_mm.min()):
            return shrink(self.base, 0.7 * finest_mm)
        return self.density(level_grid(self.volume.grid, finest_mm), BLUR_VOXELS * finest_mm)

    def around(self, points_mm: np.ndarray, margin_mm: float) -> Image:
        """Density at BASE_MM, in the box that holds the points."""
        return self.density(level_grid(self.volume.around(points_mm, margin_mm).grid, BASE_MM), BLUR_VOXELS * BASE_MM)

    def carried(self, rigid: Rigid) -> "Scan":
        """The same voxels, placed where a transform sends them."""
        volume = Volume(self.volume.voxels, rigid.carry(self.volume.grid))
        return Scan(volume, self.air, self.water, Image(self.base.values, rigid.carry(self.base.grid)))


def prepare(volume: Volume, device: torch.device, base_mm: float = BASE_MM) -> Scan:
    """A coarser base than the usual one serves only to get near, so it is made from every few voxels."""
    volume = volume.canonical()
    sparse = volume.thinned(6)
    sparse = Volume(np.ascontiguousarray(sparse.voxels), sparse.grid)
    air, water = air_and_water(sparse.voxels)
    solid = sparse.voxels > air + SOLID * (water - air)
    if solid.any():
        volume = volume.around(Volume(solid, sparse.grid).bounds_mm(), margin_mm=16)
    grid, read = level_grid(volume.grid, base_mm), volume.thinned(0.6 * base_mm) if base_mm > BASE_MM else volume
    return Scan(volume, air, water, _density(read, air, water, DENSEST, grid, BLUR_VOXELS * base_mm, device))


def level_grid(grid: Grid, voxel_mm: float) -> Grid:
    """A grid of about `voxel_mm` over `grid`, never finer than it."""
    return grid.with_spacing(np.maximum(grid.spacing_mm, voxel_mm))


def shrink(image: Image, voxel_mm: float, grid: Grid | None = None) -> Image:
    """An image as a level of `voxel_mm` sees it, on `grid` or on its own."""
    return regrid(image, grid or level_grid(image.grid, voxel_mm), BLUR_VOXELS * voxel_mm)


def _density(
    volume: Volume,
    air: float,
    water: float,
    densest: float,
    grid: Grid,
    sigma_mm: np.ndarray | float,
    device: torch.device,
) -> Image:
    image = regrid_volume(volume, (air, air + densest * (water - air)), grid, sigma_mm, device)
    image.values.sub_(air).div_(water - air)
    return image
