"""What `register_course` returns."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..clinic.course import Entry, course_errors, course_table, errors_table, trend_plots
from ..clinic.dose import DoseComparison, compare_doses, shares_of, summed, whole_dose
from ..errors import InputError
from ..geometry import Rigid
from ..io.records import EXPORT_FOLDER, Records
from ..io.tables import write_table
from ..io.volumes import LoadedVolume
from ..options import VERDICTS, Progress, no_progress
from ..words import COUCH_ORDER
from .finding import Finding
from .folder import FORMAT_VERSION, staging, write_record
from .outputs import write_volumes
from .registration import Registration


@dataclass(frozen=True, eq=False)
class CourseScan:
    entry: Entry
    finding: Finding = field(repr=False)  # before the couch's own checks
    read: Callable[[], LoadedVolume] = field(repr=False)
    records: Records = field(repr=False)
    evidence: dict[str, Any] = field(repr=False)  # its landmarks and its reverse registration

    @property
    def folder(self) -> str:
        visit = self.entry.visit
        return f"fraction{visit.fraction:02}" + f"-verification{visit.repeat}" * bool(visit.repeat)


@dataclass(frozen=True, eq=False)
class Course:
    """A planning CT with all its CBCTs, in date order. It reads each CBCT when that is due."""

    scans: list[CourseScan]
    fixed: LoadedVolume = field(repr=False)
    seconds: dict[str, float]
    weights: Sequence[float] | None = None  # of the fractions, for the summed dose
    notes: list[str] = field(default_factory=list)

    @property
    def entries(self) -> list[Entry]:
        return [scan.entry for scan in self.scans]

    @property
    def verdict(self) -> str:
        return max((entry.verdict for entry in self.entries), key=VERDICTS.index)

    @property
    def reasons(self) -> list[str]:
        return [
            f"{s.entry.visit.label}: {why}"
            for s in self.scans
            for why in (*s.finding.reasons, *s.entry.correction.doubts)
        ]

    @property
    def missing(self) -> dict[str, str]:
        """Why scans have no couch shift, by the option that would supply it."""
        return {option: why for entry in self.entries for option, why in entry.correction.found.missing.items()}

    def pair(self, number: int) -> Registration:
        """Of `scans[number]`."""
        scan = self.scans[number]
        return Registration.of(scan.finding, self.fixed, scan.read(), scan.entry.correction.setup, **scan.evidence)

    @cached_property
    def dose(self) -> DoseComparison | None:
        """The planned dose, and the dose that the whole course gives if the scanned fractions stand for it."""
        scans = [scan for scan in self.scans if not scan.entry.visit.repeat]
        shares, parts = shares_of(self.weights, len(scans), "fraction"), []
        try:
            planned = whole_dose(self.fixed.records)
            if planned is None:
                return None
            for scan, share in zip(scans, shares, strict=True):
                found, applied, own = scan.finding.fixed_to_moving, scan.entry.applied, whole_dose(scan.records)
                assert isinstance(found, Rigid)
                if share and scan.entry.verdict == "failed":
                    raise InputError(f"{scan.entry.visit.label} failed. Give it the weight 0 to go on without it.")
                if own:
                    parts.append((own.values, found, share))
                elif applied and scan.entry.correction.room:
                    parts.append((planned.values, applied.inverse().after(found), share))
                elif share:
                    raise InputError(
                        f"{scan.entry.visit.label} has neither its own dose nor a known online couch shift."
                    )
        except InputError as error:
            self.notes.append(f"No dose was accumulated. {error}")
            return None
        method = (
            f"The weighted mean of {len(scans)} fractions, each as the whole course's dose, mapped rigidly. A CBCT "
            "without its own dose gets the planned one, displaced by what the online match left of ours."
        )
        total = summed([part for part in parts if part[2]], planned.values.grid)
        return compare_doses(
            planned,
            replace(planned, name="Dose accumulated over the fractions", values=total),
            method,
            self.fixed.records.structures,
        )

    def record(self) -> dict[str, Any]:
        """The content of result.json."""
        last = self.scans[-1].finding.record()
        return {
            "format_version": FORMAT_VERSION,
            "kind": "course",
            "verdict": self.verdict,
            "reasons": self.reasons,
            **{key: last[key] for key in ("model", "device", "device_note", "options")},
            "seconds": {name: round(value, 3) for name, value in self.seconds.items()},
            "scans": [
                {
                    "fraction": scan.entry.visit.fraction,
                    "is_verification": bool(scan.entry.visit.repeat),
                    "folder": scan.folder,
                    "verdict": scan.entry.verdict,
                    **{match: shift and shift.record() for match, shift in scan.entry.shifts().items()},
                }
                for scan in self.scans
            ],
            "errors": {
                match: {kind: shift and shift.record() for kind, shift in both.items()}
                for match, both in course_errors(self.entries).items()
            },
        }

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        dicom: bool = True,
        anonymous: bool = False,
        progress: Progress | None = None,
    ) -> list[str]:
        """Write a pair's folder for each CBCT, the tables, the plots and the report. Returns notes."""
        from ..clinic.report import Section, scans_section, write_report
        from .pair_report import NUDGED, dose_section, method_section, pictures_of

        began, notes, entries, dose = time.perf_counter(), [], self.entries, self.dose
        with staging(Path(folder).expanduser(), overwrite, self.fixed.sources) as scratch:
            for number, scan in enumerate(self.scans):
                (progress or no_progress)(number / len(self.scans), f"Writing {scan.entry.visit.label}")
                (scratch / scan.folder).mkdir()
                notes += self.pair(number).write(scratch / scan.folder, dicom, anonymous=anonymous)
            tables = {"course": course_table(entries, not anonymous), "errors": errors_table(entries)}
            for name, table in (tables | ({"dose": dose.table} if dose else {})).items():
                write_table(table, scratch / f"{name}.csv")
            plots = pictures_of(*trend_plots(entries))
            for name, (_, picture) in zip(("trend-shifts", "trend-angles"), plots, strict=False):
                picture.save(scratch / f"{name}.png")
            write_volumes({"accumulated-dose": dose.after.values if dose else None}, scratch)
            if dose and dicom and any(scratch.glob(f"*/{EXPORT_FOLDER}")):
                from .dicom_export import write_summed_dose

                write_summed_dose(dose.after, self.fixed, scratch, "RIGID")
            lines = [COUCH_ORDER, "The difference is ours less the online match.", *self.missing.values(), *self.notes]
            sections = [
                scans_section({"Planning CT": self.fixed.identity}, anonymous),
                Section("Method", method_section(self.scans[0].finding).lines[:1]),
                Section("Trend", ["Of the set-up scans, without the verification scans."], [tables["errors"]], plots),
                Section("Each scan", [*lines, "Each has its own report, with its fusion."], [tables["course"]]),
                *([dose_section(dose)] if dose else []),
            ]
            reasons = [f"{e.visit.label}: {NUDGED}" for e in entries if e.is_nudged] + self.reasons
            write_report(scratch / "report.html", "Course of treatment", self.verdict, reasons, sections)
            write_record(scratch, self.record(), began)
        return list(dict.fromkeys([*notes, *self.notes]))
