"""A breathing phantom with a known tumour path, from its DICOM to the written answers."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import DLRegistrationLib as dlr
from DLRegistrationLib.anatomy.seams import seams_mm
from DLRegistrationLib.cli import main
from DLRegistrationLib.clinic.carrying import depth_on
from DLRegistrationLib.clinic.dose import summed, whole_dose
from DLRegistrationLib.clinic.ventilation import ventilation
from DLRegistrationLib.geometry import Field, Grid, Structure, Volume
from DLRegistrationLib.geometry.structure import depth_of
from DLRegistrationLib.io.records import Dose, Plan, Records
from DLRegistrationLib.io.volumes import image_of
from DLRegistrationLib.phantoms import chest_pair
from DLRegistrationLib.phantoms.chest import inhale_to_exhale
from Testing import exports
from Testing.support import DATA, needs_data, random_grid

GRID = Grid.centred((160, 120, 110), (1.9, 1.9, 2), (0, 0, -5))
TUMOUR_MM, RADIUS_MM = np.array([-72.0, 25, -15]), 10
DEPTHS_MM = {"0%": 20, "17%": 13, "33%": 4, "50%": 0, "67%": 2.5, "83%": 11}
WEIGHTS = np.array([2, 1, 1, 3, 1, 1]) / 9
FINE = Grid.centred((70, 70, 110), 0.5, TUMOUR_MM - [0, 0, 7])


def gray(points_mm):
    return 60 * np.exp(-np.square(points_mm - TUMOUR_MM).sum(-1) / (2 * 20**2))


def is_tumour(points_mm, depth_mm):
    return np.linalg.norm(inhale_to_exhale(points_mm, depth_mm) - TUMOUR_MM, axis=-1) < RADIUS_MM


def in_phase(exhale_mm, depth_mm):
    points_mm = np.array(exhale_mm, float)
    for _ in range(30):
        points_mm += exhale_mm - inhale_to_exhale(points_mm, depth_mm)
    return points_mm


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """The plan and its dose are on the average CT, and the targets on exhale."""
    folder = tmp_path_factory.mktemp("breath")
    for number, (label, depth_mm) in enumerate([*DEPTHS_MM.items(), ("Average", 8)]):
        pair = chest_pair(depth_mm, GRID, GRID)
        images = exports.images_of_volume(
            pair.fixed if depth_mm else pair.moving, False, SeriesNumber=number, SeriesDescription=label
        )
        exports.write_images(images, folder / str(number))
        balls = {
            name: exports.ball(TUMOUR_MM, mm, exports.heights_of(images))
            for name, mm in (("GTV", RADIUS_MM), ("CTV 1", 14))
        }
        if label == "50%":
            exports.save(exports.structure_set(images, balls), folder / "targets")
    planning = exports.structure_set(images, {"PTV": balls["CTV 1"]})
    plan = exports.plan(planning, TUMOUR_MM)
    for dataset in (planning, plan, exports.dose(plan, Grid.centred((40, 40, 50), 2, TUMOUR_MM), gray)):
        exports.save(dataset, folder / dataset.Modality)
    return folder


@pytest.fixture(scope="module")
def breath(export):
    return dlr.register_4dct(export, gate=["33", "50", "67"], weights=WEIGHTS * 9)


@pytest.fixture(scope="module")
def out(breath, tmp_path_factory):
    out = tmp_path_factory.mktemp("answers")
    assert breath.save(out) == []
    return out


def written(export, series, path, tmp_path):
    """The structures of one of our files, as another run would read them."""
    folder = tmp_path / f"read{series}"
    folder.mkdir()
    (folder / "ct").symlink_to(export / str(series))
    (folder / "rs").write_bytes(path.read_bytes())
    return {one.name: one for one in dlr.read_volume(folder).records.structures}


def dice(structure, depths_mm):
    """On the scan's slices, which is where contours are."""
    grid = GRID.box(*GRID.span_of(FINE.corners_mm())).with_spacing((0.5, 0.5, 2))
    found = depth_on(structure.depth, grid).voxels > 0
    truth = np.any([is_tumour(grid.points_mm(), depth_mm) for depth_mm in depths_mm], 0)
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_motion_is_the_tumours(out):
    centres_mm = [FINE.points_mm()[is_tumour(FINE.points_mm(), depth_mm)].mean(0) for depth_mm in DEPTHS_MM.values()]
    motion = json.loads((out / "result.json").read_text())["motion"]["GTV"]
    assert motion["range_mm"][2] > 11
    np.testing.assert_allclose(motion["range_mm"], np.ptp(centres_mm, axis=0), atol=0.5)
    assert motion["flags"] == [""] * 6
    rows = table(out / "motion.csv")[:6]
    np.testing.assert_allclose(
        [[float(row[f"{way}, mm"]) for way in ("Left", "Posterior", "Superior")] for row in rows],
        centres_mm - TUMOUR_MM,
        atol=0.5,
    )
    amplitude = dlr.read_volume(out / "motion-amplitude.nrrd")
    assert amplitude.grid.interpolate(amplitude.voxels[..., None], TUMOUR_MM)[0] == pytest.approx(
        motion["range_3d_mm"], abs=0.5
    )


def test_the_written_contours_and_their_unions_are_the_tumours(out, export, tmp_path):
    for number, (label, depth_mm) in enumerate(DEPTHS_MM.items()):
        for path in out.glob(f"phase*-{label[:-1]}/dicom-export/structures-on-moving.dcm"):
            assert dice(written(export, number, path, tmp_path)["GTV"], [depth_mm]) >= 0.95, label
    assert len(list(tmp_path.iterdir())) == 5
    found = written(export, 3, out / "dicom-export/structures.dcm", tmp_path)
    assert list(found) == ["GTV", "CTV 1", "IGTV", "IGTV gated 33% to 67%", "ITV 1", "ITV 1 gated 33% to 67%"]
    assert dice(found["IGTV"], DEPTHS_MM.values()) >= 0.95
    assert dice(found["IGTV gated 33% to 67%"], [4, 0, 2.5]) >= 0.95


def test_the_accumulated_dose_is_what_the_moving_tumour_gets(out):
    points_mm = FINE.points_mm()[is_tumour(FINE.points_mm(), 0)][::7]
    truth = WEIGHTS @ [gray(in_phase(points_mm, depth_mm)).mean() for depth_mm in DEPTHS_MM.values()]
    before, after = (float(row["Mean, Gy"]) for row in table(out / "dose.csv")[:2])
    assert truth < 0.96 * before
    assert (before, after) == (pytest.approx(gray(points_mm).mean(), rel=0.01), pytest.approx(truth, rel=0.01))


def test_the_average_the_mip_and_the_mid_position(out, export):
    phases = [dlr.read_volume(export / str(number)).voxels for number in range(6)]
    np.testing.assert_allclose(
        dlr.read_volume(out / "average.nrrd").voxels, np.tensordot(WEIGHTS, phases, 1), atol=0.01
    )
    np.testing.assert_array_equal(dlr.read_volume(out / "mip.nrrd").voxels, np.max(phases, 0))
    expected_mm = WEIGHTS @ [in_phase(TUMOUR_MM, depth_mm) for depth_mm in DEPTHS_MM.values()]
    middle = dlr.read_volume(out / "mid-position.nrrd").around([expected_mm], 9)
    np.testing.assert_allclose(middle.grid.points_mm()[middle.voxels > -300].mean(0), expected_mm, atol=0.7)


def with_phase(breath, number, **changes):
    return replace(
        breath, phases=[replace(phase, **changes) if n == number else phase for n, phase in enumerate(breath.phases)]
    )


def test_a_phase_that_was_drawn_counts_as_drawn(breath):
    place_mm = TUMOUR_MM + np.array([0, 0, -25])
    drawn = Structure("gtv", depth_of(Volume(np.linalg.norm(GRID.points_mm() - place_mm, axis=-1) < 8, GRID)))
    facts = breath.phases[0].facts
    study = with_phase(breath, 0, facts=replace(facts, records=replace(facts.records, structures=[drawn]))).study
    assert (study.trajectories[0].range_mm[2], study.trajectories[0].flags[0]) == (pytest.approx(25, abs=0.3), "drawn")
    assert study.unions[0].volume_ml > breath.study.unions[0].volume_ml + 0.5


def test_a_failed_or_missing_phase_leaves_the_union_incomplete_and_no_sum(breath):
    failed = with_phase(breath, 0, finding=replace(breath.phases[0].finding, verdict="failed")).study
    assert [one.name for one in failed.unions[:2]] == ["INCOMPLETE IGTV", "IGTV gated 33% to 67%"]
    assert (failed.dose, failed.ventilation, list(failed.projections())) == (None, None, ["average", "mip"])
    missing = replace(breath, phases=breath.phases[:5], weights=None)
    assert (missing.verdict, missing.study.unions[0].name) == ("check", "INCOMPLETE IGTV")


def test_a_binning_artefact_is_flagged_where_it_crosses_the_structure(breath):
    deep, shallow = (breath.phases[number].read() for number in (0, 2))
    for height_mm, crosses in ((-28, True), (30, False)):
        k = round(GRID.lps_to_index((0, 0, height_mm))[2])
        broken = replace(deep, voxels=np.concatenate([shallow.voxels[:k], deep.voxels[k:]]))
        assert seams_mm(broken) == pytest.approx([height_mm - 1], abs=1.01)
        flags = with_phase(breath, 0, read=lambda scan=broken: scan).study.trajectories[0].flags
        assert ("binning artefact" in flags[0]) == crosses


def test_a_structure_of_the_average_is_not_taken_for_one_of_a_phase(export):
    with pytest.raises(dlr.InputError, match="drawn on series 6: Average, which is no phase"):
        dlr.register_4dct(export, structures="PTV")


def test_volume_files_with_a_mask_on_inhale(breaths, tmp_path, capsys):
    pair = breaths["0%"]
    mask = Volume(is_tumour(pair.fixed.grid.points_mm(), 16).astype(np.uint8), pair.fixed.grid)
    for name, volume in {"inhale": pair.fixed, "exhale": pair.moving, "gtv": mask}.items():
        sitk.WriteImage(image_of(volume), tmp_path / f"{name}.nrrd")
    command = ["4dct", str(tmp_path), "--structure", str(tmp_path / "gtv.nrrd"), "--out", str(tmp_path / "out")]
    assert main(command) == 2
    assert "which phase the mask was drawn on" in capsys.readouterr().err
    assert main([*command, "--reference", "inhale"]) == 0
    carried = dlr.read_volume(tmp_path / "out/phase01-exhale/structures-on-moving/gtv.nrrd")
    np.testing.assert_allclose(carried.grid.points_mm()[carried.voxels > 0].mean(0), TUMOUR_MM, atol=0.7)
    assert dlr.read_volume(tmp_path / "out/unions/IGTV.nrrd").voxels.sum() > 1.5 * mask.voxels.sum()
    assert float(table(tmp_path / "out/ventilation.csv")[2]["Gain by Jacobian, ml"]) > 150


def test_the_worked_example_of_ventilation_in_one_lung():
    grid = Grid.centred((100, 70, 70), 3, (0, 0, 0))
    points_mm = grid.points_mm()
    left, right = (np.linalg.norm((points_mm - [x, 0, 0]) / [45, 60, 60], axis=-1) < 1 for x in (60, -60))
    body = np.where(np.linalg.norm(points_mm[..., :2] / [140, 95], axis=-1) < 1, 0.0, -1000)
    swollen = np.linalg.norm((points_mm - [60, 0, 0]) / [45, 60, 80], axis=-1) < 1
    exhale, inhale = np.where(left | right, -800, body), np.where(swollen, -850, np.where(right, -800, body))
    field = Field((points_mm * [0, 0, 1 / 3] * (points_mm[..., :1] > 0)).astype(np.float32), grid)
    found = ventilation(Volume(exhale, grid), Volume(inhale, grid), field)
    maps = [
        one.grid.interpolate(one.voxels[..., None], [[60, 0, 0], [-60, 0, 0]])[:, 0]
        for one in (found.by_jacobian, found.by_hu)
    ]
    np.testing.assert_allclose(maps, [[0.3333, 0], [0.4167, 0]], atol=2e-3)
    assert found.totals["Lung"][:2] == ["Right", "Left"]
    for gain in ("Gain by Jacobian, ml", "Gain by HU, ml"):
        assert found.totals[gain][:2] == pytest.approx([0, 4 / 3 * np.pi * 4.5 * 36 / 3], rel=0.1, abs=1)


def test_beams_are_summed_but_never_added_to_their_plan():
    grid, plan = random_grid(0), Plan("A", np.zeros((0, 3)), (), 5, 2, "1.1")

    def dose(gy, summation, *beams):
        return Dose(
            "", Volume(np.full(grid.shape, gy, np.float32), grid), summation=summation, plan_uid="1.1", beams=beams
        )

    def total(*doses):
        return float(whole_dose(Records(plans=[plan], doses=doses)).values.voxels.mean())

    beams = dose(1, "BEAM", "1"), dose(2, "BEAM", "2")
    assert (total(*beams), total(*beams, dose(3, "PLAN")), total(dose(2, "FRACTION_SESSION"))) == (3, 3, 10)
    for doses in (beams[:1], [dose(3, "PLAN")] * 2, [replace(dose(3, "PLAN"), units="RELATIVE")]):
        with pytest.raises(dlr.InputError):
            total(*doses)
    assert np.isnan(summed([(beams[0].values, None, 1)], grid.widened(1)).voxels[0]).all()


@needs_data
def test_the_real_4dcts_jacobian_accounts_for_its_lungs_change_of_volume():
    folder = DATA / "real/popi"
    breath = dlr.register_4dct(folder, reference="10")
    volumes_ml = [phase.lung_ml for phase in breath.phases]
    assert breath.study.ventilation.totals["Gain by Jacobian, ml"][2] == pytest.approx(np.ptp(volumes_ml), rel=0.1)
    fixed_mm, moving_mm = (dlr.read_landmarks(folder / f"{phase}.csv") for phase in (10, 60))
    alone = dlr.register_deformable(folder / "10.nii.gz", folder / "60.nii.gz")
    errors_mm = [
        np.linalg.norm(r.fixed_to_moving(fixed_mm) - moving_mm, axis=1).mean() for r in (breath.pair("60"), alone)
    ]
    assert errors_mm[0] <= errors_mm[1] + 0.005


def test_a_tumour_stuck_to_the_wall_stays_while_the_lung_slides_past(breaths):
    pair, place_mm = breaths["0%"], np.array([-106.0, 0, -40])
    stuck_mm = inhale_to_exhale(place_mm, 16) * [1, 1, 0] + place_mm * [0, 0, 1]
    balls = [np.linalg.norm(pair.fixed.grid.points_mm() - at_mm, axis=-1) < 10 for at_mm in (place_mm, stuck_mm)]
    fixed, moving = (
        Volume(np.where(ball, 40, scan.voxels), scan.grid)
        for ball, scan in zip(balls, (pair.fixed, pair.moving), strict=True)
    )
    result = dlr.register_deformable(fixed, moving, structures=Structure("GTV", depth_of(Volume(balls[0], fixed.grid))))
    (carried,) = result.carried["moving"].structures
    assert (result.verdict, np.linalg.norm(carried.centre_mm - stuck_mm) < 1) == ("ok", True)
