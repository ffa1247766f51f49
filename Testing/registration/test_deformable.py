import numpy as np
import pytest
import SimpleITK as sitk

import DLRegistrationLib as dlr
from DLRegistrationLib.geometry import Grid, Rigid, Volume
from DLRegistrationLib.io.volumes import image_of
from DLRegistrationLib.phantoms import chest_pair
from Testing.support import distances, errors_mm, images_of, mapped, with_header_moved


def test_the_field_takes_inhale_points_to_exhale_points(deformable_result, chest):
    assert (deformable_result.verdict, deformable_result.reasons) == ("ok", [])
    assert errors_mm(deformable_result, chest).mean() < 0.5


def test_the_network_alone_comes_close(chest):
    assert errors_mm(dlr.register_deformable(*images_of(chest), refine=False), chest).mean() < 1.2


def test_the_lung_slides_along_ribs_that_stay(deformable_result, chest):
    bone = chest.fixed.grid.points_mm()[chest.fixed.voxels > 450]
    ribs = bone[(np.abs(bone[:, 0]) > 100) & (bone[:, 2] > -60) & (bone[:, 2] < 0)][::20]
    lung = ribs * [0.83, 0.83, 1]
    rib_rise, lung_rise = ((mapped(deformable_result.to_sitk(), points) - points)[:, 2] for points in (ribs, lung))
    assert np.abs(rib_rise).mean() < 1
    assert lung_rise.mean() > 8


def test_the_field_covers_the_fixed_scan_and_folds_nowhere(deformable_result, chest):
    transform, grid = deformable_result.to_sitk(), chest.fixed.grid
    knots = transform.GetDisplacementField()
    corners = np.array([knots.TransformPhysicalPointToContinuousIndex(p) for p in grid.corners_mm().tolist()])
    assert (corners >= 0).all()
    assert (corners <= np.array(knots.GetSize()) - 1).all()
    points = grid.index_to_lps(np.random.default_rng(0).random((20_000, 3)) * (grid.size - 1))
    columns = [mapped(transform, points + step) - mapped(transform, points - step) for step in 0.05 * np.eye(3)]
    assert np.linalg.det(np.stack(columns, -1)).min() > 0


def test_the_inverse_brings_points_back(deformable_result, chest):
    there = mapped(deformable_result.to_sitk(), chest.fixed_points_mm)
    assert distances(mapped(deformable_result.inverse_to_sitk(), there), chest.fixed_points_mm).mean() < 0.1


def test_registering_the_other_way_brings_points_back(deformable_result, chest):
    there = mapped(deformable_result.to_sitk(), chest.fixed_points_mm)
    back = dlr.register_deformable(*images_of(chest)[::-1]).to_sitk()
    assert distances(mapped(back, there), chest.fixed_points_mm).mean() < 0.05


def test_the_quick_setting_is_a_little_less_precise_and_says_that_it_was_used(deformable_result, chest):
    result = dlr.register_deformable(*images_of(chest), quick=True)
    assert (result.verdict, result.record()["options"]["quick"]) == ("ok", True)
    assert errors_mm(deformable_result, chest).mean() < errors_mm(result, chest).mean() < 0.6


def test_flipped_or_permuted_storage_changes_nothing(deformable_result, chest):
    fixed, moving = images_of(chest)
    result = dlr.register_deformable(sitk.DICOMOrient(fixed, "SAR"), sitk.DICOMOrient(moving, "RIP"))
    points = chest.fixed_points_mm
    assert distances(mapped(result.to_sitk(), points), mapped(deformable_result.to_sitk(), points)).max() < 0.05


def test_headers_50_mm_and_10_degrees_apart_register_as_well_as_aligned_ones(deformable_result, chest):
    fixed, moving = images_of(chest)
    moving, old_to_new = with_header_moved(moving, (6, -6, 5.3), (30, -20, 35))
    found = mapped(dlr.register_deformable(fixed, moving).to_sitk(), chest.fixed_points_mm)
    errors = distances(found, mapped(old_to_new, chest.moving_points_mm))
    assert errors.mean() < errors_mm(deformable_result, chest).mean() + 0.05


def test_oblique_grids_work_as_well_as_straight_ones(deformable_result, chest):
    grids = [
        Grid.centred((180, 150, 110), (1.8, 1.7, 2.5), 0, Rigid.about((0, 0, 0), turn_deg).rotation)
        for turn_deg in ((12, -8, 20), (-9, 10, -15))
    ]
    pair = chest_pair(16, *grids)
    result = dlr.register_deformable(*images_of(pair))
    assert errors_mm(result, pair).mean() < errors_mm(deformable_result, chest).mean() + 0.1


def test_a_scan_registered_to_itself_does_not_move(chest):
    result = dlr.register_deformable(image_of(chest.fixed), image_of(chest.fixed))
    assert distances(mapped(result.to_sitk(), chest.fixed_points_mm), chest.fixed_points_mm).mean() < 0.1


def test_values_stored_with_air_at_zero_register_as_well(deformable_result, chest):
    moving = Volume((chest.moving.voxels + 1024).clip(0).astype(np.uint16), chest.moving.grid)
    result = dlr.register_deformable(image_of(chest.fixed), image_of(moving))
    assert errors_mm(result, chest).mean() < errors_mm(deformable_result, chest).mean() + 0.05


def test_a_moving_scan_that_misses_much_of_the_lungs_says_so(chest):
    fixed, moving = images_of(chest)
    result = dlr.register_deformable(fixed, moving[:, :, 55:])
    assert result.verdict == "check"
    assert "covers only" in result.reasons[0]
    assert errors_mm(result, chest)[chest.moving_points_mm[:, 2] > 25].mean() < 0.6


def test_a_scan_without_lungs_says_so(head):
    result = dlr.register_deformable(*images_of(head))
    assert result.verdict != "ok"
    assert "No lungs" in result.reasons[0]


@pytest.mark.parametrize("refine", [True, False])
def test_scans_that_do_not_match_fail_without_raising(chest, head, refine):
    assert dlr.register_deformable(image_of(chest.fixed), image_of(head.fixed), refine=refine).verdict == "failed"
