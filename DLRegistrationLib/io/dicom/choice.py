"""Which of an export's scans is meant. Between equally likely ones, the user chooses."""

from collections.abc import Sequence

from ...errors import AmbiguousError, InputError
from .export import Export
from .series import Series

_MOST_LISTED = 12


def chosen_scan(export: Export, role: str = "", wanted: str | int | None = None, flag: str = "series=") -> Series:
    """`role` is "planning", "cbct" or none. `flag` is what the user would give `wanted` with."""
    scans = export.scans
    if not scans:
        raise InputError(export.series[0].problem if export.series else _nothing(export))
    scans = named_scans(export, wanted) if wanted is not None else [s for s in scans if not s.is_ours] or scans
    if wanted is None and len({scan["PatientID"] for scan in scans}) == 1:
        if role == "planning":
            planned = [scan for scan in scans if export.attached(scan, "RTPLAN")]
            scans = planned or [scan for scan in scans if not scan.is_cbct] or scans
        elif role == "cbct":
            scans = [s for s in scans if s.is_cbct] or [s for s in scans if not export.attached(s, "RTPLAN")] or scans
    if len(scans) > 1:
        patients = len({scan["PatientID"] for scan in scans})
        whose = f" of {patients} patients" if patients > 1 else ""
        cause = f"{export.path} holds {len(scans)} CT series{whose} that could be meant."
        raise AmbiguousError(cause, flag, {export.word_for(scan): _described(scan) for scan in scans})
    return scans[0]


def named_scans(export: Export, wanted: str | int) -> list[Series]:
    """By the place in the listing (scan2), the series number, the UID, or part of the description."""
    word, scans = str(wanted).strip().casefold(), export.scans
    found = (
        [s for s in scans if word in (export.word_for(s), s.title.casefold(), s.name.casefold())]
        or [s for s in scans if word in (s["SeriesNumber"], s["SeriesNumber"] + s.part, s["SeriesInstanceUID"])]
        or [scan for scan in scans if word and not word.isdigit() and word in scan.title.casefold()]
    )
    if not found:
        raise InputError(f"{export.path} holds no series '{wanted}'. It has: {listed(export, scans)}.")
    return found


def listed(export: Export, scans: Sequence[Series]) -> str:
    names = [f"{export.word_for(scan)} ({_described(scan)})" for scan in scans[:_MOST_LISTED]]
    return "; ".join([*names, *(["and more, which 'dlreg inspect' lists"] if scans[_MOST_LISTED:] else [])])


def _described(scan: Series) -> str:
    return ", ".join(filter(None, [f"series {scan.name}", scan.date, f"{len(scan.slices)} slices"]))


def _nothing(export: Export) -> str:
    if export.damaged:
        return f"{export.damaged[0]} is damaged or incomplete."
    others = "; ".join(f"{count} {what}" for what, count in export.passed_over.items())
    return f"{export.path} holds no DICOM CT slices.{f' Its files: {others}.' if others else ''}"
