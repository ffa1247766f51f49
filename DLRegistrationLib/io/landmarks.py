"""Landmarks as people bring them: a table, Slicer's markups, or elastix's or DIR-Lab's text."""

import csv
import json
import re
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry import Grid
from .tables import Row, numbers, read_lines, table_in

_RAS_TO_LPS = np.array([-1, -1, 1])
_NUMBER = r"[-+\N{MINUS SIGN}]?[\d.,]*\d\.?(?:e[-+]?\d+)?"
_BARE_ROW = re.compile(rf"\W*?({_NUMBER})[\s;|\"]+({_NUMBER})[\s;|\"]+({_NUMBER})[\s;|\",]*", re.IGNORECASE)


def read_points(path: Path, role: str, scan: Grid | None = None) -> tuple[np.ndarray, list[str]]:
    """(n, 3) LPS points and the group of each. Voxel indices need their `scan`.

    One table can hold both roles, as fixed_x ... moving_z.
    """
    lines = read_lines(path)
    content = "".join(lines)
    if content.lstrip().startswith("{"):
        points_mm = _markups(path, content)
    elif re.search(r"^\W*(Markups fiducial file|CoordinateSystem\s*=)", content, re.IGNORECASE | re.MULTILINE):
        points_mm = _fiducials(path, lines)
    elif found := re.findall(r"OutputPoint\s*=\s*\[([^\]]*)\]", content, re.IGNORECASE):
        points_mm = _bare(path, found)[0]
    elif table := table_in(
        path,
        lines,
        [f"{role}_{axis}" for axis in "xyz"],
        "lps",
        "ras",
        "xyz",
        [f"{a}_{b}" for a, b in ("xl", "yp", "zs")],
    ):
        columns, rows = table
        rows = [row for row in rows if not row.is_summary]
        points_mm = np.reshape(numbers(rows, columns), (-1, 3)) * (_RAS_TO_LPS if columns == "ras" else 1)
        return points_mm, [row["group"].casefold() for row in rows]
    else:
        points_mm = _text(path, lines, scan)
    return points_mm, [""] * len(points_mm)


def check_inside(points_mm: np.ndarray, scan: Grid, role: str) -> None:
    if outside := np.flatnonzero(~scan.widened(2).holds(points_mm)).tolist():
        raise InputError(f"Landmark {outside[0] + 1} lies outside the {role} scan. Is its file in RAS, or in voxels?")


def _markups(path: Path, content: str) -> np.ndarray:
    try:
        (markups,) = json.loads(content)["markups"]
        points = markups["controlPoints"]
        if any(point.get("positionStatus", "defined") != "defined" for point in points):
            raise InputError(f"{path} has points that have not been placed.")
        points_mm = np.array([point["position"] for point in points], float).reshape(len(points), 3)
        units = markups.get("coordinateUnits", "mm")
        scale = {"mm": 1, "um": 1e-3}[units if isinstance(units, str) else units[0]]
        points_mm *= scale * {"LPS": np.ones(3), "RAS": _RAS_TO_LPS}[markups.get("coordinateSystem", "LPS").upper()]
        if len(points) and np.isfinite(points_mm).all():
            return points_mm
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError):
        pass
    raise InputError(f"{path} is not a Slicer markups file with one list of points.")


def _fiducials(path: Path, lines: list[str]) -> np.ndarray:
    """Slicer's .fcsv, which is RAS unless it says otherwise."""
    system = re.search(r"CoordinateSystem\s*=\s*(\w+)", "".join(lines), re.IGNORECASE)
    signs = {"0": _RAS_TO_LPS, "ras": _RAS_TO_LPS, "1": 1, "lps": 1}.get(system[1].lower() if system else "ras")
    # Its header is a comment.
    table = table_in(path, [re.sub(r"(?i)^\W*columns\s*=\s*", "", line) for line in lines], "xyz")
    if signs is None or table is None:
        raise InputError(f"{path} must name its columns, and be in LPS or RAS.")
    return np.reshape(numbers(table[1], "xyz"), (-1, 3)) * signs


def _text(path: Path, lines: list[str], scan: Grid | None) -> np.ndarray:
    """Three numbers a line. Above them, elastix says "point" or "index" and how many."""
    points, heading = _bare(path, lines)
    words = [word for line in heading if (word := re.sub(r"\W+$|^\W+", "", line).casefold())]
    kind = next((word for word in words if word in ("point", "index")), "")
    count = int(words[-1]) if words and words[-1].isdecimal() else None
    if count not in (None, len(points)):
        raise InputError(f"{path} announces {count} points, and has {len(points)}.")
    if kind == "point":
        return points
    is_whole = (points == points.round()).all() and points.min() >= 0
    is_dirlab = (
        count is None
        and points.min() >= 1
        and (path.stem.lower().endswith("xyz") or (is_whole and path.suffix.lower() == ".txt"))
    )
    if not (kind or is_dirlab):
        raise InputError(
            f"{path} has no header line that says what its numbers are. Put 'l,p,s' or 'r,a,s' on top for millimetres, "
            "or 'index' for voxels counted from 0."
        )
    if scan is None:
        raise InputError(f"{path} counts voxels, so it needs its scan.")
    points_mm = scan.index_to_lps(points - (not kind))
    if not scan.holds(points_mm).all():
        raise InputError(f"{path} counts voxels, and some lie outside its scan.")
    return points_mm


def _bare(path: Path, lines: list[str]) -> tuple[np.ndarray, list[str]]:
    """The rows of three numbers, and the lines above them."""
    rows: list[Row] = []
    heading = []
    for number, line in enumerate(lines, 1):
        found = _BARE_ROW.fullmatch(line)
        cells = list(found.groups()) if found and "#" not in line else []
        if not cells or cells[0].endswith(","):
            cells = [cell.strip() for cell in next(csv.reader([" ".join(line[:1000].split()).rstrip(",")]), [])]
        if len(cells) == 3 and all(re.fullmatch(_NUMBER, cell, re.IGNORECASE) for cell in cells):
            rows.append(Row(f"{path}, line {number}", dict(zip("xyz", cells, strict=True))))
        elif not rows:
            heading.append(line)
            # A first point with one bad cell must not pass for a title.
            are_numbers = [bool(re.fullmatch(_NUMBER, word)) for word in re.findall(r"[^\s,;|]+", line)]
            if 2 <= sum(are_numbers) >= len(are_numbers) - 1 and not line.startswith("# "):
                raise InputError(
                    f"{path}, line {number} is not three numbers, and there is no header line with x, y, z."
                )
        elif re.search(r"\w", line) and not line.lstrip().startswith("#"):
            raise InputError(f"{path}, line {number} is not three numbers.")
    if not rows:
        raise InputError(f"{path} has no header line with the columns x, y, z, and no lines of three numbers.")
    return np.array(numbers(rows, "xyz")), heading
