"""ANTs-Local, the head-neck paper's second baseline, is ANTs on the upper half of the scans."""

import shutil

import numpy as np
import SimpleITK as sitk

from DLRegistrationLib import read_volume
from DLRegistrationLib.io.landmarks import read_points
from DLRegistrationLib.io.volumes import image_of


def upper_half_of(case, folder):
    """A copy of the case, cut at the CBCT's middle. As a user would, it cuts the CT at the same anatomy."""
    copy = folder / case.name
    copy.mkdir()
    shutil.copy(case / "points.csv", copy)
    scans = {role: read_volume(case / f"{role}.nii") for role in ("fixed", "moving")}
    heights_mm = {role: read_points(case / "points.csv", role)[0][:, 2].mean() for role in scans}
    for role, scan in scans.items():
        corners_mm = scan.grid.corners_mm()
        cut_mm = scans["moving"].grid.centre_mm[2] + heights_mm[role] - heights_mm["moving"]
        corners_mm[:, 2] = np.maximum(corners_mm[:, 2], cut_mm)
        sitk.WriteImage(image_of(scan.around(corners_mm)), copy / f"{role}.nii")
    return copy
