"""A scan's voxels with their place in space."""

import itertools
from dataclasses import dataclass

import numpy as np

from .grid import Grid, array_slices


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: np.ndarray  # [k, j, i]; shared between views, so never written to
    grid: Grid

    def __post_init__(self) -> None:
        if self.voxels.shape != self.grid.shape:
            raise ValueError(f"voxels of shape {self.voxels.shape} do not fit a grid of shape {self.grid.shape}")

    def canonical(self) -> "Volume":
        """A view whose axes run as nearly along L, P and S as they can, however the scan was stored."""
        grid = self.grid
        order = list(max(itertools.permutations(range(3)), key=lambda o: np.abs(grid.direction[:, o]).trace()))
        flipped = grid.direction[:, order].diagonal() < 0
        first = np.zeros(3)
        first[order] = flipped * (grid.size[order] - 1)
        voxels = self.voxels.transpose([2 - axis for axis in order[::-1]])
        direction = grid.direction[:, order] * np.where(flipped, -1, 1)
        return Volume(
            np.flip(voxels, tuple(2 - np.flatnonzero(flipped))),
            Grid(grid.size[order], grid.spacing_mm[order], grid.index_to_lps(first), direction),
        )

    def around(self, points_mm: np.ndarray, margin_mm: float = 0) -> "Volume":
        """A view of the box that holds the points."""
        span = self.grid.span_of(points_mm, margin_mm)
        return Volume(self.voxels[array_slices(*span)], self.grid.box(*span))

    def thinned(self, spacing_mm: float) -> "Volume":
        """A view of every few voxels, at most `spacing_mm` apart where the voxels allow it. Nothing is blurred."""
        grid = self.grid
        stride = np.floor(spacing_mm / grid.spacing_mm + 1e-3).clip(1).astype(int)
        voxels = self.voxels[:: stride[2], :: stride[1], :: stride[0]]
        return Volume(voxels, Grid(voxels.shape[::-1], grid.spacing_mm * stride, grid.origin_mm, grid.direction))

    def bounds_mm(self) -> np.ndarray:
        """Two opposite corner voxels of the box that holds the non-zero voxels. There must be some."""
        spans = [np.flatnonzero(self.voxels.any(axis=others))[[0, -1]] for others in ((0, 1), (0, 2), (1, 2))]
        return self.grid.index_to_lps(np.transpose(spans))
