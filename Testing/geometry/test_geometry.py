import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from DLRegistrationLib.geometry import Field, Grid, Move, Rigid
from DLRegistrationLib.io.transforms import sitk_transform
from DLRegistrationLib.io.volumes import image_of, volume_of
from Testing.support import mapped, random_grid, random_volume, voxel_points

seeds = pytest.mark.parametrize("seed", range(8))


@seeds
def test_a_grid_puts_voxels_where_simpleitk_does(seed):
    volume = random_volume(seed)
    points = voxel_points(image_of(volume))
    np.testing.assert_allclose(volume.grid.points_mm(), points, atol=1e-9)
    np.testing.assert_allclose(volume.grid.lps_to_index(points[3, 2, 7]), (7, 2, 3), atol=1e-9)


@seeds
def test_views_of_a_volume_keep_each_value_at_its_place(seed):
    volume = random_volume(seed)
    image = image_of(volume)
    for view in (volume.canonical(), volume.thinned(5), volume.around(volume.grid.centre_mm, 4)):
        points = view.grid.points_mm().reshape(-1, 3)[::7].tolist()
        assert [image[image.TransformPhysicalPointToIndex(p)] for p in points] == view.voxels.ravel()[::7].tolist()


@pytest.mark.parametrize("orientation", ["RAS", "PIL", "SLA", "IPR"])
def test_the_canonical_volume_does_not_depend_on_how_it_was_stored(orientation):
    volume = random_volume(2)
    a, b = volume.canonical(), volume_of(sitk.DICOMOrient(image_of(volume), orientation)).canonical()
    np.testing.assert_array_equal(a.voxels, b.voxels)
    np.testing.assert_allclose(a.grid.index_to_lps_matrix, b.grid.index_to_lps_matrix, atol=1e-9)


@seeds
def test_a_respaced_grid_covers_the_original(seed):
    grid = random_grid(seed)
    other = grid.with_spacing(2.7, multiple=4)
    indices = other.lps_to_index(grid.corners_mm())
    assert (other.size % 4 == 0).all()
    assert (indices > -0.51).all()
    assert (indices < other.size - 0.49).all()


@pytest.mark.parametrize(
    "arguments", [(4, 0, 0), (0, 1, 0), (4, 1, np.nan), (4, np.inf, 0), (4, 1, 0, np.ones((3, 3)))], ids=str
)
def test_an_impossible_grid_is_refused(arguments):
    with pytest.raises(ValueError, match=r"positive|finite|perpendicular"):
        Grid(*arguments)


def test_a_quarter_turn_about_superior_takes_left_to_posterior():
    turn = Rigid.about((10, 0, 0), (0, 0, 90), (0, 0, 5))
    np.testing.assert_allclose(turn((11, 0, 0)), (10, 1, 5), atol=1e-12)


@seeds
def test_rigid_transforms_compose_invert_and_fit_as_references_do(seed):
    rng = np.random.default_rng(seed)
    turn_deg, points = rng.normal(0, 60, 3), rng.normal(0, 300, (20, 3))
    a, b = Rigid.about(points[0], turn_deg, points[1]), Rigid.about(points[2], rng.normal(0, 60, 3))
    np.testing.assert_allclose(a.rotation, Rotation.from_rotvec(turn_deg, degrees=True).as_matrix(), atol=1e-12)
    both = sitk.CompositeTransform([sitk_transform(a), sitk_transform(b)])
    np.testing.assert_allclose(a.after(b)(points), mapped(both, points), atol=1e-8)
    np.testing.assert_allclose(a.inverse()(points), mapped(sitk_transform(a).GetInverse(), points), atol=1e-8)
    np.testing.assert_allclose(Rigid.fitted(points, a(points), rng.random(20)).matrix, a.matrix, atol=1e-8)


def test_a_fit_to_mirrored_points_is_still_a_rotation():
    points = np.random.default_rng(0).normal(size=(20, 3))
    assert np.linalg.det(Rigid.fitted(points, points * [-1, 1, 1], np.ones(20)).rotation) == pytest.approx(1)


@seeds
def test_a_field_moves_points_as_simpleitk_does(seed):
    rng, grid = np.random.default_rng(seed), random_grid(seed)
    field = Field(rng.normal(0, 3, (*grid.shape, 3)).astype(np.float32), grid)
    points = grid.index_to_lps(rng.random((50, 3)) * (grid.size - 1))
    np.testing.assert_allclose(field(points), mapped(sitk_transform(field), points), atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_six_numbers_are_a_shift_and_then_simpleitks_euler_rotation(seed):
    rng = np.random.default_rng(seed)
    move, centre_mm, point_mm = Move(*rng.uniform(-60, 60, 6)), rng.normal(0, 300, 3), rng.normal(0, 300, 3)
    turn = sitk.Euler3DTransform(centre_mm.tolist(), *np.radians(move[3:]))
    np.testing.assert_allclose(move.rigid(centre_mm)(point_mm), turn.TransformPoint((point_mm + move[:3]).tolist()))
    np.testing.assert_allclose(Move.of(move.rigid(centre_mm), centre_mm), move)


@pytest.mark.parametrize(
    ("name", "part", "goes"),
    [
        ("chin_down_deg", (0, -1, 0), (0, 0, -1)),
        ("tilt_left_deg", (0, 0, 1), (1, 0, 0)),
        ("turn_left_deg", (0, -1, 0), (1, 0, 0)),
    ],
)
def test_each_angle_moves_the_nose_or_the_crown_as_its_name_says(name, part, goes):
    np.testing.assert_allclose(Move(*[0] * 6)._replace(**{name: 90}).rigid(np.zeros(3))(part), goes, atol=1e-12)
