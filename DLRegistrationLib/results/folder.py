"""A result folder counts as finished once it holds result.json, and is never overwritten unasked."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError

FORMAT_VERSION = 1
RECORD = "result.json"
PAIR_FILES = ("transform.h5", "warped.nrrd", "fusion.png", "report.html")


def check_folder(folder: Path, overwrite: bool, names: Collection[str] = PAIR_FILES) -> None:
    """Raise now what saving these entries would raise later."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.exists(path))
    if not existing.is_dir():
        raise InputError(f"The result cannot be saved in {folder}: {existing} is a file.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"The result cannot be saved in {folder}: there is no permission to write there.")
    taken = [name for name in (*names, RECORD) if os.path.lexists(folder / name)]
    if taken and not overwrite:
        raise InputError(
            f"{folder} already holds {', '.join(taken)}. Choose another folder, "
            "or replace the result with --overwrite (overwrite=True in Python)."
        )
    if foreign := [name for name in taken if (folder / name).is_dir() and name not in _contents(folder)]:
        raise InputError(f"{folder / foreign[0]} is no part of an earlier result, so it is not replaced. Move it away.")


def _contents(folder: Path) -> list[str]:
    """The entries that the folder's result says it wrote."""
    try:
        listed = json.loads((folder / RECORD).read_text(encoding="utf-8"))["contents"]
        return [path.name for path in folder.iterdir() if path.name in list(listed)]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def write_record(folder: Path, record: dict[str, Any], began: float) -> None:
    """The last thing to be written. `began` is when the writing began, by `time.perf_counter`."""
    record["seconds"]["total"] = round(record["seconds"]["total"] + time.perf_counter() - began, 3)
    record = record | {"contents": sorted(path.name for path in folder.iterdir())}
    (folder / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


@contextmanager
def staging(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A scratch folder. Once all is written, its entries take the place of the earlier result's, result.json last."""
    check_folder(folder, overwrite, ())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
            yield Path(scratch)
            names = [path.name for path in Path(scratch).iterdir() if path.name != RECORD]
            check_folder(folder, overwrite, names)
            for path in (folder / name for name in (RECORD, *_contents(folder))):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
            for name in (*names, RECORD):
                Path(scratch, name).replace(folder / name)
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or "a file could not be written; the disk may be full"
        raise InputError(f"The result cannot be saved in {folder}: {cause}.") from error
