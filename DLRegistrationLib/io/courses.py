"""Finding a course's planning CT and its CBCTs in an export."""

from datetime import datetime
from typing import TYPE_CHECKING

from ..errors import InputError
from .limits import MOST_COURSE_SCANS

if TYPE_CHECKING:
    from .dicom.export import Export
    from .dicom.series import Series


def find_course(
    export: "Export", series: str | int | None
) -> tuple["Series", list[tuple[datetime, "Series"]], list[str]]:
    """The planning CT, the CBCTs in date order, and notes on the other series."""
    from .dicom.choice import chosen_scan

    planning = chosen_scan(export, "planning", series, "--series")
    others = [scan for scan in export.scans if scan is not planning and not scan.is_ours]
    own = [scan for scan in others if scan["PatientID"] == planning["PatientID"]]
    cbcts = [scan for scan in own if scan.is_cbct] or [scan for scan in own if not export.attached(scan, "RTPLAN")]
    if not 1 <= len(cbcts) <= MOST_COURSE_SCANS:
        raise InputError(
            f"{export.path} holds {len(cbcts)} CBCTs of that patient; a course has 1 to {MOST_COURSE_SCANS}."
        )
    notes = [
        f"{export.word_for(scan)} was left out: it is {'no CBCT' if scan in own else 'of another patient'}."
        for scan in others
        if scan not in cbcts
    ]
    return planning, sorted(((scan.identity.scanned_at(), scan) for scan in cbcts), key=lambda one: one[0]), notes
