"""Reading plain DICOM CT series from a folder. What cannot be placed exactly is refused."""

import warnings
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.errors import InvalidDicomError

from ..errors import InputError
from .limits import check_voxel_count

_MOST_FILES = 50_000
_POSITION_TOLERANCE_MM = 0.1  # headers round positions, some to a tenth of a millimetre


@dataclass(frozen=True)
class Slice:
    path: Path
    series_number: str
    description: str
    position_mm: np.ndarray
    pixel_steps_mm: np.ndarray  # [2, 3]: to the next column, and to the next row
    size: tuple[int, int]


def read_series(folder: Path) -> sitk.Image:
    """The folder's only series."""
    stacks = find_series(folder)
    if not stacks:
        raise InputError(f"{folder} holds no DICOM CT slices.")
    if len(stacks) > 1:
        listed = "; ".join(
            sorted(f"series {s[0].series_number}, {len(s)} slices in {s[0].path.parent}" for s in stacks)
        )
        raise InputError(f"{folder} holds {len(stacks)} CT series ({listed}). Give a folder with only one.")
    return read_slices(stacks[0], folder)


def read_slices(slices: list[Slice], folder: Path) -> sitk.Image:
    if len(slices) == 1:
        raise InputError(f"{folder} holds a single 2D slice; a 3D scan is needed.")
    first = slices[0]
    if any(s.size != first.size or np.abs(s.pixel_steps_mm - first.pixel_steps_mm).max() > 1e-3 for s in slices):
        raise InputError(f"The slices in {folder} differ in size, pixel spacing or orientation.")
    check_voxel_count([*first.size, len(slices)], str(folder))
    normal = np.cross(*first.pixel_steps_mm)
    slices.sort(key=lambda s: s.position_mm @ normal)
    steps_mm = np.vstack([first.pixel_steps_mm, _slice_step_mm(folder, np.array([s.position_mm for s in slices]))])
    spacing_mm = np.linalg.norm(steps_mm, axis=1)

    voxels = np.empty((len(slices), *first.size[::-1]), np.float32)
    for plane, one in zip(voxels, slices, strict=True):
        try:
            plane[:] = sitk.GetArrayFromImage(sitk.ReadImage(one.path, sitk.sitkFloat32, "GDCMImageIO"))[0]
        except RuntimeError as error:
            raise InputError(f"The pixels of {one.path} cannot be read: it is damaged or incomplete.") from error
    image = sitk.GetImageFromArray(voxels)
    try:
        image.SetOrigin(slices[0].position_mm.tolist())
        image.SetSpacing(spacing_mm.tolist())
        image.SetDirection((steps_mm.T / spacing_mm).ravel().tolist())
    except RuntimeError as error:
        raise InputError(f"The slices in {folder} have an impossible geometry.") from error
    return image


def find_series(folder: Path) -> list[list[Slice]]:
    series: dict[str, dict[str, Slice]] = defaultdict(dict)
    for count, path in enumerate(folder.rglob("*")):
        if count > _MOST_FILES:
            raise InputError(f"{folder} holds over {_MOST_FILES:,} files. Give the folder of one series.")
        if path.is_file() and (found := _read_header(path)):
            series_uid, instance_uid, one = found
            series[series_uid][instance_uid] = one
    return [list(instances.values()) for instances in series.values()]


def _read_header(path: Path) -> tuple[str, str, Slice] | None:
    """The series' and instance's UIDs and the slice, or None for a file that is no CT slice."""
    try:
        # pydicom's warnings quote header values, which may identify the patient.
        with warnings.catch_warnings(action="ignore"):
            header = pydicom.dcmread(path, stop_before_pixels=True)
            if header.get("Modality") != "CT" or "LOCALIZER" in header.get("ImageType", ()):
                return None
            if "SecondaryCapture" in header.SOPClassUID.keyword and "ImagePositionPatient" not in header:
                return None
            if int(header.get("NumberOfFrames") or 1) > 1:
                raise InputError(f"{path} is a multi-frame CT, which cannot be read yet. Export it as single slices.")
            cosines = np.array(header.ImageOrientationPatient, float).reshape(2, 3)
            steps_mm = cosines * np.array(header.PixelSpacing, float)[::-1, None]
            position_mm = np.array(header.ImagePositionPatient, float).reshape(3)
            number, description = str(header.get("SeriesNumber", "?")), str(header.get("SeriesDescription", ""))
            one = Slice(path, number, description, position_mm, steps_mm, (header.Columns, header.Rows))
            return header.SeriesInstanceUID, header.SOPInstanceUID, one
    except InvalidDicomError:
        return None
    except (InputError, PermissionError):
        raise
    except Exception as error:  # a damaged header can fail anywhere in the parser
        raise InputError(f"The header of {path} is damaged, or does not say where the slice lies.") from error


def _slice_step_mm(folder: Path, positions_mm: np.ndarray) -> np.ndarray:
    gaps_mm = np.linalg.norm(np.diff(positions_mm, axis=0), axis=1)
    if gaps_mm.min() < 0.01:
        raise InputError(f"Several slices in {folder} lie at one position, as a 4DCT's do. Give one volume's slices.")
    even_mm = np.linspace(positions_mm[0], positions_mm[-1], len(positions_mm))
    if not np.linalg.norm(positions_mm - even_mm, axis=1).max() <= _POSITION_TOLERANCE_MM:
        worst = np.abs(gaps_mm - np.median(gaps_mm)).argmax()
        raise InputError(
            f"The slices in {folder} are unevenly spaced, or some are missing: the step after "
            f"z = {positions_mm[worst, 2]:.1f} mm is {gaps_mm[worst]:.2f} mm, "
            f"and the usual one {np.median(gaps_mm):.2f} mm."
        )
    return even_mm[1] - even_mm[0]
