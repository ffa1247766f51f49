"""The choices that the command line and the Python functions share."""

from collections.abc import Callable

FOCUSES = ("head-first", "head", "whole")
VERDICTS = ("ok", "check", "failed")
DEVICES = ("auto", "cpu", "cuda")

Progress = Callable[[float, str], None]  # the share done, from 0 to 1, and what begins now


def no_progress(done: float, text: str) -> None:
    """For callers who do not want to know."""


def part_of(progress: Progress, number: float, count: float, prefix: str) -> Progress:
    """The progress of one of several equal parts."""
    return lambda done, text: progress((number + done) / count, prefix + text)
