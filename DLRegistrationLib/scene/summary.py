"""How a result reads in Slicer's own lists and tables."""

from typing import TYPE_CHECKING, Any

from .space import flipped
from .wording import MOVE_WORDS, in_words

if TYPE_CHECKING:
    from .results import Pair


def failure_mark(verdict: str) -> str:
    """For a node's name."""
    return " (FAILED)" if verdict == "failed" else ""


def summary_row(pair: "Pair") -> dict[str, Any]:
    record = pair.record
    verdict = f"nudged by hand (before: {record['verdict']})" if pair.is_nudged else pair.verdict
    row = {"Moving scan": pair.name, "Fixed scan": pair.result.record["fixed"]["name"], "Verdict": verdict}
    if pair.result.kind == "rigid" and pair.verdict != "failed":
        for axis, (words, value) in enumerate(zip(MOVE_WORDS, pair.move, strict=True)):
            row[f"Image {'shift' if axis < 3 else 'rotation'}: {words.axis}"] = in_words(value, words)
        row["About the point"] = "RAS {:.1f}, {:.1f}, {:.1f}".format(*flipped(pair.centre_mm))
    row["Measured from"] = "the scans under their transforms" if pair.follows_transforms else "the scans' headers"
    details = {"Model": record["model"], "Device": record["device"], "Seconds": record["seconds"]["registration"]}
    return row | {"Reasons": " ".join(pair.reasons)} | details
