"""Which files are read, and the largest scan. That is checked on the header, before any voxel is loaded."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError

MOST_VOXELS = 2**30
MOST_FILES = 50_000
MOST_UNPACKED_BYTES, MOST_MEMBER_BYTES = 2**35, 2**31  # of a zip
MOST_SCANS = 60  # phases, or series loaded at once
MOST_COURSE_SCANS = 200
VOLUME_READERS = {  # ITK's reader for each suffix
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}


def volume_files(folder: Path) -> list[Path]:
    return sorted(f for f in folder.iterdir() if is_volume_file(f) and f.name[0] != ".") if folder.is_dir() else []


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(tuple(VOLUME_READERS))


def name_of(file: Path) -> str:
    return Path(re.sub(r"(?i)\.gz$", "", file.name)).stem


def check_voxel_count(size: Sequence[int], name: str) -> None:
    if math.prod(size) > MOST_VOXELS:
        raise InputError(f"{name} has {' x '.join(map(str, size))} voxels; the limit is {MOST_VOXELS:,} in all.")
