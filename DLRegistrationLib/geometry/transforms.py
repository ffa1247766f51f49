"""Rigid transforms and displacement fields. Which way one maps is in the name of the variable that holds it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from .grid import Grid


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """Never a mirror image."""
    u, _, vt = np.linalg.svd(matrix)
    return u * [1, 1, np.sign(np.linalg.det(u @ vt))] @ vt


@dataclass(frozen=True, eq=False)
class Rigid:
    """x -> rotation @ x + translation_mm."""

    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    translation_mm: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @classmethod
    def about(cls, centre_mm: ArrayLike, turn_deg: ArrayLike, shift_mm: ArrayLike = (0, 0, 0)) -> "Rigid":
        """Turn about a centre by a right-handed rotation vector, then shift."""
        turn, centre = np.radians(np.asarray(turn_deg, float)), np.asarray(centre_mm, float)
        angle, cross = np.linalg.norm(turn), np.cross(np.eye(3), turn)
        rotation = np.eye(3) + np.sinc(angle / np.pi) * cross + np.sinc(angle / 2 / np.pi) ** 2 / 2 * cross @ cross
        return cls(rotation, centre - rotation @ centre + shift_mm)

    @classmethod
    def fitted(cls, sources_mm: np.ndarray, targets_mm: np.ndarray, weights: np.ndarray) -> "Rigid":
        """The transform that brings (n, 3) points nearest to their targets, by weighted least squares."""
        source, target = (np.average(points, 0, weights) for points in (sources_mm, targets_mm))
        rotation = nearest_rotation((targets_mm - target).T * weights @ (sources_mm - source))
        return cls(rotation, target - rotation @ source)

    @property
    def matrix(self) -> np.ndarray:
        return np.vstack([np.column_stack([self.rotation, self.translation_mm]), [0, 0, 0, 1]])

    def __call__(self, points_mm: ArrayLike) -> np.ndarray:
        return np.asarray(points_mm, float) @ self.rotation.T + self.translation_mm

    def after(self, first: "Rigid") -> "Rigid":
        return Rigid(self.rotation @ first.rotation, self(first.translation_mm))

    def inverse(self) -> "Rigid":
        return Rigid(self.rotation.T, -self.rotation.T @ self.translation_mm)

    def carry(self, grid: Grid) -> Grid:
        """The grid whose voxels lie where this transform sends those of `grid`."""
        return Grid(grid.size, grid.spacing_mm, self(grid.origin_mm), self.rotation @ grid.direction)


@dataclass(frozen=True, eq=False)
class Field:
    """x -> x + u(x), with u interpolated linearly between the knots of its own grid."""

    vectors_mm: np.ndarray  # float32 [k, j, i, 3], LPS components
    grid: Grid

    def __call__(self, points_mm: ArrayLike) -> np.ndarray:
        """Map (..., 3) points. Beyond the grid, the edge's vectors continue."""
        return np.asarray(points_mm, float) + self.grid.interpolate(self.vectors_mm, points_mm)

    def after(self, first: "Field") -> "Field":
        """On the first one's knots."""
        knots_mm = first.grid.points_mm()
        return Field((self(knots_mm + first.vectors_mm) - knots_mm).astype(np.float32), first.grid)

    def jacobian(self, slices: slice) -> np.ndarray:
        """The volume that a unit volume maps to, at the knots of a range of k, by central differences."""
        start = max(0, slices.start - 1)
        to_voxels = np.linalg.inv(self.grid.direction * self.grid.spacing_mm).astype(np.float32)
        voxels = np.tensordot(to_voxels, self.vectors_mm[start : slices.stop + 1], (1, 3))
        a, b, c = (np.gradient(voxels, axis=3 - axis) for axis in range(3))
        for axis, edge in enumerate((a, b, c)):
            edge[axis] += 1
        return (a * np.cross(b, c, axis=0)).sum(0)[slices.start - start : slices.stop - start]
