"""The lung mask. Arrays are [k, j, i] with k along the body."""

import numpy as np
from scipy import ndimage

from ..geometry import Volume
from .tissue import shadows

_IN_PLANE = np.zeros((3, 3, 3), bool)
_IN_PLANE[1] = ndimage.generate_binary_structure(2, 1)
_LUNG_DENSITY = 0.6
_SMALLEST_LUNG_MM3 = 150_000


def lung_mask(density: Volume) -> np.ndarray:
    """The lungs with their vessels and the tumours that they enclose. All false where there are no lungs."""
    light = density.voxels < _LUNG_DENSITY
    # Tissue must lie ahead, behind and to one side. Unlike filling holes, this keeps a lung that the field cuts.
    left, right = shadows(~light, axis=2)
    front, back = shadows(~light, axis=1)
    enclosed = light & front & back & (left | right)
    labels, count = ndimage.label(enclosed)
    sizes_mm3 = np.bincount(labels.ravel(), minlength=count + 1) * density.grid.voxel_mm3
    # Air between the patient and the couch is enclosed too, but is emptier than any lung.
    mean_density = np.bincount(labels.ravel(), density.voxels.ravel()) * density.grid.voxel_mm3 / sizes_mm3.clip(1e-6)
    is_lung = (sizes_mm3 > _SMALLEST_LUNG_MM3) & (mean_density > 0.06)
    is_lung[0] = False
    return _filled(is_lung[labels])


def _filled(mask: np.ndarray) -> np.ndarray:
    """Fill each slice's holes."""
    labels, count = ndimage.label(~mask, _IN_PLANE)
    is_outside = np.zeros(count + 1, bool)
    is_outside[labels[:, [0, -1]]] = is_outside[labels[:, :, [0, -1]]] = True
    return mask | ~is_outside[labels]


def left_lung(lungs: Volume) -> np.ndarray:
    """Each lung grows inwards from its outer part, within the mask, until the two meet. The axes must be L, P, S."""
    mask, counts = lungs.voxels, lungs.voxels.sum((0, 1))
    low, high = np.flatnonzero(counts)[[0, -1]]
    third = (high - low) // 3
    across_mm = (
        np.arange(len(counts)) - low - third - counts[low + third : high - third + 1].argmin()
    ) * lungs.grid.spacing_mm[0]
    left, right = mask & (across_mm > 20), mask & (across_mm < -20)
    for _ in range(int(30 / lungs.grid.spacing_mm[0])):
        left = ndimage.binary_dilation(left, mask=mask & ~right)
        right = ndimage.binary_dilation(right, mask=mask & ~left)
    return np.asarray(left | (mask & ~right & (across_mm > 0)))
