"""From a clinic's manifest to a model, and to its table."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import stats

from DLRegistrationLib import cli
from DLRegistrationLib.catalogue import find_model, read_card
from DLRegistrationLib.geometry import Field, Grid, Rigid, Volume
from DLRegistrationLib.io.volumes import image_of
from DLRegistrationLib.phantoms import head_pair
from DLRegistrationLib.registration.preprocessing import prepare
from Testing.support import ball_labels
from training import evaluate, metrics
from training.alignment import Elastic
from training.cache import read_cache
from training.data.cases import Case, Landmarks, Scans
from training.train import train


def test_a_model_fine_tuned_on_three_pairs_runs_and_names_no_patient(head_manifest, tuned, tmp_path, capsys):
    card, shipped = read_card(tuned), read_card(find_model("head-neck"))
    assert card.training_data == f"{shipped.training_data}; then 3 patients from a manifest"
    assert card.training_command.startswith(f"{shipped.training_command}, then")
    scans = [str(head_manifest.with_name(f"SECRET2 {name}.nrrd")) for name in ("ct", "cbct")]
    assert cli.main(["rigid", *scans, "--model", str(tuned), "--out", str(tmp_path)]) == 0
    assert '"model": "clinic"' in (tmp_path / "result.json").read_text()
    assert not [path for path in tuned.parent.rglob("*.*") if path.is_file() and b"SECRET" in path.read_bytes()]

    for entry in read_cache(tuned.with_name("clinic.run") / "cache.npz")[0]:
        assert abs(entry.skull_base_mm[2]) < 10
        shared = entry.twin.voxels > 50
        assert np.corrcoef(entry.twin.voxels[shared], entry.fixed.voxels[shared])[0, 1] > 0.8
        offset_mm = np.diff(
            [
                labels.grid.points_mm()[labels.voxels == 3].mean(0)
                for labels in (entry.fixed_labels, entry.moving_labels)
            ],
            axis=0,
        )
        np.testing.assert_allclose(offset_mm[0], np.diff(entry.landmarks_mm, axis=0).mean((0, 1)), atol=2.5)


def test_the_papers_recipes_train_on_real_pairs(tuned, chest, tmp_path, capsys):
    train(
        "acswinnet",
        tmp_path / "a.safetensors",
        tuned.with_name("clinic.run") / "cache.npz",
        ["small"],
        ["autoencoder_steps=1"],
        steps=2,
    )
    for name, scan in {"in": chest.fixed, "ex": chest.moving}.items():
        sitk.WriteImage(image_of(scan), tmp_path / f"{name}.nrrd")
    header = ",".join(f"{role}_{axis}" for role in ("fixed", "moving") for axis in "xyz")
    np.savetxt(
        tmp_path / "points.csv",
        np.c_[chest.fixed_points_mm, chest.moving_points_mm],
        "%f",
        ",",
        header=header,
        comments="",
    )
    (tmp_path / "manifest.csv").write_text(
        "patient,fixed,moving,fixed_points,moving_points,split\n1,in.nrrd,ex.nrrd,points.csv,points.csv,train"
    )
    train("cycle", tmp_path / "c.safetensors", tmp_path, ["small"], ["weights.landmarks=7"], steps=1)
    landmarks_mm = float(capsys.readouterr().out.split("landmarks ")[1].split(",")[0])  # 7 mm voxels, and no field yet
    assert landmarks_mm == pytest.approx(chest.mean_error_mm(lambda points: points), abs=0.1)
    train("lung", tmp_path / "l.safetensors", tmp_path, start="lung", steps=2)


def test_a_cbcts_labels_are_the_cts_deformed_with_its_bent_neck():
    error = Rigid.about((0, -15, -15), (2, -1, 3), (6, -4, 5))
    pair, bend = head_pair(error, neck_bend_deg=5), Rigid.about((0, 0, 0), (5, 0, 0))
    found = Elastic.of(pair.fixed, pair.moving, "rigid").labels_on_moving(
        ball_labels(pair.fixed.grid, Rigid()), pair.moving.grid
    )
    for label, to_ct in ((1, error.inverse()), (4, bend.after(error.inverse()))):
        a, b = found.voxels == label, ball_labels(found.grid, to_ct).voxels == label
        assert 2 * (a & b).sum() / (a.sum() + b.sum()) > 0.92


def test_the_measures_have_their_known_values():
    grid = Grid.centred((40, 44, 30), (2, 2, 3), (5, -8, 700), Rigid.about((0, 0, 0), (8, -5, 12)).rotation)
    step = Rigid(translation_mm=grid.direction[:, 0] * 4)
    boxes = np.zeros(grid.shape, np.uint8)
    boxes[5:15, 10:20, 10:20] = 2
    assert metrics.dice(Volume(boxes, grid), Volume(boxes, grid), step) == {"DSC": pytest.approx(0.8)}

    hu = np.pad(np.random.default_rng(0).normal(0, 30, (24, 38, 34)), 3, constant_values=-1000)
    scans = [prepare(Volume(voxels, grid), torch.device("cpu")) for voxels in (hu, np.where(hu > -1000, hu + 25, hu))]
    likeness = metrics.Likeness(*scans, grid.corners_mm(), body_only=True)
    assert likeness.of(Rigid()) == pytest.approx({"SSIM": 1, "MAE, HU": 25, "PSNR, dB": 40}, abs=0.01)
    mirrored = Field((-2 * (grid.points_mm() - grid.centre_mm) * [1, 0, 0]).astype(np.float32), grid)
    still = Field(0 * mirrored.vectors_mm, grid)
    assert [likeness.folded(field)["Folded, %"] for field in (still, mirrored)] == [0, 100]

    near = Landmarks(grid.index_to_lps([[3.3, 4, 5]]), grid.index_to_lps([[3, 4, 5]]), [""])
    assert metrics.landmark_errors(near, still, grid) == pytest.approx({"TRE, mm": 0.6, "TRE snapped, mm": 0})


def test_one_command_gives_the_table_and_records_the_error(head_manifest, tuned, tmp_path, capsys):
    model = shutil.copy(tuned, tmp_path)
    evaluate.main([str(head_manifest), model, "refinement", "--record", "phantoms"])
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in capsys.readouterr().out.splitlines()]
    assert lines[2] == ["Method", "TRE, mm", "DSC", "SSIM", "MAE, HU", "PSNR, dB", "Seconds"]
    means = {row[0]: [float(cell.split()[0]) for cell in row[1:4]] for row in lines[4:9]}
    assert list(means) == ["before", "clinic, network", "clinic, no-refine", "clinic, full", "refinement"]
    assert means["clinic, full"][0] < 0.3 < 3 < means["before"][0]
    assert means["clinic, full"][1] > 0.93 > 0.85 > means["before"][1]
    assert read_card(tmp_path / tuned.name).measured_error.startswith("Mean error on 3 phantoms: 0.")


def test_the_t_test_is_paired():
    errors = {"before": [5, 7, 9.5], "a": [1, 2, 3], "b": [1.1, 2.15, 3.1]}
    table = {method: {f"pair {n}": {"TRE, mm": x} for n, x in enumerate(values)} for method, values in errors.items()}
    assert f"| b | {stats.ttest_rel(errors['a'], errors['b']).pvalue:.2g} |" in evaluate.report(table)


def test_each_patient_is_scored_only_by_the_folds_that_never_saw_it(chest, tmp_path):
    shutil.copy(find_model("lung"), tmp_path / "fold-5.safetensors")
    scans = Scans(chest.fixed.thinned(5), chest.moving.thinned(5))
    cases = [Case(f"case {n}", f"{n:02}", lambda: scans) for n in range(1, 11)]
    table = evaluate.evaluate(cases, [f"{tmp_path}/fold-{{fold}}.safetensors"], ["full"])
    assert list(table["fold-{fold}"]) == ["case 3", "case 4"]
