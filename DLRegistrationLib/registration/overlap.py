"""Two scans side by side on one grid, and the Gauss-Newton steps that fit a rigid transform between them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..compute.filters import blur, local_contrast, slopes
from ..compute.image import Image, as_tensor, mixed
from ..compute.sampling import lps_to_unit, resample, sample
from ..geometry import Grid, Rigid
from ..geometry.transforms import nearest_rotation
from .preprocessing import BASE_MM, SOLID, shrink

Region = Callable[[Grid], Tensor]  # which voxels of a grid in the fixed scan's space belong to it

FEWEST_POINTS = 50
_WINDOW_VOXELS = 2.0
_FLAT = 0.03
_LEAST_SLOPE = 0.1  # per voxel; flatter places say nothing about position
_OUTLIER = 0.5
_BULK_MM, _BULK_DENSITY = 6.0, 0.3
_MOMENTUM = 0.7
_SETTLED_VOXELS = 0.003


@dataclass(frozen=True)
class Sight:
    """A density, and the share of each of its voxels that the scanner saw."""

    density: Image
    seen: Image

    def at(self, voxel_mm: float) -> "Sight":
        if voxel_mm <= BASE_MM:
            return self
        seen = shrink(self.seen, voxel_mm)
        weighted = shrink(Image(self.density.values * self.seen.values, self.density.grid), voxel_mm)
        return Sight(Image(weighted.values / seen.values.clamp_min(1e-3), seen.grid), seen)

    def on(self, grid: Grid, grid_to_scan: Rigid) -> tuple[Tensor, Tensor]:
        """The density, and whether it was seen, pulled onto any grid."""
        both = Image(torch.stack([self.density.values, self.seen.values]), self.density.grid)
        density, seen = resample(both, grid, grid_to_scan).values
        return density, seen > 0.6


def contrast_of(density: Tensor, seen: Tensor, grid: Grid) -> Tensor:
    return local_contrast(density, _WINDOW_VOXELS * grid.spacing_mm.min() / grid.spacing_mm, _FLAT, seen.float())


@dataclass(frozen=True)
class Fit:
    fixed_to_moving: Rigid
    agreement: float  # of the two scans' edges, along the direction of motion where they agree least; 1 is perfect
    support: float  # grows with both the match and the overlap, to rank fits at one level


class Overlap:
    """The part of the fixed scan that the moving scan covers under a first estimate.

    Both are normalised over the same voxels, so that neither scan's limits shift the other's edges.
    """

    def __init__(self, fixed: Sight, moving: Sight, fixed_to_moving: Rigid) -> None:
        self.start = fixed_to_moving
        corners_mm = fixed_to_moving.inverse()(moving.density.grid.corners_mm())
        self.density = fixed.density.around(corners_mm)
        self.grid = self.density.grid
        moved, seen = moving.on(self.grid, fixed_to_moving)
        self.seen = seen & (fixed.seen.around(corners_mm).values > 0.6)
        self._fixed, moved = contrast_of(torch.stack([self.density.values, moved]), self.seen, self.grid)
        # Interpolation spreads NaN, which keeps every sample and slope clear of what was not seen.
        self._moving = moved.masked_fill_(~self.seen, torch.nan)
        self._slopes = slopes(self._fixed.masked_fill(~self.seen, torch.nan))
        # A couch or mask is too thin to count as bulk. It does not move with the patient.
        bulk = blur(self.density.values.clamp_max(1), _BULK_MM / self.grid.spacing_mm) > _BULK_DENSITY
        self._strength = self._slopes.square().sum(0).nan_to_num_(0).mul_(self.seen & bulk)

    def tissue_mm(self, region: Region | None) -> np.ndarray:
        """The (n, 3) centres of a region's solid voxels."""
        chosen = self.seen & (self.density.values > SOLID) & (region(self.grid) if region else True)
        return self.grid.index_to_lps(chosen.nonzero().flip(1).cpu().numpy())

    def fit(self, region: Region | None, fixed_to_moving: Rigid, steps: int, most_points: int) -> Fit:
        """Improve a transform near the first estimate, on the edges of a region or of the whole overlap."""
        strength = self._strength * region(self.grid) if region else self._strength
        some = strength.flatten()[::7]
        weakest = some.topk(min(len(some), most_points // 7), sorted=False).values.min()
        k, j, i = (strength > weakest.clamp_min(_LEAST_SLOPE**2)).nonzero().T
        if len(k) < FEWEST_POINTS:
            return Fit(fixed_to_moving, 0, 0)
        values, grid = self._fixed[k, j, i], self.grid
        indices = torch.stack([i, j, k]).float()
        middle = indices.mean(1).round()
        # Working from the region's centre keeps float32 exact, and turns apart from shifts.
        from_centre = Rigid(translation_mm=grid.index_to_lps(middle.cpu().numpy()))
        points = mixed(grid.direction * grid.spacing_mm, indices - middle[:, None])
        points = torch.cat([points, torch.ones_like(points[:1])])
        slope = mixed(grid.direction / grid.spacing_mm, self._slopes[:, k, j, i])
        # The last two rows let gain and offset differ between the scans without moving the fit.
        jacobian = torch.cat([_by_motion(points[:3], slope), values[None], points[3:]])

        to_unit = as_tensor((lps_to_unit(grid) @ from_centre.matrix)[:3], values)
        change = from_centre.inverse().after(self.start.inverse()).after(fixed_to_moving).after(from_centre)
        pose = as_tensor(change.matrix, values)
        generators = as_tensor(_GENERATORS, values)
        reach_mm = torch.cat([torch.ones_like(values[:3]), points[:3].norm(dim=0).mean().expand(3)])
        velocity = torch.zeros_like(reach_mm)
        for count in range(1, steps + 1):
            residual = sample(self._moving, to_unit @ pose @ points, "border") - values
            weighted = jacobian * (1 + (residual / _OUTLIER).square()).reciprocal().nan_to_num(0)
            normal = weighted @ jacobian.T
            normal.diagonal().mul_(1.001).add_(1e-3)  # a motion that the edges leave free must not run away
            step = torch.linalg.solve_ex(normal, weighted @ residual.nan_to_num(0)).result
            step = -step[:6] / (1 + step[6]).clamp_min(0.6)
            # Steps fall far short where the scans agree only in part, so they gather speed while they keep their way.
            velocity = step + _MOMENTUM * velocity * ((step * velocity * reach_mm**2).sum() > 0)
            pose = pose @ torch.linalg.matrix_exp(generators @ velocity)
            if count % 4 == 0 and (velocity * reach_mm).norm() < _SETTLED_VOXELS * grid.spacing_mm.min():
                break

        def moved(offset_mm: Tensor | float = 0) -> Tensor:
            return sample(self._moving, to_unit @ pose @ (points + offset_mm), "border")

        voxel_steps = as_tensor(np.vstack([grid.direction * grid.spacing_mm, np.zeros(3)]).T[..., None], values)
        moved_slope = mixed(
            grid.direction / grid.spacing_mm, torch.stack([moved(s) - moved(-s) for s in voxel_steps]) / 2
        )
        agreement = _weakest_agreement(jacobian[:6], _by_motion(points[:3], moved_slope))
        found = moved()
        energy = (found.square().nansum() * (values * found.isfinite()).square().sum()).sqrt().clamp_min(1e-6)
        support = float((found * values).nansum() / energy * (strength > _LEAST_SLOPE**2).sum().sqrt())
        matrix = pose.cpu().double().numpy()
        change = from_centre.after(Rigid(nearest_rotation(matrix[:3, :3]), matrix[:3, 3])).after(from_centre.inverse())
        return Fit(self.start.after(change), agreement, support)


def _generators() -> np.ndarray:
    """[4, 4, 6]: how a homogeneous matrix changes with each shift (mm) and turn (radians)."""
    generators = np.zeros((4, 4, 6))
    for axis, unit in enumerate(np.eye(3)):
        generators[axis, 3, axis] = 1
        generators[:3, :3, 3 + axis] = np.cross(np.eye(3), unit)
    return generators


_GENERATORS = _generators()


def _by_motion(points_mm: Tensor, slope: Tensor) -> Tensor:
    """[6, n]: how the image at each point changes with each shift and turn."""
    return torch.cat([slope, torch.linalg.cross(points_mm, slope, dim=0)])


def _weakest_agreement(fixed: Tensor, moving: Tensor) -> float:
    """The least correlation between two [6, n] Jacobians over all rigid motions.

    It is low for a wrong match, and also for a right one that leaves a motion free, as along a cylinder.
    """
    both = torch.cat([fixed, moving])
    both = both[:, both.isfinite().all(0)].double()
    if both.shape[1] < FEWEST_POINTS:
        return 0.0
    products = (both @ both.T).cpu().numpy()
    own, shared = products[:6, :6] + products[6:, 6:], products[:6, 6:] + products[6:, :6]
    return float(np.linalg.eigvals(np.linalg.solve(own + 1e-3 * np.eye(6), shared)).real.min())
