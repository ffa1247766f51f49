"""Volumes and masks as NRRD files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..clinic.carrying import mask_on
from ..geometry import Grid, Structure, Volume
from ..geometry.grid import array_slices
from ..io.volumes import image_of
from ..words import as_file_name


def write_volumes(volumes: Mapping[str, Volume | None], folder: Path) -> None:
    for name, volume in volumes.items():
        if volume:
            _write_uncopied(volume, folder / f"{name}.nrrd")


def _write_uncopied(volume: Volume, path: Path) -> None:
    """SimpleITK would first copy the voxels, which for a large scan is a quarter of all the memory needed."""
    grid, dtype = volume.grid, volume.voxels.dtype
    *steps, origin = (f"({x!r},{y!r},{z!r})" for x, y, z in grid.index_to_lps_matrix[:3].T.tolist())
    header = {
        "type": {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name),
        "dimension": 3,
        "space": "left-posterior-superior",
        "sizes": " ".join(map(str, grid.size)),
        "space directions": " ".join(steps),
        "kinds": "domain domain domain",
        "endian": "little",
        "encoding": "raw",
        "space origin": origin,
    }
    with path.open("wb") as file:
        file.write("\n".join(["NRRD0004", *(f"{key}: {value}" for key, value in header.items()), "\n"]).encode())
        file.writelines(np.ascontiguousarray(plane, dtype.newbyteorder("<")).data for plane in volume.voxels)


def write_masks(structures: Sequence[Structure], grid: Grid, folder: Path) -> None:
    """Each on the whole grid."""
    for structure in structures:
        whole = np.zeros(grid.shape, np.uint8)
        if mask := mask_on(structure, grid):
            start = grid.lps_to_index(mask.grid.origin_mm).round().astype(int)
            whole[array_slices(start, start + mask.grid.size)] = mask.voxels
        folder.mkdir(exist_ok=True)
        name = as_file_name(structure.name)
        while name.casefold() in (path.stem.casefold() for path in folder.iterdir()):
            name += "-again"
        sitk.WriteImage(image_of(Volume(whole, grid)), folder / f"{name}.nrrd", True, 1)
