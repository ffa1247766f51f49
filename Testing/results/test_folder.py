import json

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import DLRegistrationLib as dlr
from DLRegistrationLib.clinic.fusion import fusion_picture
from DLRegistrationLib.geometry import Grid, Volume
from Testing.support import distances, images_of, mapped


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


def test_the_picture_shows_fixed_in_magenta_and_moving_in_green_on_the_right_sides():
    grid = Grid.centred(60, 2, 0, np.diag([-1, 1, 1]))

    def ball(x_mm):
        return Volume(np.where(np.linalg.norm(grid.points_mm() - (x_mm, 0, 0), axis=-1) < 20, 0.0, -1000), grid)

    to_moving = sitk.TranslationTransform(3, (-60, 0, 0))
    picture = fusion_picture(
        ball(30), ball(-30), {"Before": sitk.Transform(), "After": to_moving}, np.zeros(3), 1.0, "ok"
    )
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
