"""Painting a phantom, and scanning it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..geometry import Grid, Volume
from ..geometry.grid import array_slices

Mapping = Callable[[np.ndarray], np.ndarray]  # of (..., 3) points


@dataclass(frozen=True)
class PhantomPair:
    fixed: Volume
    moving: Volume
    fixed_points_mm: np.ndarray
    moving_points_mm: np.ndarray  # the same tissue in the moving scan

    def mean_error_mm(self, fixed_to_moving: Mapping) -> float:
        return float(np.linalg.norm(fixed_to_moving(self.fixed_points_mm) - self.moving_points_mm, axis=1).mean())


class Phantom:
    """A body in HU on straight axes, painted from ellipsoids with smooth edges."""

    def __init__(self, low_mm: ArrayLike, high_mm: ArrayLike, voxel_mm: float) -> None:
        self.grid = Grid(np.subtract(high_mm, low_mm) // voxel_mm, voxel_mm, low_mm)
        self.hu = np.full(self.grid.shape, -1000, np.float32)

    def paint(self, hu: float, centre_mm: ArrayLike, radii_mm: ArrayLike) -> None:
        centre, radii = np.asarray(centre_mm, float), np.broadcast_to(radii_mm, 3)
        start, stop = self.grid.span_of([centre - radii, centre + radii], margin_mm=3)
        x, y, z = (
            (self.grid.origin_mm[a] + self.grid.spacing_mm[a] * np.arange(start[a], stop[a]) - centre[a]) / radii[a]
            for a in range(3)
        )
        distance = np.sqrt(x**2 + y[:, None] ** 2 + z[:, None, None] ** 2, dtype=np.float32)
        share = (0.5 + (1 - distance) * float(np.median(radii) / self.grid.spacing_mm[0])).clip(0, 1)
        box = self.hu[array_slices(start, stop)]
        box += share * (hu - box)

    def paint_along(self, hu: float, points_mm: np.ndarray, radii_mm: ArrayLike) -> None:
        for point in points_mm:
            self.paint(hu, point, radii_mm)

    def at(self, points_mm: np.ndarray) -> np.ndarray:
        indices = np.moveaxis(self.grid.lps_to_index(points_mm), -1, 0)[::-1]
        return ndimage.map_coordinates(self.hu, indices, order=1, mode="nearest")


def noisy_volume(hu: np.ndarray, grid: Grid, noise_hu: float, rng: np.random.Generator) -> Volume:
    return Volume((hu + noise_hu * rng.standard_normal(hu.shape, np.float32)).round().astype(np.int16), grid)
