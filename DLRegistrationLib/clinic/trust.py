"""Where a field can be trusted: for each drawn structure, and as a map. A good mean can hide a tumour left behind."""

import numpy as np
from scipy import ndimage

from ..anatomy.tissue import AIR_HU, air_and_water
from ..geometry import Field, Rigid, Structure, Volume

NOT_JUDGED = "not judged"
_POINTS, _SHELL_MM = 3000, 3.0
_LEAST_CONTRAST = 0.06  # of density; without an edge, any match looks alike
_CHECK, _FAILED = 0.8, 0.5
_MAP_MM, _WINDOW_MM = 4.0, 8.0
_LEAST_DETAIL, _LEAST_LIKENESS = 0.025, 0.5


def _density(scan: Volume, values: np.ndarray) -> np.ndarray:
    air, water = air_and_water(scan.thinned(10).voxels)
    return np.asarray(((np.nan_to_num(values, nan=air) - air) / (water - air)).clip(0, 1.3))


def structure_verdict(structure: Structure, fixed: Volume, moving: Volume, fixed_to_moving: Rigid | Field) -> str:
    """By how alike the two scans are in it and just around it."""
    points_mm = structure.samples_mm(_POINTS) + np.random.default_rng(0).normal(0, _SHELL_MM, (_POINTS, 3))
    moved_mm = fixed_to_moving(points_mm)
    is_seen = fixed.grid.holds(points_mm) & moving.grid.holds(moved_mm)
    if is_seen.mean() < 0.3:
        return NOT_JUDGED
    ours, theirs = (_around(scan, places[is_seen]) for scan, places in ((fixed, points_mm), (moving, moved_mm)))
    if ours.std() < _LEAST_CONTRAST:
        return NOT_JUDGED
    likeness = 2 * np.cov(ours, theirs)[0, 1] / (ours.var() + theirs.var())
    return "ok" if likeness >= _CHECK else "check" if likeness >= _FAILED else "failed"


def _around(scan: Volume, points_mm: np.ndarray) -> np.ndarray:
    """Means over a few millimetres, which noise leaves alone."""
    offsets_mm = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])[:, None] * 0.8
    return _density(scan, scan.grid.interpolate(scan.voxels[..., None], points_mm + offsets_mm)[..., 0].mean(0))


def structure_doubt(name: str, verdict: str) -> str:
    how = "was not found" if verdict == "failed" else "matches poorly"
    return f"{name} {how} where it was carried to: it may have been left behind."


def distrust(fixed: Volume, warped: Volume) -> Volume:
    """0 where the scans' detail agrees, 1 where there is none to judge by, and 2 where it disagrees or was not seen."""
    small = [scan.canonical().block_means(_MAP_MM, AIR_HU) for scan in (fixed, warped)]
    grid, densities = small[0].grid, [_density(fixed, scan.voxels).astype(np.float32) for scan in small]
    size = np.maximum(3, (_WINDOW_MM / grid.spacing_mm[::-1]).round() // 2 * 2 + 1).astype(int)

    def around(values: np.ndarray) -> np.ndarray:
        return np.asarray(ndimage.uniform_filter(ndimage.uniform_filter(values, size), size))

    ours, theirs = (density - ndimage.uniform_filter(density, size) for density in densities)
    energy = around(ours * ours + theirs * theirs) / 2
    codes = np.where(energy < _LEAST_DETAIL**2, 1, 2 * (around(ours * theirs) < _LEAST_LIKENESS * energy))
    return Volume(np.where((densities[1] == 0) & (densities[0] > 0.1), 2, codes).astype(np.uint8), grid)
