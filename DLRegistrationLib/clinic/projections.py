"""One CT from all the phases: their average, their maximum, and the anatomy at its mean position."""

from collections.abc import Callable, Sequence

import numpy as np

from ..anatomy.tissue import AIR_HU
from ..geometry import Field, Grid, Volume
from .carrying import pulled, reached


class Projections:
    """Takes the phases one at a time, on the reference's grid."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._total, self._aligned = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.float32)
        self._highest = np.full(grid.shape, -np.inf, np.float32)
        self._weight: np.ndarray = np.zeros((), np.float32)

    def add(self, phase: Volume, warped: Volume, weight: float) -> None:
        own, seen = phase.voxels, np.ones((), bool)
        if (
            phase.grid.shape != self._grid.shape
            or np.abs(phase.grid.corners_mm() - self._grid.corners_mm()).max() > 0.01
        ):
            own, seen = pulled(phase, self._grid, None, AIR_HU).voxels, reached(phase.grid, self._grid)
        share = np.float32(weight) * seen
        self._weight = self._weight + share
        for k in range(len(own)):  # a slice stays in the cache
            self._total[k] += (share[k] if seen.ndim else share) * own[k]
            self._aligned[k] += np.float32(weight) * warped.voxels[k]
            np.fmax(self._highest[k], own[k], out=self._highest[k])

    def average(self) -> Volume:
        """Of the phases that reach each voxel. It takes the sum's memory, so it is asked for once."""
        self._total /= self._weight.clip(1e-6)
        np.copyto(self._total, self._highest, where=self._weight == 0)
        return Volume(self._total, self._grid)

    def maximum(self) -> Volume:
        return Volume(self._highest, self._grid)

    def mid_position(
        self, fields: Sequence[Field], weights: Sequence[float], pull: Callable[[Volume, Field], Volume]
    ) -> Volume:
        """`pull` takes a volume through the inverse of a field."""
        mean_mm = np.sum([np.float32(w) * field.vectors_mm for field, w in zip(fields, weights, strict=True)], 0)
        return pull(Volume(self._aligned, self._grid), Field(mean_mm, fields[0].grid))
