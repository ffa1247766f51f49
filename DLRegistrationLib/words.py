"""Sentences, tables and plots that the command line, the panel and the report share."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

Table: TypeAlias = dict[str, list[Any]]  # text, numbers or None, by column
Curves: TypeAlias = Mapping[str, tuple[Sequence[float], Sequence[float]]]

PLOT_COLOURS = (
    (0, 114, 178),
    (213, 94, 0),
    (0, 158, 115),
    (204, 121, 167),
    (230, 159, 0),
    (86, 180, 233),
    (0, 0, 0),
    (120, 120, 120),
)
COUCH_ORDER = (
    "The move that the couch must make, in IEC 61217: shift first, then roll, pitch and yaw about the isocentre."
)


class Plot(NamedTuple):
    title: str
    x_title: str
    y_title: str
    solid: Curves
    dashed: Curves  # each has the colour of the solid curve in the same place
    ticks: Sequence[str] = ()  # for x = 1, 2, ...


def as_text(cell: Any) -> str:
    return "" if cell is None else f"{round(cell, 2) + 0.0:.2f}" if isinstance(cell, float) else str(cell)


def as_cell(cell: Any) -> str:
    """In a spreadsheet, a name must stay one cell and must not run as a formula."""
    if not isinstance(cell, str):
        return as_text(cell)
    text = " ".join(cell.replace('"', "'").replace(";", ",").split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def as_file_name(name: str) -> str:
    words = "-".join(re.findall(r"[^\W]+", name[:60]))
    return words + "-" * bool(re.fullmatch(r"(?i)|con|nul|aux|prn|com\d|lpt\d", words))  # Windows keeps those


def printable(line: str) -> str:
    """Text from a header must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in line)


def comparison_in_words(comparison: dict[str, Any]) -> str:
    other = "the start" if comparison["with"] == "start" else "a REG in the export"
    angle = f", and by {comparison['angle_deg']:.1f} deg" if "angle_deg" in comparison else ""
    return (
        f"It differs from {other} by {comparison['mean_mm']:.1f} mm on average "
        f"({comparison['largest_mm']:.1f} mm at most){angle}."
    )
