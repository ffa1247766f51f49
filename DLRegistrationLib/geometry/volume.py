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

    def moments(self) -> tuple[float, np.ndarray]:
        """The sum of the voxels, and their centre of mass in mm."""
        sums = [self.voxels.sum(others, dtype=float) for others in ((0, 1), (0, 2), (1, 2))]
        centre_mm = self.grid.index_to_lps([along @ np.arange(len(along)) / along.sum() for along in sums])
        return float(sums[0].sum()), centre_mm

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

    def block_means(self, spacing_mm: float, least: float) -> "Volume":
        """Means of whole blocks of voxels, about `spacing_mm` a side. Lower values than `least` count as that."""
        grid = self.grid
        block = np.minimum((spacing_mm / grid.spacing_mm + 0.2).astype(int).clip(1), grid.size)
        size = grid.size // block
        means = np.empty(size[::-1], np.float32)
        for k, plane in enumerate(means):
            slab = self.voxels[k * block[2] : (k + 1) * block[2], : size[1] * block[1], : size[0] * block[0]]
            rows = np.fmax(slab, np.float32(least)).sum(0).reshape(size[1], block[1], -1).sum(1)
            plane[:] = sum(rows[:, i :: block[0]] for i in range(block[0])) / block.prod()
        return Volume(means, Grid(size, grid.spacing_mm * block, grid.index_to_lps((block - 1) / 2), grid.direction))

    def bounds_mm(self) -> np.ndarray:
        """Two opposite corner voxels of the box that holds the non-zero voxels. There must be some."""
        spans = [np.flatnonzero(self.voxels.any(axis=others))[[0, -1]] for others in ((0, 1), (0, 2), (1, 2))]
        return self.grid.index_to_lps(np.transpose(spans))
