"""Estimates of regional ventilation, from the change of volume and from the change of HU."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..anatomy.breathing import lungs_in
from ..anatomy.lungs import left_lung
from ..anatomy.tissue import AIR_HU
from ..geometry import Field, Volume
from ..words import Table
from .carrying import pulled

_VOXEL_MM, _BLUR_MM = 3.0, 6.0
_PARENCHYMA_HU = -980, -400  # without airways and vessels


@dataclass(frozen=True, eq=False)
class Ventilation:
    """Both maps lie on the exhale scan, and are zero outside its lungs."""

    by_jacobian: Volume  # volume gained, over the volume at exhale
    by_hu: Volume  # air gained, over the air at exhale
    lungs: Volume  # 1 right, 2 left
    totals: Table


def ventilation(exhale: Volume, inhale: Volume, exhale_to_inhale: Field) -> Ventilation | None:
    """None if there are no lungs."""
    exhale, inhale = (scan.canonical().block_means(_VOXEL_MM, AIR_HU) for scan in (exhale, inhale))
    whole = lungs_in(exhale)
    if not whole.voxels.any():
        return None
    lungs, exhale = (volume.around(whole.bounds_mm(), 2 * _BLUR_MM) for volume in (whole, exhale))
    grid, inside, knots = lungs.grid, lungs.voxels, exhale_to_inhale.grid
    swelling = pulled(Volume(exhale_to_inhale.jacobian(slice(0, knots.shape[0])), knots), grid, None, 1).voxels - 1
    at_exhale, at_inhale = exhale.voxels, pulled(inhale, grid, exhale_to_inhale, np.nan).voxels
    usable = ndimage.binary_erosion(inside) & np.logical_and.reduce(
        [(hu > _PARENCHYMA_HU[0]) & (hu < _PARENCHYMA_HU[1]) for hu in (at_exhale, at_inhale)]
    )
    sigma = _BLUR_MM / grid.spacing_mm[::-1]

    def smoothed(values: np.ndarray, where: np.ndarray) -> np.ndarray:
        weight = ndimage.gaussian_filter(where.astype(np.float32), sigma)
        return np.where(
            weight > 1e-3, ndimage.gaussian_filter(np.where(where, values, 0), sigma) / weight.clip(1e-3), np.nan
        )

    he, hi = smoothed(at_exhale, usable), smoothed(at_inhale, usable)
    by_hu = np.nan_to_num(1000 * (hi - he) / (he * (1000 + hi))) * inside
    is_left = left_lung(lungs)
    sides, voxel_ml = {"Right": inside & ~is_left, "Left": is_left, "Both": inside}, grid.voxel_mm3 / 1000
    gains = {"Jacobian": swelling, "HU": by_hu * (np.nan_to_num(at_exhale) / AIR_HU).clip(0, 1)}
    totals: Table = {"Lung": list(sides), "At exhale, ml": [round(side.sum() * voxel_ml) for side in sides.values()]}
    for name, gain in gains.items():
        gained_ml = [float(gain[side].sum(dtype=float)) * voxel_ml for side in sides.values()]
        totals[f"Gain by {name}, ml"] = [round(one) for one in gained_ml]
        totals[f"Share by {name}, %"] = [
            round(100 * one / gained_ml[-1]) if gained_ml[-1] else None for one in gained_ml
        ]
    by_jacobian = np.nan_to_num(smoothed(swelling, inside)) * inside
    labels = inside.astype(np.uint8) + is_left
    return Ventilation(
        Volume(by_jacobian.astype(np.float32), grid),
        Volume(by_hu.astype(np.float32), grid),
        Volume(labels, grid),
        totals,
    )
