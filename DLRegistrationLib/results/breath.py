"""What `register_4dct` returns."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..clinic.cycle import cycle_doubts, end_exhale
from ..io.breaths import phase_named
from ..io.volumes import LoadedVolume
from ..options import VERDICTS, Progress, no_progress
from .finding import Finding
from .folder import FORMAT_VERSION, staging, write_record
from .registration import Registration


@dataclass(frozen=True, eq=False)
class RegisteredPhase:
    label: str
    lung_ml: float
    read: Callable[[], LoadedVolume] = field(repr=False)
    finding: Finding | None  # None for the reference


@dataclass(frozen=True, eq=False)
class Breath:
    """A 4DCT with every phase registered to one. It holds that one's voxels, and reads the others when they are due."""

    phases: list[RegisteredPhase]  # in breathing order
    fixed: LoadedVolume = field(repr=False)
    left_out: dict[str, str]  # why, by name
    seconds: dict[str, float]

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
        moving = self.phases[self.labels.index(label)].read()
        return Registration(**self.findings[label].values(), fixed=self.fixed, moving=moving)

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
                    "folder": self._folder(phase),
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
        progress: Progress | None = None,
    ) -> list[str]:
        """Write a pair's folder for each phase but the reference. Returns notes on what was left out."""
        began, notes = time.perf_counter(), []
        with staging(Path(folder).expanduser(), overwrite) as scratch:
            for number, phase in enumerate(self.phases):
                if name := self._folder(phase):
                    (progress or no_progress)(number / len(self.phases), f"Writing {phase.label}")
                    (scratch / name).mkdir()
                    notes += self.pair(phase.label).write(scratch / name, dicom)
            record = self.record()
            record["seconds"]["total"] = round(record["seconds"]["total"] + time.perf_counter() - began, 3)
            write_record(scratch, record)
        return list(dict.fromkeys(notes))

    def _folder(self, phase: RegisteredPhase) -> str | None:
        words = re.findall(r"[A-Za-z0-9]+", phase.label[:40])
        return "-".join([f"phase{self.phases.index(phase) + 1:02}", *words]) if phase.finding else None
