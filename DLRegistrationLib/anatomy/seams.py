"""Binning artefacts: where two slabs of a phase were scanned at different depths of breath, the vessels break off."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from ..geometry import Volume
from .breathing import lungs_in, thinned_for_lungs

_PIXEL_MM = 2.0
_LEAST_LUNG_MM2 = 2500
_LEAST_DROP = 0.45  # of the usual likeness between neighbouring slices


def seams_mm(phase: Volume) -> list[float]:
    """Their heights, as z in LPS."""
    upright, lungs = phase.canonical(), lungs_in(thinned_for_lungs(phase))
    if not lungs.voxels.any():
        return []
    scan = upright.around(lungs.bounds_mm())
    step = np.maximum(1, (_PIXEL_MM / scan.grid.spacing_mm[:2] + 0.05).astype(int))
    hu = np.nan_to_num(scan.voxels[:, :: step[1], :: step[0]].astype(np.float32), nan=-1000).clip(-1000, 0)
    pixel_mm = scan.grid.spacing_mm[:2] * step
    detail = hu - ndimage.uniform_filter(hu, (1, *np.maximum(3, (10 / pixel_mm[::-1]).round())))
    # Well within the lungs, since the chest wall runs on unbroken.
    inner = ndimage.binary_erosion(lungs.voxels, np.ones((1, 3, 3)), 2)
    first, stride = (
        lungs.grid.lps_to_index(scan.grid.origin_mm),
        [*pixel_mm, scan.grid.spacing_mm[2]] / lungs.grid.spacing_mm,
    )
    places = [
        (first[2 - a] + stride[2 - a] * np.arange(n)).round().astype(int).clip(0, inner.shape[a] - 1)
        for a, n in enumerate(hu.shape)
    ]
    mask = inner[np.ix_(*places)]
    both = mask[1:] & mask[:-1]
    below, above = detail[:-1] * both, detail[1:] * both
    energy = np.sqrt(np.square(below).sum((1, 2)) * np.square(above).sum((1, 2)))
    likeness = (below * above).sum((1, 2)) / energy.clip(1e-6)
    (judged,) = np.nonzero(both.sum((1, 2)) * pixel_mm.prod() > _LEAST_LUNG_MM2)
    if len(judged) < 7:
        return []
    usual = np.median(sliding_window_view(np.pad(likeness[judged], 3, "reflect"), 7), 1)
    broken = judged[(usual > 0.25) & (likeness[judged] < (1 - _LEAST_DROP) * usual)]
    return [float(scan.grid.index_to_lps([*(scan.grid.size[:2] / 2), k + 0.5])[2]) for k in broken]
