"""A table of the couch shifts that were made at the machine, for systems that export no REG."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path

from ..couch.shift import CouchShift
from ..errors import InputError
from .tables import Row, numbers, read_table

_SHIFTS = ("lateral", "longitudinal", "vertical"), ("lat", "lng", "vrt"), ("lat", "long", "vert")
_ANGLES = "yaw", "pitch", "roll"
_NEAREST_S = 3600


def read_online(path: Path, scans: Sequence[tuple[datetime, int]]) -> list[CouchShift | None]:
    """The shift for each scan, which is its time and its fraction. The signs are those of IEC 61217."""
    columns, rows = read_table(path, *([name + unit for name in names] for names in _SHIFTS for unit in ("", "_cm")))
    titles = rows[0].titles
    if not all(re.search("mm|cm", titles[column], re.IGNORECASE) for column in columns):
        raise InputError(f"{path} does not say whether its shifts are in mm or cm. Add that to each column's name.")
    if vendors := [titles[name] for name in titles if re.match(r"rtn|rot", name)]:
        raise InputError(f"{path} has the column '{vendors[0]}', whose sense depends on the machine. Give it as 'yaw'.")
    key = next((name for name in ("date", "date_time", "fraction") if name in titles), None)
    if key is None:
        raise InputError(f"{path} needs a column 'date' or 'fraction'.")
    rows = [row for row in rows if not row.is_summary and any(row[column] for column in columns)]
    angles = [next((name for name in titles if re.fullmatch(rf"{angle}(_deg(rees)?)?", name)), "") for angle in _ANGLES]
    angles = [name if any(row[name] for row in rows) else "" for name in angles]
    places = _by_fraction(rows, scans) if key == "fraction" else _by_date(path, rows, key, scans)
    shifts: list[CouchShift | None] = [None] * len(scans)
    for row, place, values in zip(rows, places, numbers(rows, [*columns, *filter(None, angles)]), strict=True):
        turns = iter(values[3:])
        moves_mm = [value * (10 if columns[0].endswith("_cm") else 1) for value in values[:3]]
        if max(map(abs, moves_mm)) > 300:
            raise InputError(
                f"{row.where} has a shift of over 300 mm. Give moves with their signs, not couch readings."
            )
        shifts[place] = CouchShift(*moves_mm, *((next(turns) + 180) % 360 - 180 if name else 0.0 for name in angles))
    return shifts


def _first_free(row: Row, candidates: list[int], taken: list[int]) -> int:
    """A session's rows go to its scans in turn."""
    if free := [place for place in candidates if place not in taken]:
        return free[0]
    raise InputError(f"{row.where} belongs to no CBCT{' that has no row yet' if candidates else ''}.")


def _by_fraction(rows: list[Row], scans: Sequence[tuple[datetime, int]]) -> list[int]:
    places: list[int] = []
    for row, (fraction,) in zip(rows, numbers(rows, ["fraction"]), strict=True):
        places.append(_first_free(row, [n for n, scan in enumerate(scans) if scan[1] == fraction], places))
    return places


def _by_date(path: Path, rows: list[Row], key: str, scans: Sequence[tuple[datetime, int]]) -> list[int]:
    """Whether day or month comes first is told by which of the two fits the scans."""
    readings, refusal = [], None
    for is_day_first in (True, False):
        places: list[int] = []
        try:
            for row in rows:
                day, seconds = _day(row, key, is_day_first), _seconds(f"{row[key]} {row['time']}")
                found = [n for n, (when, _) in enumerate(scans) if when.date() == day]
                if seconds is not None:
                    apart = {
                        n: abs((scans[n][0] - datetime(*day.timetuple()[:3])).total_seconds() - seconds) for n in found
                    }
                    found = sorted((n for n in found if apart[n] < _NEAREST_S), key=apart.__getitem__)
                places.append(_first_free(row, found, places))
            readings.append(places)
        except InputError as error:
            refusal = refusal or error
    if not readings:
        raise refusal or InputError(f"{path} has no rows.")
    if readings[0] != readings[-1]:
        raise InputError(
            f"The dates in {path} fit the scans with the day or the month first. Write them as 2026-01-31."
        )
    return readings[0]


def _day(row: Row, key: str, is_day_first: bool) -> date:
    text = re.sub(r"[\sT]*\d+:\d\d.*", "", row[key]).strip()
    words = " ".join(re.findall(r"\d+|[^\W\d]+", text))
    orders = ["%d %m" if is_day_first or "." in text else "%m %d", "%d %b", "%d %B", "%b %d", "%B %d"]
    for form in ("%Y %m %d", "%Y%m%d", *(f"{order} {year}" for order in orders for year in ("%Y", "%y"))):
        try:
            return datetime.strptime(words, form).date()
        except ValueError:
            continue
    raise InputError(f"{row.where}: '{row[key]}' is not a date. Write it as 2026-01-31.")


def _seconds(text: str) -> int | None:
    """Since midnight."""
    found = re.search(r"(\d+):(\d\d)(?::(\d\d))?\s*([ap]m)?", text, re.IGNORECASE)
    if not found:
        return None
    hour = int(found[1]) % 12 + 12 * (found[4].lower() == "pm") if found[4] else int(found[1])
    return 3600 * hour + 60 * int(found[2]) + int(found[3] or 0)
