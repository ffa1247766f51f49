"""Patches of a chest CT with a known displacement between them, as one pass of the generator meets them."""

import numpy as np
import torch
from torch import Tensor

from DLRegistrationLib.compute.filters import blur, slopes
from DLRegistrationLib.compute.image import Image, mixed
from DLRegistrationLib.compute.sampling import resample, warp
from DLRegistrationLib.geometry import Grid, Rigid

from .randomness import Dice

PATCH = 32


def lung_pair(chest: Image, voxel_mm: float, dice: Dice) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The fixed and moving patch, the fixed-to-moving vectors in voxels, and the lung mask on the fixed patch.

    `chest` holds density and lung mask as channels, a little finer than `voxel_mm`. A third channel is a real
    second scan, registered to the first.
    """
    room_mm = (chest.grid.extent_mm - 0.8 * PATCH * voxel_mm).clip(20)
    centre_mm = chest.grid.centre_mm + room_mm * dice.rng.uniform(-0.5, 0.5, 3)
    axes = Rigid.about(centre_mm, dice.vector(8)).rotation * dice.rng.choice([-1, 1], 3)
    grid = Grid.centred(PATCH, voxel_mm * (1 + dice.vector(0.06)), centre_mm, axes)
    moving, lung, *twin = resample(chest, grid, outside="border").values
    if twin and dice.chance(0.5):
        moving = torch.where(twin[0] > 0, twin[0], moving)

    patch = Grid(PATCH, 1, 0)
    vectors = (
        0.7 * dice.noise(3, 1, 1, 1) + 0.7 * dice.smooth(patch, 14, 3) + dice.between(0, 0.4) * dice.smooth(patch, 5, 3)
    )
    # Lung slides along the ribs, and slabs that were binned at another amplitude step aside.
    vectors[2] += dice.between(0, 1.3) * blur(lung, 0.8) * (dice.noise(1) + 0.5 * dice.smooth(patch, 14))
    if dice.chance(0.2):
        vectors[2, int(dice.between(4, PATCH - 4)) :] += 0.4 * dice.noise(1)
    vectors *= 0.05 + 1.3 * dice.between(0, 1) ** 2
    fixed, lung, *_ = warp(chest, Image(mixed(axes * grid.spacing_mm, vectors), grid), "border").values
    fixed = fixed * (1 + lung * (1 - fixed).clamp_min(0) * (dice.between(-0.2, 0.2) + 0.1 * dice.smooth(patch, 10)))
    return rescanned(fixed, dice), rescanned(moving, dice), vectors, lung


def rescanned(density: Tensor, dice: Dice, roughness: float = 1) -> Tensor:
    """Give one copy errors of its own, as two real scans have. Cleaner pairs teach a network to trust noise."""
    at_edges = slopes(density).norm(dim=0)
    noise = dice.noise(*density.shape) * (dice.between(0, 0.035) + dice.between(0, 0.5) * at_edges)
    thick_slices = np.array([0, 0, 0.4 * dice.between(0, 1) ** 2])
    return blur(density + roughness * noise, dice.rng.uniform(0.4, 0.8, 3) + thick_slices)
