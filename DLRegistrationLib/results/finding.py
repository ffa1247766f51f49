"""A registration without its scans, which is small enough to keep for every phase and to send to Slicer."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..couch.local_match import LocalMatch
from ..geometry import Field, Rigid
from .folder import FORMAT_VERSION


@dataclass(frozen=True, eq=False, kw_only=True)
class Finding:
    """A transform from fixed points to moving points, in LPS millimetres, and whether to trust it."""

    verdict: str  # "ok", "check" or "failed"
    reasons: list[str]
    evidence: dict[str, float]
    model: str
    device: str
    device_note: str  # why a GPU was passed over, if one was
    options: dict[str, Any]
    seconds: dict[str, float]  # "registration" alone, and the "total" with reading and loading
    fixed_to_moving: Rigid | Field = field(repr=False)
    centre_mm: np.ndarray = field(repr=False)  # a point of the fixed scan in the midst of what was matched
    comparisons: list[dict[str, Any]] = field(default_factory=list)  # with the start, or with the export's REG objects
    is_nudged: bool = False
    structure_verdicts: dict[str, str] = field(default_factory=dict)  # of a field, by name
    local_match: LocalMatch | None = field(default=None, repr=False)  # of a rigid result

    @property
    def kind(self) -> str:
        return "rigid" if isinstance(self.fixed_to_moving, Rigid) else "deformable"

    def record(self) -> dict[str, Any]:
        """Its part of result.json."""
        return {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "verdict": self.verdict,
            "reasons": self.reasons,
            "evidence": {name: round(value, 3) for name, value in self.evidence.items()},
            "model": self.model,
            "device": self.device,
            "device_note": self.device_note,
            "options": self.options,
            "seconds": {name: round(value, 3) for name, value in self.seconds.items()},
            "comparisons": self.comparisons,
            "structure_verdicts": self.structure_verdicts,
            "is_nudged": self.is_nudged,
        }

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Finding.__dataclass_fields__}

    @staticmethod
    def of_record(record: dict[str, Any], **others: Any) -> "Finding":
        return Finding(**{key: record[key] for key in Finding.__dataclass_fields__ if key in record} | others)
