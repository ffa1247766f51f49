"""DIR-Lab's ten 4DCTs as they unpack, with Fu et al.'s dense landmark pairs if those lie in the same folder.

The files have no headers: slices run from head to foot, values are HU + 1000, and landmarks count voxels from 1.
"""

import re
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from DLRegistrationLib import InputError
from DLRegistrationLib.geometry import Grid, Volume

from .cases import Case, Landmarks, Scans

SIZES = {  # pixels a side, slices and pixel size in mm
    1: (256, 94, 0.97), 2: (256, 112, 1.16), 3: (256, 104, 1.15), 4: (256, 99, 1.13), 5: (256, 106, 1.10),
    6: (512, 128, 0.97), 7: (512, 136, 0.97), 8: (512, 128, 0.97), 9: (512, 128, 0.97), 10: (512, 120, 0.97),
}  # fmt: skip
_PHASES = "T00", "T50"  # inhale is fixed, as in the paper's section 2.E


def dirlab_cases(folder: Path) -> list[Case]:
    """None if it is no such folder."""
    files = sorted(path for suffix in ("img", "txt", "mat") for path in folder.rglob(f"*.{suffix}"))

    def find(pattern: str) -> Path | None:
        return next((path for path in files if re.search(f"/{pattern}$", path.as_posix(), re.IGNORECASE)), None)

    cases = []
    for number in SIZES:
        images = [find(rf"case{number}_{phase}[^/]*\.img") for phase in _PHASES]
        points = [find(rf"case{number}_(dirLab)?300_{phase}_xyz\.txt") for phase in _PHASES]
        if any(images):
            found = [path for path in (*images, *points) if path]
            if len(found) < 4:
                raise InputError(f"DIR-Lab's case {number} in {folder} needs T00 and T50, each with its 300 landmarks.")
            dense = find(rf"dense_landmark_pairs/case{number}\.mat")
            cases.append(Case(f"case {number}", f"{number:02}", partial(_read, number, found[:2], found[2:], dense)))
    return cases


def _read(number: int, images: list[Path], points: list[Path], dense: Path | None) -> Scans:
    side, slices, pixel_mm = SIZES[number]
    grid = Grid((side, side, slices), (pixel_mm, pixel_mm, 2.5), 0, np.diag([1, 1, -1]))
    for path in images:
        if path.stat().st_size != 2 * grid.size.prod():
            raise InputError(f"{path} is incomplete: case {number} has {side} x {side} x {slices} voxels.")
    fixed, moving = (Volume(np.fromfile(path, "<i2").reshape(grid.shape) - 1000, grid) for path in images)

    def landmarks(inhale: np.ndarray, exhale: np.ndarray) -> Landmarks:
        return Landmarks(grid.index_to_lps(inhale - 1.0), grid.index_to_lps(exhale - 1.0), [""] * len(inhale))

    more = landmarks(*(loadmat(dense)[f"landmark_{phase}"][:, [1, 0, 2]] for phase in ("EI", "EE"))) if dense else None
    return Scans(
        fixed, moving, landmarks=landmarks(*(np.loadtxt(path, ndmin=2) for path in points)), dense_landmarks=more
    )
