import json

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import DLRegistrationLib as dlr
from DLRegistrationLib.clinic.fusion import fusion_picture
from DLRegistrationLib.geometry import Field, Grid, Rigid, Volume
from DLRegistrationLib.io.transforms import pulled, sitk_transform
from DLRegistrationLib.io.volumes import image_of, resampled
from DLRegistrationLib.results.outputs import write_volumes
from DLRegistrationLib.results.registration import warped_through
from Testing.support import distances, images_of, mapped, random_grid, random_volume


@pytest.mark.parametrize(("kind", "phantom"), [("rigid", "head"), ("deformable", "chest")])
def test_the_folder_holds_the_transform_and_what_simpleitk_resamples_through_it(request, tmp_path, kind, phantom):
    result, pair = request.getfixturevalue(f"{kind}_result"), request.getfixturevalue(phantom)
    result.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} - {"distrust.nrrd"} == {
        "transform.h5",
        "warped.nrrd",
        "fusion.png",
        "result.json",
        "report.html",
    }

    transform, warped = sitk.ReadTransform(str(tmp_path / "transform.h5")), sitk.ReadImage(tmp_path / "warped.nrrd")
    assert distances(mapped(transform, pair.fixed_points_mm), pair.moving_points_mm).mean() < 0.5
    fixed, moving = images_of(pair)
    expected = sitk.Resample(moving, fixed, transform, sitk.sitkLinear, -1000, sitk.sitkFloat32)
    assert warped.IsSameImageGeometryAs(fixed)
    np.testing.assert_allclose(sitk.GetArrayFromImage(warped), sitk.GetArrayFromImage(expected), atol=0.5)

    record = json.loads((tmp_path / "result.json").read_text())
    assert (record["format_version"], record["kind"], record["verdict"], record["reasons"]) == (1, kind, "ok", [])
    assert (record["model"], record["device"]) == (result.model, result.device)
    assert 0 < record["seconds"]["registration"] < record["seconds"]["total"]

    with Image.open(tmp_path / "fusion.png") as picture:
        before, after = np.array_split(np.abs(np.diff(np.asarray(picture, float)[..., :2])) > 60, 2)
    assert after.sum() < 0.7 * before.sum()


@pytest.mark.parametrize("dtype", ["u1", "i2", ">i2", "u2", "i4", "f4", "f8"])
def test_simpleitk_reads_a_written_volume_as_it_was(tmp_path, dtype):
    grid = random_grid(3)
    view = Volume(np.random.default_rng(0).uniform(0, 255, grid.shape).astype(dtype), grid).canonical()
    write_volumes({"one": view}, tmp_path)
    image = sitk.ReadImage(tmp_path / "one.nrrd")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), view.voxels)
    assert sitk.GetArrayFromImage(image).dtype.name == view.voxels.dtype.name
    for index in ((0, 0, 0), (5, 2, 7)):
        np.testing.assert_allclose(image.TransformIndexToPhysicalPoint(index), view.grid.index_to_lps(index), atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_resampling_from_parts_of_a_scan_equals_resampling_from_all_of_it(seed):
    rng, scan = np.random.default_rng(seed), random_volume(seed, (40, 36, 30))
    centre_mm = scan.grid.centre_mm
    grid = Grid.centred(
        (30, 26, 24), (2, 1.5, 2.5), centre_mm + rng.uniform(-25, 25, 3), random_grid(seed + 9).direction
    )
    knots = Grid.centred(12, 5, centre_mm, random_grid(seed + 20).direction)
    rigid = Rigid.about(centre_mm, rng.uniform(-20, 20, 3), rng.uniform(-10, 10, 3))
    field = Field(rng.normal(rng.uniform(-12, 12, 3), 2, (*knots.shape, 3)).astype(np.float32), knots)
    for transform in (rigid, field):
        expected = sitk.GetArrayFromImage(resampled(image_of(scan), grid, sitk_transform(transform)))
        assert (expected != -1000).any()
        np.testing.assert_allclose(warped_through(scan, grid, transform).voxels, expected, atol=1e-2)
        plane = grid.box((0, 0, 11), (30, 26, 12))
        np.testing.assert_allclose(pulled(scan, plane, transform, -1000)[0], expected[11], atol=1e-2)


def test_the_picture_shows_fixed_in_magenta_and_moving_in_green_on_the_right_sides():
    grid = Grid.centred(60, 2, 0, np.diag([-1, 1, 1]))

    def ball(x_mm):
        return Volume(np.where(np.linalg.norm(grid.points_mm() - (x_mm, 0, 0), axis=-1) < 20, 0.0, -1000), grid)

    stages = {"Before": Rigid(), "After": Rigid(translation_mm=np.array([-60.0, 0, 0]))}
    picture = fusion_picture(ball(30), ball(-30), stages, np.zeros(3), 1.0, "ok")
    patients_right, patients_left, before, after = 105, 315, 238, 686
    assert picture.getpixel((patients_left, before)) == (255, 0, 255)
    assert picture.getpixel((patients_right, before)) == (0, 255, 0)
    assert picture.getpixel((patients_left, after)) == (255, 255, 255)
    assert picture.getpixel((patients_right, after)) == (0, 0, 0)


def test_an_earlier_result_is_replaced_only_on_request(rigid_result, tmp_path):
    for name in ("warped.nrrd", "notes.txt"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(dlr.InputError, match=r"already holds warped\.nrrd"):
        rigid_result.save(tmp_path)
    assert (tmp_path / "warped.nrrd").read_text() == "mine"
    rigid_result.save(tmp_path, overwrite=True)
    assert (tmp_path / "warped.nrrd").read_bytes().startswith(b"NRRD")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_failed_write_leaves_the_earlier_result_whole(rigid_result, tmp_path, monkeypatch):
    def full_disk(*arguments, **options):
        raise OSError(28, "No space left on device")

    rigid_result.save(tmp_path)
    earlier = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(Image.Image, "save", full_disk)
    with pytest.raises(dlr.InputError, match="No space left"):
        rigid_result.save(tmp_path, overwrite=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == earlier
