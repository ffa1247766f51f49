"""A course of CBCTs: which fraction each belongs to, and the trend of their couch shifts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from ..couch.shift import AXES, UNITS, CouchShift
from ..errors import InputError
from ..geometry import Field, Rigid
from ..io.records import Identity, StoredMatch
from ..words import Plot, Table
from .correction import Correction

_SESSION = timedelta(hours=4)  # two fractions on one day lie further apart


class Visit(NamedTuple):
    when: datetime
    fraction: int
    repeat: int  # 0 for the set-up scan; the later scans of its session verify it

    @property
    def label(self) -> str:
        return f"Fraction {self.fraction}" + (f", verification {self.repeat}" if self.repeat else "")


def visits_at(times: Sequence[datetime]) -> list[Visit]:
    """For times in rising order. Fractions are counted from the first that was scanned."""
    visits: list[Visit] = []
    for when in times:
        if visits and when == visits[-1].when:
            raise InputError("Two CBCTs have the same date and time. Keep one reconstruction of each scan.")
        if visits and when - visits[-1].when < _SESSION:
            visits.append(Visit(when, visits[-1].fraction, visits[-1].repeat + 1))
        else:
            visits.append(Visit(when, visits[-1].fraction + 1 if visits else 1, 0))
    return visits


def online_match(linking: Sequence[tuple[str, Rigid | Field]]) -> Rigid | None:
    """Of the REG objects between a CT and a CBCT, by label and the oldest first: the one made at the machine."""
    rigid = [(label, transform) for label, transform in linking if isinstance(transform, Rigid)]
    online = [transform for label, transform in rigid if "ONLINE" in label.upper()]
    return online[-1] if online else rigid[0][1] if len(rigid) == 1 else None


def rigid_links(matches: Sequence[StoredMatch], ct: Identity, cbct: Identity) -> list[tuple[str, Rigid | Field]]:
    links: list[tuple[str, Rigid | Field]] = []
    for match in matches:
        ends = None if match.is_ours else match.ends(ct, cbct)
        if ends and isinstance(ends[0], Rigid) and isinstance(ends[1], Rigid):
            links.append((match.label, ends[1]))
    return links


@dataclass(frozen=True, eq=False)
class Entry:
    """One CBCT of a course."""

    visit: Visit
    verdict: str
    correction: Correction
    reported: Rigid | CouchShift | None  # the online match, from its REG or from the user's table
    is_nudged: bool = False

    @property
    def online(self) -> CouchShift | None:
        if isinstance(self.reported, Rigid):
            return self.correction.room.shift(self.reported) if self.correction.room else None
        return self.reported

    @property
    def applied(self) -> Rigid | None:
        """The online match as a transform from CT to CBCT."""
        if isinstance(self.reported, CouchShift):
            return self.correction.room.corrected(self.reported) if self.correction.room else None
        return self.reported

    def shifts(self) -> dict[str, CouchShift | None]:
        ours, online = self.correction.shift, self.online
        difference = CouchShift(*np.subtract(ours, online).tolist()) if ours and online else None
        return {"ours": ours, "online": online, "difference": difference}


def course_table(entries: Sequence[Entry], with_dates: bool = True) -> Table:
    """Three rows for each scan. The difference is ours less the online match."""
    rows = [(entry, match, shift) for entry in entries for match, shift in entry.shifts().items()]
    return {
        "Scan": [entry.visit.label for entry, *_ in rows],
        **({"Date": [f"{entry.visit.when:%Y-%m-%d %H:%M}" for entry, *_ in rows]} if with_dates else {}),
        "Verdict": [entry.verdict + ", nudged" * entry.is_nudged for entry, *_ in rows],
        "Match": [match for _, match, _ in rows],
        **{f"{AXES[n]}, {UNITS[n]}": [shift and shift[n] for *_, shift in rows] for n in range(6)},
    }


def _trends(entries: Sequence[Entry]) -> dict[str, tuple[list[int], np.ndarray]]:
    """Of the set-up scans. Verification scans would count a fraction twice."""
    trends = {}
    for match in ("ours", "online", "difference"):
        known = {e.visit.fraction: shift for e in entries if not e.visit.repeat and (shift := e.shifts()[match])}
        if known:
            trends[match] = list(known), np.array(list(known.values()))
    return trends


def course_errors(entries: Sequence[Entry]) -> dict[str, dict[str, CouchShift | None]]:
    """Of each match: the shifts' mean, and their standard deviation."""
    return {
        match: {
            "systematic": CouchShift(*shifts.mean(0).tolist()),
            "random": CouchShift(*shifts.std(0, ddof=1).tolist()) if len(shifts) > 1 else None,
        }
        for match, (_, shifts) in _trends(entries).items()
    }


def errors_table(entries: Sequence[Entry]) -> Table:
    words, trends = {"systematic": "Systematic (mean)", "random": "Random (SD)"}, _trends(entries)
    rows = [(match, kind, shift) for match, both in course_errors(entries).items() for kind, shift in both.items()]
    return {
        "Match": [match for match, *_ in rows],
        "Error": [words[kind] for _, kind, _ in rows],
        "Fractions": [len(trends[match][0]) for match, *_ in rows],
        **{f"{AXES[n]}, {UNITS[n]}": [shift and shift[n] for *_, shift in rows] for n in range(6)},
    }


def trend_plots(entries: Sequence[Entry]) -> list[Plot]:
    """Shifts and angles. Ours are solid lines, and the online match's are dashed."""
    trends, plots = _trends(entries), []
    for title, axes in (("Couch shift by fraction", range(3)), ("Couch angles by fraction", range(3, 6))):
        lines: list[dict[str, tuple[Sequence[float], Sequence[float]]]] = [{}, {}]
        for curves, match in zip(lines, ("ours", "online"), strict=True):
            for axis in axes if match in trends else ():
                fractions, values = trends[match][0], trends[match][1][:, axis]
                spread = f", SD {values.std(ddof=1):.1f}" if len(values) > 1 else ""
                curves[f"{AXES[axis]}, {match}: mean {round(values.mean(), 1) + 0.0:+.1f}{spread}"] = (
                    fractions,
                    values.tolist(),
                )
        plots += [Plot(title, "Fraction", UNITS[axes[0]], lines[0], lines[1])] if any(lines) else []
    return plots
