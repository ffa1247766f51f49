"""A result appears whole or not at all."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import DLRegistrationLib as dlr
from DLRegistrationLib.results.folder import staging, write_record


def write(folder, mark, overwrite):
    with staging(folder, overwrite) as scratch:
        (scratch / "part").mkdir()
        for name in ("a", "b", "part/c"):
            (scratch / name).write_text(mark)
        write_record(scratch, {"mark": mark, "seconds": {"total": 0}}, 0)


def marks(folder):
    return {
        json.loads((folder / "result.json").read_text())["mark"],
        *((folder / n).read_text() for n in ("a", "b", "part/c")),
    }


@pytest.mark.parametrize("overwrite", [False, True])
def test_writers_at_once_never_mix_their_files(tmp_path, overwrite):
    for number in range(15):
        with ThreadPoolExecutor(4) as pool:
            writers = [pool.submit(write, tmp_path / str(number), mark, overwrite) for mark in "wxyz"]
        refusals = [writer.exception() for writer in writers if writer.exception()]
        assert [type(error) for error in refusals] == [dlr.InputError] * (0 if overwrite else 3)
        assert len(marks(tmp_path / str(number))) == 1


@pytest.mark.parametrize("renames", range(9))
def test_a_writer_stopped_at_any_rename_leaves_the_old_result_or_none(tmp_path, monkeypatch, renames):
    write(tmp_path, "old", False)
    counter, rename = iter(range(renames)), Path.replace
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda *paths: sys.exit() if next(counter, None) is None else rename(*paths))
        with pytest.raises(SystemExit):
            write(tmp_path, "new", True)
    is_finished = (tmp_path / "result.json").exists()
    assert not is_finished or marks(tmp_path) == {"old"}
    write(tmp_path, "again", is_finished)
    assert marks(tmp_path) == {"again"}


_FULL_DISK = """
import resource, sys, DLRegistrationLib as dlr
from DLRegistrationLib.phantoms import chest_pair
pair = chest_pair()
result = dlr.register_deformable(pair.fixed, pair.moving)
for size in (1000, 2_000_000, 8_400_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    try:
        result.save(sys.argv[1], overwrite=True)
    except dlr.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_is_named_and_keeps_the_earlier_result(tmp_path):
    write(tmp_path, "old", False)
    said = subprocess.run([sys.executable, "-c", _FULL_DISK, tmp_path], capture_output=True, text=True)
    assert (said.returncode, said.stdout.count("cannot be saved"), said.stderr) == (0, 3, "")
    assert (marks(tmp_path), len(list(tmp_path.iterdir()))) == ({"old"}, 4)


def test_an_input_is_not_replaced_even_with_overwrite(head, rigid_result, tmp_path):
    rigid_result.save(tmp_path)
    before = (tmp_path / "warped.nrrd").read_bytes()
    with pytest.raises(dlr.InputError, match="is an input"):
        dlr.register_rigid(head.fixed, tmp_path / "warped.nrrd").save(tmp_path, overwrite=True)
    assert (tmp_path / "warped.nrrd").read_bytes() == before


def test_the_same_input_gives_the_same_output(head, chest, rigid_result, deformable_result):
    np.testing.assert_array_equal(
        dlr.register_rigid(head.fixed, head.moving).fixed_to_moving.matrix, rigid_result.fixed_to_moving.matrix
    )
    again = dlr.register_deformable(chest.fixed, chest.moving).fixed_to_moving
    np.testing.assert_array_equal(again.vectors_mm, deformable_result.fixed_to_moving.vectors_mm)
