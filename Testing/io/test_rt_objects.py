"""Reading RT objects, and tying each to its scan."""

import numpy as np
import pytest
from pydicom import uid

import DLRegistrationLib as dlr
from DLRegistrationLib.api.stored import read_start
from DLRegistrationLib.clinic.carrying import mask_on
from DLRegistrationLib.geometry import Grid, Rigid, Volume
from DLRegistrationLib.geometry.outlines import filled, keyholed, signed_area, traced
from Testing import exports
from Testing.exports import circle, ds, item, refer, save
from Testing.support import random_grid

GRID = Grid.centred((60, 50, 24), (1.3, 1.5, 2.5), (0, 0, 0))
HEIGHTS_MM = GRID.points_mm()[:, 0, 0, 2]


def scan(folder, grid=GRID, **tags):
    images = exports.images_of_volume(Volume(np.zeros(grid.shape), grid), **tags)
    exports.write_images(images, folder)
    return images


def structures(folder, rois, grid=GRID):
    save(exports.structure_set(scan(folder, grid), rois), folder / "rs")
    return dlr.read_volume(folder).records.structures


def holds(structure, *points_mm):
    depth = structure.depth
    return (depth.grid.interpolate(depth.voxels[..., None], points_mm)[:, 0] > 0).tolist()


@pytest.mark.parametrize("seed", range(8))
def test_tracing_and_filling_undo_each_other(seed):
    plane = np.pad(np.random.default_rng(seed).choice([-1.0, 1.0], (9, 12)), 2, constant_values=-1)
    for outlines in (traced(plane), keyholed(traced(plane))):
        shares = filled(outlines, [0] * len(outlines), (1, *plane.shape))[0]
        assert shares.sum() == pytest.approx(sum(map(signed_area, outlines)), abs=1e-3)
        assert (shares[plane > 0] >= 0.499).all()
        assert (shares[plane < 0] <= 0.501).all()


def test_holes_islands_repeats_points_and_empty_structures(tmp_path):
    heights_mm = [*HEIGHTS_MM[3:7], *HEIGHTS_MM[10:13]]
    rings = [circle((2, -3, z), r) for z in heights_mm for r in (20, 12, 4, 4)]
    keyholes = [
        np.vstack([circle((0, 0, z), 20), [[20, 0, z]], [[12, 0, z]], circle((0, 0, z), 12)[::-1]]) for z in heights_mm
    ]
    ring, keyhole, point, empty = structures(
        tmp_path, {"Ring": rings, "Key": keyholes, "Iso": [[[1, 2, 3]]], "None": []}
    )
    z = HEIGHTS_MM[4]
    assert holds(ring, (2, -3, z), (10, -3, z), (18, -3, z), (18, -3, HEIGHTS_MM[8])) == [True, False, True, False]
    assert ring.volume_ml == pytest.approx(np.pi * (400 - 144 + 16) * 7 * 2.5 / 1000, rel=0.01)
    assert keyhole.volume_ml == pytest.approx(np.pi * (400 - 144) * 7 * 2.5 / 1000, rel=0.01)
    assert (point.points_mm.tolist(), point.depth, empty.depth, ring.colour) == ([[1, 2, 3]], None, None, (0, 200, 90))


@pytest.mark.parametrize(
    "heights_mm",
    [HEIGHTS_MM, HEIGHTS_MM + 1.25, HEIGHTS_MM + 0.4, np.arange(-30, 30, 1.0), np.cumsum([-30] + [2] * 14 + [3] * 9)],
    ids=["on the slices", "between them", "beside them", "finer", "uneven"],
)
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]], ids=["axial", "sagittal"])
def test_a_ball_has_its_volume_and_place_however_it_was_cut(tmp_path, heights_mm, order):
    centre_mm = np.array([3.3, -2.1, 1.7])
    (found,) = structures(tmp_path, {"Ball": [c[:, order] for c in exports.ball(centre_mm, 17, heights_mm)]})
    assert found.volume_ml == pytest.approx(4 / 3 * np.pi * 1.7**3, rel=0.02)
    np.testing.assert_allclose([found.centre_mm, found.samples_mm(5000).mean(0)], [centre_mm[order]] * 2, atol=0.2)
    mask = mask_on(found, GRID)
    truth = np.linalg.norm(mask.grid.points_mm() - centre_mm[order], axis=-1) < 17
    assert 2 * (truth & (mask.voxels > 0)).sum() / (truth.sum() + mask.voxels.sum()) > 0.975


@pytest.mark.parametrize("shift_mm", [0, 0.7, 1.25, 2.0])
def test_a_small_structure_on_one_slice_survives_any_shift(tmp_path, shift_mm):
    (clip,) = structures(tmp_path, {"Clip": [circle((0, 0, HEIGHTS_MM[5]), 2)]})
    mask = mask_on(clip, Grid(GRID.size * [4, 4, 1], (0.3, 0.3, 2.5), GRID.origin_mm + np.array([0, 0, shift_mm])))
    assert mask.grid.size[2] == 1
    assert mask.voxels.sum() * 0.09 == pytest.approx(4 * np.pi, rel=0.4)


def test_contours_on_an_oblique_scan(tmp_path):
    grid = random_grid(2, (30, 30, 12))
    square = np.array([[4.5, 6.5], [20.5, 6.5], [20.5, 11.5], [4.5, 11.5]])
    (found,) = structures(tmp_path, {"Box": [grid.index_to_lps(np.c_[square, [k] * 4]) for k in (3, 4, 5)]}, grid)
    mask = mask_on(found, grid)
    assert mask.voxels.all()
    np.testing.assert_allclose(grid.lps_to_index(mask.bounds_mm()), [[5, 7, 3], [20, 11, 5]], atol=1e-6)


@pytest.mark.parametrize("offsets_mm", [[0, 3, 6, 9], [0, -3, -6, -9], [-7, -4, -1, 2], [0, 2, 4, 8, 12]], ids=str)
def test_a_dose_lies_where_its_offsets_say(tmp_path, offsets_mm):
    drawn = exports.structure_set(scan(tmp_path), {"A": []})
    planned, grid = exports.plan(drawn, (1, 2, 3), "FFP"), Grid((7, 9, 1), (2, 3, 1), (5, -6, -7), np.diag([-1, -1, 1]))
    for dataset in (drawn, planned, exports.dose(planned, grid, exports.sloping_gray, offsets_mm)):
        save(dataset, tmp_path / dataset.Modality)
    records = dlr.read_volume(tmp_path).records
    (dose,), (plan,) = records.doses, records.plans
    np.testing.assert_allclose(dose.values.voxels, exports.sloping_gray(dose.values.grid.points_mm()), atol=2e-3)
    assert np.ptp(dose.values.grid.points_mm()[..., 2]) == pytest.approx(np.ptp(offsets_mm))
    assert (plan.isocentres_mm.tolist(), plan.positions, plan.fractions) == ([[1, 2, 3]], ("FFP",), 5)


def test_objects_follow_their_references_and_not_their_folder_or_frame(tmp_path):
    first, second = scan(tmp_path / "1", SeriesNumber=1), scan(tmp_path / "2", SeriesNumber=2)
    drawn = exports.structure_set(second, {"On the second": []})
    planned = exports.plan(drawn, (0, 0, 0))
    foreign = exports.structure_set(exports.images_of_volume(Volume(np.zeros(GRID.shape), GRID)), {"Foreign": []})
    for number, dataset in enumerate((drawn, planned, exports.dose(planned, GRID, exports.sloping_gray), foreign)):
        save(dataset, tmp_path / "1" / f"rt{number}")
    cut = save(exports.structure_set(first, {"Cut": [circle((0, 0, HEIGHTS_MM[3]), 9)] * 9}), tmp_path / "cut")
    cut.write_bytes(cut.read_bytes()[:-2000])
    one, two = (dlr.read_volume(tmp_path, series=number).records for number in (1, 2))
    assert (one.structures, one.plans, one.doses) == ([], [], [])
    assert "cut was left out. It is damaged" in one.notes[0]
    assert ([s.name for s in two.structures], len(two.plans), len(two.doses)) == (["On the second"], 1, 1)
    assert "As a planning CT: scan2" in dlr.inspect(tmp_path)


@pytest.fixture
def linked(tmp_path):
    images = scan(tmp_path / "ct"), scan(tmp_path / "cbct", FrameOfReferenceUID="1.9", **exports.CBCT)
    return *images, dlr.read_volume(tmp_path / "ct"), dlr.read_volume(tmp_path / "cbct")


def test_a_rigid_reg_is_read_by_its_references_in_either_direction(tmp_path, linked):
    ct, cbct, fixed, moving = linked
    first, then = Rigid.about((1, 2, 3), (10, 0, 5), (4, 5, 6)), Rigid.about((0, 0, 0), (0, 20, 0), (-9, 0, 1))
    save(exports.rigid_reg(ct, cbct, [first.matrix, then.matrix]), path := tmp_path / "reg")
    np.testing.assert_allclose(read_start(path, fixed, moving)(then(first([7, 8, 9]))), [7, 8, 9], atol=1e-5)
    np.testing.assert_allclose(read_start(path, moving, fixed)([7, 8, 9]), then(first([7, 8, 9])), atol=1e-5)
    scan(tmp_path / "again", FrameOfReferenceUID="1.9", **exports.CBCT)
    with pytest.raises(dlr.InputError, match="refers to other images"):
        read_start(path, fixed, dlr.read_volume(tmp_path / "again"))


def test_a_deformable_reg_looks_its_vectors_up_before_the_first_matrix(tmp_path, linked):
    _, cbct, fixed, moving = linked
    pre, post = Rigid.about((1, 2, 3), (3, 0, 5), (4, 5, 6)), Rigid.about((0, 0, 0), (0, 4, 0), (-9, 0, 1))
    grid = Grid.centred((12, 11, 10), (9, 10, 11), (0, 0, 0), Rigid.about((0, 0, 0), (0, 0, 20)).rotation)
    vectors_mm = (grid.points_mm() * [0.1, 0.05, -0.08]).astype("<f4")
    vectors_mm[0, 0, 0] = np.nan
    stored = item(ImagePositionPatient=ds(grid.origin_mm), ImageOrientationPatient=ds(grid.direction.T[:2]))
    stored.update(
        {"GridDimensions": [12, 11, 10], "GridResolution": [9, 10, 11], "VectorGridData": vectors_mm.tobytes()}
    )
    source = item(
        SourceFrameOfReferenceUID="1.9",
        ReferencedImageSequence=list(map(refer, cbct)),
        DeformableRegistrationGridSequence=[stored],
        PreDeformationMatrixRegistrationSequence=[exports.matrix_item(pre.matrix)],
        PostDeformationMatrixRegistrationSequence=[exports.matrix_item(post.matrix)],
    )
    dataset = exports.new(uid.DeformableSpatialRegistrationStorage, "REG", DeformableRegistrationSequence=[source])
    path, point_mm = save(dataset, tmp_path / "reg"), np.array([7.0, -8, 9])
    found, expected_mm = read_start(path, fixed, moving), post(pre(point_mm) + point_mm * [0.1, 0.05, -0.08])
    np.testing.assert_allclose(found(point_mm), expected_mm, atol=1e-4)
    assert np.isfinite(found.vectors_mm).all()
    np.testing.assert_allclose(read_start(path, moving, fixed)(expected_mm), point_mm, atol=0.01)


def test_a_private_or_a_scaling_reg_is_explained(tmp_path, linked):
    ct, cbct, fixed, moving = linked
    scaling = exports.rigid_reg(ct, cbct, [np.diag([1.1, 1, 1, 1])])
    for dataset, message in ((exports.new(uid.RawDataStorage, "REG"), "Elekta"), (scaling, "scales")):
        with pytest.raises(dlr.InputError, match=message):
            read_start(save(dataset, tmp_path / "reg"), fixed, moving)
