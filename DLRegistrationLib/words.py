"""Sentences that the command line, the panel and the report share."""

from typing import Any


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
