"""The couch correction: worked examples, the phantom moved by it, and what is never guessed."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import DLRegistrationLib as dlr
from DLRegistrationLib.cli import main
from DLRegistrationLib.couch.local_match import six_points_like
from DLRegistrationLib.couch.shift import CouchShift, Room
from DLRegistrationLib.geometry import Rigid, Volume
from DLRegistrationLib.io.volumes import image_of
from Testing import courses, exports
from Testing.courses import ISOCENTRE_MM, MACHINE_MM, couch_move, needing, scanned

C, ORIGIN = np.array([10.0, -200, 50]), np.zeros(3)
SHIFT = (3, -4, 2, 1.5, -1, 2)


def turned_about_c(rotation):
    return Rigid(rotation.as_matrix(), np.array([3, -2, 5]) - rotation.apply(C))


OFF = Rigid(translation_mm=np.array([3.0, -2, 5]))
EULER = turned_about_c(Rotation.from_euler("ZXY", (3, 2, -1), True))


@pytest.mark.parametrize(
    ("transform", "room", "expected"),
    [
        (OFF, Room("HFS", ORIGIN, ORIGIN), (-3, -5, -2, 0, 0, 0)),
        (OFF, Room("HFP", ORIGIN, ORIGIN), (3, -5, 2, 0, 0, 0)),
        (OFF, Room("FFS", ORIGIN, ORIGIN), (3, 5, -2, 0, 0, 0)),
        (OFF, Room("FFP", ORIGIN, ORIGIN), (-3, 5, 2, 0, 0, 0)),
        (Rigid.about(C, (0, 0, 2)), Room("HFS", C, C), (0, 0, 0, 0, 0, -2)),
        (EULER, Room("HFS", C, ORIGIN), (-3, -5, -2, -1, -2, -3)),
        (
            turned_about_c(Rotation.from_rotvec((2, -1, 3), True)),
            Room("FFP", C, ORIGIN),
            (-3, 5, 2, 1.0523, -1.9728, 3.0185),
        ),
    ],
)
def test_the_worked_examples(transform, room, expected):
    np.testing.assert_allclose(room.shift(transform), expected, atol=1e-3)
    np.testing.assert_allclose(room.corrected(room.shift(transform)).matrix, transform.matrix, atol=1e-9)


@pytest.mark.parametrize(
    ("dof", "expected", "rms_mm"),
    [(3, (-2.890, -5.744, 0.106, 0, 0, 0), 2.589), (4, (-1.913, -5.736, 0.106, -0.933, 0, 0), 2.458)],
)
def test_the_worked_examples_of_simpler_couches(dof, expected, rms_mm):
    points_mm = C + [(x, y, z) for x in (-30, 30) for y in (0, 40) for z in (-100, -20)]
    room = Room("HFS", C, ORIGIN)
    shift = room.fitted_shift(EULER, dof, six_points_like(points_mm, np.ones(8)))
    np.testing.assert_allclose(shift, expected, atol=1e-3)
    assert np.square(room.corrected(shift)(points_mm) - EULER(points_mm)).sum(1).mean() ** 0.5 == pytest.approx(
        rms_mm, abs=1e-3
    )


def test_the_words_say_what_the_signs_mean():
    lines = CouchShift(1, -2, 3, 1, -2, 0.04).lines()
    words = "1.0 mm to the right", "2.0 mm out, away", "3.0 mm up", "anticlockwise", "gantry end sinks", "No move"
    assert all(word in line for word, line in zip(words, lines, strict=True))
    # The couch's gantry end and right side, under positive angles.
    assert (
        (CouchShift(0, 0, 0, 0, 1, 0).rotation @ [0, 1, 0])[2]
        > 0
        > (CouchShift(0, 0, 0, 0, 0, 1).rotation @ [1, 0, 0])[2]
    )
    assert (CouchShift(0, 0, 0, 1, 0, 0).rotation @ [1, 0, 0])[1] > 0


@pytest.mark.parametrize(("seed", "position"), list(enumerate([*courses.ROOM] * 2)))
def test_moving_the_phantom_by_the_correction_leaves_nothing(seed, position):
    rng = np.random.default_rng(seed)
    lying = Rigid.about(MACHINE_MM, rng.uniform(-3, 3, 3), rng.uniform(-12, 12, 3)).after(needing(np.zeros(6)))

    def correction(ct_to_cbct):
        pair = scanned(ct_to_cbct)
        room = {"position": position, "isocenter": ISOCENTRE_MM, "cbct_isocenter": MACHINE_MM}
        return dlr.register_rigid(pair.fixed, pair.moving, **room).couch_shift

    left = correction(couch_move(correction(lying), position).after(lying))
    assert np.linalg.norm(left[:3]) < 0.2
    assert np.linalg.norm(left[3:]) < 0.1


@pytest.fixture(scope="module")
def pair():
    return scanned(needing(SHIFT))


def export(folder, pair, plan_position="HFS", **tags):
    courses.write_plan(pair.fixed, folder, plan_position)
    courses.write_cbct(pair.moving, folder / "cbct", **tags)
    return folder


@pytest.fixture(scope="module")
def result(pair, tmp_path_factory):
    folder = export(tmp_path_factory.mktemp("export"), pair)
    return dlr.register_rigid(folder, folder)


def test_an_export_gives_the_shift_about_the_acquisition_isocentre(result):
    np.testing.assert_allclose(result.couch_shift, SHIFT, atol=0.15)
    assert result.verdict == "ok"
    assert [one.name for one in result.correction.remainders] == ["Head", "Neck", "PTV 70", "SpinalCord"]
    assert max(one.high_mm for one in result.correction.remainders) < 1


@pytest.mark.parametrize(
    ("tags", "why"),
    [
        ({"frame": exports.FRAME}, "shares the planning CT's frame"),
        ({"ImageType": ["DERIVED", "PRIMARY"]}, "not marked as an original"),
        ({"PatientPosition": ""}, "position at treatment is not known"),
        ({"PatientPosition": "HFDL"}, "lies HFDL"),
        ({"plan_position": "FFS"}, "but the plan is for FFS"),
        ({"PatientSupportAngle": 10}, "couch turned"),
    ],
    ids=str,
)
def test_what_is_not_certain_gives_the_transform_but_no_shift(pair, tmp_path, tags, why):
    result = dlr.register_rigid(export(tmp_path, pair, **tags), tmp_path)
    assert pair.mean_error_mm(result.fixed_to_moving) < 0.2
    assert result.couch_shift is None
    assert "couch_shift" not in result.record()
    assert why in " ".join(result.correction.lines())


def test_a_cbct_exported_with_its_match_applied_is_not_taken_for_a_perfect_set_up(pair, tmp_path, capsys):
    courses.write_plan(pair.fixed, tmp_path)
    matched = Volume(pair.moving.voxels, needing(SHIFT).inverse().carry(pair.moving.grid))
    images = exports.images_of_volume(matched, False, **exports.CBCT)
    exports.write_images(images, tmp_path / "cbct")
    exports.save(exports.isocentre_marks(images, needing(SHIFT).inverse()(MACHINE_MM)), tmp_path / "marks")
    assert main(["rigid", str(tmp_path), str(tmp_path), "--out", str(tmp_path / "out"), "--no-dicom"]) == 0
    assert "couch_shift" not in json.loads((tmp_path / "out/result.json").read_text())
    assert "exported with its match applied. Give --cbct-isocenter" in capsys.readouterr().out


def test_volume_files_need_all_three_from_the_command_line(pair, tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("ct.nii", "cbct.nii")]
    for volume, path in zip((pair.fixed, pair.moving), paths, strict=True):
        sitk.WriteImage(image_of(volume), path)
    flags = [
        ["--position", "hfs"],
        ["--isocenter", *map(str, ISOCENTRE_MM)],
        ["--cbct-isocenter", *map(str, MACHINE_MM)],
    ]
    for left_out in range(4):
        given = [word for n, flag in enumerate(flags) if n != left_out for word in flag]
        assert main(["rigid", *paths, *given, "--out", str(tmp_path / "out"), "--overwrite"]) == 0
        shift, said = json.loads((tmp_path / "out/result.json").read_text()).get("couch_shift"), capsys.readouterr().out
        assert shift if left_out == 3 else (shift is None and f"Give {flags[left_out][0]}" in said)
    assert list(shift) == ["lateral_mm", "longitudinal_mm", "vertical_mm", "yaw_deg", "pitch_deg", "roll_deg"]
    np.testing.assert_allclose(list(shift.values()), SHIFT, atol=0.15)
    assert "mm out, away from the gantry" in said


def test_a_simpler_couch_is_fitted_again_and_leaves_the_cord_out_of_tolerance(result):
    simple, points_mm = result.with_setup(dof=3, tolerance_mm=2), result.local_match.regions_mm["head"]
    assert simple.couch_shift[3:] == (0, 0, 0)

    def left_mm(shift):
        moved_mm = couch_move(shift, "HFS")(needing(SHIFT)(points_mm))
        return np.linalg.norm(moved_mm - MACHINE_MM - points_mm + ISOCENTRE_MM, axis=1).mean()

    assert left_mm(simple.couch_shift) < left_mm((*SHIFT[:3], 0, 0, 0))
    assert simple.correction.remainders[0].mean_mm == pytest.approx(left_mm(simple.couch_shift), abs=0.2)
    assert (simple.verdict, "SpinalCord is left" in " ".join(simple.reasons)) == ("check", True)
    assert simple.with_setup(dof=6).verdict == "ok"


def test_a_bent_neck_is_seen_and_a_box_around_the_cord_trades_it_for_the_head(tmp_path):
    folder = export(tmp_path, scanned(needing(SHIFT), neck_bend_deg=4))
    result = dlr.register_rigid(folder, folder, focus="head")
    left = {one.name: one for one in result.correction.remainders}
    assert left["Head"].mean_mm < 0.5 < 3 < left["Neck"].mean_mm
    assert left["PTV 70"].high_mm < 1
    assert left["SpinalCord"].high_mm == pytest.approx(np.radians(4) * 81, abs=1)
    assert result.verdict == "check"
    boxed = {one.name: one for one in dlr.register_rigid(folder, folder, roi="spinalcord").correction.remainders}
    assert boxed["SpinalCord"].mean_mm < left["SpinalCord"].mean_mm / 2
    assert boxed["Head"].mean_mm > 2


def test_a_nudge_changes_every_number_and_the_report_says_so(result, tmp_path):
    nudged = result.nudged(left_mm=4)
    np.testing.assert_allclose(np.subtract(nudged.couch_shift, result.couch_shift), (4, 0, 0, 0, 0, 0), atol=1e-6)
    assert [one.mean_mm for one in nudged.correction.remainders] == pytest.approx([4] * 4, abs=0.4)
    assert nudged.verdict == "check"
    nudged.save(tmp_path, dicom=False)
    assert "NUDGED" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_failed_match_gives_no_shift(pair, chest):
    result = dlr.register_rigid(pair.fixed, chest.moving, position="HFS", isocenter=(0, 0, 0), cbct_isocenter="centre")
    assert (result.verdict, result.couch_shift) == ("failed", None)


@pytest.mark.parametrize(
    "option",
    [{"position": "left"}, {"isocenter": (1, 2)}, {"cbct_isocenter": "middle"}, {"dof": 5}, {"tolerance_mm": 0}],
    ids=str,
)
def test_a_wrong_set_up_is_refused(pair, option):
    with pytest.raises(dlr.InputError):
        dlr.register_rigid(pair.fixed, pair.moving, **option)


def test_a_neck_that_finds_no_match_is_not_said_to_be_in_place(pair):
    in_neck = pair.moving.grid.points_mm()[..., 2] < MACHINE_MM[2] - 35
    noise = np.random.default_rng(0).normal(0, 300, in_neck.shape)
    result = dlr.register_rigid(
        pair.fixed, Volume(np.where(in_neck, noise, pair.moving.voxels), pair.moving.grid), focus="head"
    )
    head, neck = result.correction.remainders
    assert (head.mean_mm < 0.5, neck.name, neck.mean_mm) == (True, "Neck", None)
