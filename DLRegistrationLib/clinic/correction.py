"""The couch correction for a rigid match, and the error that it leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..couch.local_match import LocalMatch, Remainder
from ..couch.setup import Setup
from ..couch.shift import CouchShift, Room
from ..geometry import Rigid, Structure
from ..words import Table
from .room import Facts, Findings, find_room

SAMPLES = 1000
_MOST_TILT_DEG = 3.0


class Sampled(NamedTuple):
    """A structure as some of its points."""

    name: str
    points_mm: np.ndarray
    is_critical: bool  # a target or the cord


@dataclass(frozen=True, eq=False)
class Correction:
    setup: Setup
    room: Room | None
    found: Findings
    shift: CouchShift | None
    remainders: list[Remainder]
    doubts: list[str]

    def lines(self) -> list[str]:
        """The move in numbers and words, or why there is none."""
        if self.shift is None:
            return ["No couch shift.", *self.found.missing.values()]
        too_far = max(abs(self.shift.pitch_deg), abs(self.shift.roll_deg)) > _MOST_TILT_DEG
        return self.shift.lines(self.setup.dof) + [f"Most couches tilt only {_MOST_TILT_DEG:g} deg."] * too_far

    def table(self) -> Table:
        return {
            "Region": [one.name for one in self.remainders],
            "Mean error left, mm": [one.mean_mm for one in self.remainders],
            "95th percentile, mm": [one.high_mm for one in self.remainders],
            "Seen by the CBCT, %": [round(100 * one.share_seen) for one in self.remainders],
        }

    def record(self) -> dict[str, Any]:
        """Its part of result.json."""
        left = [
            {key: round(v, 2) if isinstance(v, float) else v for key, v in one._asdict().items()}
            for one in self.remainders
        ]
        couch = {"dof": self.setup.dof, "tolerance_mm": self.setup.tolerance_mm, "sources": self.found.sources}
        shift = {"couch_shift": self.shift.record()} if self.shift else {}
        return shift | {"couch": couch | {"missing": list(self.found.missing.values())}, "remaining": left}


def sampled(structures: Sequence[Structure]) -> list[Sampled]:
    drawn = (one for one in structures if one.depth and one.is_anatomy)
    return [Sampled(one.name, one.samples_mm(SAMPLES), one.is_target or one.is_cord) for one in drawn]


def correction(
    ct_to_cbct: Rigid, local: LocalMatch | None, setup: Setup, scans: tuple[Facts, Facts], structures: Sequence[Sampled]
) -> Correction:
    """A match that failed has no `local`."""
    room, found = find_room(setup, *scans)
    if local is None:
        return Correction(setup, None, Findings(missing={"": "The registration failed."}), None, [], [])
    shift = room.fitted_shift(ct_to_cbct, setup.dof, local.matched_mm) if room else None
    corrected = room.corrected(shift) if room and shift else ct_to_cbct
    remainders = [local.remainder(name.capitalize(), points, corrected) for name, points in local.regions_mm.items()]
    doubts = list(found.doubts) if shift else []
    for one in structures:
        remainders.append(left := local.remainder(one.name, one.points_mm, corrected))
        if one.is_critical and left.high_mm is not None and left.high_mm > setup.tolerance_mm:
            doubts.append(
                f"Part of {one.name} is left {left.high_mm:.1f} mm from where it was planned; the tolerance is "
                f"{setup.tolerance_mm:g} mm."
            )
    critical = [
        left for one, left in zip(structures, remainders[len(local.regions_mm) :], strict=True) if one.is_critical
    ]
    if critical and all(left.high_mm is None for left in critical):
        doubts.append("Neither a target nor the cord lies where the scans were matched.")
    return Correction(setup, room, found, shift, remainders, doubts)
