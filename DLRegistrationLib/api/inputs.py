"""Reading and checking what the functions are given."""

import os
from typing import Any, TypeAlias

import numpy as np

from ..anatomy.tissue import AIR_HU
from ..errors import InputError
from ..geometry import Volume
from ..io.landmarks import check_inside, read_points
from ..io.volumes import LoadedVolume, Source, Wanted, path_of, read_named
from ..steps import finish

PathLike: TypeAlias = str | os.PathLike[str]

_FEWEST_VOXELS = 4
_SHORTEST_MM, _LONGEST_MM, _LARGEST_LITRES = 15, 2500, 1200


def read_volume(source: Source, *, series: str | int | None = None) -> LoadedVolume:
    """Read a NIfTI, NRRD or MetaImage file, a DICOM export, a SimpleITK image or a volume node.

    Of an export with several CT series, `series` names one as `inspect` lists it.
    """
    return _read(source, "The image", AIR_HU, Wanted(series))


def inspect(folder: PathLike) -> str:
    """What a folder or a zip holds, and what would be used."""
    from ..io.listing import listing

    return listing(path_of(folder, "The folder"))


def read_landmarks(path: PathLike, scan: Source | None = None, role: str = "fixed") -> np.ndarray:
    """(n, 3) LPS points. A file that counts voxels needs its `scan`. `role` picks the columns of a table with both."""
    return read_points(path_of(path, "The landmark file"), role, None if scan is None else read_volume(scan).grid)[0]


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise InputError(f"The {name} must be one of {', '.join(map(str, choices))}, not {value!r}.")


def check_one_patient(fixed: LoadedVolume, moving: LoadedVolume) -> None:
    patients = {scan.identity["PatientID"].casefold() for scan in (fixed, moving) if scan.identity} - {""}
    if len(patients) > 1:
        raise InputError(
            "The scans have different patient IDs. If they do show one patient or phantom, say so with "
            "--ignore-patient-id (ignore_patient_id=True in Python)."
        )


def paired_landmarks(landmarks: Any, fixed: Volume, moving: Volume) -> tuple[np.ndarray, np.ndarray]:
    """From two files or arrays, or from one table with both scans' points."""
    sources = [landmarks] if isinstance(landmarks, str | os.PathLike) else list(landmarks)
    if len(sources) not in (1, 2):
        raise InputError("Give the landmarks as two files, or as one with the columns fixed_x ... moving_z.")
    fixed_mm, moving_mm = (
        read_landmarks(source, scan, role) if isinstance(source, str | os.PathLike) else np.reshape(source, (-1, 3))
        for source, scan, role in ((sources[0], fixed, "fixed"), (sources[-1], moving, "moving"))
    )
    if len(fixed_mm) != len(moving_mm) or not len(fixed_mm):
        raise InputError(f"There are {len(fixed_mm)} landmarks on the fixed scan, and {len(moving_mm)} on the moving.")
    if len(sources) == 1 and np.array_equal(fixed_mm, moving_mm):
        raise InputError(f"{sources[0]} holds the landmarks of one scan. Give the other scan's too.")
    check_inside(fixed_mm, fixed.grid, "fixed")
    check_inside(moving_mm, moving.grid, "moving")
    return fixed_mm, moving_mm


def _is_node(source: Any) -> bool:
    return hasattr(source, "IsA") and bool(source.IsA("vtkMRMLNode"))


def _read(source: Source, role: str, outside: float, wanted: Wanted) -> LoadedVolume:
    if _is_node(source):
        from ..scene.scans import Scan

        scan = Scan.of(source, role)
        shown = finish(scan.displayed(outside))
        # A result keeps its scans, and the node's voxels can change afterwards.
        source = LoadedVolume(shown.voxels.copy(), shown.grid, scan.identity)
    return read_named(source, role, outside, wanted)


def read_scan(source: Source, role: str, wanted: Wanted) -> LoadedVolume:
    name = f"{role} ({os.fspath(source)})" if isinstance(source, str | os.PathLike) else role
    return check_scan(_read(source, role, AIR_HU, wanted), name)


def check_scan(volume: LoadedVolume, name: str) -> LoadedVolume:
    grid = volume.grid
    extent = " x ".join(f"{side:.4g}" for side in grid.extent_mm)
    if grid.size.min() < _FEWEST_VOXELS or grid.extent_mm.min() < _SHORTEST_MM:
        raise InputError(
            f"{name} is too thin to register ({extent} mm): "
            f"each side needs {_FEWEST_VOXELS} voxels and {_SHORTEST_MM} mm."
        )
    if grid.extent_mm.max() > _LONGEST_MM or grid.extent_mm.prod() > _LARGEST_LITRES * 1e6:
        raise InputError(
            f"{name} spans {extent} mm; the limits are {_LONGEST_MM} mm a side and {_LARGEST_LITRES} litres. "
            "Is its spacing in millimetres?"
        )
    if not (_varies(volume.thinned(12).voxels) or _varies(volume.voxels)):
        raise InputError(f"{name} is empty: all its voxels have the same value, or none.")
    if _is_label_map(volume):
        raise InputError(f"{name} is a label map or a mask, not a scan: it holds a few whole numbers, in patches.")
    return volume


def _is_label_map(volume: Volume) -> bool:
    sparse = volume.thinned(8).voxels
    if not (sparse.min() == 0 and len(np.unique(sparse)) <= 256 and (sparse == sparse.round()).all()):
        return False
    rows = volume.voxels[:: 1 + len(volume.voxels) // 20, ::4]
    is_marked = rows[..., 1:] > 0
    return bool((is_marked & (rows[..., 1:] == rows[..., :-1])).sum() > 0.7 * is_marked.sum() and sparse.max() < 1000)


def _varies(voxels: np.ndarray) -> bool:
    return bool(np.fmin.reduce(voxels, None) < np.fmax.reduce(voxels, None))


def read_mask(source: Source, fixed: Volume) -> Volume:
    if _is_node(source[0] if isinstance(source, tuple) else source):
        from ..scene.regions import mask_of

        source = finish(mask_of(source))
    mask: Volume = read_named(source, "The region of interest", outside=0)
    if mask.voxels.min() < 0:
        raise InputError("The region of interest has negative values, so it is no mask. Give 0 outside and 1 inside.")
    mask = Volume(mask.voxels > 0, mask.grid)
    if not mask.voxels.any():
        raise InputError("The region of interest is empty: none of its voxels is above 0.")
    indices = fixed.grid.lps_to_index(mask.around(mask.bounds_mm()).grid.corners_mm())
    if (indices.max(0) < 0).any() or (indices.min(0) > fixed.grid.size - 1).any():
        raise InputError("The region of interest lies outside the fixed scan. Draw it on the fixed scan.")
    return mask
