"""CT-CBCT pairs with a known answer, made from single CTs.

Positions are [3, k, j, i] mm from a view's centre: x to the left, y to the back, z up.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from DLRegistrationLib.compute.filters import blur
from DLRegistrationLib.compute.image import Image, as_tensor, mixed
from DLRegistrationLib.compute.sampling import lattice, lps_to_unit, sample
from DLRegistrationLib.geometry import Grid, Rigid

from .randomness import Dice


def mapped(matrix: np.ndarray, points: Tensor) -> Tensor:
    """[3, k, j, i] points through a 4x4 matrix."""
    return mixed(matrix[:3, :3], points) + as_tensor(matrix[:3, 3], points).view(3, 1, 1, 1)


def _step(distance_mm: Tensor, width_mm: float) -> Tensor:
    """From 0 to 1 as the distance passes zero."""
    return (distance_mm / width_mm + 0.5).clamp(0, 1)


@dataclass(frozen=True)
class Posture:
    """How a patient lies differently on the day: the neck bends in two places and the jaw drops."""

    skull_base_mm: np.ndarray
    joints: list[tuple[float, float, Rigid]]  # height of the middle and length of each bend, and its whole motion
    jaw: Rigid

    @classmethod
    def drawn(cls, skull_base_mm: np.ndarray, dice: Dice) -> "Posture":
        upper, lower = dice.between(30, 80), dice.between(60, 120)
        joints = [
            (-upper / 2, upper, Rigid.about(skull_base_mm, dice.vector(2.0), dice.vector(0.5))),
            (-50 - lower / 2, lower, Rigid.about(skull_base_mm - [0, 0, 80], dice.vector(1.0), dice.vector(1))),
        ]
        opening_deg = dice.between(-3, 3) if dice.chance(0.4) else 0
        return cls(skull_base_mm, joints, Rigid.about(skull_base_mm + np.array([0, -20, 15]), [opening_deg, 0, 0]))

    def displacement_mm(self, points_mm: Tensor) -> Tensor:
        """From points of the patient on the day, with the skull held still, to the same tissue in the CT."""
        height, behind = points_mm[2] - self.skull_base_mm[2], points_mm[1] - self.skull_base_mm[1]
        in_jaw = _step(-behind - 35, 20) * _step(-height - 22, 16) * _step(height + 75, 20)
        total = in_jaw * mapped(self.jaw.matrix - np.eye(4), points_mm)
        for middle, length, motion in self.joints:
            total += _step(middle - height, length) * mapped(motion.matrix - np.eye(4), points_mm)
        return total


def with_supports(density: Tensor, points_mm: Tensor, voxel_mm: float, dice: Dice) -> Tensor:
    """Add a couch and a mask, which the public scans have had removed."""
    if dice.chance(0.6):
        depth = points_mm[1] - dice.between(70, 130) + dice.between(-0.1, 0.1) * points_mm[2]
        plates = sum(_step(dice.between(1, 6) - (depth - gap).abs(), voxel_mm) for gap in (0, dice.between(15, 50)))
        density = torch.maximum(density, dice.between(0.2, 0.9) * plates * (density < 0.3))
    if dice.chance(0.4):
        halo = blur((density > 0.5).float(), dice.between(4, 8) / voxel_mm)
        density = torch.maximum(density, dice.between(0.1, 0.4) * _step(0.1 - (halo - 0.2).abs(), 0.1))
    return density


def as_cbct(density: Tensor, points_mm: Tensor, grid: Grid, dice: Dice) -> Tensor:
    """Add a cone-beam scan's faults: cupping, shading, streaks, noise, and a small field with conical ends."""
    x, y, z = points_mm - as_tensor(dice.vector(12), density).view(3, 1, 1, 1)
    radius = torch.hypot(x, y)
    cupping = dice.between(-0.05, 0.3) * blur(density.clamp_max(1), 25 / grid.spacing_mm)
    density = density * (dice.between(0.9, 1.2) - cupping + dice.between(0, 0.08) * dice.smooth(grid, 60))
    density = density + dice.between(0, 0.06) * (1 + 0.5 * dice.smooth(grid, 40))
    if dice.chance(0.5):
        angle = torch.atan2(y + dice.between(20, 70), x - dice.between(-30, 30))
        rays = sum(torch.sin(int(dice.between(3, 16)) * 2 * angle + dice.between(0, 6)) for _ in range(3))
        density = density + dice.between(0, 0.12) * rays * _step(
            dice.between(3, 12) - (z - dice.between(-50, 30)).abs(), 5
        )
    density = density + 0.04 * dice.between(0, 1) ** 2 * dice.noise(*density.shape)
    edge_mm = float(grid.spacing_mm.max())
    half_length = dice.between(45, 130) - dice.between(0, 0.15) * radius
    return density.clamp_min(0) * _step(dice.between(95, 170) - radius, edge_mm) * _step(half_length - z.abs(), edge_mm)


@dataclass(frozen=True)
class HeadPair:
    fixed: Tensor
    moving: Tensor
    fixed_to_moving_mm: Tensor  # [3, k, j, i] displacements
    height_mm: Tensor  # above the skull base; far below it on a chest
    labels: list[Tensor]  # the fixed and the moving view's, if labels were given


def head_pair(
    density: Image,
    skull_base_mm: np.ndarray | None,
    view: Grid,
    dice: Dice,
    setup: Rigid | None = None,
    labels: Image | None = None,
    twin: Image | None = None,
) -> HeadPair:
    """Two views of one patient. `view` is centred on zero; a chest has no skull base.

    With a given `setup` error, the view is the paper's standard crop. A `twin` is a real CBCT, registered to the CT.
    """
    if skull_base_mm is None:
        centre_mm = density.grid.centre_mm + dice.vector(1) * [35, 25, 70]
        tilt_deg = dice.vector(10) + np.array([dice.chance(0.3), dice.chance(0.2), 0]) * 180
    elif setup:
        centre_mm, tilt_deg = skull_base_mm + [0, -15, -20] + dice.vector(1) * [6, 8, 12], dice.vector(2)
    else:
        centre_mm = skull_base_mm + [0, -15, -20] + dice.vector(1) * [12, 18, 70 if dice.chance(0.25) else 25]
        tilt_deg = dice.vector(16 if dice.chance(0.25) else 6)
    view_to_ct = np.eye(4)
    stretch = dice.between(0.88, 1.12) * (1 + dice.vector(0.04)) * [dice.rng.choice([-1, 1]), 1, 1]
    view_to_ct[:3, :3], view_to_ct[:3, 3] = Rigid.about(0 * centre_mm, tilt_deg).rotation * stretch, centre_mm
    base_in_view = np.array([0, 0, 300.0])
    if skull_base_mm is not None:
        base_in_view = np.linalg.solve(view_to_ct[:3, :3], skull_base_mm - centre_mm)

    # Later passes see small errors, so most pairs have one.
    reach = 1.5 * dice.between(0, 1) ** 2
    setup = setup or Rigid.about(np.zeros(3), dice.vector(6 * reach), dice.vector(6 * reach))
    posture = Posture.drawn(base_in_view if skull_base_mm is not None else np.array([0, 0, 90.0]), dice)
    points = lattice(view, np.eye(4), density.values)
    on_the_day = mapped(setup.inverse().matrix, points)
    sources = on_the_day + posture.displacement_mm(on_the_day)
    fixed_to_moving = mapped(setup.matrix, points - posture.displacement_mm(points)) - points

    to_unit, voxel_mm = lps_to_unit(density.grid) @ view_to_ct, float(view.spacing_mm[0])
    places = [mapped(to_unit, where) for where in (points, sources)]
    fixed, moving = (blur(sample(density.values, unit), dice.between(0.3, 0.65)) for unit in places)
    bone_gain = dice.between(-0.2, 0.7)
    fixed, moving = (
        with_supports(scan + bone_gain * (scan - 1.1).clamp_min(0), points, voxel_mm, dice) for scan in (fixed, moving)
    )
    if dice.chance(0.3):
        fixed = fixed * _step(dice.between(30, 90) - points[2] * dice.rng.choice([-1, 1]), voxel_mm)
    if twin:
        moving = sample(twin.values, places[1])
    elif dice.chance(0.85):
        moving = as_cbct(moving, points, view, dice)
    height = mapped(view_to_ct, points)[2] - skull_base_mm[2] if skull_base_mm is not None else points[2] - 400
    return HeadPair(
        fixed, moving, fixed_to_moving, height, [sample(labels.values, unit) for unit in places] if labels else []
    )
