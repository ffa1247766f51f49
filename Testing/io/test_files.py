import struct

import numpy as np
import pytest
import SimpleITK as sitk

import DLRegistrationLib as dlr
from DLRegistrationLib.io.volumes import image_of
from Testing.support import random_volume, voxel_points

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("seed", [0, 1])
def test_every_format_keeps_values_and_places(tmp_path, suffix, seed):
    volume = random_volume(seed)
    sitk.WriteImage(image_of(volume), tmp_path / f"scan{suffix}")
    image = dlr.read_volume(tmp_path / f"scan{suffix}").to_sitk()
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), volume.voxels)
    np.testing.assert_allclose(voxel_points(image), volume.grid.points_mm(), atol=1e-3)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_capitals_spaces_and_accents_in_a_name_do_not_matter(tmp_path, suffix):
    volume = random_volume(0)
    sitk.WriteImage(image_of(volume), tmp_path / f"scan{suffix}")
    path = (tmp_path / f"scan{suffix}").rename(tmp_path / f"CRÂNE 1{suffix.upper()}")
    np.testing.assert_array_equal(dlr.read_volume(path).voxels, volume.voxels)


def test_a_nifti_file_is_not_confused_with_its_compressed_namesake(tmp_path):
    volumes = {"scan.nii": random_volume(0), "scan.nii.gz": random_volume(1)}
    for name, volume in volumes.items():
        sitk.WriteImage(image_of(volume), tmp_path / name)
    np.testing.assert_array_equal(dlr.read_volume(tmp_path / "scan.nii").voxels, volumes["scan.nii"].voxels)
    np.testing.assert_array_equal(dlr.read_volume(tmp_path / "scan.nii.gz").voxels, volumes["scan.nii.gz"].voxels)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("share_kept", [0.01, 0.5, 0.98])
def test_a_truncated_file_is_refused(tmp_path, suffix, compressed, share_kept):
    path = tmp_path / f"scan{suffix}"
    sitk.WriteImage(image_of(random_volume(0)), path, compressed)
    path.write_bytes(path.read_bytes()[: int(share_kept * path.stat().st_size)])
    with pytest.raises(dlr.InputError, match="damaged, incomplete"):
        dlr.read_volume(path)


@pytest.mark.parametrize(
    ("offset", "patch", "message"),
    [(252, bytes(4), "which way the patient lies"), (42, struct.pack("<3h", 30000, 30000, 30000), "the limit is")],
)
def test_a_nifti_header_without_orientation_or_past_the_limit_is_refused(tmp_path, offset, patch, message):
    path = tmp_path / "scan.nii"
    sitk.WriteImage(image_of(random_volume(0)), path)
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(patch)
    with pytest.raises(dlr.InputError, match=message):
        dlr.read_volume(path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (sitk.Image(8, 8, sitk.sitkInt16), "2D"),
        (sitk.Image(8, 1, 8, sitk.sitkInt16), "2D"),
        (sitk.Image([8, 8, 8, 3], sitk.sitkInt16), "4D"),
        (sitk.Image(), "empty"),
        (sitk.Image([8, 8, 8], sitk.sitkVectorFloat32), "3 values a voxel"),
        (np.zeros((8, 8, 8)), "must be a path"),
        ("", "empty path"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_3d_scan_is_refused(source, message):
    with pytest.raises(dlr.InputError, match=message):
        dlr.read_volume(source)


def test_a_4d_image_with_one_volume_is_that_volume():
    volume = random_volume(0)
    read = dlr.read_volume(sitk.JoinSeries([image_of(volume)]))
    np.testing.assert_array_equal(read.voxels, volume.voxels)
    np.testing.assert_allclose(read.grid.points_mm(), volume.grid.points_mm(), atol=1e-9)


def test_a_sheared_grid_is_straightened_with_every_value_at_its_place():
    def ramp(points):
        return points @ [3.0, -2.0, 5.0]

    empty = sitk.Image(20, 24, 10, sitk.sitkFloat32)
    empty.SetSpacing((0.8, 1.1, 3))
    empty.SetOrigin((10, -40, 7))
    empty.SetDirection((1, 0, 0, 0, np.cos(0.3), 0, 0, -np.sin(0.3), 1))
    sheared = sitk.GetImageFromArray(ramp(voxel_points(empty)))
    sheared.CopyInformation(empty)
    read = dlr.read_volume(sheared)
    misses = np.abs(read.voxels - ramp(read.grid.points_mm()))[read.voxels != -1000]
    assert len(misses) == 20 * 24 * 10
    assert np.percentile(misses, 90) < 1e-3  # the outermost half voxel is held constant


def test_a_volume_keeps_its_values_when_the_image_it_came_from_is_changed_or_deleted():
    volume = random_volume(0)
    image = image_of(volume)
    read = dlr.read_volume(image)
    image[0, 0, 0] = 7
    image += 100
    del image
    np.testing.assert_array_equal(read.voxels, volume.voxels)
