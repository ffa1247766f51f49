"""A chest at two moments of a breath. The lungs and the belly slide within still ribs."""

from functools import cache

import numpy as np

from ..geometry import Grid
from .scanning import Phantom, PhantomPair, noisy_volume

_SOFT, _FAT, _BONE, _LUNG = 40, -90, 600, -830
_GRID = Grid.centred((170, 125, 100), (1.8, 1.8, 2.5), (0, 0, 0))
_CAVITY_MM = np.array([112.0, 76.0])  # half its width and half its depth
_SPINE_MM = np.array([0.0, 62.0])


def cavity_share(points_mm: np.ndarray) -> np.ndarray:
    """1 for what breathing moves, and 0 for the chest wall and the spine."""
    inside_mm = (1 - np.linalg.norm(points_mm[..., :2] / _CAVITY_MM, axis=-1)) * _CAVITY_MM.min()
    off_spine_mm = np.linalg.norm(points_mm[..., :2] - _SPINE_MM, axis=-1) - 24
    return (0.5 + np.minimum(inside_mm, off_spine_mm) / 2).clip(0, 1)


@cache
def chest_phantom() -> Phantom:
    box = (-160, -120, -160), (160, 120, 150)
    wall, organs, rng = Phantom(*box, 1.5), Phantom(*box, 1.5), np.random.default_rng(1)
    wall.paint(_FAT, (0, 0, 0), (145, 106, 600))
    wall.paint(_SOFT, (0, 0, 0), (134, 96, 600))
    around = np.linspace(0, 2 * np.pi, 140)
    for z in np.arange(-140, 150, 26.0):
        ring = np.column_stack([121 * np.sin(around), 85 * np.cos(around), z + 14 * np.cos(around)])
        wall.paint_along(_BONE, ring, (4.5, 4.5, 6))
        wall.paint(_BONE - 250, (*_SPINE_MM, z + 10), (18, 16, 11))

    organs.hu[:] = _SOFT
    for side in (-1, 1):
        organs.paint(_LUNG, (66 * side, 0, -40), (58, 88, 150))
        for _ in range(9):
            _grow(organs, np.array([30.0 * side, 5, 20]), rng.normal((0.8 * side, 0, -0.3), (0.3, 0.7, 0.9)), 3.2, rng)
    organs.paint(_SOFT, (15, -30, -25), (48, 44, 52))  # heart
    organs.paint(_SOFT + 20, (-55, -5, -160), (85, 105, 100))  # liver
    organs.paint(_SOFT, (60, -5, -170), (85, 105, 95))
    organs.paint(_SOFT, (-72, 25, -15), 9)  # tumour
    wall.hu += cavity_share(wall.grid.points_mm()[0]).astype(np.float32) * (organs.hu - wall.hu)
    return wall


def _grow(body: Phantom, start_mm: np.ndarray, heading: np.ndarray, radius_mm: float, rng: np.random.Generator) -> None:
    """A vessel that forks until it is too thin to see."""
    heading = heading / np.linalg.norm(heading)
    end_mm = start_mm + heading * rng.uniform(16, 30)
    body.paint_along(_SOFT, np.linspace(start_mm, end_mm, 12), radius_mm)
    for _ in range(2 if radius_mm > 1.4 else 0):
        _grow(body, end_mm, heading + rng.normal(0, 0.6, 3), 0.8 * radius_mm, rng)


def inhale_to_exhale(points_mm: np.ndarray, diaphragm_mm: float) -> np.ndarray:
    x, y, z = np.moveaxis(points_mm, -1, 0)
    moved_mm = points_mm + diaphragm_mm * np.stack([-x / 1000, (90 - y) / 1200, 0 * z], -1)
    depth = ((110 - z) / 190).clip(0, 1)
    moved_mm[..., 2] += diaphragm_mm * depth * (0.85 + y / 400 + 0.1 * np.sin(x / 35)) * cavity_share(moved_mm)
    return moved_mm


def chest_pair(diaphragm_mm: float = 16, fixed_grid: Grid = _GRID, moving_grid: Grid = _GRID) -> PhantomPair:
    """The fixed scan is inhale and the moving scan exhale. The points lie in the lungs."""
    body, rng = chest_phantom(), np.random.default_rng(0)

    inhale = body.at(inhale_to_exhale(fixed_grid.points_mm(), diaphragm_mm))
    inhale -= 25 * (inhale < -700)  # more air
    points_mm = rng.uniform((-100, -65, -90), (100, 65, 100), (2000, 3))
    points_mm = points_mm[
        (body.at(inhale_to_exhale(points_mm, diaphragm_mm)) < -500) & (cavity_share(1.08 * points_mm) == 1)
    ]
    exhale = noisy_volume(body.at(moving_grid.points_mm()), moving_grid, 20, rng)
    return PhantomPair(
        noisy_volume(inhale, fixed_grid, 20, rng), exhale, points_mm, inhale_to_exhale(points_mm, diaphragm_mm)
    )
