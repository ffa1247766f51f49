"""What each command prints about its result."""

from collections.abc import Iterator

from ..clinic.course import course_table, errors_table
from ..clinic.motion import ranges_table
from ..results.breath import Breath
from ..results.course import Course
from ..results.registration import Registration
from ..words import COUCH_ORDER, Table, as_text, comparison_in_words


def summary(result: Registration | Breath | Course) -> Iterator[str]:
    yield from result.reasons
    yield result.record()["device_note"]
    if isinstance(result, Registration):
        yield from _pair(result)
    elif isinstance(result, Breath):
        yield from _breath(result)
    else:
        yield COUCH_ORDER
        yield from _table(course_table(result.entries))
        yield from _table(errors_table(result.entries))
        yield from _asked(result.missing)


def _pair(pair: Registration) -> Iterator[str]:
    yield from map(comparison_in_words, pair.comparisons)
    if len(errors_mm := pair.landmark_errors_mm()):
        yield f"Error at {len(errors_mm)} landmarks: {errors_mm.mean():.2f} mm mean, {errors_mm.max():.2f} mm at most."
    if correction := pair.correction:
        if correction.shift:
            yield from (COUCH_ORDER, *(f"  {line}" for line in correction.lines()))
            yield from correction.found.source_lines()
        yield from _asked(correction.found.missing)
        yield from _table(correction.table())


def _breath(breath: Breath) -> Iterator[str]:
    marks = {"end-inhale": breath.end_inhale, "end-exhale": breath.end_exhale}
    for phase in breath.phases:
        verdict = phase.finding.verdict if phase.finding else "reference"
        words = ", ".join([verdict, *(mark for mark, label in marks.items() if label == phase.label)])
        yield f"{phase.label:>10}  lungs {phase.lung_ml:5.0f} ml  {words}"
    yield from (f"Left out: {name} ({why})" for name, why in breath.left_out.items())
    yield from _table(ranges_table(breath.study.trajectories))
    yield from (f"{union.name}: {union.volume_ml:.1f} ml" for union in breath.study.unions)


def _asked(missing: dict[str, str]) -> Iterator[str]:
    for option, why in missing.items():
        flag = (
            option
            and f" Give --{option.replace('_', '-')}"
            + " or --cbct-isocenter-at, if it is as acquired" * (option == "cbct_isocenter")
            + "."
        )
        yield f"No couch shift. {why}{flag}"


def _table(table: Table) -> Iterator[str]:
    columns = [[name, *map(as_text, cells)] for name, cells in table.items() if cells]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
