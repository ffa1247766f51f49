"""The clinical answers by clicks, from a DICOM folder to the exported result."""

import json
import re

import numpy as np
import pytest
import slicer
from PyQt5.QtTest import QTest

from DLRegistrationLib.panel import application
from DLRegistrationLib.scene.carried import edits_in
from DLRegistrationLib.steps import finish
from Testing import courses, exports
from Testing.application.nodes import columns
from Testing.courses import COURSE


def shown_shift(user):
    return [float(number) for number in re.findall(r"^\w+ ([-+]\d+\.\d) ", user.reads("couch"), re.MULTILINE)]


def exported(user, folder):
    user.click("export", folder)
    user.wait()
    assert user.reads("export message").startswith("Saved")
    return json.loads((folder / "registration-1/result.json").read_text())


def test_a_course_of_five_cbcts(user, course_dicom, tmp_path):
    shifts = list(COURSE.values())
    user.click("course")
    user.click("course folder", course_dicom)
    user.wait()
    assert user.reads("course scans") == "2: Plan CT, with 5 CBCTs"
    result = user.register()
    assert shown_shift(user) == pytest.approx(shifts[0], abs=0.2)
    assert "Online: +2.0, +0.0, +3.0 mm" in user.reads("trend")
    user.press("phase", "Right")
    user.wait()
    assert user.reads("trend").startswith("Fraction 1, verification 1, 2026-02-02 09:08")
    user.press("phase", "Right")
    user.wait()
    user.pick("step", "Nudge by 2")
    for _ in range(2):
        user.click("superior")
    user.wait()
    assert shown_shift(user) == pytest.approx(np.add(shifts[2], (0, 4, 0, 0, 0, 0)), abs=0.2)
    assert "PTV 70 is left 4." in user.reads("verdict")
    table = columns(slicer.util.getNode("Course"))
    assert (table["Verdict"][6], float(table["Longitudinal, mm"][6])) == ("check, nudged", pytest.approx(5, abs=0.2))
    chart = result.node.GetNodeReference("trend0")
    assert columns(chart.GetNthPlotSeriesNode(1).GetTableNode())["y"] == pytest.approx([-1, 5, -3, -1], abs=0.2)

    (tmp_path / "online.csv").write_text("fraction,lat mm,long mm,vert mm\n2,7,8,9")
    user.click("online table", tmp_path / "online.csv")
    user.wait()
    assert "Online: +7.0, +8.0, +9.0 mm" in user.reads("trend")
    assert not user.find("export").isEnabled()
    user.click("acknowledge")
    scan = exported(user, tmp_path)["scans"][2]
    assert (scan["verdict"], scan["online"]["vertical_mm"]) == ("check", 9)
    assert list(scan["ours"].values()) == pytest.approx(shown_shift(user), abs=0.051)
    assert "NUDGED" in (tmp_path / "registration-1/fraction02/report.html").read_text(encoding="utf-8")


def test_what_is_missing_is_asked_for_and_holds_for_one_result_only(user, tmp_path):
    shift = (3, -4, 2, 1.5, -1, 2)
    pair = courses.scanned(courses.needing(shift))
    courses.write_plan(pair.fixed, tmp_path)
    courses.write_cbct(pair.moving, tmp_path / "cbct", exports.FRAME)
    for name in ("ct folder", "cbct folder"):
        user.click(name, tmp_path)
        user.wait()
    user.register()
    assert "may have been exported with its match applied" in user.reads("couch")
    user.pick("cbct_isocenter", "As acquired; at its marked")
    user.wait()
    assert shown_shift(user) == pytest.approx(shift, abs=0.2)
    user.pick("dof", "4")
    user.wait()
    assert len(shown_shift(user)) == 4
    assert float(re.search(r"Neck: (\S+)", user.reads("remaining"))[1]) > 1
    user.click("target box")
    (box,) = slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")
    np.testing.assert_allclose([box.GetCenterWorld(), box.GetSize()], [(-15, 30, 10), (66, 66, 66)], atol=2.7)
    assert user.register().pairs[0].record["options"]["focus"] == "roi"
    assert shown_shift(user) == []
    user.click("carry")
    user.wait()
    carried = slicer.util.getNode("Carried to 7*")
    centre_mm = np.multiply(carried.GetSegmentCenterRAS(carried.GetSegmentation().GetNthSegmentID(0)), (-1, -1, 1))
    np.testing.assert_allclose(centre_mm, courses.needing(shift)((15, -30, 10)), atol=2.4)


def test_a_4dct_and_the_physicians_edit(app, user, breath_dicom, tmp_path, monkeypatch):
    user.click("deformable")
    user.click("phase folder", breath_dicom)
    user.wait()
    user.register()
    user.pick("gate from", "50%")
    user.pick("gate to", "75%")
    QTest.keyClicks(user.usable("weights"), "1 1 2,5 1")
    user.press("weights", "Return")
    user.click("maps")
    user.wait()
    assert user.reads("carry message") == ""
    assert "the weights 0.18, 0.18, 0.45, 0.18" in user.reads("answers")
    assert "IGTV gated 50% to 75%" in user.reads("answers")
    assert slicer.util.arrayFromVolume(slicer.util.getNode("Ventilation by Jacobian")).max() > 0.05

    def range_mm():
        return columns(slicer.util.getNode("Motion range"))["Head-foot, mm"][0]

    def union_ml():
        return float(re.search(r"^IGTV: (\S+)", user.reads("answers"), re.MULTILINE)[1])

    before_ml = union_ml()
    assert range_mm() == pytest.approx(9.3, abs=0.5)
    opened = []
    monkeypatch.setattr(application, "open_segment_editor", lambda *nodes: opened.extend(nodes))
    user.click("edit")
    segmentation, volume = opened
    assert volume.GetName().endswith("T=0%")
    key = segmentation.GetSegmentation().GetSegmentIdBySegmentName("GTV")
    image = segmentation.GetBinaryLabelmapInternalRepresentation(key)
    image.SetOrigin(np.add(image.GetOrigin(), (0, 0, -5)))
    segmentation.GetSegmentation().InvokeEvent(slicer.vtkSegmentation.SourceRepresentationModified)
    user.wait_until(lambda: user.turn() or range_mm() > 13)
    user.wait()
    assert range_mm() == pytest.approx(14.3, abs=0.7)
    assert union_ml() > before_ml + 1
    assert user.reads("carry summary") == ""

    record = exported(user, tmp_path)
    assert (record["motion"]["GTV"]["range_mm"][2], record["motion"]["GTV"]["flags"][0]) == (
        pytest.approx(range_mm(), abs=0.01),
        "drawn",
    )
    assert {path.name for path in (tmp_path / "registration-1/dicom-export").iterdir()} == {
        *("average", "mip", "mid-position", "structures.dcm", "accumulated-dose.dcm")
    }


def reopened(app, user, folder):
    path = str(folder / "scene.mrb")
    assert app.scene.WriteToMRB(path)
    app.close_scene()
    assert app.scene.ReadFromMRB(path, True)
    user.wait()


def test_a_saved_scene_keeps_its_couch_shift_its_references_and_its_carried_contours(app, user, head_dicom, tmp_path):
    for name in ("ct folder", "cbct folder"):
        user.click(name, head_dicom)
        user.wait()
    user.register()
    user.pick("cbct_isocenter", "As acquired; at the plan")
    user.click("carry")
    user.wait()
    before = user.reads("couch"), user.reads("remaining")
    reopened(app, user, tmp_path)
    assert (user.reads("couch"), user.reads("remaining")) == before
    assert list(exported(user, tmp_path)["couch_shift"].values()) == pytest.approx(shown_shift(user), abs=0.051)
    assert {path.name for path in (tmp_path / "registration-1/dicom-export").iterdir()} == {
        *("registration.dcm", "warped", "structures-on-moving.dcm", "dose-1-on-moving.dcm")
    }
    (result,) = user.logic.results()
    assert finish(edits_in(result.node.GetNodeReference("moving0Carried"))) == []
