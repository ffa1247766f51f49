import shutil
import tarfile

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import DLRegistrationLib as dlr
from DLRegistrationLib.geometry import Volume
from Testing.support import DATA, needs_data, random_volume, voxel_points, write_series


def whole_hu(seed):
    volume = random_volume(seed)
    return Volume(volume.voxels.round().clip(-1500, 1500), volume.grid)


@pytest.mark.parametrize("seed", range(4))
def test_a_series_has_the_right_hu_at_the_right_place(tmp_path, seed):
    volume = whole_hu(seed)
    paths = write_series(volume, tmp_path / "ct")
    (tmp_path / "notes.txt").write_text("no DICOM")
    shutil.copy(paths[2], tmp_path / "copy of a slice")
    read, expected = dlr.read_volume(tmp_path).canonical(), volume.canonical()
    np.testing.assert_array_equal(read.voxels, expected.voxels)
    np.testing.assert_allclose(read.grid.points_mm(), expected.grid.points_mm(), atol=1e-3)


def truncate(path, keep):
    path.write_bytes(path.read_bytes()[:keep])


def move_onto(path, other):
    one = pydicom.dcmread(path)
    one.ImagePositionPatient = pydicom.dcmread(other).ImagePositionPatient
    one.save_as(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda paths: paths[4].unlink(), "missing"),
        (lambda paths: [path.unlink() for path in paths[1:]], "single 2D slice"),
        (lambda paths: [path.unlink() for path in paths], "no DICOM CT slices"),
        (lambda paths: truncate(paths[3], -100), "damaged or incomplete"),
        (lambda paths: truncate(paths[3], 400), "damaged|missing"),
        (lambda paths: move_onto(paths[0], paths[1]), "one position"),
        (lambda paths: write_series(whole_hu(1), paths[0].parent / "other"), "2 CT series"),
    ],
)
def test_a_series_that_cannot_be_placed_is_refused_without_naming_the_patient(tmp_path, damage, message):
    damage(write_series(whole_hu(0), tmp_path))
    with pytest.raises(dlr.InputError, match=message) as raised:
        dlr.read_volume(tmp_path)
    assert "SECRET" not in str(raised.value)


def test_one_slice_file_asks_for_the_folder(tmp_path):
    with pytest.raises(dlr.InputError, match="give the series' folder"):
        dlr.read_volume(write_series(whole_hu(0), tmp_path)[0])


@needs_data
@pytest.mark.parametrize("folder", ["pancreas/ct", "pancreas/cbct", "oncentra-phantom"])
def test_vendors_series_read_as_in_simpleitk(tmp_path, folder):
    with tarfile.open(DATA / "dicom" / f"{folder.split('/')[0]}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    files = [p for p in (tmp_path / folder).glob("*.dcm") if pydicom.dcmread(p, force=True).Modality == "CT"]
    expected = sitk.ReadImage(sorted(map(str, files), key=lambda p: pydicom.dcmread(p).ImagePositionPatient[2]))
    read = dlr.read_volume(tmp_path / folder)
    np.testing.assert_array_equal(read.voxels, sitk.GetArrayFromImage(expected))
    np.testing.assert_allclose(read.grid.points_mm(), voxel_points(expected), atol=1e-3)
