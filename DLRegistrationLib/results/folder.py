"""A result folder counts as finished once it holds result.json, and is never overwritten unasked."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError

FORMAT_VERSION = 1
FILES = ("transform.h5", "warped.nrrd", "fusion.png", "result.json")


def check_folder(folder: Path, overwrite: bool) -> None:
    """Raise now what saving would raise later."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.exists(path))
    if not existing.is_dir():
        raise InputError(f"The result cannot be saved in {folder}: {existing} is a file.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"The result cannot be saved in {folder}: there is no permission to write there.")
    taken = [name for name in FILES if os.path.lexists(folder / name)]
    if taken and not overwrite:
        raise InputError(
            f"{folder} already holds {', '.join(taken)}. Choose another folder, "
            "or replace the result with --overwrite (overwrite=True in Python)."
        )


@contextmanager
def staging(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A scratch folder for FILES. They move into `folder` once all are written, result.json last."""
    check_folder(folder, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
            yield Path(scratch)
            check_folder(folder, overwrite)
            (folder / FILES[-1]).unlink(missing_ok=True)
            for name in FILES:
                Path(scratch, name).replace(folder / name)
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or "a file could not be written; the disk may be full"
        raise InputError(f"The result cannot be saved in {folder}: {cause}.") from error
