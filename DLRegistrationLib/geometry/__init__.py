"""Grids, volumes and transforms as plain values. Points are LPS millimetres in float64."""

from .grid import Grid
from .move import Move
from .structure import Structure
from .transforms import Field, Rigid
from .volume import Volume

__all__ = ["Field", "Grid", "Move", "Rigid", "Structure", "Volume"]
