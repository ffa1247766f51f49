import numpy as np
import pytest

from DLRegistrationLib.anatomy.lungs import lung_mask
from DLRegistrationLib.anatomy.skull import skull_base_mm
from DLRegistrationLib.anatomy.tissue import air_and_water
from DLRegistrationLib.geometry import Volume


def density_of(volume):
    return Volume(volume.voxels / 1000 + 1, volume.grid)


def at(mask, grid, point_mm):
    return mask[tuple(grid.lps_to_index(point_mm).round().astype(int)[::-1])]


def test_the_lung_mask_holds_both_lungs_and_a_tumour_but_no_heart_wall_or_air(chest):
    grid, mask = chest.moving.grid, lung_mask(density_of(chest.moving))
    assert all(at(mask, grid, point) for point in [(-70, 0, 50), (70, 0, 50), (-72, 25, -15)])
    assert not any(at(mask, grid, point) for point in [(5, -30, -25), (130, 0, 0), (140, 100, 0), (-55, 0, -110)])


def test_a_lung_that_the_field_of_view_cuts_is_still_found(chest):
    cut = density_of(chest.moving.around(np.array([[-90, -120, -130], [90, 120, 130]])))
    assert at(lung_mask(cut), cut.grid, (70, 0, 50))


def test_a_head_has_no_lungs(head):
    assert not lung_mask(density_of(head.fixed)).any()


@pytest.mark.parametrize(("gain", "offset"), [(1, 1000), (0.6, 0), (1, -300), (4, 4000), (0.001, 1)])
def test_air_and_water_follow_a_wrong_calibration(head, gain, offset):
    air, water = air_and_water(head.fixed.voxels * float(gain) + offset)
    assert air == pytest.approx(-1000 * gain + offset, abs=60 * gain)
    assert water == pytest.approx(offset, abs=60 * gain)


@pytest.mark.parametrize("padding", [-1024, -2000, -3024, -32768, np.nan])
def test_padding_is_not_taken_for_air(head, padding):
    voxels = np.pad(head.fixed.voxels.astype(float), ((0, 0), (20, 20), (20, 20)), constant_values=padding)
    assert air_and_water(voxels) == (-1000, 0)


def test_a_threshold_finds_the_skull_base_of_a_head_and_none_without_bone(head):
    density = head.fixed.voxels / 1000 + 1
    assert -5 < skull_base_mm(Volume(density, head.fixed.grid))[2] < 20
    assert skull_base_mm(Volume(density.clip(0, 1.05), head.fixed.grid)) is None
