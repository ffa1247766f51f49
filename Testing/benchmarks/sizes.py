"""One scan at several numbers of voxels."""

import numpy as np
import SimpleITK as sitk

import DLRegistrationLib as dlr
from DLRegistrationLib.geometry import Grid, Volume
from DLRegistrationLib.io.volumes import resampled, volume_of

SIZES = {"small": (128, 128, 60), "usual": (512, 512, 150), "tenfold": (1024, 1024, 375)}


def at_size(path, name):
    scan, size = dlr.read_volume(path), SIZES[name]
    grid = Grid.centred(size, scan.grid.extent_mm / size, scan.grid.centre_mm, scan.grid.direction)
    return Volume(volume_of(resampled(scan.to_sitk(), grid, sitk.Transform())).voxels.astype(np.int16), grid)
