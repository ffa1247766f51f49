"""A result folder counts as finished once it holds result.json, and is never overwritten unasked."""

import json
import os
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import InputError

FORMAT_VERSION = 1
RECORD = "result.json"
_REPLACED, _LOCK = ".replacing.json", ".lock"
_STALE_LOCK_S = 10
PAIR_FILES = ("transform.h5", "warped.nrrd", "fusion.png", "report.html")


def check_folder(folder: Path, overwrite: bool, names: Collection[str] = PAIR_FILES) -> None:
    """Raise now what saving these entries would raise later."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.exists(path))
    if not existing.is_dir():
        raise InputError(f"The result cannot be saved in {folder}: {existing} is a file.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"The result cannot be saved in {folder}: there is no permission to write there.")
    taken = [name for name in (*names, RECORD) if os.path.lexists(folder / name)]
    taken = [name for name in taken if name not in _contents(folder, [_REPLACED])]
    if taken and not overwrite:
        raise InputError(
            f"{folder} already holds {', '.join(taken)}. Choose another folder, "
            "or replace the result with --overwrite (overwrite=True in Python)."
        )
    if foreign := [name for name in taken if (folder / name).is_dir() and name not in _contents(folder)]:
        raise InputError(f"{folder / foreign[0]} is no part of an earlier result, so it is not replaced. Move it away.")


def earlier_record(folder: Path, name: str = RECORD) -> dict[str, Any]:
    """Nothing if the folder holds no finished result."""
    try:
        return dict(json.loads((folder / name).read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError):
        return {}


def _contents(folder: Path, names: Collection[str] = (RECORD, _REPLACED)) -> list[str]:
    """The entries that a result says it wrote, or that one was writing when it was killed."""
    listed = [name for record in names for name in earlier_record(folder, record).get("contents") or ()]
    return [path.name for path in folder.iterdir() if path.name in listed] if listed else []


def write_record(folder: Path, record: dict[str, Any], began: float) -> None:
    """The last thing to be written. `began` is when the writing began, by `time.perf_counter`."""
    record["seconds"]["total"] = round(record["seconds"]["total"] + time.perf_counter() - began, 3)
    record = record | {"contents": sorted(path.name for path in folder.iterdir())}
    (folder / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


@contextmanager
def staging(folder: Path, overwrite: bool, inputs: Collection[Path] = ()) -> Iterator[Path]:
    """A scratch folder. Once all is written, its entries take the place of the earlier result's, result.json last."""
    check_folder(folder, overwrite, ())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
            yield Path(scratch)
            names = [path.name for path in Path(scratch).iterdir() if path.name != RECORD]
            with _locked(folder):
                check_folder(folder, overwrite, names)
                replaced = [folder / name for name in {*_contents(folder), *names}]
                for path in replaced:
                    if any(source.resolve().is_relative_to(folder.resolve() / path.name) for source in inputs):
                        raise InputError(
                            f"{path} is an input of this result, so it is not replaced. Choose another folder."
                        )
                # If this is killed, the next writer still knows which entries are no user's.
                Path(scratch, _REPLACED).write_text(json.dumps({"contents": [path.name for path in replaced]}))
                Path(scratch, _REPLACED).replace(folder / _REPLACED)
                for path in (folder / RECORD, *replaced):
                    if os.path.lexists(path):
                        path.replace(Path(scratch, f".old-{path.name}"))
                for name in (*names, RECORD):
                    Path(scratch, name).replace(folder / name)
                (folder / _REPLACED).unlink()
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or "a file could not be written; the disk may be full"
        raise InputError(f"The result cannot be saved in {folder}: {cause}.") from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """It is held for a few renames, so one that lasts was left by a killed process."""
    deadline = time.monotonic() + _STALE_LOCK_S
    while time.monotonic() < deadline:
        with suppress(FileExistsError):
            (folder / _LOCK).mkdir()
            break
        time.sleep(0.01)
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).rmdir()
