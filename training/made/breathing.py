"""A whole breath, made from one chest CT. The lungs, and all between and below them, slide within the ribs."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from DLRegistrationLib.anatomy.lungs import lung_mask
from DLRegistrationLib.compute.filters import blur, slopes
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.compute.sampling import lattice, warp
from DLRegistrationLib.geometry import Grid, Volume
from DLRegistrationLib.registration.preprocessing import shrink

from .randomness import Dice


def lung_voxels(density: Image) -> Tensor:
    return torch.from_numpy(lung_mask(Volume(density.values.cpu().numpy(), density.grid))).to(density.values.device)


def point_pairs(where: Tensor, field: Image, dice: Dice) -> tuple[np.ndarray, np.ndarray]:
    """Random voxels of a field's grid, and where the field sends them."""
    chosen = dice.rng.choice(where.nonzero().cpu().numpy(), 300)
    points_mm = field.grid.index_to_lps(chosen[:, ::-1])
    return points_mm, points_mm + field.values.movedim(0, -1).cpu().numpy()[tuple(chosen.T)]


@dataclass(frozen=True)
class Breath:
    """The chest at another moment."""

    field: Image  # from its points to those of the CT
    density: Tensor
    in_lung: Tensor
    in_cavity: Tensor


@dataclass(frozen=True)
class Chest:
    image: Image  # density, lungs and cavity
    lung_bounds_mm: np.ndarray

    @classmethod
    def of(cls, ct: Image) -> "Chest":
        lungs = lung_voxels(Image(blur(ct.values, 1), ct.grid))
        below = lungs.flip(0).cummax(0).values.flip(0)
        cavity = below.cummax(1).values & below.flip(1).cummax(1).values.flip(1)
        image = Image(torch.stack([blur(ct.values, 0.7), lungs.float(), blur(cavity.float(), 1.2)]), ct.grid)
        return cls(image, Volume(lungs.cpu().numpy(), ct.grid).bounds_mm())

    def shrunk(self, voxel_mm: float) -> "Chest":
        return replace(self, image=shrink(self.image, voxel_mm))

    def breath(self, grid: Grid, diaphragm_mm: float, dice: Dice) -> Breath:
        """A positive depth inhales. Slabs of eight slices are binned at slightly different amplitudes."""
        ct, (low_mm, high_mm) = self.image, self.lung_bounds_mm
        in_lung_box = Grid(
            grid.size, grid.spacing_mm / (high_mm - low_mm), (grid.origin_mm - low_mm) / (high_mm - low_mm)
        )
        x, y, z = lattice(in_lung_box, np.eye(4), ct.values)  # from 0 to 1 across the lungs
        depth = (1 - z).clamp(0, 0.9) ** 1.3
        slabs = 1 + 0.05 * dice.noise(len(z) // 8 + 1).repeat_interleave(8)[: len(z), None, None]
        wall = diaphragm_mm * torch.stack([0.1 * (0.5 - x) * depth, 0.15 * (1 - y), -0.05 * (1 - y)])
        uneven = sum(
            share * dice.smooth(grid, length_mm, 3) for share, length_mm in ((0.06, 70), (0.025, 30), (0.012, 14))
        )
        inner = abs(diaphragm_mm) * uneven * (0.5 + depth)
        inner[2] += diaphragm_mm * depth * (0.6 + 0.5 * y)
        in_cavity = warp(Image(ct.values[2], ct.grid), Image(wall, grid), "border").values
        field = Image((wall + inner * in_cavity) * slabs, grid)
        density, in_lung = warp(Image(ct.values[:2], ct.grid), field, "border").values
        swelling = sum(slopes(blur(inner[axis], 4))[axis] / grid.spacing_mm[axis] for axis in range(3))
        return Breath(field, density * (1 + swelling * in_lung * (density < 0.5)), in_lung, in_cavity)
