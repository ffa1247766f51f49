"""Where an image's voxels lie."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike


def is_square(direction: np.ndarray) -> bool:
    """Whether the axes are perpendicular unit vectors, as nearly as rounded headers leave them."""
    return bool(np.abs(direction.T @ direction - np.eye(3)).max() <= 1e-3)


@dataclass(frozen=True, eq=False, init=False)
class Grid:
    """A lattice in LPS space with perpendicular axes. Indices are (i, j, k); arrays are [k, j, i]."""

    size: np.ndarray
    spacing_mm: np.ndarray
    origin_mm: np.ndarray  # centre of voxel (0, 0, 0)
    direction: np.ndarray  # 3x3; each column is an index axis

    def __init__(
        self, size: ArrayLike, spacing_mm: ArrayLike, origin_mm: ArrayLike, direction: ArrayLike | None = None
    ) -> None:
        values = {
            "size": np.broadcast_to(size, 3).astype(int),
            "spacing_mm": np.broadcast_to(spacing_mm, 3).astype(float),
            "origin_mm": np.broadcast_to(origin_mm, 3).astype(float),
            "direction": np.eye(3) if direction is None else np.array(direction, float).reshape(3, 3),
        }
        for name, value in values.items():
            if not np.isfinite(value).all():
                raise ValueError(f"the {name} is not finite: {value.tolist()}")
            value.flags.writeable = False
            object.__setattr__(self, name, value)
        if (self.size < 1).any() or (self.spacing_mm <= 0).any():
            raise ValueError(f"size and spacing must be positive: {self.size.tolist()}, {self.spacing_mm.tolist()}")
        if not is_square(self.direction):
            raise ValueError("the axes are not perpendicular unit vectors")

    @classmethod
    def centred(
        cls, size: ArrayLike, spacing_mm: ArrayLike, centre_mm: ArrayLike, direction: ArrayLike | None = None
    ) -> "Grid":
        grid = cls(size, spacing_mm, 0, direction)
        return replace(grid, origin_mm=np.asarray(centre_mm) - grid.centre_mm)

    @classmethod
    def squared(cls, steps_mm: np.ndarray, origin_mm: ArrayLike) -> "Grid":
        """One voxel of the lattice with perpendicular axes that keeps the rows and slices of a sheared one.

        Each column of `steps_mm` is the step along an index axis.
        """
        if not abs(np.linalg.det(steps_mm)) > 0.5 * np.linalg.norm(steps_mm, axis=0).prod():
            raise ValueError("its axes are nearly parallel")
        axes, steps = np.linalg.qr(steps_mm)
        return cls(1, np.abs(steps.diagonal()), origin_mm, axes * np.sign(steps.diagonal()))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an array on this grid."""
        return tuple(self.size[::-1].tolist())

    @property
    def centre_mm(self) -> np.ndarray:
        return self.index_to_lps((self.size - 1) / 2)

    @property
    def extent_mm(self) -> np.ndarray:
        return self.size * self.spacing_mm

    @property
    def voxel_mm3(self) -> float:
        return float(self.spacing_mm.prod())

    @property
    def index_to_lps_matrix(self) -> np.ndarray:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.direction * self.spacing_mm, self.origin_mm
        return matrix

    def index_to_lps(self, indices: ArrayLike) -> np.ndarray:
        """Map (..., 3) continuous indices to points."""
        return (np.asarray(indices, float) * self.spacing_mm) @ self.direction.T + self.origin_mm

    def lps_to_index(self, points_mm: ArrayLike) -> np.ndarray:
        """Map (..., 3) points to continuous indices."""
        return (np.asarray(points_mm, float) - self.origin_mm) @ np.linalg.inv(self.direction).T / self.spacing_mm

    def points_mm(self) -> np.ndarray:
        """Every voxel's centre, as [k, j, i, 3]."""
        return self.index_to_lps(np.moveaxis(np.indices(self.shape)[::-1], 0, -1))

    def corners_mm(self) -> np.ndarray:
        """The eight outer corners, half a voxel beyond the outermost centres."""
        return self.index_to_lps(list(itertools.product(*((-0.5, n - 0.5) for n in self.size))))

    def with_spacing(self, spacing_mm: ArrayLike, multiple: ArrayLike = 1) -> "Grid":
        """A grid with the same axes and centre that covers this one, its size a multiple of `multiple`."""
        size = np.ceil(self.extent_mm / spacing_mm / multiple - 1e-3).clip(1) * multiple
        return Grid.centred(size, spacing_mm, self.centre_mm, self.direction)

    def box(self, start: ArrayLike, stop: ArrayLike) -> "Grid":
        """The indices from `start` up to `stop` of this lattice. They may reach beyond the grid."""
        return Grid(np.subtract(stop, start), self.spacing_mm, self.index_to_lps(start), self.direction)

    def widened(self, voxels: int) -> "Grid":
        """This lattice with more voxels on every side."""
        return self.box(np.full(3, -voxels), self.size + voxels)

    def spanning(self, points_mm: ArrayLike) -> "Grid":
        """The box of this lattice, within the grid or beyond it, whose voxels hold the (n, 3) points."""
        indices = self.lps_to_index(points_mm).round()
        return self.box(indices.min(0), indices.max(0) + 1)

    def slabs(self, most_voxels: int) -> Iterator[tuple[slice, "Grid"]]:
        """The grid in runs of whole slices, each with its range of k."""
        (columns, rows, slices), count = self.size, max(1, most_voxels // int(self.size[:2].prod()))
        for start in range(0, slices, count):
            stop = min(start + count, slices)
            yield slice(start, stop), self.box((0, 0, start), (columns, rows, stop))

    def holds(self, points_mm: ArrayLike) -> np.ndarray:
        """Whether each of (..., 3) points lies within the outer faces."""
        return (np.abs(self.lps_to_index(points_mm) - (self.size - 1) / 2) < self.size / 2).all(-1)

    def interpolate(self, values: np.ndarray, points_mm: ArrayLike) -> np.ndarray:
        """[k, j, i, c] values on this grid at (..., 3) points, linearly. Beyond the grid, the edge's values go on."""
        last = self.size - 1
        index = self.lps_to_index(points_mm).clip(0, last)
        low = np.floor(index).astype(int)
        found = np.zeros((*index.shape[:-1], values.shape[-1]))
        for corner in np.ndindex(2, 2, 2):
            weight = np.where(corner, index - low, 1 - index + low).prod(-1, keepdims=True)
            i, j, k = np.moveaxis(np.minimum(low + corner, last), -1, 0)
            found += weight * values[k, j, i]
        return found

    def span_of(self, points_mm: ArrayLike, margin_mm: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """Start and stop indices of the part of this grid around the points; at least one voxel."""
        indices, margin = self.lps_to_index(points_mm).reshape(-1, 3), margin_mm / self.spacing_mm
        start = np.floor(indices.min(0) - margin + 1e-3).clip(0, self.size - 1).astype(int)
        return start, np.ceil(indices.max(0) + margin + 1 - 1e-3).clip(start + 1, self.size).astype(int)


def array_slices(start: np.ndarray, stop: np.ndarray) -> tuple[slice, ...]:
    """The [k, j, i] slices for a span of (i, j, k) indices."""
    return tuple(slice(int(a), int(b)) for a, b in zip(start[::-1], stop[::-1], strict=True))
