"""From a DICOM export to an exported result, by clicks."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import slicer

import DLRegistrationLib as dlr
from DLRegistrationLib.api.stored import read_start
from DLRegistrationLib.scene.space import rigid_of
from Testing import exports
from Testing.application.nodes import volume_node


def load_pair(user, folder):
    for name in ("ct folder", "cbct folder"):
        user.click(name, folder)
        user.wait()
        assert user.reads("message") == ""


def export(user, folder):
    user.click("export", folder)
    user.wait()
    return user.reads("export message")


def centre_of(path, number=0):
    contours = pydicom.dcmread(path).ROIContourSequence[number].ContourSequence
    points_mm = np.vstack([np.reshape(contour.ContourData, (-1, 3)) for contour in contours]).astype(float)
    return (points_mm.min(0) + points_mm.max(0)) / 2


def test_a_nudged_match_is_exported_as_it_stands(user, head_dicom, tmp_path):
    load_pair(user, head_dicom)
    assert (user.reads("ct"), user.reads("cbct")) == ("2: Neck 2mm", "3: c CBCT")
    (segmentation,) = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert segmentation.GetSegmentation().GetNumberOfSegments() == 2
    np.testing.assert_allclose(slicer.util.getNode("Isocentre of Plan A").GetNthControlPointPosition(0), (0, 15, 10))
    user.pick("start", "REG ONLINEMATCH_1")
    (pair,) = user.register().pairs
    assert "differs from the start by 2.0 mm" in user.reads("verdict")
    user.click("left")
    assert export(user, tmp_path) == f"Saved in {tmp_path / 'registration-1'}."
    folder = tmp_path / "registration-1/dicom-export"
    scans = [dlr.read_volume(head_dicom, series=number) for number in (2, 3)]
    found = read_start(folder / "registration.dcm", *scans)
    np.testing.assert_allclose(found.matrix, rigid_of(pair.transform).matrix, atol=1e-6)
    np.testing.assert_allclose(centre_of(folder / "structures-on-moving.dcm"), found((20, -30, 10)), atol=1.3)
    assert (
        pydicom.dcmread(folder / "structures-on-moving.dcm").RTROIObservationsSequence[0].RTROIInterpretedType == "PTV"
    )
    assert (folder / "dose-1-on-moving.dcm").exists()
    assert json.loads((folder.parent / "result.json").read_text())["is_nudged"]


def test_equally_likely_series_are_offered(user, head_dicom, head, tmp_path):
    folder = shutil.copytree(head_dicom, tmp_path / "export")
    exports.write_series(head.moving, folder / "again", SeriesNumber=4, FrameOfReferenceUID="1.8", **exports.CBCT)
    user.click("cbct folder", folder)
    user.wait()
    assert "2 CT series that could be meant. Choose one under Series" in user.reads("message")
    user.pick("series", "series 4")
    user.wait()
    assert (user.reads("cbct"), user.reads("series")) == ("4: again CBCT", "")


@pytest.mark.parametrize("shift_mm", [0, 0.5])
def test_volumes_of_slicers_browser_keep_their_references_unless_they_were_moved(
    user, head_dicom, tmp_path, monkeypatch, shift_mm
):
    files = {}
    for name, part in {"CT": "a", "CBCT": "b/c"}.items():
        own = {pydicom.dcmread(path).SOPInstanceUID: str(path) for path in (head_dicom / part).iterdir()}
        node = volume_node(dlr.read_volume(head_dicom / part), name)
        node.SetAttribute("DICOM.instanceUIDs", " ".join(own))
        files |= own
    node.SetOrigin(np.add(node.GetOrigin(), shift_mm))
    monkeypatch.setattr(slicer, "dicomDatabase", SimpleNamespace(fileForInstance=files.get), raising=False)
    user.register()
    assert ("no longer where its DICOM images put it" in export(user, tmp_path)) == bool(shift_mm)
    written = [pydicom.dcmread(path) for path in tmp_path.rglob("registration.dcm")]
    named = {
        i.ReferencedSOPInstanceUID
        for reg in written
        for one in reg.RegistrationSequence
        for i in one.ReferencedImageSequence
    }
    assert named == (set() if shift_mm else set(files))


def test_two_patients_need_a_tick(user, head, tmp_path):
    for role, volume in {"ct": head.fixed, "cbct": head.moving}.items():
        exports.write_series(volume, tmp_path / role, PatientID=role)
        user.click(f"{role} folder", tmp_path / role)
        user.wait()
    user.click("register")
    user.wait()
    assert "different patient IDs" in user.reads("message")
    user.click("one patient")
    assert user.register().verdict == "ok"


def test_a_4dct_goes_from_its_folder_to_an_export(user, breath_dicom, breaths, tmp_path):
    user.click("deformable")
    user.click("phase folder", breath_dicom)
    user.wait()
    assert [name.split("=")[1] for name in user.ticked("phases")] == ["0%", "25%", "50%", "75%"]
    user.register()
    assert "end-inhale is 0% and end-exhale is 50%" in user.reads("verdict")
    for scan, points_mm in {"fixed": breaths["0%"].moving_points_mm, "moving": breaths["0%"].fixed_points_mm}.items():
        np.savetxt(tmp_path / scan, points_mm[:20], header="point\n20", comments="")
        user.click(f"{scan} points file", tmp_path / scan)
    assert float(user.reads("landmark error").split("before, ")[1].split()[0]) < 0.6
    assert export(user, tmp_path).startswith("Saved")
    record = json.loads((tmp_path / "registration-1/result.json").read_text())
    assert [phase["folder"] for phase in record["phases"]] == ["phase01-0", "phase02-25", None, "phase04-75"]
    carried = centre_of(tmp_path / "registration-1/phase01-0/dicom-export/structures-on-moving.dcm")
    assert carried[2] == pytest.approx(-24.3, abs=1.3)
