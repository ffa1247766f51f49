"""The lungs' volume through a breath."""

from collections.abc import Sequence

import numpy as np

from ..geometry import Volume
from .lungs import lung_mask
from .tissue import air_and_water

_VOXEL_MM = 4.0
_LEAST_SWING = 0.2  # of the breath's depth; a smaller dip is noise


def thinned_for_lungs(scan: Volume) -> Volume:
    """A small copy that is enough for `lungs_in`."""
    thin = scan.canonical().thinned(_VOXEL_MM)
    return Volume(thin.voxels.copy(), thin.grid)


def lungs_in(thin: Volume) -> Volume:
    air, water = air_and_water(thin.thinned(8).voxels)
    density = (np.nan_to_num(thin.voxels.astype(np.float32), nan=air) - air) / (water - air)
    return Volume(lung_mask(Volume(density.clip(0), thin.grid)), thin.grid)


def lung_volumes_ml(thin_phases: Sequence[Volume]) -> list[float]:
    """Within the length that all phases cover, so that a short one does not pass for exhale."""
    lungs = [lungs_in(phase) for phase in thin_phases]
    spans = np.array([np.sort(one.grid.corners_mm()[:, 2])[[0, -1]] for one in lungs])
    low, high = spans[:, 0].max(), spans[:, 1].min()
    if np.ptp(np.diff(spans)) < 2 * _VOXEL_MM or high - low < np.diff(spans).min() / 2:
        low, high = -np.inf, np.inf  # as long as each other, or in different coordinates
    volumes = []
    for one in lungs:
        heights_mm = one.grid.index_to_lps([(*(one.grid.size[:2] / 2), k) for k in range(one.grid.size[2])])[:, 2]
        shares = (0.5 + np.minimum(heights_mm - low, high - heights_mm) / one.grid.spacing_mm[2]).clip(0, 1)
        volumes.append(float(one.voxels.sum((1, 2)) @ shares) * one.grid.voxel_mm3 / 1000)
    return volumes


def is_one_breath(volumes_ml: Sequence[float]) -> bool:
    """Whether the volume rises once and falls once round the cycle."""
    curve = np.roll(volumes_ml, -int(np.argmin(volumes_ml)))
    top, allowed = int(curve.argmax()), max(_LEAST_SWING * np.ptp(curve), 0.01 * curve.max())
    return all((np.maximum.accumulate(side) - side).max() <= allowed for side in (curve[: top + 1], curve[top:][::-1]))
