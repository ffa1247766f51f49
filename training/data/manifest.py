"""A table of one's own scans. Paths are relative to its folder."""

from functools import partial
from pathlib import Path

from DLRegistrationLib import InputError, read_volume
from DLRegistrationLib.io.landmarks import read_points
from DLRegistrationLib.io.tables import Row, read_table

from .cases import Case, Landmarks, Scans

_VOLUMES = "fixed", "moving", "fixed_labels", "moving_labels"
_POINTS = "fixed_points", "moving_points"
_SPLITS = {
    "": "",
    "train": "train",
    "training": "train",
    "val": "validation",
    "validation": "validation",
    "test": "test",
}


def manifest_cases(manifest: Path) -> list[Case]:
    cases = []
    for number, row in enumerate(read_table(manifest, ["patient", "fixed"])[1], 1):
        paths = {column: _path(manifest, row, column) for column in (*_VOLUMES, *_POINTS) if row[column]}
        if not (row["patient"] and row["fixed"]):
            raise InputError(f"{row.where} needs both a patient and a fixed scan.")
        if row["split"].casefold() not in _SPLITS:
            raise InputError(f"{row.where}: the split must be train, validation or test, not '{row['split']}'.")
        for column, needs in {
            "fixed_points": "moving_points",
            "moving_points": "fixed_points",
            "moving_labels": "fixed_labels",
        }.items():
            if row[column] and not (row[needs] and row["moving"]):
                raise InputError(f"{row.where} has {column}, so it also needs moving and {needs}.")
        cases.append(
            Case(
                f"pair {number}",
                " ".join(row["patient"].casefold().split()),
                partial(_read, paths),
                _SPLITS[row["split"].casefold()],
            )
        )
    return cases


def _path(manifest: Path, row: Row, column: str) -> Path:
    path = manifest.parent / Path(row[column].replace("\\", "/")).expanduser()
    if not path.exists():
        raise InputError(f"{row.where}: {path} does not exist.")
    return path


def _read(paths: dict[str, Path]) -> Scans:
    landmarks = None
    if "fixed_points" in paths:
        fixed_mm, groups = read_points(paths["fixed_points"], "fixed")
        landmarks = Landmarks(fixed_mm, read_points(paths["moving_points"], "moving")[0], groups)
    fixed, moving, fixed_labels, moving_labels = (
        read_volume(paths[name]) if name in paths else None for name in _VOLUMES
    )
    assert fixed
    return Scans(fixed, moving, fixed_labels, moving_labels, landmarks)
