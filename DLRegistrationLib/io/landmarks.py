"""Landmarks from a table."""

from pathlib import Path

import numpy as np

from .tables import numbers, read_table

_SUMMARIES = {"total", "sum", "mean", "average"}  # rows that a spreadsheet adds below the points


def read_points(path: Path, role: str) -> tuple[np.ndarray, list[str]]:
    """(n, 3) LPS points and the group of each. One file can hold both roles, as fixed_x ... moving_z."""
    columns, rows = read_table(path, [f"{role}_{axis}" for axis in "xyz"], "lps", "ras", "xyz")
    rows = [row for row in rows if not _SUMMARIES & {cell.casefold().strip(":") for cell in row.cells.values()}]
    points_mm = np.reshape(numbers(rows, columns), (-1, 3)) * ([-1, -1, 1] if columns == "ras" else 1)
    return points_mm, [row["group"].casefold() for row in rows]
