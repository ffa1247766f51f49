"""Volumes from files, DICOM exports and SimpleITK images, and back."""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import SimpleITK as sitk

from ..anatomy.tissue import AIR_HU
from ..errors import InputError
from ..geometry import Grid, Volume
from ..geometry.grid import is_square
from .files import read_file
from .limits import VOLUME_READERS, is_volume_file
from .quiet import quiet_itk
from .records import Identity, Records, StoredMatch

if TYPE_CHECKING:
    from .dicom.export import Export
    from .dicom.series import Series

Source: TypeAlias = str | os.PathLike[str] | sitk.Image | Volume


@dataclass(frozen=True, eq=False)
class LoadedVolume(Volume):
    """A scan as the product sees it, in HU. From DICOM, it knows its identity and what refers to it."""

    identity: Identity | None = None
    find_records: Callable[[], Records] = field(default=Records, repr=False)
    find_matches: Callable[[], list[StoredMatch]] = field(default=list, repr=False)
    sources: tuple[Path, ...] = field(default=(), repr=False)  # its file, or the folders of its slices

    @cached_property
    def records(self) -> Records:
        return self.find_records()

    def to_sitk(self) -> sitk.Image:
        return image_of(self)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if path.is_file() and path.stat().st_size == 0:
            raise InputError(f"{path} is empty.")
        yield
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from error


def path_of(source: object, role: str) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{role} must be a path or a SimpleITK image, not {type(source).__name__}.")
    if not os.fspath(source):
        raise InputError(f"{role} has an empty path.")
    return Path(source).expanduser()


def open_export(path: Path) -> "Export":
    from .dicom.export import Export  # pydicom is slow to import

    with reading(path):
        export = Export(path)
    if path.is_file() and export.passed_over["not DICOM"] and path.suffix.lower() != ".zip":
        raise InputError(f"{path} is not a 3D scan in a known format (DICOM, {', '.join(VOLUME_READERS)}).")
    return export


def read_series(export: "Export", series: "Series") -> LoadedVolume:
    volume = series.read()
    folders = tuple({one.place.path.parent.absolute() for one in series.slices})
    matches = partial(export.matches, [])
    return LoadedVolume(volume.voxels, volume.grid, series.identity, partial(export.records, series), matches, folders)


@dataclass(frozen=True)
class Wanted:
    """Which scan to take from an export that holds several."""

    series: str | int | None = None
    role: str = ""  # "planning" or "cbct"
    flag: str = "series="
    opener: Callable[[Path], "Export"] = open_export


def read_named(source: Source, role: str, outside: float, wanted: Wanted = Wanted()) -> LoadedVolume:
    """`role` names an image in messages, where it has no path. `outside` fills the corners of a sheared grid."""
    path = None if isinstance(source, Volume | sitk.Image) else path_of(source, role)
    if path and (path.is_dir() or not is_volume_file(path)):
        from .dicom.choice import chosen_scan

        export = wanted.opener(path)
        return read_series(export, chosen_scan(export, wanted.role, wanted.series, wanted.flag))
    if wanted.series is not None:
        raise InputError(f"{role} is no DICOM export, so it has no series to choose with {wanted.flag}.")
    if isinstance(source, Volume):
        return source if isinstance(source, LoadedVolume) else LoadedVolume(source.voxels, source.grid)
    image, name = source, str(path or role)
    if path:
        with reading(path), quiet_itk():
            image = read_file(path)
    assert isinstance(image, sitk.Image)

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
        return replace(volume_of(_unsheared(image, outside)), sources=(path.absolute(),) if path else ())
    except ValueError as error:
        raise InputError(f"{name} has an impossible geometry: {error}.") from error


def _unsheared(image: sitk.Image, outside: float) -> sitk.Image:
    """A tilted gantry shears the grid. Resample such a scan within its own slices onto perpendicular axes."""
    direction = np.reshape(image.GetDirection(), (3, 3))
    if is_square(direction):
        return image
    frame = Grid.squared(direction * image.GetSpacing(), image.GetOrigin())
    corners = itertools.product(*((0, n - 1) for n in image.GetSize()))
    grid = frame.spanning([image.TransformIndexToPhysicalPoint(corner) for corner in corners])
    return resampled(image, grid, sitk.Transform(), outside)


class _Pixels:
    """Keeps an image's voxels for numpy, uncopied. SimpleITK gives whoever changes the image later a copy."""

    def __init__(self, image: sitk.Image) -> None:
        self.__array_interface__ = sitk.GetArrayViewFromImage(image).__array_interface__
        self._sharing = sitk.Image(image)


def volume_of(image: sitk.Image) -> LoadedVolume:
    grid = Grid(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())
    return LoadedVolume(np.asarray(_Pixels(image)), grid)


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
