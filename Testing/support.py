"""Grids, images and comparisons that many tests share."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from DLRegistrationLib.geometry import Grid, Volume
from DLRegistrationLib.io.volumes import image_of

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public scans in ../shared/data are absent")


def random_grid(seed, size=(14, 11, 9)):
    """Oblique, anisotropic, far from the origin, and left-handed for odd seeds."""
    rng = np.random.default_rng(seed)
    direction = Rotation.random(random_state=seed).as_matrix() * [1, 1, (-1) ** seed]
    return Grid(size, rng.uniform(0.6, 3.5, 3), rng.uniform(-900, 900, 3), direction)


def random_volume(seed, size=(14, 11, 9)):
    grid = random_grid(seed, size)
    voxels = ndimage.gaussian_filter(np.random.default_rng(seed).normal(0, 2000, grid.shape), 1)
    return Volume(voxels.astype(np.float32), grid)


def voxel_points(image):
    """Every voxel's place according to SimpleITK, as [k, j, i, 3]."""
    place = image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()
    return sitk.GetArrayFromImage(sitk.PhysicalPointSource(sitk.sitkVectorFloat64, *place))


def mapped(transform, points_mm):
    return np.array([transform.TransformPoint(point) for point in np.reshape(points_mm, (-1, 3)).tolist()])


def distances(a, b):
    return np.linalg.norm(np.reshape(a, (-1, 3)) - np.reshape(b, (-1, 3)), axis=1)


def errors_mm(result, pair):
    """Through SimpleITK, as users apply the result."""
    return distances(mapped(result.to_sitk(), pair.fixed_points_mm), pair.moving_points_mm)


def images_of(pair):
    return image_of(pair.fixed), image_of(pair.moving)


def with_header_moved(image, turn_deg, shift_mm):
    """A copy placed elsewhere, and the transform from its old points to its new ones."""
    centre = image.TransformContinuousIndexToPhysicalPoint([(n - 1) / 2 for n in image.GetSize()])
    rotation = Rotation.from_rotvec(turn_deg, degrees=True).as_matrix()
    old_to_new = sitk.AffineTransform(rotation.ravel().tolist(), [float(v) for v in shift_mm], centre)
    moved = sitk.Image(image)
    moved.SetOrigin(old_to_new.TransformPoint(image.GetOrigin()))
    moved.SetDirection((rotation @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist())
    return moved, old_to_new


def is_alive(pid):
    """A process that has ended but has not been collected counts as gone."""
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout.strip()[:1] not in (
        b"",
        b"Z",
    )


def ball_labels(grid, grid_to_head):
    """Five structures of the head phantom: three in the head and two in the neck."""
    points_mm = grid_to_head(grid.points_mm())
    centres_mm = [(32, -70, 40), (-32, -70, 40), (0, 0, 30), (0, 8, -60), (0, -30, -70)]
    masks = [np.linalg.norm(points_mm - centre, axis=-1) < 16 for centre in centres_mm]
    return Volume(np.select(masks, [1, 2, 3, 4, 5]).astype(np.uint8), grid)
