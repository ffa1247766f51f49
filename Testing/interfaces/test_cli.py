import json
import re
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from DLRegistrationLib.cli import main
from Testing.support import distances, images_of, mapped


@pytest.fixture(scope="module")
def scans(tmp_path_factory, head, chest):
    folder = tmp_path_factory.mktemp("scans")
    (ct, cbct), (inhale, exhale) = images_of(head), images_of(chest)
    images = {"ct.nrrd": ct, "cbct.nii.gz": cbct, "inhale.mha": inhale, "exhale.nii": exhale}
    for name, image in (images | {"slice.nrrd": ct[:, :, 50], "blank.nii": ct * 0}).items():
        sitk.WriteImage(image, folder / name)
    (folder / "zero-bytes.nii").touch()
    (folder / "no-files").mkdir()
    for suffix in ("nii", "nrrd", "mha"):
        (folder / f"text.{suffix}").write_text("not a scan\n" * 100)
    (folder / "cut.mha").write_bytes((folder / "inhale.mha").read_bytes()[:9000])
    return folder


def test_the_demo_prints_small_true_errors_and_writes_a_folder_for_each_phantom(tmp_path):
    command = [sys.executable, "-m", "DLRegistrationLib", "demo", "--out", tmp_path]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    errors = np.array(re.findall(r"True error: (\S+) mm before, (\S+) mm after", run.stdout), float)
    assert errors.shape == (2, 2)
    assert (errors[:, 0] > 5).all()
    assert (errors[:, 1] < 0.5).all()
    assert {path.parent.name for path in tmp_path.glob("*/result.json")} == {"head", "chest"}
    assert run.stderr == ""


@pytest.mark.parametrize(
    ("kind", "names", "phantom"),
    [("rigid", ("ct.nrrd", "cbct.nii.gz"), "head"), ("deformable", ("inhale.mha", "exhale.nii"), "chest")],
)
def test_a_pair_of_files_gives_what_python_gives(request, scans, tmp_path, capsys, kind, names, phantom):
    assert main([kind, *(str(scans / name) for name in names), "--out", str(tmp_path / "new" / "folder")]) == 0
    points = request.getfixturevalue(phantom).fixed_points_mm
    found = mapped(sitk.ReadTransform(str(tmp_path / "new/folder/transform.h5")), points)
    assert distances(found, mapped(request.getfixturevalue(f"{kind}_result").to_sitk(), points)).mean() < 0.02
    assert re.search(r"\d+% Refining.*Verdict: ok", capsys.readouterr().out, re.DOTALL)


def test_a_failed_match_exits_with_3_and_keeps_its_options_and_reasons(scans, tmp_path):
    flags = ["--out", str(tmp_path), "--focus", "whole", "--no-refine", "--device", "cpu", "--model", "head-neck"]
    assert main(["rigid", str(scans / "ct.nrrd"), str(scans / "exhale.nii"), *flags]) == 3
    record = json.loads((tmp_path / "result.json").read_text())
    assert (record["verdict"], record["options"]) == ("failed", {"focus": "whole", "bone_only": False, "refine": False})
    assert record["reasons"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.nii"], "missing.nii does not exist"),
        (["zero-bytes.nii"], "zero-bytes.nii is empty"),
        (["blank.nii"], "same value"),
        (["slice.nrrd"], "2D"),
        (["no-files"], "no DICOM CT slices"),
        (["text.nii"], "damaged"),
        (["text.nrrd"], "damaged"),
        (["text.mha"], "damaged"),
        (["cut.mha"], "damaged"),
        (["cbct.nii.gz", "--roi", "blank.nii"], "region of interest is empty"),
        (["cbct.nii.gz", "--roi", "ct.nrrd"], "no mask"),
        (["cbct.nii.gz", "--model", "lung"], "for deformable registration"),
        (["cbct.nii.gz", "--model", "other"], "head-neck, lung"),
        (["cbct.nii.gz", "--out", "ct.nrrd/result"], "is a file"),
    ],
    ids=str,
)
def test_bad_input_gets_one_line_and_exit_status_2(scans, tmp_path, monkeypatch, capfd, arguments, cause):
    monkeypatch.chdir(scans)
    assert main(["rigid", "--out", str(tmp_path / "result"), "ct.nrrd", *arguments]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "result").exists()


def test_a_wrong_flag_gets_one_line_and_exit_status_2(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["rigid", "a", "b", "--out", "c", "--focus", "feet"])
    (line,) = capsys.readouterr().err.splitlines()
    assert "head-first" in line
