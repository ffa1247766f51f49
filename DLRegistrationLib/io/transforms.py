"""Transforms as SimpleITK holds them."""

import itertools
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..geometry import Field, Grid, Rigid, Volume
from ..geometry.grid import array_slices
from .volumes import image_of, placed, resampled, volume_of


def sitk_transform(transform: Rigid | Field) -> sitk.Transform:
    if isinstance(transform, Field):
        vectors = sitk.GetImageFromArray(transform.vectors_mm.astype(np.float64), isVector=True)
        return sitk.DisplacementFieldTransform(placed(vectors, transform.grid))
    # Unlike Euler angles, a versor holds every rotation exactly.
    rigid = sitk.VersorRigid3DTransform()
    rigid.SetMatrix(transform.rotation.ravel().tolist())
    rigid.SetTranslation(transform.translation_mm.tolist())
    return rigid


def pulled(volume: Volume, grid: Grid, grid_to_volume: Rigid | Field, outside: float) -> np.ndarray:
    """A volume's values on a grid, as float32. SimpleITK copies what it is given, so it gets only the part it needs."""
    if isinstance(grid_to_volume, Field):
        span = grid_to_volume.grid.span_of(grid.corners_mm())
        grid_to_volume = Field(grid_to_volume.vectors_mm[array_slices(*span)], grid_to_volume.grid.box(*span))
        vectors_mm = grid_to_volume.vectors_mm.reshape(-1, 3)
        extremes_mm = itertools.product(*((along.min(initial=0), along.max(initial=0)) for along in vectors_mm.T))
        reached_mm = grid.corners_mm()[:, None] + list(extremes_mm)
    else:
        reached_mm = grid_to_volume(grid.corners_mm())
    part = image_of(volume.around(reached_mm))
    return volume_of(resampled(part, grid, sitk_transform(grid_to_volume), outside)).voxels


def write_transform(transform: Rigid | Field, path: Path) -> None:
    # After a failed write, HDF5 crashes the process. So a full disk is found out first, with as many plain bytes.
    path.write_bytes(bytes(2**16 + (2 * transform.vectors_mm.nbytes if isinstance(transform, Field) else 0)))
    sitk.WriteTransform(sitk_transform(transform), str(path))
