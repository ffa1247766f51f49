"""A head and neck, as a planning CT and as a CBCT. The foramen magnum is at the origin."""

from functools import cache

import numpy as np

from ..geometry import Grid, Rigid
from .scanning import Phantom, PhantomPair, noisy_volume

_SOFT, _FAT, _BONE, _MARROW, _TOOTH, _AIR = 40, -90, 900, 300, 1800, -1000
_CT_GRID = Grid.centred((170, 170, 110), (1.8, 1.8, 2.5), (0, -10, -10))
_CBCT_GRID = Grid.centred((160, 160, 80), (1.6, 1.6, 2.2), (0, -15, -15))
_SETUP_ERROR = Rigid.about((0, -15, -15), turn_deg=(2.5, -1.5, 3.0), shift_mm=(6, -4, 7))


@cache
def head_phantom() -> Phantom:
    body = Phantom((-170, -150, -170), (170, 130, 150), 1.5)
    body.paint(_FAT, (0, 35, -180), (190, 80, 65))  # shoulders
    body.paint(_SOFT, (0, 35, -180), (180, 72, 57))
    body.paint(_FAT, (0, 8, -70), (60, 64, 150))  # neck
    body.paint(_SOFT, (0, 8, -70), (54, 57, 150))
    body.paint(_SOFT, (0, -52, -8), (60, 55, 68))  # face
    body.paint(_SOFT, (0, -108, 12), (13, 20, 24))  # nose
    body.paint(_SOFT, (0, -8, 62), (78, 98, 72))  # scalp
    body.paint(_BONE, (0, -8, 62), (72, 92, 66))
    body.paint(35, (0, -8, 63), (66, 85, 60))  # brain
    body.paint(_BONE, (0, -60, 26), (52, 38, 26))  # facial bones
    body.paint_along(_MARROW + 200, np.linspace((0, -16, 3), (0, -32, 34), 8), (13, 7, 7))  # clivus
    body.paint(_AIR, (0, -45, 29), (11, 11, 9))  # sphenoid sinus
    for side in (-1, 1):
        body.paint(_FAT, (32 * side, -78, 42), (18, 24, 16))  # orbit
        body.paint(15, (32 * side, -84, 42), 12)
        body.paint(_AIR, (27 * side, -72, 13), (14, 16, 12))  # maxillary sinus
        body.paint(_AIR, (6 * side, -80, 16), (4, 34, 17))  # nasal cavity
        body.paint_along(_BONE, np.linspace((20 * side, -20, 20), (58 * side, 2, 14), 10), 9)  # petrous bone
        body.paint(-600, (57 * side, 4, 11), 6)  # mastoid cells
        body.paint(_SOFT, (76 * side, -2, 24), (7, 15, 26))  # ear
        body.paint_along(_BONE, np.linspace((50 * side, -24, 14), (44 * side, -34, -38), 12), (4, 11, 6))  # ramus
        body.paint_along(_BONE, np.linspace((44 * side, -36, -40), (6 * side, -88, -52), 18), (6, 6, 11))  # jaw
        for z in (-16, -30):
            for angle in np.linspace(0.15, 1.5, 7):
                body.paint(_TOOTH, (28 * side * np.sin(angle), -58 - 38 * np.cos(angle), z), (4, 4, 7))
    body.paint(_BONE, (0, -72, -3), (26, 27, 4))  # palate
    body.paint_along(_AIR, np.linspace((0, -37, 6), (0, -22, -170), 40), (10, 7, 9))  # airway
    for level, z in enumerate(range(-10, -170, -17)):
        y = 0.18 * level**2
        body.paint(_BONE - 200, (0, y + 3, z), (22, 16, 5))  # arch
        body.paint(_BONE - 200, (0, y + 22, z - 4), (4, 10 + level, 4))
        body.paint(_BONE - 200, (0, y - 13, z), (12, 10, 8))
        body.paint(_MARROW, (0, y - 13, z), (9, 7, 5))
        body.paint(30, (0, y + 4, z + 4), (10, 8, 18))  # canal
    return body


def head_pair(
    fixed_to_moving: Rigid = _SETUP_ERROR,
    ct_grid: Grid = _CT_GRID,
    cbct_grid: Grid = _CBCT_GRID,
    neck_bend_deg: float = 0,
) -> PhantomPair:
    """The CBCT has a cylindrical field, cupping, wrong HU and noise. The points lie in the head."""
    body, rng = head_phantom(), np.random.default_rng(0)
    points_mm = cbct_grid.points_mm()
    sources_mm = fixed_to_moving.inverse()(points_mm)
    bent = Rigid.about((0, 0, 0), (neck_bend_deg, 0, 0))
    sources_mm += (-sources_mm[..., 2:] / 50).clip(0, 1) * (bent(sources_mm) - sources_mm)
    radius = np.linalg.norm((points_mm - cbct_grid.centre_mm) @ cbct_grid.direction[:, :2], axis=-1)
    radius /= cbct_grid.extent_mm[0] / 2
    cbct = noisy_volume((body.at(sources_mm) + 1000) * (0.8 + 0.2 * radius**2) - 970, cbct_grid, 35, rng)
    cbct.voxels[radius > 0.98] = _AIR
    targets_mm = rng.uniform((-50, -80, 5), (50, 50, 65), (200, 3))
    ct = noisy_volume(body.at(ct_grid.points_mm()), ct_grid, 10, rng)
    return PhantomPair(ct, cbct, targets_mm, fixed_to_moving(targets_mm))
