import numpy as np
import pytest
import SimpleITK as sitk
import torch

from DLRegistrationLib.anatomy.tissue import padded_type
from DLRegistrationLib.compute import warping
from DLRegistrationLib.compute.fields import (
    field_value,
    halfway_to_inverse,
    inverse_field,
    least_jacobian,
    then_rigid,
    unfolded,
)
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Field, Grid, Rigid
from DLRegistrationLib.io.transforms import sitk_transform
from DLRegistrationLib.io.volumes import image_of, resampled
from Testing.support import distances, mapped, random_grid, random_volume

seeds = pytest.mark.parametrize("seed", range(4))


def field_of(vectors_mm, grid):
    return Image(torch.tensor(vectors_mm, dtype=torch.float32).movedim(-1, 0).contiguous(), grid)


def sampled_jacobians(field, count=3000):
    """By finite differences of SimpleITK's transform."""
    transform, grid = sitk_transform(field_value(field)), field.grid
    points = grid.index_to_lps(np.random.default_rng(0).uniform(0.1, grid.size - 1.1, (count, 3)))
    columns = [mapped(transform, points + step) - mapped(transform, points - step) for step in 1e-3 * np.eye(3)]
    return np.linalg.det(np.stack(columns, -1) / 2e-3)


@seeds
def test_scaling_by_a_tenth_has_a_jacobian_of_1_331_on_any_grid(seed):
    grid = random_grid(seed)
    np.testing.assert_allclose(
        least_jacobian(field_of(0.1 * (grid.points_mm() - grid.centre_mm), grid)), 1.331, atol=1e-4
    )


@seeds
def test_a_field_followed_by_a_rigid_transform_is_one_field(seed):
    rng, grid = np.random.default_rng(seed), random_grid(seed)
    field, rigid = (
        field_of(rng.normal(size=(*grid.shape, 3)), grid),
        Rigid.about(grid.origin_mm, (9, -4, 6), (50, 0, 9)),
    )
    points = grid.index_to_lps(rng.random((40, 3)) * (grid.size - 1))
    np.testing.assert_allclose(
        field_value(then_rigid(field, rigid))(points), rigid(field_value(field)(points)), atol=1e-4
    )


@seeds
def test_unfolding_removes_every_fold_and_leaves_the_rest_alone(seed):
    grid = random_grid(seed, (30, 12, 12))
    vectors = np.random.default_rng(seed).normal(0, 0.02, (*grid.shape, 3))
    vectors[3:9, 3:9, 3:8] *= 150
    folded = field_of(vectors, grid)
    mended, least = unfolded(folded)
    assert least == pytest.approx(float(least_jacobian(mended).min()), abs=1e-5)
    assert sampled_jacobians(folded).min() < 0 < sampled_jacobians(mended).min()
    assert torch.equal(mended.values[..., 20:], folded.values[..., 20:])


def test_the_inverse_undoes_a_turned_field_that_slides():
    grid = Grid.centred((40, 30, 40), (3, 4, 3.5), (300, -200, 800), random_grid(3).direction)
    x, y, z = np.moveaxis(grid.points_mm() - grid.centre_mm, -1, 0)
    sliding = field_of(np.stack([2 * np.sin(z / 20), 0 * y, 8 * np.tanh(x / 10)], -1), grid)
    rigid = Rigid.about(grid.centre_mm, (8, 5, -4), (40, -30, 10))
    field = field_value(then_rigid(sliding, rigid))
    points = grid.centre_mm + np.random.default_rng(0).uniform(-25, 25, (500, 3))
    misses = distances(inverse_field(field, rigid.carry(grid))(field(points)), points)
    assert misses.mean() < 0.05
    assert misses.max() < 0.5


@pytest.mark.parametrize("seed", range(6))
def test_a_scan_warped_in_slabs_is_what_simpleitk_resamples(seed, monkeypatch):
    monkeypatch.setattr(warping, "_SLAB_VOXELS", 5000)
    monkeypatch.setattr(warping, "_BLOCK_VOXELS", 16_000)
    moving, axes = random_volume(seed, (41, 37, 33)), random_grid(seed + 50).direction
    grid = Grid.centred((47, 45, 30), 1.3, moving.grid.index_to_lps((8, 9, 26)), axes)
    knots = grid.with_spacing(4).widened(1)
    field = Field((4 * np.sin(knots.points_mm() / 9)).astype(np.float32), knots)
    expected = sitk.GetArrayFromImage(resampled(image_of(moving), grid, sitk_transform(field)))
    found = np.full(grid.shape, np.nan)
    warping.warp_in_slabs(moving, grid, field, padded_type(moving.voxels.dtype), found.__setitem__)
    assert 0.02 < (expected == -1000).mean() < 0.9
    assert (~(np.abs(found - expected) <= 0.2)).sum() <= 1  # a point can lie on the very edge


@seeds
@pytest.mark.parametrize(("back_mm", "expected_mm"), [(-3, 2.5), (-2, 2), (-7, 2)])
def test_the_two_ways_are_averaged_unless_they_lie_far_apart(seed, back_mm, expected_mm):
    grid, unit = random_grid(seed), np.array([0.6, 0, -0.8])
    there, back = (field_of(np.broadcast_to(mm * unit, (*grid.shape, 3)), grid) for mm in (2, back_mm))
    found = field_value(halfway_to_inverse(there, back, most_mm=4)).vectors_mm
    np.testing.assert_allclose(found, np.broadcast_to(expected_mm * unit, found.shape), atol=1e-4)
