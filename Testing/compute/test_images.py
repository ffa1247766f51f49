import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage

from DLRegistrationLib import InputError
from DLRegistrationLib.compute.device import choose_device
from DLRegistrationLib.compute.filters import blur, local_contrast, regrid, regrid_volume, slopes
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.compute.sampling import TallImage, lattice, resample, sample, warp
from DLRegistrationLib.geometry import Field, Grid, Rigid, Volume
from DLRegistrationLib.io.transforms import sitk_transform
from DLRegistrationLib.io.volumes import image_of, resampled
from Testing.support import random_grid, random_volume

seeds = pytest.mark.parametrize("seed", range(6))


def tensor_image(volume):
    return Image(torch.tensor(volume.voxels), volume.grid)


def assert_equals_simpleitk(image, volume, transform):
    expected = sitk.GetArrayFromImage(resampled(image_of(volume), image.grid, transform, np.nan))
    inside = np.isfinite(expected)
    assert inside.sum() > 50
    np.testing.assert_allclose(image.values.numpy()[inside], expected[inside], atol=0.05)


@seeds
def test_rigid_resampling_equals_simpleitk(seed):
    volume = random_volume(seed)
    grid = Grid.centred((9, 13, 7), (1.1, 0.7, 2.0), volume.grid.centre_mm, random_grid(seed + 11).direction)
    rigid = Rigid.about(grid.centre_mm, (10, -20, 5), (1, -2, 0.5))
    assert_equals_simpleitk(resample(tensor_image(volume), grid, rigid, "border"), volume, sitk_transform(rigid))


@seeds
@pytest.mark.parametrize("slices", [1, 2, 9])
def test_the_tall_image_equals_simpleitk_and_knows_what_lies_beyond_it(seed, slices):
    volume = random_volume(seed, (14, 11, slices))
    grid = Grid.centred((30, 33, 27), (1.1, 0.7, 1.0), volume.grid.centre_mm, random_grid(seed + 11).direction)
    rigid, tall = Rigid.about(grid.centre_mm, (10, -20, 5), (1, -2, 0.5)), TallImage(tensor_image(volume))
    found = Image(tall.on(grid, rigid), grid)
    assert_equals_simpleitk(found, volume, sitk_transform(rigid))
    outside = np.isnan(sitk.GetArrayFromImage(resampled(image_of(volume), grid, sitk_transform(rigid), np.nan)))
    assert (tall.beyond(lattice(grid, tall.from_lps @ rigid.matrix, found.values)).numpy() != outside).sum() <= 2


@seeds
def test_warping_equals_simpleitk(seed):
    volume = random_volume(seed)
    grid = Grid.centred((9, 13, 7), (1.1, 0.7, 2.0), volume.grid.centre_mm, random_grid(seed + 11).direction)
    vectors = np.random.default_rng(seed).normal(0, 1.5, (*grid.shape, 3)).astype(np.float32)
    warped = warp(tensor_image(volume), Image(torch.tensor(vectors).movedim(-1, 0), grid), "border")
    assert_equals_simpleitk(warped, volume, sitk_transform(Field(vectors, grid)))


@seeds
def test_regridding_without_blur_equals_simpleitk(seed):
    volume = random_volume(seed)
    assert_equals_simpleitk(regrid(tensor_image(volume), volume.grid.with_spacing(1.7)), volume, sitk.Transform())


def test_regridding_refuses_other_axes():
    with pytest.raises(ValueError, match="axes"):
        regrid(tensor_image(random_volume(0)), random_grid(1))


@pytest.mark.parametrize("sigma_mm", [0.5, 1.5, 3])
def test_blurring_thick_slices_does_not_shift_them(sigma_mm):
    grid = Grid((4, 4, 30), (1, 1, 3), (0, 0, 500))
    height = Image(torch.tensor(grid.points_mm()[..., 2] - 500, dtype=torch.float32), grid)
    finer = Grid((4, 4, 20), (1, 1, 1.3), (0, 0, 530.4))
    np.testing.assert_allclose(regrid(height, finer, sigma_mm).values, finer.points_mm()[..., 2] - 500, atol=2e-3)


def test_a_blur_is_gaussian_along_the_named_axes():
    point = np.zeros((31, 31, 31), np.float32)
    point[15, 15, 15] = 1
    expected = ndimage.gaussian_filter(point, (3, 2, 1.5))
    np.testing.assert_allclose(blur(torch.tensor(point), (1.5, 2, 3)), expected, atol=0.01 * expected.max())


def test_a_volume_is_clamped_and_its_nans_become_the_lower_limit():
    volume = random_volume(1)
    volume.voxels[4, 5, 6] = np.nan
    grid = volume.grid.with_spacing(3)
    clean = Volume(np.nan_to_num(volume.voxels, nan=-200).clip(-200, 300), volume.grid)
    found = regrid_volume(volume, (-200, 300), grid, 1.5, torch.device("cpu"))
    np.testing.assert_allclose(found.values, regrid(tensor_image(clean), grid, 1.5).values, atol=1e-3)
    assert np.isnan(volume.voxels[4, 5, 6])


def test_sampling_an_odd_number_of_points_keeps_points_and_channels_in_order():
    generator = torch.Generator().manual_seed(0)
    values, unit = torch.rand(2, 5, 6, 7, generator=generator), torch.rand(3, 10_001, generator=generator) * 2 - 1
    indices = ((unit.numpy()[::-1] + 1) * np.array([[5], [6], [7]]) - 1) / 2
    expected = [ndimage.map_coordinates(channel, indices, order=1, mode="nearest") for channel in values.numpy()]
    np.testing.assert_allclose(sample(values, unit, "border"), expected, atol=1e-5)


def test_slopes_are_ordered_i_j_k():
    k, j, i = np.indices((4, 5, 6))
    assert slopes(torch.tensor(1.0 * i + 2 * j + 3 * k))[:, 2, 2, 2].tolist() == [1, 2, 3]


def test_local_contrast_ignores_gain_offset_and_unseen_voxels():
    values = torch.tensor(random_volume(0).voxels) / 100
    seen = torch.ones_like(values)
    seen[..., 9:] = 0
    other = torch.where(seen > 0, 0.7 * values + 5, -50)
    np.testing.assert_allclose(local_contrast(other, 2, 1e-3, seen), local_contrast(values, 2, 1e-3, seen), atol=1e-3)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_gpu_that_does_not_work_means_the_cpu_unless_it_was_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    device, note = choose_device("auto")
    assert device.type == "cpu"
    assert "cannot be used" in note
    with pytest.raises(InputError, match="cannot be used"):
        choose_device("cuda")


def test_axes_long_enough_to_be_done_in_blocks_have_no_seams():
    volume = random_volume(4, (90, 75, 70))
    assert_equals_simpleitk(
        regrid(tensor_image(volume), volume.grid.with_spacing(0.9 * volume.grid.spacing_mm)), volume, sitk.Transform()
    )
    inner = np.s_[12:-12, 12:-12, 12:-12]
    np.testing.assert_allclose(
        blur(torch.tensor(volume.voxels), 2)[inner], ndimage.gaussian_filter(volume.voxels, 2)[inner], atol=0.5
    )
