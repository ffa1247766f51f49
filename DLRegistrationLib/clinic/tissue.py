"""Points to measure a transform at."""

import numpy as np

from ..anatomy.tissue import air_and_water
from ..geometry import Field, Rigid, Volume


def shared_tissue_mm(fixed: Volume, moving: Volume, fixed_to_moving: Rigid | Field) -> np.ndarray:
    """Points spread through the fixed scan's tissue, lung included, where the moving scan reaches."""
    sparse = fixed.thinned(10)
    air, water = air_and_water(sparse.voxels)
    points_mm = sparse.grid.index_to_lps(np.argwhere(sparse.voxels > air + 0.1 * (water - air))[:, ::-1])
    shared_mm = points_mm[moving.grid.holds(fixed_to_moving(points_mm))]
    return shared_mm if len(shared_mm) > 3 else fixed.grid.corners_mm()
