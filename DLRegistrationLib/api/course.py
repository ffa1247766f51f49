"""Registering all the CBCTs of a course."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from ..clinic.course import Entry, online_match, rigid_links, visits_at
from ..clinic.dose import shares_of
from ..errors import InputError
from ..io.courses import find_course
from ..io.online import read_online
from ..io.volumes import LoadedVolume, open_export, path_of, read_series
from ..options import Progress, no_progress, part_of
from ..results.course import Course, CourseScan
from .inputs import PathLike
from .pairs import register_rigid


def register_course(
    folder: PathLike,
    *,
    series: str | int | None = None,
    online: PathLike | None = None,
    weights: Sequence[float] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Course:
    """Register each CBCT of a DICOM export to its planning CT. The other options are those of `register_rigid`.

    `series` names the planning CT, if that is not clear. `online` is a table of the shifts that were made at the
    machine; without it they come from the REG objects. `weights` are the fractions' shares of the summed dose.
    """
    began, progress = time.perf_counter(), progress or no_progress
    progress(0, "Finding the scans")
    export = open_export(path_of(folder, "The course"))
    planning, dated, notes = find_course(export, series)
    visits = visits_at([when for when, _ in dated])
    shares_of(weights, visits[-1].fraction, "fraction")
    listed = online and read_online(path_of(online, "The online table"), [visit[:2] for visit in visits])
    fixed, matches, scans = read_series(export, planning), export.matches(notes), []
    for number, (visit, (_, cbct)) in enumerate(zip(visits, dated, strict=True)):
        moving: LoadedVolume = read_series(export, cbct)
        links = rigid_links(matches, planning.identity, cbct.identity)
        report = part_of(progress, number, len(visits), f"{visit.label}: ")
        try:
            pair = register_rigid(fixed, moving, progress=report, compare_with=[link for _, link in links], **options)
        except InputError as error:
            raise InputError(f"{visit.label} (series {cbct.name}): {error}") from error
        reported = listed[number] if listed else online_match(links)
        if len(links) > 1 and reported is None:
            notes.append(f"{visit.label} has {len(links)} REG objects, and none is marked as the online match.")
        assert pair.correction
        entry = Entry(visit, pair.verdict, pair.correction, reported)
        scans.append(
            CourseScan(
                entry, pair.automatic, partial(read_series, export, cbct), moving.records, {"reverse": pair.reverse}
            )
        )
    seconds = {
        "registration": sum(s.finding.seconds["registration"] for s in scans),
        "total": time.perf_counter() - began,
    }
    return Course(scans, pair.fixed, seconds, weights, notes)
