"""The images that a review lays over the fixed scan."""

from dataclasses import dataclass

import numpy as np

from ..anatomy.tissue import AIR_HU, air_and_water
from ..geometry import Field, Volume
from ..steps import Steps
from .space import linear_transform
from .volumes import SceneVolume, computed, resampled

_SQUARE_MM = 40
_SAMPLE_MM = 8
_JACOBIAN_STEP_VOXELS = 2**17


@dataclass(frozen=True)
class Scale:
    """The stored values that show as air and as water."""

    air: float
    water: float

    def stored(self, window_hu: tuple[float, float]) -> tuple[float, float]:
        low, high = (self.air + (1 - hu / AIR_HU) * (self.water - self.air) for hu in window_hu)
        return low, high

    def hu(self, stored: np.ndarray) -> np.ndarray:
        values = (stored - np.float32(self.water)) * np.float32(-AIR_HU / (self.water - self.air))
        return np.fmax(values, AIR_HU, out=values)


def matched_scales(fixed: Volume, moving: Volume, warped: Volume) -> tuple[Scale, Scale]:
    """Scales that give both scans' soft tissue one brightness. A CBCT's wrong HU would otherwise tint all of it."""
    ours, theirs = (Scale(*air_and_water(volume.thinned(_SAMPLE_MM).voxels)) for volume in (fixed, moving))
    fixed_hu, warped_hu = ours.hu(fixed.thinned(_SAMPLE_MM).voxels), theirs.hu(warped.thinned(_SAMPLE_MM).voxels)
    soft = (np.abs(fixed_hu) < 150) & (np.abs(warped_hu) < 500)
    if soft.sum() < 100:
        return ours, theirs
    gain = np.median((warped_hu[soft] - AIR_HU) / (fixed_hu[soft] - AIR_HU))
    return ours, Scale(theirs.air, theirs.air + float(gain) * (theirs.water - theirs.air))


def on_grid_of(fixed: Volume, moving: SceneVolume) -> Steps[SceneVolume]:
    """A scan on the fixed grid, where its own grid places it."""
    a, b = fixed.grid, moving.grid
    if a.shape == b.shape and np.allclose(a.index_to_lps_matrix, b.index_to_lps_matrix):
        return moving
    return (yield from resampled(moving, a, linear_transform(np.eye(4))))


def checkerboard(fixed: Volume, moving: Volume, scales: tuple[Scale, Scale]) -> Steps[SceneVolume]:
    """In HU. Both scans are on the fixed grid."""
    grid = fixed.grid
    i, j, k = (np.arange(n) * step // _SQUARE_MM % 2 == 1 for n, step in zip(grid.size, grid.spacing_mm, strict=True))

    def slab(slices: slice) -> np.ndarray:
        squares = i ^ j[:, None] ^ k[slices, None, None]
        return np.where(squares, scales[1].hu(moving.voxels[slices]), scales[0].hu(fixed.voxels[slices]))

    return computed(grid, np.float32, slab)


def difference(fixed: Volume, moving: Volume, scales: tuple[Scale, Scale]) -> Steps[SceneVolume]:
    """Moving less fixed, in HU."""
    return computed(fixed.grid, np.float32, lambda k: scales[1].hu(moving.voxels[k]) - scales[0].hu(fixed.voxels[k]))


def jacobian(fixed_to_moving: Field) -> Steps[SceneVolume]:
    """At each point of the fixed scan, the tissue's volume in the moving scan over its volume here."""
    return computed(fixed_to_moving.grid, np.float32, fixed_to_moving.jacobian, _JACOBIAN_STEP_VOXELS)
