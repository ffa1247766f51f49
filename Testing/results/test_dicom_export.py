"""What a result writes as DICOM, judged by the standard's validator and by other programs."""

import json
import re
import shutil
import subprocess

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import DLRegistrationLib as dlr
from DLRegistrationLib.api.stored import read_start
from DLRegistrationLib.cli import main
from DLRegistrationLib.geometry import Grid, Rigid, Structure, Volume
from DLRegistrationLib.geometry.structure import depth_of
from DLRegistrationLib.io.dicom.structure_sets import write_structures
from DLRegistrationLib.io.volumes import volume_of
from Testing import exports
from Testing.exports import needs
from Testing.support import distances, mapped, voxel_points


@pytest.fixture(scope="module")
def rigid(head_dicom, tmp_path_factory):
    out = tmp_path_factory.mktemp("rigid")
    assert main(["rigid", str(head_dicom), str(head_dicom), "--out", str(out)]) == 0
    return out


@pytest.fixture(scope="module")
def series(breath_dicom, tmp_path_factory):
    out = tmp_path_factory.mktemp("series")
    assert main(["4dct", str(breath_dicom), "--out", str(out)]) == 0
    return out


@pytest.fixture(scope="module")
def deformable(breath_dicom, tmp_path_factory):
    out, choice = tmp_path_factory.mktemp("deformable"), ["--fixed-series", "4", "--moving-series", "0"]
    assert main(["deformable", str(breath_dicom), str(breath_dicom), *choice, "--out", str(out)]) == 0
    return out


@pytest.fixture(params=["rigid", "deformable"])
def written(request, head_dicom, breath_dicom):
    """A pair's folder, and the folders of its fixed and its moving series."""
    if request.param == "rigid":
        return request.getfixturevalue("rigid"), head_dicom / "a", head_dicom / "b/c"
    return request.getfixturevalue("deformable"), breath_dicom / "4", breath_dicom / "0"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_one_export_gives_the_match_and_its_difference_from_the_online_one(rigid, head):
    found = mapped(sitk.ReadTransform(str(rigid / "transform.h5")), head.fixed_points_mm)
    assert distances(found, head.moving_points_mm).mean() < 0.2
    text = (rigid / "result.json").read_text()
    (comparison,) = json.loads(text)["comparisons"]
    assert (comparison["with"], comparison["mean_mm"]) == ("export", pytest.approx(2, abs=0.15))
    assert "SECRET" not in text


def test_a_4dct_is_ordered_and_registered_to_its_exhale(series, breaths):
    record = json.loads((series / "result.json").read_text())
    assert [record[key] for key in ("verdict", "reference", "end_inhale", "end_exhale")] == ["ok", "50%", "0%", "50%"]
    assert [phase["label"] for phase in record["phases"]] == ["0%", "25%", "50%", "75%"]
    assert record["left_out"] == [{"name": "3: Lung T=Average 0-75%", "why": "an average"}]
    for phase in record["phases"]:
        if pair := breaths.get(phase["label"]):
            found = mapped(sitk.ReadTransform(str(series / phase["folder"] / "transform.h5")), pair.moving_points_mm)
            assert distances(found, pair.fixed_points_mm).mean() < 0.5
        else:
            assert phase["folder"] is None


@needs("dciodvfy")
def test_every_file_passes_the_validator(written):
    folder = written[0] / "dicom-export"
    paths = [*folder.glob("*.dcm"), *sorted(folder.glob("warped/*"))[::40]]
    assert {pydicom.dcmread(path).Modality for path in paths} == {"REG", "RTSTRUCT", "RTDOSE", "CT"}
    assert_valid(paths)


@needs("dciodvfy")
def test_a_4dcts_own_objects_pass_it_too(series):
    paths = [
        *series.glob("dicom-export/*.dcm"),
        *series.glob("dicom-export/*/0001.dcm"),
        *series.glob("phase01-0/*/*.dcm"),
    ]
    assert len(paths) == 7
    assert_valid(paths)


def assert_valid(paths):
    for path in paths:
        said = subprocess.run(["dciodvfy", path], capture_output=True, text=True)
        assert (said.returncode, re.findall(r".*(?:Error|Abort).*", said.stderr)) == (0, []), path.name


def test_objects_are_new_marked_and_refer_to_the_right_scans(written):
    folder = written[0] / "dicom-export"
    fixed, moving = ([pydicom.dcmread(path) for path in scan.iterdir()] for scan in written[1:])
    objects = {path.stem: pydicom.dcmread(path) for path in folder.rglob("*.dcm")}
    assert len({one.SOPInstanceUID for one in [*objects.values(), *fixed, *moving]}) == len(objects) + len(
        fixed + moving
    )
    for name, one in objects.items():
        scan = moving[0] if name.endswith("on-moving") else fixed[0]
        for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
            assert one[keyword].value == scan[keyword].value
        assert one.SeriesInstanceUID != scan.SeriesInstanceUID
        assert one.SeriesDescription.startswith("RESEARCH")
    assert (objects["0001"].ImageType[0], objects["structures-on-moving"].ApprovalStatus) == ("DERIVED", "UNAPPROVED")
    heights = {image.SOPInstanceUID: image.ImagePositionPatient[2] for image in moving}
    for contour in objects["structures-on-moving"].ROIContourSequence[0].ContourSequence:
        assert set(contour.ContourData[2::3]) == {heights[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]}
    (reference,) = objects["dose-1-on-moving"].ReferencedSpatialRegistrationSequence
    assert reference.ReferencedSOPInstanceUID == objects["registration"].SOPInstanceUID


def test_the_warped_series_is_the_warped_volume(written):
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(written[0] / "dicom-export/warped")))
    series, expected = reader.Execute(), sitk.ReadImage(written[0] / "warped.nrrd")
    np.testing.assert_allclose(voxel_points(series), voxel_points(expected), atol=1e-4)
    np.testing.assert_allclose(sitk.GetArrayFromImage(series), sitk.GetArrayFromImage(expected), atol=0.501)


def test_our_reg_reads_back_and_serves_as_a_start(written):
    out, fixed, moving = written
    scans, points_mm = list(map(dlr.read_volume, (fixed, moving))), [[-70, 20, -10], [40, 0, 30]]
    found = read_start(out / "dicom-export/registration.dcm", *scans)
    np.testing.assert_allclose(
        found(points_mm), mapped(sitk.ReadTransform(str(out / "transform.h5")), points_mm), atol=1e-4
    )
    register = dlr.register_rigid if isinstance(found, Rigid) else dlr.register_deformable
    result = register(*scans, start=out / "dicom-export")
    assert (result.verdict, result.comparisons[0]["with"]) == ("ok", "start")
    np.testing.assert_allclose(result.fixed_to_moving(points_mm), found(points_mm), atol=0.5)


def dumped(path, tag):
    """By DCMTK, each occurrence of a tag as numbers."""
    lines = run("dcmdump", "+L", "+P", tag, path).splitlines()
    return [np.array(line.split()[2].strip("[]").split("\\"), float) for line in lines]


@needs("plastimatch", "dcmdump")
def test_plastimatch_writes_the_same_matrix_for_our_transform(rigid, head_dicom, tmp_path):
    ours = sitk.VersorRigid3DTransform(sitk.ReadTransform(str(rigid / "transform.h5")))
    sitk.WriteTransform(sitk.AffineTransform(ours.GetMatrix(), ours.GetTranslation()), str(tmp_path / "a.tfm"))
    scans = "--fixed-rcs", head_dicom / "a", "--moving-rcs", head_dicom / "b/c"
    run("plastimatch", "xf-convert", "--input", tmp_path / "a.tfm", "--output-dicom", tmp_path / "reg", *scans)
    (theirs,) = (tmp_path / "reg").rglob("*.dcm")
    own = rigid / "dicom-export/registration.dcm"
    np.testing.assert_allclose(dumped(own, "3006,00c6"), dumped(theirs, "3006,00c6"), atol=1e-4)
    frames = [[one.FrameOfReferenceUID for one in pydicom.dcmread(path).RegistrationSequence] for path in (own, theirs)]
    assert frames[0] == frames[1]


@needs("plastimatch", "dcmdump")
def test_plastimatch_aligns_the_scans_with_the_numbers_that_dcmtk_reads_from_our_reg(written, tmp_path):
    """plastimatch reads no REG, so its transform is made here as PS3.3 C.20 defines the numbers."""
    out, fixed, moving = written
    reg = out / "dicom-export/registration.dcm"
    if matrices := dumped(reg, "3006,00c6"):
        matrix = np.linalg.inv(matrices[1].reshape(4, 4))
        sitk.WriteTransform(
            sitk.AffineTransform(matrix[:3, :3].ravel(), matrix[:3, 3]), str(transform := tmp_path / "a.tfm")
        )
    else:
        (size,), (step,), (origin,), (vectors,) = (
            dumped(reg, tag) for tag in ("0064,0007", "0064,0008", "0020,0032", "0064,0009")
        )
        field = sitk.GetImageFromArray(vectors.reshape(*size[::-1].astype(int), 3).astype(np.float32), isVector=True)
        field.SetSpacing(step), field.SetOrigin(origin)
        sitk.WriteImage(field, transform := tmp_path / "a.mha")
    for name, folder in {"fixed": fixed, "moving": moving}.items():
        run("plastimatch", "convert", "--input", folder, "--output-img", tmp_path / f"{name}.mha")
    scans = "--input", tmp_path / "moving.mha", "--fixed", tmp_path / "fixed.mha", "--default-value", "-1000"
    run("plastimatch", "warp", *scans, "--xf", transform, "--resample-linear-xf", "--output-img", tmp_path / "w.mha")
    theirs, ours = (sitk.GetArrayFromImage(sitk.ReadImage(path)) for path in (tmp_path / "w.mha", out / "warped.nrrd"))
    assert np.abs(theirs - ours)[3:-3, 3:-3, 3:-3].mean() < 1


@needs("plastimatch")
def test_plastimatch_finds_the_carried_structure_and_dose_where_the_anatomy_went(written, tmp_path):
    out, _, moving = written
    is_rigid, transform = out.name.startswith("rigid"), sitk.ReadTransform(str(out / "transform.h5"))
    name, centre_mm, radius_mm = ("PTV", (20, -30, 10), 18) if is_rigid else ("GTV", (-72, 25, -15), 12)
    shutil.copytree(moving, tmp_path / "in")
    for path in out.glob("dicom-export/*-on-moving.dcm"):
        shutil.copy(path, tmp_path / "in")
    outputs = "--output-prefix", tmp_path / "masks", "--output-dose-img", tmp_path / "dose.mha"
    run("plastimatch", "convert", "--input", tmp_path / "in", *outputs)
    mask, dose = (volume_of(sitk.ReadImage(path)) for path in (tmp_path / f"masks/{name}.mha", tmp_path / "dose.mha"))
    inside_mm = mask.grid.points_mm()[mask.voxels > 0]
    np.testing.assert_allclose(inside_mm.mean(0), transform.TransformPoint(centre_mm), atol=0.5)
    assert len(inside_mm) * mask.grid.voxel_mm3 == pytest.approx(4 / 3 * np.pi * radius_mm**3, rel=0.12)
    points_mm = centre_mm + np.random.default_rng(0).uniform(-15, 15, (20, 3))
    found = dose.grid.interpolate(dose.voxels[..., None], mapped(transform, points_mm))[:, 0]
    np.testing.assert_allclose(found, exports.sloping_gray(points_mm), atol=0.05)


@needs("plastimatch")
def test_a_hole_survives_a_reader_that_unites_contours_on_uneven_slices(tmp_path):
    grid = Grid.centred((60, 60, 1), 1, (0, 0, 0))
    heights_mm = np.cumsum([-16] + [4] * 4 + [2] * 8)
    images = exports.images_at(np.zeros((13, 60, 60)), grid.origin_mm + np.outer(heights_mm, [0, 0, 1]), grid)
    exports.write_images(images, tmp_path / "ct")
    scan = dlr.read_volume(tmp_path / "ct")
    radii_mm = np.linalg.norm(scan.grid.points_mm()[..., :2], axis=-1)
    tube = Structure("Rückenmark", depth_of(Volume((radii_mm > 10) & (radii_mm < 20), scan.grid)))
    write_structures([tube], scan.identity, "tube", tmp_path / "ct" / "rs.dcm")
    (read,) = dlr.read_volume(tmp_path / "ct").records.structures
    assert read.name == "Rückenmark"
    contours = pydicom.dcmread(tmp_path / "ct/rs.dcm").ROIContourSequence[0].ContourSequence
    assert [contour.ContourData[2] for contour in contours] == heights_mm.tolist()
    sitk.WriteImage(scan.to_sitk(), tmp_path / "ct.mha")
    run(
        "plastimatch",
        "convert",
        "--input",
        tmp_path / "ct/rs.dcm",
        "--fixed",
        tmp_path / "ct.mha",
        "--output-prefix",
        tmp_path / "m",
    )
    (mask,) = (sitk.GetArrayFromImage(sitk.ReadImage(path)) for path in (tmp_path / "m").iterdir())
    assert (mask[-2] != ((radii_mm > 10) & (radii_mm < 20))[0]).sum() < 10


def test_another_patient_a_failed_match_and_a_scan_that_is_no_dicom(head_dicom, head, chest, tmp_path):
    exports.write_series(chest.moving, tmp_path / "other", PatientID="SECRET-2")
    with pytest.raises(dlr.InputError, match="different patient IDs"):
        dlr.register_rigid(head_dicom, tmp_path / "other")
    failed = dlr.register_rigid(head_dicom, tmp_path / "other", ignore_patient_id=True)
    assert failed.save(tmp_path / "a") == ["No DICOM was written: the registration failed."]
    assert "not from DICOM" in dlr.register_rigid(head_dicom, head.moving).save(tmp_path / "b")[0]
    assert not list(tmp_path.glob("*/dicom-export"))


def test_overwriting_removes_the_earlier_export_but_no_folder_of_the_users(rigid, rigid_result, head_dicom, tmp_path):
    out = shutil.copytree(rigid, tmp_path / "out")
    (out / "mine").mkdir()
    rigid_result.save(out, overwrite=True)
    assert [path.name for path in out.iterdir() if path.is_dir()] == ["mine"]
    (out / "mine").rename(out / "dicom-export")
    with pytest.raises(dlr.InputError, match="no part of an earlier result"):
        dlr.register_rigid(head_dicom, head_dicom).save(out, overwrite=True)


def test_a_result_saved_inside_the_export_changes_no_later_choice(rigid, head_dicom, tmp_path):
    folder = shutil.copytree(head_dicom, tmp_path / "export")
    shutil.copytree(rigid, folder / "result")
    again = dlr.register_rigid(folder, folder)
    assert (again.fixed.identity["SeriesNumber"], again.moving.identity["SeriesNumber"]) == ("2", "3")
    assert (len(again.comparisons), again.moving.records.structures, again.moving.records.doses) == (1, [], [])
