"""Which files are read, and the largest scan. That is checked on the header, before any voxel is loaded."""

import math
from collections.abc import Sequence

from ..errors import InputError

MOST_VOXELS = 2**30
VOLUME_READERS = {  # ITK's reader for each suffix
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}


def check_voxel_count(size: Sequence[int], name: str) -> None:
    if math.prod(size) > MOST_VOXELS:
        raise InputError(f"{name} has {' x '.join(map(str, size))} voxels; the limit is {MOST_VOXELS:,} in all.")
