"""Gauss-Newton steps on a rigid transform, and how well the scans agree after them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ..compute.image import Image, as_tensor, mixed
from ..compute.sampling import TallImage
from ..geometry import Rigid
from ..geometry.transforms import nearest_rotation
from .overlap import Overlap, Region

_FEWEST_POINTS = 50
_LEAST_SLOPE = 0.1  # per voxel; flatter places say nothing about position
_OUTLIER = 0.5
_MOMENTUM = 0.7
_ROUND = 4  # steps
_SETTLED_VOXELS = 0.003


@dataclass(frozen=True)
class Fit:
    fixed_to_moving: Rigid
    # These two are measured only when they are asked for.
    agreement: Callable[[], float]  # of the scans' edges, along the motion where they agree least; 1 is perfect
    support: Callable[[], float]  # grows with both the match and the overlap, to rank fits at one level


def fit_rigid(
    overlap: Overlap,
    region: Region | None,
    fixed_to_moving: Rigid,
    steps: int,
    most_points: int,
    precisely: bool = False,
) -> Fit:
    """Improve a transform near the overlap's own, on the strongest edges of a region or of the whole overlap."""
    strength = overlap.edge_strength * region(overlap.grid) if region else overlap.edge_strength
    some = strength.flatten()[::7]
    weakest = some.topk(min(len(some), most_points // 7), sorted=False).values.min()
    chosen = (strength > weakest.clamp_min(_LEAST_SLOPE**2)).nonzero()
    if len(chosen) < _FEWEST_POINTS:
        return Fit(fixed_to_moving, lambda: 0.0, lambda: 0.0)
    edges = _Edges(overlap, chosen, precisely)
    to_moving = overlap.start.after(edges.from_centre)
    pose = edges.settle(
        as_tensor(to_moving.inverse().after(fixed_to_moving).after(edges.from_centre).matrix, strength), steps
    )
    matrix = pose.cpu().double().numpy()
    return Fit(
        to_moving.after(Rigid(nearest_rotation(matrix[:3, :3]), matrix[:3, 3])).after(edges.from_centre.inverse()),
        lambda: edges.agreement(pose),
        lambda: float(edges.correlation(pose) * (strength > _LEAST_SLOPE**2).sum().sqrt()),
    )


class _Edges:
    """Chosen [n, 3] voxels of an overlap. A pose is a 4x4 matrix that moves them, measured from their centre.

    That keeps float32 exact, and turns apart from shifts.
    """

    def __init__(self, overlap: Overlap, chosen: Tensor, precisely: bool) -> None:
        (k, j, i), grid = chosen.T, overlap.grid
        self._grid, self._moving, self._values = grid, TallImage(Image(overlap.moving, grid)), overlap.fixed[k, j, i]
        indices = torch.stack([i, j, k]).float()
        middle = indices.mean(1).round()
        self.from_centre = Rigid(translation_mm=grid.index_to_lps(middle.cpu().numpy()))
        self._to_moving = as_tensor((self._moving.from_lps @ self.from_centre.matrix)[:3], indices)
        points_mm = mixed(grid.direction * grid.spacing_mm, indices - middle[:, None])
        self._points = torch.cat([points_mm, torch.ones_like(points_mm[:1])])
        slopes = overlap.slopes[:, k, j, i]
        self._jacobian = self._by_motion(slopes)
        # Ways in which the scans may differ without moving the fit: in gain and in offset.
        differences = [self._values, self._points[3]]
        if precisely:
            # And in sharpness, or in where each puts an edge. Unheeded, these shift a fit by a tenth of a millimetre.
            steepness, (rows, columns) = slopes.square().sum(0).sqrt(), grid.shape[1:]
            flat, places = overlap.fixed.flatten(), (k * rows + j) * columns + i
            along_i, along_j, along_k = (
                flat[(places + step) % len(flat)] + flat[places - step] - 2 * self._values
                for step in (1, columns, rows * columns)
            )
            differences += [along_i + along_j, along_k, steepness, steepness * overlap.density.values[k, j, i]]
        self._unknowns, self._is_near = torch.cat([self._jacobian, torch.stack(differences)]), precisely
        self._reach_mm = torch.cat([middle.new_ones(3), points_mm.square().sum(0).sqrt().mean().expand(3)])

    def _moved(self, pose: Tensor, offset_mm: Tensor | None = None) -> Tensor:
        return self._moving.at(
            self._to_moving @ pose @ (self._points if offset_mm is None else self._points + offset_mm)
        )

    def _by_motion(self, slopes_per_voxel: Tensor) -> Tensor:
        """[6, n]: how an image at each point changes with each shift and turn."""
        slope = mixed(self._grid.direction / self._grid.spacing_mm, slopes_per_voxel)
        return torch.cat([slope, torch.linalg.cross(self._points[:3], slope, dim=0)])

    def settle(self, pose: Tensor, steps: int) -> Tensor:
        """Between rounds of a few steps, which never wait for the device, one number says whether to stop."""
        velocity = pose.new_zeros(6)
        for _ in range(steps // _ROUND):
            pose, velocity = self.round(pose, velocity)
            if (velocity * self._reach_mm).norm() < _SETTLED_VOXELS * self._grid.spacing_mm.min():
                break
        return pose

    def round(self, pose: Tensor, velocity: Tensor) -> tuple[Tensor, Tensor]:
        generators, identity = as_tensor(_generators(), pose), torch.eye(4, device=pose.device)
        for count in range(_ROUND):
            residual = self._moved(pose).sub_(self._values)
            if count == 0 or not self._is_near:  # near the end, the weights hardly change
                weighted = self._unknowns * (residual / _OUTLIER).square_().add_(1).reciprocal_().nan_to_num_(0)
                normal = weighted @ self._unknowns.T
                normal.diagonal().mul_(1.001).add_(1e-3)  # a motion that the edges leave free must not run away
            step = torch.linalg.solve_ex(normal, weighted @ residual.nan_to_num_(0)).result
            step = -step[:6] / (1 + step[6]).clamp_min(0.6)
            # Steps fall far short where the scans agree only in part, so they gather speed while they keep their way.
            velocity = step + _MOMENTUM * velocity * ((step * velocity * self._reach_mm**2).sum() > 0)
            # Cayley's transform is exactly rigid, and unlike the matrix exponential reads nothing back from a GPU.
            half = generators @ velocity / 2
            pose = pose @ torch.linalg.solve_ex(identity - half, identity + half).result
        return pose, velocity

    def correlation(self, pose: Tensor) -> Tensor:
        found = self._moved(pose)
        energy = found.square().nansum() * (self._values * found.isfinite()).square().sum()
        return (found * self._values).nansum() / energy.sqrt().clamp_min(1e-6)

    def agreement(self, pose: Tensor) -> float:
        """The least correlation, over all rigid motions, between how the two scans change with the motion.

        It is low for a wrong match, and also for a right one that leaves a motion free, as along a cylinder.
        """
        voxel_steps = as_tensor(self._grid.index_to_lps_matrix.T[:3, :, None], pose)
        slopes = torch.stack([self._moved(pose, step) - self._moved(pose, -step) for step in voxel_steps]) / 2
        both = torch.cat([self._jacobian, self._by_motion(slopes)])
        is_seen = both.sum(0).isfinite()
        both = both.nan_to_num_(0).mul_(is_seen).double()
        if is_seen.sum() < _FEWEST_POINTS:
            return 0.0
        products = (both @ both.T).cpu().numpy()
        own, shared = products[:6, :6] + products[6:, 6:], products[:6, 6:] + products[6:, :6]
        return float(np.linalg.eigvals(np.linalg.solve(own + 1e-3 * np.eye(6), shared)).real.min())


@cache
def _generators() -> np.ndarray:
    """[4, 4, 6]: how a homogeneous matrix changes with each shift (mm) and turn (radians)."""
    generators = np.zeros((4, 4, 6))
    for axis, unit in enumerate(np.eye(3)):
        generators[axis, 3, axis] = 1
        generators[:3, :3, 3 + axis] = np.cross(np.eye(3), unit)
    return generators
