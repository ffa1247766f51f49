import numpy as np
import pytest
import SimpleITK as sitk
import torch

import DLRegistrationLib as dlr
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Grid, Rigid, Volume
from DLRegistrationLib.io.volumes import image_of
from DLRegistrationLib.phantoms import head_pair
from DLRegistrationLib.phantoms.scanning import Phantom, noisy_volume
from DLRegistrationLib.registration.field_of_view import field_of_view
from Testing.support import distances, errors_mm, images_of, mapped, with_header_moved


def test_the_transform_takes_ct_points_to_cbct_points(rigid_result, head):
    assert (rigid_result.verdict, rigid_result.reasons) == ("ok", [])
    assert errors_mm(rigid_result, head).max() < 0.2
    back = mapped(rigid_result.inverse_to_sitk(), head.moving_points_mm)
    assert distances(back, head.fixed_points_mm).max() < 0.2


def test_a_patient_lying_5_mm_to_the_left_gives_plus_5_in_x(head):
    ct = image_of(head.fixed)
    transform = dlr.register_rigid(ct, with_header_moved(ct, (0, 0, 0), (5, 0, 0))[0]).to_sitk()
    np.testing.assert_allclose(transform.TransformPoint((0, 0, 30)), (5, 0, 30), atol=0.05)


def test_the_network_alone_comes_close(head):
    assert errors_mm(dlr.register_rigid(*images_of(head), focus="head", refine=False), head).mean() < 1


@pytest.mark.parametrize(("ct_as", "cbct_as"), [("RAI", "LPS"), ("LPS", "SRA"), ("PIL", "ASR")])
def test_flipped_or_permuted_storage_changes_nothing(rigid_result, head, ct_as, cbct_as):
    ct, cbct = images_of(head)
    result = dlr.register_rigid(sitk.DICOMOrient(ct, ct_as), sitk.DICOMOrient(cbct, cbct_as))
    points = head.fixed_points_mm
    assert distances(mapped(result.to_sitk(), points), mapped(rigid_result.to_sitk(), points)).max() < 0.01


@pytest.mark.parametrize("seed", range(4))
def test_oblique_grids_and_large_errors_in_another_frame_of_reference(seed):
    rng = np.random.default_rng(seed)
    truth = Rigid.about((0, 0, 0), rng.uniform(-12, 12, 3), rng.uniform(-900, 900, 3))
    ct_axes, cbct_axes = (Rigid.about((0, 0, 0), rng.uniform(-20, 20, 3)).rotation for _ in range(2))
    ct_grid = Grid.centred((150, 170, 100), (2, 1.7, 2.8), (0, -10, -10), ct_axes)
    cbct_grid = Grid.centred((140, 140, 60), (1.8, 1.8, 3), truth(rng.uniform(-20, 20, 3)), cbct_axes)
    pair = head_pair(truth, ct_grid, cbct_grid)
    result = dlr.register_rigid(*images_of(pair))
    assert result.verdict == "ok"
    assert errors_mm(result, pair).mean() < 0.2


@pytest.mark.parametrize(("gain", "offset", "kind"), [(1, 1200, np.uint16), (0.5, -300, np.int16), (1e-3, 1, float)])
def test_an_uncalibrated_cbct_registers_as_well(head, gain, offset, kind):
    cbct = Volume((head.moving.voxels * gain + offset).astype(kind), head.moving.grid)
    assert errors_mm(dlr.register_rigid(image_of(head.fixed), image_of(cbct)), head).mean() < 0.2


@pytest.mark.parametrize("blur_mm", [1.0, 2.0])
def test_a_cbct_that_is_less_sharp_than_its_ct_does_not_shift_the_head(head, blur_mm):
    ct, cbct = images_of(head)
    result = dlr.register_rigid(ct, sitk.SmoothingRecursiveGaussian(cbct, blur_mm), focus="head")
    assert errors_mm(result, head).mean() < 0.08


def test_each_focus_trades_head_against_neck_as_it_says():
    pair = head_pair(neck_bend_deg=4)
    head, first, whole = (
        errors_mm(dlr.register_rigid(*images_of(pair), focus=focus), pair).mean()
        for focus in ("head", "head-first", "whole")
    )
    assert head < 0.15
    assert head + 0.2 < first < min(1.7, whole - 0.2)


def test_a_mask_on_the_neck_aligns_the_neck_and_not_the_head():
    pair = head_pair(Rigid(), neck_bend_deg=4)
    grid = Grid.centred((40, 50, 24), (2, 2, 1.5), (0, 5, -75), np.diag([-1, 1, -1]))
    result = dlr.register_rigid(*images_of(pair), roi=image_of(Volume(np.ones(grid.shape, np.uint8), grid)))
    in_cbct = grid.corners_mm()
    in_ct = Rigid.about((0, 0, 0), (4, 0, 0))(in_cbct)
    assert distances(mapped(result.to_sitk(), in_ct), in_cbct).mean() < 0.4
    assert errors_mm(result, pair).mean() > 2


def test_a_scan_without_a_head_is_registered_whole_and_says_so(chest):
    ct = image_of(chest.fixed)
    part, truth = with_header_moved(ct[20:150, :, 20:80], (2, -3, 4), (12, -8, 20))
    result = dlr.register_rigid(ct, part)
    assert result.verdict == "check"
    assert "No head" in result.reasons[0]
    points = chest.fixed_points_mm
    assert distances(mapped(result.to_sitk(), points), mapped(truth, points)).mean() < 0.2
    assert dlr.register_rigid(ct, part, focus="whole").verdict == "ok"


def test_a_cylinder_whose_position_along_its_axis_cannot_be_known_is_not_ok():
    grid, rng = Grid.centred((100, 100, 60), 2.5, 0), np.random.default_rng(0)
    x, y, _ = np.moveaxis(grid.points_mm(), -1, 0)
    hu = -1000 + 1000 * (np.hypot(x, 1.3 * y) < 90) + 800 * (np.hypot(x - 30, y) < 15)
    scans = [image_of(Volume(hu + rng.normal(0, 20, grid.shape), grid)) for _ in range(2)]
    assert dlr.register_rigid(*scans, focus="whole").verdict == "failed"


@pytest.mark.parametrize("refine", [True, False])
def test_scans_that_do_not_match_fail_without_raising(head, chest, refine):
    noise = Volume(np.random.default_rng(0).normal(0, 400, head.moving.grid.shape), head.moving.grid)
    for other in (chest.fixed, noise):
        result = dlr.register_rigid(image_of(head.fixed), image_of(other), refine=refine)
        assert result.verdict == "failed"
        assert result.reasons


@pytest.mark.parametrize("padding", [0.0, 1.0])
def test_the_field_of_view_is_the_recorded_cylinder_less_its_margin(padding):
    grid = Grid.centred((120, 120, 12), 2, 0)
    radius = np.linalg.norm(grid.points_mm()[..., :2] - (10, 0), axis=-1)
    density = np.where(radius < 90, np.random.default_rng(0).random(grid.shape), padding)
    density[:3] = padding
    seen = field_of_view(Image(torch.tensor(density).float(), grid), margin_mm=7).values.numpy()
    assert seen[5:-2][radius[5:-2] < 80].all()
    assert not seen[radius > 87].any()
    assert not seen[:5].any()


def test_a_digital_phantom_without_noise_is_matched_by_its_outline():
    grid, truth = Grid.centred((90, 90, 70), (2, 2, 2.5), 0), Rigid.about((0, 0, 0), (2, -3, 4), (5, -7, 4))
    box = [(np.abs(p) < (60, 45, 50)).all(-1) for p in (grid.points_mm(), truth.inverse()(grid.points_mm()))]
    result = dlr.register_rigid(*(image_of(Volume(1000.0 * inside - 1000, grid)) for inside in box), focus="whole")
    points = np.random.default_rng(0).uniform(-40, 40, (20, 3))
    # The fixed box's faces are only known to half a voxel.
    assert distances(mapped(result.to_sitk(), points), truth(points)).mean() < 0.5


def test_a_neck_that_finds_no_match_is_left_out_and_named(head):
    grid = head.moving.grid
    noise = np.random.default_rng(0).normal(0, 300, grid.shape)
    cbct = Volume(np.where(grid.points_mm()[..., 2] < -25, noise, head.moving.voxels), grid)
    result = dlr.register_rigid(image_of(head.fixed), image_of(cbct))
    assert result.verdict == "check"
    assert "No match was found for the neck" in result.reasons[0]
    assert errors_mm(result, head).mean() < 0.2


def test_bone_only_follows_the_spine_where_the_soft_tissue_has_moved():
    def scan(soft_mm):
        body, rng = Phantom((-110, -110, -80), (110, 110, 80), 2), np.random.default_rng(0)
        body.paint(0, soft_mm, (95, 95, 70))
        for centre_mm in rng.uniform((-60, -70, -40), (60, -10, 40), (40, 3)):
            body.paint(-700, centre_mm + soft_mm, 7)
        for z in range(-40, 41, 20):
            body.paint(800, (z / 4, 40, z), (16, 11, 7))
        return image_of(noisy_volume(body.hu, body.grid, 10, np.random.default_rng(soft_mm[0])))

    scans = scan((0, 0, 0)), scan((4, 0, 0))
    for bone_only, left_mm in ((True, 0), (False, 4)):
        found = (
            dlr.register_rigid(*scans, roi=scans[0] > -2000, bone_only=bone_only).to_sitk().TransformPoint((0, 0, 0))
        )
        np.testing.assert_allclose(found, (left_mm, 0, 0), atol=0.7)
