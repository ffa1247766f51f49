"""The choices that the command line and the Python functions share."""

from collections.abc import Callable

FOCUSES = ("head-first", "head", "whole")
VERDICTS = ("ok", "check", "failed")
POSITIONS = ("HFS", "HFP", "FFS", "FFP")
CBCT_ISOCENTERS = ("marked", "centre", "plan")
DOFS = (3, 4, 6)
TOLERANCE_MM = 3.0
BOX_MARGIN_MM = 15.0  # of a match box around a structure
DEVICES = ("auto", "cpu", "cuda")

Progress = Callable[[float, str], None]  # the share done, from 0 to 1, and what begins now


def no_progress(done: float, text: str) -> None:
    """For callers who do not want to know."""


def part_of(progress: Progress, number: float, count: float, prefix: str) -> Progress:
    """The progress of one of several equal parts."""
    return lambda done, text: progress((number + done) / count, prefix + text)
