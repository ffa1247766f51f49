"""The DICOM files of a folder or a zip. A zip is read in memory, and never unpacked."""

import io
import logging
import os
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.datadict import tag_for_keyword

from ...errors import InputError
from ..limits import MOST_FILES, MOST_MEMBER_BYTES, MOST_UNPACKED_BYTES

_FIRST_GROUPS = b"\x02\x00", b"\x08\x00", b"\x00\x08"  # of a file without the preamble


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def opened(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self.path)


class _File(io.BufferedReader):
    """A damaged length must not allocate more than the file holds."""

    def __init__(self, path: Path, size: int) -> None:
        super().__init__(io.FileIO(os.fspath(path)))
        self._size = size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self._size))


@dataclass(frozen=True)
class Place:
    path: Path  # within a zip, as if that were a folder
    size: int
    archive: Archive | None = None
    member: str = ""

    def __str__(self) -> str:
        return str(self.path)

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.archive.opened.read(self.member)) if self.archive else _File(self.path, self.size)


def places_in(path: Path) -> list[Place]:
    def refuse(error: OSError) -> None:
        raise error

    places: list[Place] = []
    walked = os.walk(path, onerror=refuse, followlinks=True) if path.is_dir() else [(str(path.parent), [], [path.name])]
    seen: set[str] = set()
    for folder, folders, names in walked:
        real = os.path.realpath(folder)
        folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith(".unfinished-"))
        for file in () if real in seen else (Path(folder, name) for name in sorted(names)):
            if file.is_file():
                places += _members(file) if file.suffix.lower() == ".zip" else [Place(file, file.stat().st_size)]
            if len(places) > MOST_FILES:
                raise InputError(f"{path} holds over {MOST_FILES:,} files. Give the folder of one patient.")
        seen.add(real)
    return places


def _members(path: Path) -> list[Place]:
    archive = Archive(path)
    try:
        members = sorted((one for one in archive.opened.infolist() if not one.is_dir()), key=lambda one: one.filename)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read: the zip is damaged or incomplete.") from error
    sizes = [one.file_size for one in members]
    if sum(sizes) > MOST_UNPACKED_BYTES or max(sizes, default=0) > MOST_MEMBER_BYTES:
        raise InputError(
            f"{path} is too large unpacked. The limits are {MOST_UNPACKED_BYTES // 2**30} GB, and "
            f"{MOST_MEMBER_BYTES // 2**30} GB a file."
        )
    if any(one.flag_bits & 1 for one in members):
        raise InputError(f"{path} has a password. Unpack it first.")
    return [Place(path / one.filename.lstrip("/"), one.file_size, archive, one.filename) for one in members]


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom's warnings and its log quote header values, which may identify the patient."""
    log = logging.getLogger("pydicom")
    was_disabled, log.disabled = log.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
            yield
    finally:
        log.disabled = was_disabled


@contextmanager
def parsing(place: Place | str) -> Iterator[None]:
    try:
        with quietly():
            yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{place} cannot be read: {error.strerror}.") from error
    except Exception as error:  # a damaged file can fail anywhere in the parser
        raise InputError(f"{place} is damaged or incomplete.") from error


def read_header(place: Place) -> tuple[Dataset, int] | None:
    """All before the pixels, and where they begin. None if it is no DICOM."""
    with place.open() as file:
        start = file.read(132)
        if start[128:] != b"DICM" and not (start.startswith(_FIRST_GROUPS) and len(start) == 132):
            return None
        file.seek(0)
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        if "TransferSyntaxUID" not in header.file_meta:
            implicit, little = header.original_encoding
            explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
            header.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
        return header, file.tell()


def read_whole(place: Place, header: Dataset) -> Dataset:
    with place.open() as file:
        whole = pydicom.dcmread(file, force=True)
    whole.file_meta = header.file_meta
    return whole


def code(dataset: Dataset, keyword: str) -> str:
    """An ASCII value as it is stored. pydicom's own conversion would take longer than reading the pixels."""
    element = dataset.get_item(tag_for_keyword(keyword) or 0, keep_deferred=True)
    value: Any = element and element.value
    if isinstance(value, bytes):
        return value.decode("latin-1").strip(" \0")
    return "" if value is None else text(dataset, keyword)


def text(dataset: Dataset, keyword: str) -> str:
    value = dataset.get(keyword)
    return "" if value is None else "\\".join(map(str, value)) if hasattr(value, "append") else str(value).strip()


def decimals(dataset: Dataset, keyword: str) -> np.ndarray:
    stored = code(dataset, keyword)
    values = np.array(stored.split("\\") if stored else [], float)
    if not (np.abs(values) < 1e9).all():
        raise ValueError(f"{keyword} is impossible")
    return values


def items(dataset: Dataset, *keywords: str) -> list[Dataset]:
    """All the items at the end of a path of sequences."""
    found = [dataset]
    for keyword in keywords:
        found = [item for holder in found for item in holder.get(keyword) or ()]
    return found


def referenced_uids(dataset: Dataset, *keywords: str) -> frozenset[str]:
    return frozenset(code(item, "ReferencedSOPInstanceUID") for item in items(dataset, *keywords)) - {""}
