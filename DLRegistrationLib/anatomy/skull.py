"""The skull base by threshold and shape, for models that do not find it themselves. Arrays are [k, j, i]."""

import numpy as np
from scipy import ndimage

from ..geometry import Volume
from .tissue import shadows

_BONE_DENSITY, _SOFT_DENSITY = 1.12, 0.8
_CORE_MM = 16.0
_SMALLEST_BRAIN_MM2 = 3000
_BASE_SHARE = 0.6


def skull_base_mm(density: Volume) -> np.ndarray | None:
    """A point at about the foramen magnum's level: where the widest soft mass within bone has narrowed, going down."""
    bone, grid = density.voxels > _BONE_DENSITY, density.grid
    within = np.logical_and.reduce([*shadows(bone, axis=2), *shadows(bone, axis=1)])
    soft = within & ~bone & (density.voxels > _SOFT_DENSITY)
    core = ndimage.minimum_filter(soft, [1, *np.round(_CORE_MM / grid.spacing_mm[1::-1]).clip(1).astype(int)])
    areas_mm2 = core.sum((1, 2)) * grid.spacing_mm[:2].prod()
    # From the top, since the shoulders also hold soft tissue between bones.
    wide = np.flatnonzero(areas_mm2 >= _SMALLEST_BRAIN_MM2)
    if not len(wide):
        return None
    top = wide[-1]
    narrow = np.flatnonzero(areas_mm2[:top] < _BASE_SHARE * _SMALLEST_BRAIN_MM2)
    j, i = np.argwhere(core[top]).mean(0)
    return grid.index_to_lps((i, j, narrow[-1] if len(narrow) else 0))
