"""Volumes from files, DICOM folders and SimpleITK images, and back."""

import itertools
import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from ..anatomy.tissue import AIR_HU
from ..errors import InputError
from ..geometry import Grid, Volume
from ..geometry.grid import is_square
from .files import read_file
from .quiet import quiet_itk

Source: TypeAlias = str | os.PathLike[str] | sitk.Image | Volume


class LoadedVolume(Volume):
    """A scan as the product sees it, in HU."""

    def to_sitk(self) -> sitk.Image:
        return image_of(self)


def read_named(source: Source, role: str, outside: float) -> LoadedVolume:
    """`role` names an image in messages, where it has no path. `outside` fills the corners of a sheared grid."""
    if isinstance(source, Volume):
        return LoadedVolume(source.voxels, source.grid)
    if isinstance(source, sitk.Image):
        image, name = source, role
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"{role} must be a path or a SimpleITK image, not {type(source).__name__}.")
    elif not os.fspath(source):
        raise InputError(f"{role} has an empty path.")
    else:
        image, name = _read_path(Path(source).expanduser()), os.fspath(source)

    size = image.GetSize()
    if len(size) == 4 and size[3] == 1:
        image, size = image[:, :, :, 0], size[:3]
    if 0 in size:
        raise InputError(f"{name} is empty: it has no voxels.")
    if len(size) != 3 or 1 in size:
        shape = " x ".join(map(str, size))
        raise InputError(f"{name} is {'4D' if len(size) > 3 else '2D'} ({shape}); a 3D scan is needed.")
    if image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError(f"{name} has {image.GetNumberOfComponentsPerPixel()} values a voxel; a scan has one.")
    if image.GetPixelID() in (sitk.sitkComplexFloat32, sitk.sitkComplexFloat64):
        raise InputError(f"{name} holds complex numbers; a scan holds HU.")
    try:
        return volume_of(_unsheared(image, outside))
    except ValueError as error:
        raise InputError(f"{name} has an impossible geometry: {error}.") from error


def _read_path(path: Path) -> sitk.Image:
    try:
        with quiet_itk():
            if not path.is_dir():
                return read_file(path)
            from .dicom import read_series  # pydicom is slow to import

            return read_series(path)
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from error


def _unsheared(image: sitk.Image, outside: float) -> sitk.Image:
    """A tilted gantry shears the grid. Resample such a scan within its own slices onto perpendicular axes."""
    direction = np.reshape(image.GetDirection(), (3, 3))
    if is_square(direction):
        return image
    frame = Grid.squared(direction * image.GetSpacing(), image.GetOrigin())
    corners = itertools.product(*((0, n - 1) for n in image.GetSize()))
    grid = frame.spanning([image.TransformIndexToPhysicalPoint(corner) for corner in corners])
    return resampled(image, grid, sitk.Transform(), outside)


def volume_of(image: sitk.Image) -> LoadedVolume:
    grid = Grid(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())
    view = sitk.GetArrayViewFromImage(image)
    # A read-only copy. Numpy's own copy asks for huge pages, which can stall for a third of a rigid registration.
    return LoadedVolume(np.ndarray(view.shape, view.dtype, view.tobytes()), grid)


def image_of(volume: Volume) -> sitk.Image:
    return placed(sitk.GetImageFromArray(volume.voxels), volume.grid)


def placed(image: sitk.Image, grid: Grid) -> sitk.Image:
    """Give an image a grid's place in space."""
    image.SetOrigin(grid.origin_mm.tolist())
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetDirection(grid.direction.ravel().tolist())
    return image


def resampled(image: sitk.Image, grid: Grid, grid_to_image: sitk.Transform, outside: float = AIR_HU) -> sitk.Image:
    """Pull an image onto a grid by linear interpolation, as float32."""
    place = grid.origin_mm.tolist(), grid.spacing_mm.tolist(), grid.direction.ravel().tolist()
    return sitk.Resample(image, grid.size.tolist(), grid_to_image, sitk.sitkLinear, *place, outside, sitk.sitkFloat32)
