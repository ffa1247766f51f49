"""The CT-CBCT workflow by clicks, with the real worker and the shipped weights."""

import re

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from scipy import ndimage

from DLRegistrationLib.geometry import Grid, Rigid, Volume
from DLRegistrationLib.io.volumes import image_of
from DLRegistrationLib.phantoms import head_pair
from Testing.application.nodes import columns, from_parent, markups_node, volume_node
from Testing.exports import write_series
from Testing.support import distances


@pytest.fixture
def scans(user, head):
    return volume_node(head.fixed, "Plan"), volume_node(head.moving, "Fraction 1")


@pytest.fixture
def pair(user, scans):
    return user.register().pairs[0]


def error_mm(pair, phantom):
    return distances(from_parent(pair.transform, phantom.fixed_points_mm), phantom.moving_points_mm).mean()


def hu_at(volume, points_mm):
    """NaN beyond the volume."""
    indices = np.moveaxis(volume.grid.lps_to_index(points_mm), -1, 0)[::-1]
    return ndimage.map_coordinates(volume.voxels.astype(float), indices, order=1, cval=np.nan)


def inner(mask, pixels=2):
    mask = ndimage.binary_erosion(mask, iterations=pixels)
    assert mask.sum() > 100
    return mask


def test_one_click_gives_named_and_filed_nodes_and_leaves_the_inputs_alone(app, user, scans, head):
    hierarchy = app.scene.GetSubjectHierarchyNode()
    study = hierarchy.CreateStudyItem(hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "A phantom"), "Study")
    for node in scans:
        hierarchy.SetItemParent(hierarchy.GetItemByDataNode(node), study)
    parts = [part for node in scans for part in (node, node.GetImageData(), node.GetDisplayNode())]
    changed_at = [part.GetMTime() for part in parts]
    assert (user.reads("ct"), user.reads("cbct"), user.reads("summary")) == ("Plan", "Fraction 1", "Runs on the CPU.")

    result = user.register()
    (pair,) = result.pairs
    assert error_mm(pair, head) < 0.2
    assert user.reads("verdict").startswith("OK")
    made = pair.transform, pair.warped, result.table
    assert [node.GetName() for node in made] == [
        "Fraction 1 to Plan",
        "Fraction 1 on Plan",
        "Summary of Fraction 1 to Plan",
    ]
    (folder,) = {hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)) for node in made}
    assert hierarchy.GetItemParent(folder) == study
    assert [part.GetMTime() for part in parts] == changed_at
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(scans[1]), head.moving.voxels)
    assert (user.reads("ct"), user.reads("cbct")) == ("Plan", "Fraction 1")


def test_the_fusion_has_the_colours_that_the_legend_names(app, user, pair, head):
    assert user.reads("legend").startswith("Magenta: Plan. Green: Fraction 1. Aligned tissue is grey.")
    for view in app.views:
        user.click("after")
        user.wait()
        after, points_mm = app.render(view), app.pixel_points(view)
        user.click("before")
        user.wait()
        before = app.render(view)
        ct, cbct = hu_at(head.fixed, points_mm), hu_at(head.moving, points_mm)
        moved = hu_at(head.moving, from_parent(pair.transform, points_mm.reshape(-1, 3)).reshape(points_mm.shape))

        aligned = after[inner((ct > -200) & (moved > -500))]
        assert np.median(aligned) > 100
        assert np.percentile(np.ptp(aligned, axis=1), 95) < 25
        red, green, blue = np.median(before[inner((ct > -200) & ~(cbct > -900))], 0)
        assert red == blue > 100 > 15 > green
        red, green, blue = np.median(before[inner((ct < -900) & (cbct > -500))], 0)
        assert green > 100 > 15 > red == blue
        for pixels, seen in ((before, cbct), (after, moved)):
            assert pixels[inner(~(seen > -1000) & ~(ct > -960))].max() < 8  # black, and not the green of 0 HU
            assert pixels[inner(~(seen > -1000), 6)][:, 1].max() < 8


def test_the_other_views_tell_before_from_after(app, user, pair, head):
    def shown(mode, when):
        user.pick("mode", mode)
        user.click(when)
        user.wait()
        return app.render()

    red, green, blue = np.median(shown("Fusion, red", "after")[190:210, 150:170], (0, 1))
    assert abs(red - green) < 15 < 100 < red
    assert blue == 0
    tissue = inner(hu_at(head.fixed, app.pixel_points()) > -200)
    before, after = (np.abs(shown("Difference", when) - 127)[tissue].mean() for when in ("before", "after"))
    assert after < 0.6 * before

    ct, cbct = hu_at(head.fixed, app.pixel_points()), hu_at(head.moving, app.pixel_points())
    alone, squares = shown("Moving scan alone", "before")[..., 0], shown("Checkerboard", "before")[..., 0]
    assert np.corrcoef(alone[cbct < 500], cbct[cbct < 500])[0, 1] > 0.99
    differ = inner(np.abs(ct - cbct) > 600)
    is_cbct, is_ct = (np.abs(squares - grey)[differ] < 12 for grey in (alone, ((ct + 1000) * 255 / 2000).clip(0, 255)))
    assert min(is_cbct.mean(), is_ct.mean()) > 0.2
    assert (is_cbct | is_ct).mean() > 0.9

    user.pick("window", "Bone")
    assert np.median(shown("Moving scan alone", "after")[tissue]) == pytest.approx(255 * 240 / 1500, abs=12)


def test_the_six_numbers_are_the_opposite_of_the_patients_error(user):
    lies = Rigid.about((0, -15, -15), turn_deg=(0, 0, 3), shift_mm=(6, -4, 7))  # left, anterior, superior, nose left
    phantom = head_pair(lies)
    volume_node(phantom.fixed, "CT"), volume_node(phantom.moving, "CBCT")
    result = user.register()
    expected = {
        "left_mm": (6, "right"),
        "posterior_mm": (4, "posterior"),
        "superior_mm": (7, "inferior"),
        "turn_left_deg": (3, "nose right"),
    }
    for name, (amount, words) in expected.items():
        found = re.fullmatch(r"([\d.]+) (?:mm|deg) (.*)", user.reads(name))
        assert (float(found[1]), found[2]) == (pytest.approx(amount, abs=0.5), words)
    assert columns(result.table)["Image shift: Head-foot"] == [user.reads("superior_mm")]


def test_a_nudge_moves_the_image_the_way_its_button_says_and_reset_undoes_it(user, pair, head):
    def middle_mm():  # of the jaw and the teeth, which the CBCT sees whole
        warped = Volume(slicer.util.arrayFromVolume(pair.warped), head.fixed.grid)
        return warped.grid.points_mm()[warped.voxels > 1100].mean(0)

    voxels, first, text = slicer.util.arrayFromVolume(pair.warped).copy(), middle_mm(), user.reads("left_mm")
    user.pick("step", "Nudge by 2")
    for name, (axis, sign) in {
        "left": (0, 1),
        "anterior": (1, -1),
        "superior": (2, 1),
        "chin up": (2, 1),
        "nose left": (0, 1),
    }.items():
        start = middle_mm()
        user.click(name)
        user.wait()
        assert 1.2 < sign * (middle_mm() - start)[axis] < 3.2, name
    assert user.reads("verdict").startswith("NUDGED")
    assert columns(pair.result.table)["Verdict"] == ["nudged by hand (before: ok)"]
    assert user.reads("left_mm") != text
    user.click("reset")
    user.wait()
    assert (user.reads("left_mm"), user.reads("verdict")[:2], columns(pair.result.table)["Verdict"]) == (
        text,
        "OK",
        ["ok"],
    )
    np.testing.assert_allclose(slicer.util.arrayFromVolume(pair.warped), voxels, atol=1)
    np.testing.assert_allclose(middle_mm(), first, atol=0.01)


@pytest.mark.parametrize("harden", [False, True])
def test_the_review_stays_right_once_the_cbct_is_put_under_the_transform(app, user, scans, pair, harden):
    def both():
        for when in ("before", "after"):
            user.click("left"), user.click("right"), user.click(when)
            user.wait()
            yield app.render()

    expected = list(both())
    scans[1].SetAndObserveTransformNodeID(pair.transform.GetID())
    if harden:
        scans[1].HardenTransform()
    np.testing.assert_allclose(list(both()), expected, atol=1)


def test_a_transform_that_is_no_longer_rigid_gives_no_numbers(user, pair):
    pair.transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.diag([1.1, 1, 1, 1])))
    user.wait()
    assert "no longer rigid" in user.reads("review message")
    assert (user.reads("left_mm"), user.reads("verdict")[:6]) == ("", "NUDGED")
    user.click("reset")
    user.wait()
    assert (user.reads("review message"), user.reads("verdict")[:2]) == ("", "OK")


def test_a_failed_result_says_so_everywhere_and_shows_no_numbers(user, head):
    noise = np.random.default_rng(0).normal(0, 300, (40, 50, 50)).astype(np.int16)
    volume_node(head.fixed, "CT"), volume_node(Volume(noise, Grid.centred((50, 50, 40), 4, 0)), "=CBCT<b>")
    result = user.register()
    assert user.reads("verdict").startswith("FAILED")
    assert result.pairs[0].transform.GetName() == "=CBCT<b> to CT (FAILED)"
    assert user.reads("left_mm") == ""
    assert not [name for name in columns(result.table) if "shift" in name]
    assert columns(result.table)["Moving scan"] == ["'=CBCT<b>"]


def test_the_views_are_given_back_when_switched_off_or_taken_over(app, user, scans, head):
    view = app.views["Red"].GetSliceCompositeNode()

    def layers():
        return (
            view.GetBackgroundVolumeID(),
            view.GetForegroundVolumeID(),
            view.GetForegroundOpacity(),
            view.GetCompositing(),
        )

    slicer.util.setSliceViewerLayers(*scans, foregroundOpacity=0.3)
    earlier = layers()
    user.register()
    assert layers() != earlier
    user.pick("mode", "Off")
    user.wait()
    assert layers() == earlier
    assert not [node for node in slicer.util.getNodesByClass("vtkMRMLVolumeNode") if node.GetHideFromEditors()]

    user.pick("mode", "Fusion, magenta")
    user.wait()
    other = volume_node(head.fixed, "Another patient")
    slicer.util.setSliceViewerLayers(background=other, foreground=None)
    user.wait()
    assert (layers()[:2], layers()[3], user.reads("mode")) == ((other.GetID(), None), view.Alpha, "Off")


def test_a_box_decides_what_is_matched_and_a_removed_one_stops_the_run(app, user):
    phantom = head_pair(Rigid(), neck_bend_deg=4)
    volume_node(phantom.fixed, "CT"), volume_node(phantom.moving, "CBCT")
    user.click("new box")
    box = slicer.util.getNode("Match box")
    box.SetCenterWorld(0, 0, -75)
    box.SetSize(90, 90, 44)
    user.pick("tissue", "Bone only")
    assert user.reads("summary") == "Runs on the CPU. Match: Box: Match box. Bone only."
    (pair,) = user.register().pairs
    assert pair.record["options"] == {"focus": "roi", "bone_only": True, "refine": True}
    assert pair.move.chin_down_deg == pytest.approx(4, abs=0.6)

    app.scene.RemoveNode(box)
    user.click("register")
    assert "has been removed" in user.reads("message")
    user.pick("focus", "The head alone")
    user.pick("tissue", "All")
    user.pick("device", "CPU")
    user.click("refine")
    (pair,) = user.register().pairs
    assert pair.record["options"] == {"focus": "head", "bone_only": False, "refine": False}
    assert abs(pair.move.chin_down_deg) < 1
    assert user.find("result").count() == 2


def test_files_and_dicom_folders_load_and_bad_ones_are_explained(app, user, head, tmp_path, caplog):
    assert not user.find("register").isEnabled()
    write_series(head.fixed, tmp_path / "plan")
    sitk.WriteImage(image_of(head.moving), tmp_path / "daily.nii.gz")
    (tmp_path / "cut.nrrd").write_text("NRRD0004")
    for name, path, message in (
        ("cbct file", "cut.nrrd", "damaged"),
        ("ct folder", "plan", ""),
        ("cbct file", "daily.nii.gz", ""),
    ):
        user.click(name, tmp_path / path)
        user.wait()
        assert message in user.reads("message")
    assert (user.reads("ct"), user.reads("cbct")) == ("7: plan", "daily")
    assert error_mm(user.register().pairs[0], head) < 0.2
    user.click("dicom")
    assert app.calls == [("selectModule", "DICOM")]
    assert caplog.text == ""


def test_the_profile_and_the_landmark_error_follow_their_points_and_a_nudge(app, user, pair, head):
    user.click("new line")
    user.wait()
    line = slicer.util.getNode("Profile line")
    slicer.util.updateMarkupsControlPointsFromArray(line, np.array([[-100.0, 10, 40], [100, 10, 40]]))
    user.wait()
    distance_mm, fixed, before, after = map(np.array, columns(slicer.util.getNode("Profile")).values())
    assert distance_mm[-1] == pytest.approx(200)
    np.testing.assert_allclose(
        fixed, hu_at(head.fixed, np.linspace((100, -10, 40), (-100, -10, 40), len(fixed))), atol=1e-6
    )
    assert np.corrcoef(fixed, after)[0, 1] > 0.99 > 0.9 > np.corrcoef(fixed, before)[0, 1]
    assert app.logic.GetSelectionNode().GetActivePlotChartID() == slicer.util.getNode("Profile chart").GetID()

    markups_node(head.fixed_points_mm[:5], "On CT")
    on_cbct = markups_node(head.moving_points_mm[:6], "On CBCT")
    user.pick("fixed points", "On CT"), user.pick("moving points", "On CBCT")
    assert "'On CT' has 5 points and 'On CBCT' has 6" in user.reads("landmark error")
    on_cbct.RemoveNthControlPoint(5)
    on_cbct.SetAndObserveTransformNodeID(pair.transform.GetID())
    apart_mm = distances(head.fixed_points_mm[:5], head.moving_points_mm[:5]).mean()
    assert re.search(rf"{apart_mm:.1f} mm before, 0\.[012] mm after", user.reads("landmark error"))
    user.pick("step", "Nudge by 2"), user.click("left")
    assert re.search(rf"{apart_mm:.1f} mm before, (1\.[89]|2\.[012]) mm after", user.reads("landmark error"))
    user.register()
    assert (user.reads("moving points"), user.reads("landmark error")) == ("None", "")


def test_a_fine_tuned_model_is_picked_and_runs(user, scans, head, tuned):
    user.click("model file", tuned)
    assert "3 patients from a manifest" in user.reads("card")
    (pair,) = user.register().pairs
    assert (pair.record["model"], pair.verdict) == ("clinic", "ok")
    assert error_mm(pair, head) < 0.2


def test_a_second_run_under_the_first_transform_says_that_it_is_a_remainder(user, scans, pair):
    assert "under a transform" not in user.reads("move meaning")
    scans[1].SetAndObserveTransformNodeID(pair.transform.GetID())
    assert np.abs(user.register().pairs[0].move).max() < 0.2
    assert "under a transform" in user.reads("move meaning")
