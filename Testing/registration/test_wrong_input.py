"""What must not pass, and a tumour that a good mean would hide."""

import numpy as np
import pytest

import DLRegistrationLib as dlr
from DLRegistrationLib.clinic.trust import distrust
from DLRegistrationLib.geometry import Rigid, Structure, Volume
from DLRegistrationLib.geometry.structure import depth_of
from Testing.support import ball_labels


def test_a_label_map_is_named(head):
    with pytest.raises(dlr.InputError, match="label map"):
        dlr.register_rigid(head.fixed, ball_labels(head.fixed.grid, Rigid()))


def test_an_mr_is_not_ok_and_is_named_as_a_likely_cause(head):
    mr = np.interp(head.moving.voxels, [-900, -200, -100, 50, 300], [20, 300, 900, 500, 40]).astype(np.float32)
    result = dlr.register_rigid(head.fixed, Volume(mr, head.moving.grid))
    assert result.verdict != "ok"
    assert "moving scan's values are not HU. If it is an MR" in " ".join(result.reasons)


def test_swapped_dicom_scans_give_the_right_transform_and_no_shift(head, head_dicom):
    result = dlr.register_rigid(
        head_dicom / "b", head_dicom / "a", position="HFS", isocenter=(0, 0, 0), cbct_isocenter=(0, 0, 0)
    )
    assert head.mean_error_mm(result.fixed_to_moving.inverse()) < 0.5
    assert (result.verdict, result.couch_shift, "swapped" in result.reasons[-1]) == ("check", None, True)


def test_a_tumour_left_behind_is_seen_though_the_lungs_match(breaths):
    pair, points_mm = breaths["0%"], breaths["0%"].fixed.grid.points_mm()
    jumper, still = (
        [np.linalg.norm(points_mm - at, axis=-1) < 6 for at in places]
        for places in (([70, 20, 0], [70, 20, 45]), ([-73, 24, -24],))
    )
    fixed, moving = (
        Volume(np.where(ball, 40, scan.voxels), scan.grid)
        for ball, scan in zip(jumper, (pair.fixed, pair.moving), strict=True)
    )
    drawn = {"GTV 1": jumper[0], "GTV 2": still[0], "Heart": np.linalg.norm(points_mm - [15, -30, -35], axis=-1) < 12}
    structures = [Structure(name, depth_of(Volume(mask, fixed.grid))) for name, mask in drawn.items()]
    result = dlr.register_deformable(fixed, moving, structures=structures)
    assert (result.automatic.evidence["share_matched"] > 0.95, result.verdict) == (True, "check")
    assert [verdict == "ok" for verdict in result.structure_verdicts.values()] == [False, True, False]
    assert result.structure_verdicts["Heart"] == "not judged"
    doubted = distrust(fixed, result.warped_volume)
    places = doubted.grid.lps_to_index([[70, 20, 0], [-73, 24, -24], [15, -30, -35]]).round().astype(int)
    assert doubted.voxels[tuple(places.T[::-1])].tolist() == [2, 0, 1]
