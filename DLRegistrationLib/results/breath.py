"""What `register_4dct` returns."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..clinic.cycle import cycle_doubts, end_exhale
from ..clinic.room import Facts
from ..io.breaths import phase_named
from ..io.volumes import LoadedVolume
from ..options import VERDICTS, Progress, no_progress
from ..words import as_file_name
from .finding import Finding
from .folder import FORMAT_VERSION, staging, write_record
from .registration import Registration
from .study import Study


@dataclass(frozen=True, eq=False)
class RegisteredPhase:
    label: str
    lung_ml: float
    read: Callable[[], LoadedVolume] = field(repr=False)
    facts: Facts = field(repr=False)
    finding: Finding | None  # None for the reference
    evidence: dict[str, Any] = field(repr=False)  # its landmarks and its reverse registration


@dataclass(frozen=True, eq=False)
class Breath:
    """A 4DCT with every phase registered to one. It holds that one's voxels, and reads the others when they are due."""

    phases: list[RegisteredPhase]  # in breathing order
    fixed: LoadedVolume = field(repr=False)
    left_out: dict[str, str]  # why, by name
    seconds: dict[str, float]
    gate: Sequence[str] | None = None
    weights: Sequence[float] | None = None

    @cached_property
    def study(self) -> Study:
        """Contours, motion, ventilation and dose."""
        return Study(self, self.gate, self.weights)

    @property
    def labels(self) -> list[str]:
        return [phase.label for phase in self.phases]

    @property
    def reference(self) -> str:
        return next(phase.label for phase in self.phases if phase.finding is None)

    @property
    def end_inhale(self) -> str:
        return max(self.phases, key=lambda phase: phase.lung_ml).label

    @property
    def end_exhale(self) -> str:
        return self.labels[end_exhale([phase.lung_ml for phase in self.phases])]

    @property
    def doubts(self) -> list[str]:
        """About the series as a whole."""
        return cycle_doubts(self.labels, [phase.lung_ml for phase in self.phases])

    @property
    def findings(self) -> dict[str, Finding]:
        return {phase.label: phase.finding for phase in self.phases if phase.finding}

    @property
    def verdict(self) -> str:
        """The worst of the phases'."""
        verdicts = [finding.verdict for finding in self.findings.values()]
        return max([*verdicts, "check" if self.doubts else "ok"], key=VERDICTS.index)

    @property
    def reasons(self) -> list[str]:
        return self.doubts + [f"{label}: {why}" for label, finding in self.findings.items() for why in finding.reasons]

    def pair(self, label: str | float) -> Registration:
        """The reference is fixed, and this phase is moving."""
        labels = list(self.findings)
        label = labels[phase_named(labels, label)]
        phase = self.phases[self.labels.index(label)]
        return Registration.of(self.findings[label], self.fixed, phase.read(), **phase.evidence)

    def record(self) -> dict[str, Any]:
        """The content of result.json."""
        last = list(self.findings.values())[-1]
        return {
            "format_version": FORMAT_VERSION,
            "kind": "4dct",
            "verdict": self.verdict,
            "reasons": self.reasons,
            "model": last.model,
            "device": last.device,
            "device_note": last.device_note,
            "options": last.options,
            "seconds": {name: round(value, 3) for name, value in self.seconds.items()},
            "reference": self.reference,
            "end_inhale": self.end_inhale,
            "end_exhale": self.end_exhale,
            "phases": [
                {
                    "label": phase.label,
                    "folder": self.folder_of(phase.label),
                    "lung_ml": round(phase.lung_ml),
                    "verdict": phase.finding and phase.finding.verdict,
                }
                for phase in self.phases
            ],
            "left_out": [{"name": name, "why": why} for name, why in self.left_out.items()],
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
        """Write a pair's folder for each phase but the reference, and the study. Returns notes on what was left out."""
        from .breath_folder import write_study

        began = time.perf_counter()
        with staging(Path(folder).expanduser(), overwrite, self.fixed.sources) as scratch:
            record, notes = write_study(self, self.study, scratch, dicom, anonymous, progress or no_progress)
            write_record(scratch, self.record() | record, began)
        return list(dict.fromkeys(notes))

    def folder_of(self, label: str) -> str | None:
        return f"phase{self.labels.index(label) + 1:02}-{as_file_name(label)}" if label in self.findings else None
