"""What to do for each row of a manifest, and the summary."""

import os
import shutil
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from ..couch.shift import CouchShift
from ..errors import InputError
from ..io.tables import write_table
from ..options import DEVICES, Progress, no_progress
from ..results.folder import check_folder, earlier_record
from ..worker.rows import is_up_to_date
from .manifest import SUMMARY, Job, read_jobs
from .runners import locally, on_dask

_COLUMNS = "name", "kind", "verdict", "reasons", "seconds", *CouchShift._fields
_SUMMARY_EVERY_S = 2


def run_batch(
    manifest: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    scheduler: str | None = None,
    jobs: int | None = None,
    refine: bool = True,
    quick: bool = False,
    model: str | os.PathLike[str] | None = None,
    device: str = "auto",
    dicom: bool = True,
    anonymous: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> list[dict[str, Any]]:
    """Register each row into `out`/name, unless its result is up to date. Returns the rows of summary.csv.

    A row without a result has the verdict "error". `scheduler` is a Dask cluster's address. Without one, `jobs` local
    processes run. `overwrite` replaces results that no batch made.
    """
    manifest, out, progress = Path(manifest).expanduser(), Path(out).expanduser().absolute(), progress or no_progress
    if device not in DEVICES or (jobs is not None and jobs < 1):
        raise InputError(f"The device must be one of {', '.join(DEVICES)}, and the number of jobs at least 1.")
    listed = read_jobs(manifest, model, {"refine": bool(refine), "device": device}, bool(quick))
    saving = {"dicom": dicom, "anonymous": anonymous}
    _check_summary(out, manifest, overwrite)
    lines, due = [], dict[int, dict[str, Any]]()
    for number, job in enumerate(listed):
        try:
            work = _work(job, out, saving, overwrite)
            due |= {number: work} if work else {}
            lines.append(_line(job, out, "It has not been run yet." if work else ""))
        except (InputError, OSError) as error:
            lines.append(_line(job, out, str(error)))
    progress(0, f"{len(due)} of {len(listed)} rows to do")
    numbers, rows, written_at = list(due), list(due.values()), _write_summary(lines, out)
    try:
        if rows:
            with closing(on_dask(rows, scheduler) if scheduler else locally(rows, jobs, device != "cpu")) as ended:
                for count, (place, why) in enumerate(ended, 1):
                    job = listed[numbers[place]]
                    _sweep_up(out / job.name)
                    lines[numbers[place]] = line = _line(job, out, why)
                    progress(count / len(rows), f"{job.name}: {line['verdict']}")
                    if time.monotonic() - written_at > _SUMMARY_EVERY_S:
                        written_at = _write_summary(lines, out)
    finally:
        _write_summary(lines, out)
    return lines


def _check_summary(out: Path, manifest: Path, overwrite: bool) -> None:
    check_folder(out, True, ())
    summary = out / SUMMARY
    if summary.exists():
        if summary.is_dir() or summary.samefile(manifest):
            raise InputError(f"{summary} is in the way of the summary. Rename it, or choose another folder.")
        with summary.open("rb") as file:
            if b"name,kind,verdict" not in file.readline(200) and not overwrite:
                raise InputError(f"{summary} is no batch's summary. Choose another folder, or give --overwrite.")


def _work(job: Job, out: Path, saving: dict[str, Any], overwrite: bool) -> dict[str, Any] | None:
    """The arguments of `run_row`, or None if the row is up to date."""
    if job.problem:
        raise InputError(job.problem)
    folder, key = out / job.name, job.key(saving)
    if folder.is_symlink():
        raise InputError(f"{folder} is a link, which would lead out of the output folder.")
    if is_up_to_date(folder, key):
        return None
    may_replace = overwrite or "batch_key" in earlier_record(folder)
    check_folder(folder, may_replace)
    return {
        "kind": job.kind,
        "scans": job.scans,
        "options": job.options,
        "folder": str(folder),
        "batch_key": key,
        "saving": saving | {"overwrite": may_replace},
    }


def _sweep_up(folder: Path) -> None:
    """After a process that was killed while it wrote."""
    for scratch in folder.glob(".unfinished-*"):
        shutil.rmtree(scratch, ignore_errors=True)


def _line(job: Job, out: Path, why: str) -> dict[str, Any]:
    line = dict.fromkeys(_COLUMNS) | {"name": job.name, "kind": job.kind, "verdict": "error", "reasons": why}
    if why:
        return line
    record = earlier_record(out / job.name)
    if "verdict" not in record:
        return line | {"reasons": "Its result is not to be seen from this machine."}
    return line | {
        "verdict": record["verdict"],
        "reasons": " ".join(record["reasons"]),
        "seconds": record["seconds"]["total"],
        **record.get("couch_shift", {}),
    }


def _write_summary(lines: list[dict[str, Any]], out: Path) -> float:
    """Whole or not at all. Returns when."""
    scratch = out / f".unfinished-{os.getpid()}.csv"
    try:
        out.mkdir(parents=True, exist_ok=True)
        write_table({name: [line[name] for line in lines] for name in _COLUMNS}, scratch)
        scratch.replace(out / SUMMARY)
    except OSError as error:
        raise InputError(
            f"{out / SUMMARY} cannot be written: {error.strerror}. Is it open in a spreadsheet?"
        ) from error
    return time.monotonic()
