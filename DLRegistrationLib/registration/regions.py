"""The parts of the fixed scan that a rigid registration fits separately."""

import math

import numpy as np
from torch import Tensor

from ..compute.filters import blur, regrid_volume
from ..compute.image import Image
from ..compute.sampling import lattice, resample
from ..geometry import Grid, Volume
from .overlap import Region
from .preprocessing import level_grid
from .rigid_network import SkullBase

SLABS_MM = {  # heights above the skull base
    "head": (0.0, math.inf),
    "upper neck": (-40.0, 0.0),  # bends, and holds the jaw
    "neck": (-120.0, -40.0),
    "shoulders": (-math.inf, -120.0),
}
_BONE_DENSITY = 1.15
_NEAR_NECK_SHARE, _NEAR_NECK_MM = 0.2, 15.0  # whichever is less


def slab(base: SkullBase, heights_mm: tuple[float, float], like: Tensor) -> Region:
    lps_to_height = np.zeros((4, 4))
    lps_to_height[0] = *base.up, -base.up @ base.point_mm

    def region(grid: Grid) -> Tensor:
        height = lattice(grid, lps_to_height, like)[0]
        return (height >= heights_mm[0]) & (height < heights_mm[1])

    return region


def clear_of_neck(base: SkullBase, head_mm: np.ndarray, like: Tensor) -> Region:
    """The head without its lowest part, where the plane is uncertain and the jaw's joint and the atlas move."""
    height_mm = np.quantile((head_mm - base.point_mm) @ base.up, _NEAR_NECK_SHARE)
    return slab(base, (min(float(height_mm), _NEAR_NECK_MM), math.inf), like)


def near_bone(region: Region | None, density: Image) -> Region:
    """The bone of a region, with enough around it to hold its edges."""
    bone = Image(blur((density.values > _BONE_DENSITY).float(), 3 / density.grid.spacing_mm), density.grid)

    def near(grid: Grid) -> Tensor:
        chosen = (bone if grid is bone.grid else resample(bone, grid)).values > 0.05
        return chosen & region(grid) if region else chosen

    return near


def masked(mask: Volume, like: Tensor) -> tuple[Region, np.ndarray]:
    """The region of a boolean mask, and its centre."""
    mask = mask.canonical()
    mask = mask.around(mask.bounds_mm(), margin_mm=4)
    share = regrid_volume(mask, (0, 1), level_grid(mask.grid, 2), 1.0, like.device)
    return lambda grid: resample(share, grid).values > 0.3, mask.grid.centre_mm
