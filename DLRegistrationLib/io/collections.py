"""The scans of a file or a folder that Slicer is to show, with a name for each."""

from collections.abc import Iterator
from pathlib import Path

from ..anatomy.tissue import AIR_HU
from ..errors import InputError
from .breaths import find_phases
from .courses import find_course
from .limits import MOST_SCANS, is_volume_file, name_of, volume_files
from .volumes import LoadedVolume, open_export, read_named, read_series, reading


def scans_in(path: Path, role: str, series: str | None) -> Iterator[tuple[str, LoadedVolume]]:
    """`role` is "planning", "cbct", "phases", "course" or "all"."""
    from .dicom.choice import chosen_scan

    if is_volume_file(path) and not path.is_dir():
        yield name_of(path), read_named(path, "", AIR_HU)
    elif role == "phases":
        yield from ((phase.name, phase.read()) for phase in find_phases(path, series).ordered)
    elif role == "course":
        export = open_export(path)
        planning, dated, _ = find_course(export, series)
        yield planning.name, read_series(export, planning)
        yield from ((f"CBCT {when:%Y-%m-%d %H.%M}", read_series(export, scan)) for when, scan in dated)
    else:
        export, files = open_export(path), []
        if role == "all" and series is None:
            with reading(path):
                files = volume_files(path)
        scans = (
            export.scans
            if role == "all" and series is None and (files or export.scans)
            else [chosen_scan(export, role, series)]
        )
        if len(files) + len(scans) > MOST_SCANS:
            raise InputError(f"{path} holds {len(files) + len(scans)} scans. The limit is {MOST_SCANS}.")
        yield from ((name_of(file), read_named(file, "", AIR_HU)) for file in files)
        for scan in scans:
            mark = " CBCT" if scan.is_cbct and "cbct" not in scan.name.casefold() else ""
            yield scan.name + mark, read_series(export, scan)
