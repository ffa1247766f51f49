import csv
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

import DLRegistrationLib as dlr
from DLRegistrationLib.batch.manifest import read_jobs
from DLRegistrationLib.cli import main
from DLRegistrationLib.geometry import Rigid
from DLRegistrationLib.io.volumes import image_of
from Testing import courses


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort") / "scans, all"
    folder.mkdir()
    for number in range(2):
        pair = courses.scanned(courses.needing((number, 2, -3, 1, 0, number)))
        sitk.WriteImage(image_of(pair.moving), folder / f"cbct{number}.nii")
    sitk.WriteImage(image_of(courses.scanned(Rigid()).fixed), folder / "ct.nii")
    return folder


def manifest(scans, folder, count, *more):
    """As a spreadsheet saves it, with paths from its own folder."""
    way = os.path.relpath(scans, folder).replace("/", "\\")
    rows = [f"p{n};Rigid;{way}\\ct.nii;{way}\\cbct{n % 2}.nii" for n in range(count)]
    lines = ["Cohort 1;;;", "", "Name;KIND;Fixed;Moving", *more[:1], *rows, ";;;", *more[1:]]
    (folder / "cohort.csv").write_text("\r\n".join(lines).replace("~", way), encoding="utf-8-sig")
    return folder / "cohort.csv"


def summary(out):
    with (out / "summary.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def parameters(folder):
    return sitk.ReadTransform(str(folder / "transform.h5")).GetParameters()


def test_bad_rows_stop_nothing_and_a_second_run_does_only_what_changed(scans, tmp_path, capsys):
    bad = [
        '"open;rigid;a;b',
        "P0;rigid;~/ct.nii;~/cbct1.nii",
        "../up;rigid;~/ct.nii;~/cbct1.nii",
        "=1+1;rigid;~/ct.nii;gone.nii",
        "a;affine;b;c",
        "b;rigid;c;d;e",
    ]
    command, out = ["batch", str(manifest(scans, tmp_path, 2, *bad)), "--out", str(tmp_path / "out")], tmp_path / "out"
    assert main(command) == 2
    rows = summary(out)
    assert [row["verdict"] for row in rows] == ["error", "ok", "ok", *["error"] * 5]
    causes = "already taken", "plain folder", "gone.nii does not exist", "rigid or deformable", "more cells"
    assert all(cause in row["reasons"] for cause, row in zip(causes, rows[3:], strict=True))
    assert rows[5]["name"] == "'=1+1"
    assert {path.name for path in (*out.iterdir(), *tmp_path.iterdir())} == {
        "p0",
        "p1",
        "summary.csv",
        "out",
        "cohort.csv",
    }
    alone = dlr.register_rigid(scans / "ct.nii", scans / "cbct1.nii")
    assert parameters(out / "p1") == alone.to_sitk().GetParameters()

    def redone(*flags):
        capsys.readouterr()
        assert main([*command, *flags]) == 0
        return [line.split()[1].strip(":") for line in capsys.readouterr().out.splitlines() if line.endswith(": ok")]

    manifest(scans, tmp_path, 2)
    assert redone() == []
    os.utime(scans / "cbct1.nii")
    assert redone() == ["p1"]
    (out / "p0/warped.nrrd").unlink()
    assert redone() == ["p0"]
    assert redone("--no-refine") == ["p0", "p1"]


def test_a_result_or_a_summary_that_no_batch_made_is_kept(scans, rigid_result, tmp_path):
    rigid_result.save(tmp_path / "out/p0")
    before = parameters(tmp_path / "out/p0")
    (row,) = dlr.run_batch(manifest(scans, tmp_path, 1), tmp_path / "out")
    assert ("--overwrite" in row["reasons"], parameters(tmp_path / "out/p0")) == (True, before)
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(dlr.InputError, match="no batch's summary"):
        dlr.run_batch(tmp_path / "cohort.csv", tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes with pgrep")
def test_a_local_process_that_is_killed_loses_no_row(scans, tmp_path):
    def kill(done, text):
        if text == "p0: ok":
            found = subprocess.run(["pgrep", "-n", "-P", str(os.getpid()), "-f", "Lib.worker"], capture_output=True)
            os.kill(int(found.stdout), signal.SIGKILL)

    rows = dlr.run_batch(manifest(scans, tmp_path, 3), tmp_path / "out", progress=kill, device="cpu")
    assert [row["verdict"] for row in rows] == ["ok"] * 3


def test_a_dask_worker_that_is_killed_loses_no_row(scans, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, local_directory=tmp_path / "dask"
    ) as cluster:

        def kill(done, text):
            if done == 0.4:
                os.kill(cluster.workers[0].pid, signal.SIGTERM)

        rows = dlr.run_batch(
            manifest(scans, tmp_path, 5), tmp_path / "out", scheduler=cluster.scheduler_address, progress=kill
        )
    assert [row["verdict"] for row in rows] == ["ok"] * 5
    alone = dlr.register_rigid(scans / "ct.nii", scans / "cbct0.nii")
    np.testing.assert_allclose(parameters(tmp_path / "out/p4"), alone.to_sitk().GetParameters(), atol=0.005)
    assert json.loads((tmp_path / "out/p4/result.json").read_text())["verdict"] == "ok"


def test_a_note_with_a_line_break_stays_in_its_row(tmp_path):
    (tmp_path / "a.csv").write_text('name,note,kind,fixed,moving\na,"first\nsecond",rigid,b,c\n')
    assert [(job.name, job.problem) for job in read_jobs(tmp_path / "a.csv", None, {})] == [("a", "")]


def test_quick_reaches_the_deformable_rows_only(scans, breaths, tmp_path):
    for name in ("fixed", "moving"):
        sitk.WriteImage(image_of(getattr(breaths["0%"], name)), tmp_path / f"{name}.nii")
    path, out = manifest(scans, tmp_path, 1, "lung;deformable;fixed.nii;moving.nii"), tmp_path / "out"
    assert main(["batch", str(path), "--out", str(out), "--quick"]) == 0
    options = [json.loads((out / name / "result.json").read_text())["options"] for name in ("lung", "p0")]
    assert [one.get("quick") for one in options] == [True, None]
