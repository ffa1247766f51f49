"""Carrying structures and dose from one scan to another."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from ..geometry import Field, Grid, Rigid, Structure, Volume
from ..geometry.structure import OUTSIDE_MM
from ..io.records import Dose
from ..io.transforms import sitk_transform
from ..io.volumes import image_of, resampled, volume_of

_MARGIN_MM = 3.0
_TIE_BREAK = 1e-3  # of a slice: a slice exactly on a structure's end is inside at one end and outside at the other


class Carrier:
    """From a source scan to a target scan's grid. Points go forward; volumes are pulled the other way."""

    def __init__(self, source_to_target: Rigid | Field, target_to_source: Rigid | Field, target: Grid) -> None:
        self._forward, self._pull, self.target = source_to_target, sitk_transform(target_to_source), target

    def structure(self, structure: Structure) -> Structure:
        """On the target's slices, as far as they reach."""
        depth = structure.depth and self._depth(structure.depth)
        return replace(structure, depth=depth, points_mm=self._forward(structure.points_mm))

    def dose(self, dose: Dose) -> Dose:
        """NaN beyond the dose's own grid."""
        box = self._box(dose.values.grid, max(dose.values.grid.spacing_mm.min(), 1))
        return replace(dose, values=_pulled(dose.values, box, self._pull, np.nan))

    def _depth(self, depth: Volume) -> Volume | None:
        box = self._box(depth.grid, depth.grid.spacing_mm[:2].mean())
        found = _pulled_depth(depth, box, self._pull).voxels
        if not (found > 0).any():
            return None
        return Volume(found, box).around(Volume(found > 0, box).bounds_mm(), 1.5 * box.spacing_mm.max())

    def _box(self, source: Grid, pixel_mm: float) -> Grid:
        """The part of the target that a box goes to, with pixels of another size."""
        points_mm = source.index_to_lps(np.indices((9, 9, 9)).reshape(3, -1).T / 8 * (source.size - 1))
        box = self.target.box(*self.target.span_of(self._forward(points_mm), _MARGIN_MM))
        return box.with_spacing([pixel_mm, pixel_mm, box.spacing_mm[2]])


def mask_on(structure: Structure, grid: Grid) -> Volume | None:
    """Its voxels, on the part of a grid that holds it. None if it has none."""
    if structure.depth is None:
        return None
    box = grid.box(*grid.span_of(structure.depth.grid.corners_mm()))
    mask = Volume((depth_on(structure.depth, box).voxels > 0).astype(np.uint8), box)
    return mask.around(mask.bounds_mm()) if mask.voxels.any() else None


def depth_on(depth: Volume, box: Grid) -> Volume:
    return _pulled_depth(depth, box, sitk.Transform())


def on_slices(structure: Structure, grid: Grid) -> Structure:
    """With the grid's axes, so that it can be cut along the grid's slices."""
    if structure.depth and not np.allclose(structure.depth.grid.direction, grid.direction):
        return Carrier(Rigid(), Rigid(), grid).structure(structure)
    return structure


def pulled(volume: Volume, grid: Grid, grid_to_volume: Rigid | Field | None, outside: float) -> Volume:
    return _pulled(volume, grid, sitk_transform(grid_to_volume or Rigid()), outside)


def reached(source: Grid, grid: Grid) -> np.ndarray:
    """Which of a grid's voxels lie within another grid."""
    coarse = Grid.centred(2, source.extent_mm / 2, source.centre_mm, source.direction)
    return pulled(Volume(np.ones(coarse.shape, np.float32), coarse), grid, None, 0).voxels > 0


def _pulled(volume: Volume, grid: Grid, grid_to_volume: sitk.Transform, outside: float) -> Volume:
    return Volume(volume_of(resampled(image_of(volume), grid, grid_to_volume, outside)).voxels, grid)


def _pulled_depth(depth: Volume, box: Grid, box_to_depth: sitk.Transform) -> Volume:
    nudged = replace(box, origin_mm=box.index_to_lps((0, 0, _TIE_BREAK)))
    return Volume(_pulled(depth, nudged, box_to_depth, OUTSIDE_MM).voxels, box)
