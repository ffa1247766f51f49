import json
from collections import Counter

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.io import savemat

from DLRegistrationLib import InputError
from DLRegistrationLib.io.volumes import image_of
from Testing.support import random_volume
from training.data import dirlab
from training.data.cases import Case
from training.data.sources import read_cases
from training.data.splits import FOLDS, with_splits


def patients(count, each=1):
    return [Case(f"pair {n}", f"{n % count:03}", None) for n in range(count * each)]


def test_acswinnets_split_is_140_10_40_patients():
    cases = with_splits(patients(190, each=2), "140/10/40")
    assert Counter(split for _, split in {(case.patient, case.split) for case in cases}) == {
        "train": 140,
        "validation": 10,
        "test": 40,
    }


def test_the_folds_test_two_patients_at_a_time_and_split_the_others_six_to_two():
    folds = [tuple(case.split for case in with_splits(patients(10), "folds", fold)) for fold in range(FOLDS)]
    assert all(Counter(fold) == {"train": 6, "validation": 2, "test": 2} for fold in folds)
    assert len(set(folds)) == 20
    assert all(Counter(roles) == {"train": 12, "validation": 4, "test": 4} for roles in zip(*folds, strict=True))


def test_a_stated_split_holds_for_all_of_a_patients_pairs():
    cases = [Case("pair 1", "a", None, "test"), Case("pair 2", "a", None), Case("pair 3", "b", None)]
    assert [case.split for case in with_splits(cases, "fifths")] == ["test", "test", "train"]
    with pytest.raises(InputError, match="pair 4 is in both"):
        with_splits([*cases, Case("pair 4", "a", None, "train")], "fifths")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patient,fixed\nA,gone.nii", "line 2: .*gone.nii does not exist"),
        ("patient,fixed\n,ct.nii", "needs both a patient"),
        ("patient,fixed,split\nA,ct.nii,holdout", "not 'holdout'"),
        ("patient,fixed,moving,fixed_points\nA,ct.nii,ct.nii,ct.nii", "also needs moving and moving_points"),
        ("name,ct\nA,ct.nii", "no header line with the columns patient, fixed"),
    ],
)
def test_a_bad_manifest_names_its_line(tmp_path, text, message):
    (tmp_path / "ct.nii").touch()
    (tmp_path / "manifest.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_cases(tmp_path)


def test_dirlabs_folders_are_read_head_up_in_hu_with_landmarks_on_their_voxels(tmp_path):
    layouts = {
        1: "Case1Pack/{}/case1_{}_s.img ExtremePhases/Case1_300",
        2: "Case2Pack/{}/case2_{}-ssm.img ExtremePhases/Case2_300",
    }
    (tmp_path / "fu/dense_landmark_pairs").mkdir(parents=True)
    savemat(
        tmp_path / "fu/dense_landmark_pairs/case1.mat",
        {"landmark_EI": [[50.0, 30, 70]], "landmark_EE": [[50.0, 30, 66]]},
    )
    for number, layout in layouts.items():
        for phase, k in (("T00", 70), ("T50", 66)):
            image, points = layout.format("Images", phase).split()
            image = tmp_path / image
            points = image.parents[1] / f"{points}_{phase}_xyz.txt"
            image.parent.mkdir(parents=True, exist_ok=True), points.parent.mkdir(exist_ok=True)
            voxels = np.zeros((dirlab.SIZES[number][1], 256, 256), "<i2")
            voxels[k - 1, 49, 29] = 1500
            voxels.tofile(image)
            points.write_text(f"30\t50\t{k}\t\r\n")
    source, cases = read_cases(tmp_path)
    assert (source[:7], [case.name for case in cases]) == ("DIR-Lab", ["case 1", "case 2"])
    scans = cases[0].read()
    for landmarks in (scans.landmarks, scans.dense_landmarks):
        np.testing.assert_allclose(landmarks.moving_mm - landmarks.fixed_mm, [[0, 0, 10]])  # exhaling lifts the lung
        for scan, points_mm in ((scans.fixed, landmarks.fixed_mm), (scans.moving, landmarks.moving_mm)):
            assert image_of(scan).EvaluateAtPhysicalPoint(points_mm[0].tolist()) == pytest.approx(500)
    image.write_bytes(b"cut")
    with pytest.raises(InputError, match="incomplete"):
        cases[1].read()


def test_a_learn2reg_task_has_its_keypoints_in_voxels_and_tests_on_its_validation_pairs(tmp_path):
    for folder in ("imagesTr", "keypointsTr"):
        (tmp_path / folder).mkdir()
    pairs = [
        {role: f"./imagesTr/LungCT_000{n}_000{m}.nii.gz" for m, role in enumerate(("fixed", "moving"))} for n in (1, 2)
    ]
    (tmp_path / "LungCT_dataset.json").write_text(
        json.dumps({"training_paired_images": pairs, "registration_val": pairs[1:]})
    )
    images = [image_of(random_volume(seed)) for seed in range(2)]
    for image, name in zip(images, pairs[0].values(), strict=True):
        sitk.WriteImage(image, tmp_path / name)
        (tmp_path / name.replace("images", "keypoints").replace(".nii.gz", ".csv")).write_text("1.5,2,3\n")
    cases = read_cases(tmp_path)[1]
    assert [(case.patient, case.split) for case in cases] == [("LungCT_0001", ""), ("LungCT_0002", "test")]
    found = cases[0].read().landmarks
    expected = [[image.TransformContinuousIndexToPhysicalPoint((1.5, 2, 3))] for image in images]
    np.testing.assert_allclose([found.fixed_mm, found.moving_mm], expected, atol=1e-3)
