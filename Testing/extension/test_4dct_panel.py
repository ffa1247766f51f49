"""The 4DCT workflow by clicks, with the real worker and the shipped weights."""

import shutil

import numpy as np
import SimpleITK as sitk
import slicer
from scipy import ndimage

from DLRegistrationLib.catalogue import find_model
from DLRegistrationLib.geometry import Grid, Volume
from DLRegistrationLib.io.volumes import image_of
from Testing.application.nodes import columns, from_parent, sequence_node, volume_node
from Testing.support import distances


def error_mm(pair, phantom):
    """The exhale is the reference here, which is the phantom's moving scan."""
    return distances(from_parent(pair.transform, phantom.moving_points_mm), phantom.fixed_points_mm).mean()


def test_a_sequence_registers_to_exhale_and_plays(app, user, breath):
    deep, shallow = breath
    sequence, browser, _ = sequence_node([deep.fixed, deep.moving, shallow.fixed], "4D")
    assert user.find("deformable").isChecked()
    assert (user.reads("source"), user.reads("reference")) == ("Sequence: 4D", "The one drawn on, or end-exhale")
    user.click("register")
    browser.SetSelectedItemNumber(2)  # browsing during the run changes nothing
    user.wait()
    result = user.logic.display.result
    assert [pair.transform.GetName() for pair in result.pairs] == ["4D [0] to 4D [1]", "4D [2] to 4D [1]"]
    assert max(map(error_mm, result.pairs, breath)) < 0.6
    assert columns(result.table)["Verdict"] == ["ok", "ok"]
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(sequence.GetNthDataNode(0)), deep.fixed.voxels)

    def tinted():
        user.wait()
        return (np.ptp(app.render("Green")[110:290, 110:290], axis=2) > 60).sum()

    after = tinted()
    user.click("before")
    assert after < 0.1 * tinted()
    user.click("play")
    seen, view = [], app.views["Red"].GetSliceCompositeNode()

    def has_looped():
        name = app.scene.GetNodeByID(view.GetForegroundVolumeID()).GetName()[:6]
        seen.extend([] if name in seen[-1:] else [name])
        return len(seen) == 4

    user.wait_until(has_looped)
    user.click("play")
    assert seen == ["4D [0]", "4D [1]", "4D [2]", "4D [0]"]


def test_the_field_is_drawn_as_its_legend_says(app, user, breath):
    deep = breath[0]
    volume_node(deep.fixed, "inhale"), volume_node(deep.moving, "exhale")
    user.click("deformable")
    user.tick("phases", "inhale")
    (pair,) = user.register().pairs
    app.views["Green"].GetSliceNode().SetFieldOfView(300, 300, 1)
    plain, points_mm = app.render("Green", 900), app.pixel_points("Green", 900)
    user.pick("field", "Arrows")
    user.wait()
    assert "Arrows run from where tissue is in inhale to where it is in exhale." in user.reads("legend")

    # From inhale to exhale the lungs rise, so an arrow's wide tip is its upper end.
    pixels = app.render("Green", 900)
    drawn = (pixels != plain).any(2)
    in_lung = (np.abs(np.abs(points_mm[..., 0]) - 65) < 30) & (np.abs(points_mm[..., 2]) < 40)
    labels, tips_up, lengths_mm = ndimage.label(drawn, np.ones((3, 3)))[0], [], []
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if in_lung[box].all() and len(arrow := labels[box] == number) > 15:
            widths = [np.ptp(np.flatnonzero(line)) for line in arrow]
            tips_up.append(np.argmax(widths) < len(widths) / 2)
            lengths_mm.append((len(arrow) / 3, pixels[box][arrow].mean(0)))
    assert len(tips_up) > 20
    assert all(tips_up)
    colours = pair.transform.GetDisplayNode().GetColorMap()
    on_scale = 255 * np.array([colours.GetColor(mm) for mm in np.arange(0, 30, 0.1)])
    # The line's width and a slanted tip make an arrow look a little longer.
    extra_mm = [length - np.linalg.norm(on_scale - colour, axis=1).argmin() / 10 for length, colour in lengths_mm]
    assert abs(np.median(extra_mm)) < 1
    assert np.abs(extra_mm).max() < 2.5
    (legend,) = slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode")
    assert (legend.GetTitleText(), legend.GetPrimaryDisplayNode().GetScalarRange()) == ("mm", colours.GetRange())

    pictures = [plain, pixels]
    for style in ("Grid", "Contours"):
        user.pick("field", style)
        user.wait()
        pictures.append(app.render("Green", 900))
        assert all((pictures[-1] != other).any(2).sum() > 3000 for other in pictures[:-1])
    user.pick("field", "Hidden")
    user.wait()
    np.testing.assert_array_equal(app.render("Green", 900), plain)

    user.pick("mode", "Jacobian")
    user.wait()
    assert user.reads("legend").startswith("Red tissue is larger in inhale than in exhale")
    red, _, blue = np.median(app.render("Green", 900)[in_lung], 0)
    assert red > blue + 30


def tiny(seed):
    voxels = np.random.default_rng(seed).integers(-1000, 1000, (6, 7, 8)).astype(np.int16)
    return Volume(voxels, Grid((8, 7, 6), 5, 0))


def test_a_folder_of_phases_is_ordered_and_its_projections_left_out(user, tmp_path):
    for seed, name in enumerate(["T=100%", "T=20%", "T=50%", "MIP 0-90%", "Average"]):
        sitk.WriteImage(image_of(tiny(seed)), tmp_path / f"{name}.nrrd")
    user.click("deformable")
    user.click("phase folder", tmp_path)
    user.wait()
    assert user.ticked("phases") == ["T=100%", "T=20%", "T=50%"]
    user.pick("reference", "T=50%")
    assert user.reads("reference") == "T=50%"
    user.tick("phases", "T=50%")
    assert user.reads("reference").endswith("end-exhale")


def test_a_failed_phase_shows_in_the_verdict_of_all(user, breath):
    for name, volume in {"0%": breath[0].fixed, "50%": breath[0].moving, "90%": tiny(0)}.items():
        volume_node(volume, name)
    user.click("deformable")
    for name in {"0%", "50%", "90%"} - set(user.ticked("phases")):
        user.tick("phases", name)
    assert [pair.verdict for pair in user.register().pairs] == ["ok", "failed"]
    assert user.reads("verdict").startswith("FAILED")
    assert "90% (failed)" in user.reads("verdict")


def test_the_card_follows_the_model_and_a_file_of_ones_own_runs(user, breath, tmp_path):
    assert "rigid" in user.reads("card")
    volume_node(breath[0].fixed, "0%"), volume_node(breath[0].moving, "50%")
    user.click("deformable")
    user.tick("phases", ({"0%", "50%"} - set(user.ticked("phases"))).pop())
    assert all(text in user.reads("card") for text in ("deformable", "Trained on: Pairs", "Measured error: ", " mm"))
    user.click("model file", find_model("head-neck"))
    assert "is for rigid registration" in user.reads("card")
    own = shutil.copy(find_model("lung"), tmp_path / "own model.safetensors")
    user.click("model file", own)
    assert "Your own model" in user.reads("summary")
    assert user.register().verdict == "ok"
    own.write_bytes(own.read_bytes()[:-100])
    user.click("register")
    user.wait()
    assert "is damaged" in user.reads("message")


def test_quick_reaches_every_phase(user, breath):
    deep, shallow = breath
    sequence_node([deep.fixed, deep.moving, shallow.fixed], "4D")
    user.click("quick")
    pairs = user.register().pairs
    assert [pair.record["options"]["quick"] for pair in pairs] == [True, True]
    assert max(map(error_mm, pairs, breath)) < 0.8
