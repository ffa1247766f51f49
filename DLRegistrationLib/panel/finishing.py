"""From a result in the scene to its clinical answers, and to its folder."""

import shutil
from pathlib import Path
from typing import Any

from ..clinic.answers import Answers
from ..clinic.course import course_table, errors_table, trend_plots
from ..errors import InputError
from ..options import Progress
from ..results.finding import Finding
from ..scene import couch
from ..scene.answers import put_answers
from ..scene.charts import put_chart, put_table
from ..scene.measures import landmarks_of
from ..scene.nodes import Node
from ..scene.outgoing import scan_of, wishes_of
from ..scene.results import Pair, Result
from ..scene.rt_objects import fixed_to_moving
from ..steps import Steps, guarded
from ..worker.values import ScenePair, SceneResult
from .jobs import worker


def follow_couch(result: Result) -> Steps[dict[str, Node]]:
    """Bring a rigid result's corrections up to date, and a course's tables and plots. Returns those by name."""
    found = yield from guarded(couch.corrections(result), result.check_present)
    if not result.is_course:
        return {}
    entries = couch.entries(result, found)
    tables = {"Course": course_table(entries), "Systematic and random error": errors_table(entries)}
    nodes = {name: put_table(result, name, table) for name, table in tables.items()}
    return nodes | {plot.title: put_chart(result, f"trend{n}", plot) for n, plot in enumerate(trend_plots(entries))}


def answer(result: Result, with_maps: bool, progress: Progress) -> Steps[tuple[dict[str, Node], Answers]]:
    def steps() -> Steps[tuple[dict[str, Node], Answers]]:
        sent = yield from _gathered(result, True, progress)
        progress(0.2, "Carrying")
        answers: Answers = yield from worker.ask("answer", progress, sent=sent, with_maps=with_maps)
        if len(answers.segments) != len(result.pairs) + 1:
            raise InputError("A phase was removed meanwhile. Try again.")
        progress(0.9, "Showing")
        return (yield from put_answers(result, answers)), answers

    return guarded(steps(), result.check_present)


def save(result: Result, folder: Path, options: dict[str, Any], progress: Progress) -> Steps[list[str]]:
    """Returns notes on what was left out."""
    sent = yield from guarded(_gathered(result, len(result.record["pairs"]) > 1, progress), result.check_present)
    earlier = set(folder.glob(".unfinished-*"))
    try:
        return (yield from worker.ask("save", progress, sent=sent, folder=folder, **options))
    finally:
        for scratch in set(folder.glob(".unfinished-*")) - earlier:  # a cancelled worker cannot tidy up
            shutil.rmtree(scratch, ignore_errors=True)


def _gathered(result: Result, as_cycle: bool, progress: Progress) -> Steps[SceneResult]:
    progress(0, "Gathering the scans")
    fixed, pairs = (yield from scan_of(result, None)), []
    for pair in result.pairs:
        moving = yield from scan_of(result, pair.number)
        pairs.append(
            ScenePair(_finding(pair), moving, couch.setup_for(pair), landmarks_of(pair), result.record.get("model"))
        )
    entries = couch.entries(result, (yield from couch.corrections(result))) if result.is_course else []
    return SceneResult(fixed, pairs, result.cycle if as_cycle else None, entries, wishes_of(result))


def _finding(pair: Pair) -> Finding:
    """With the transform as it stands."""
    found = {
        "fixed_to_moving": fixed_to_moving(pair.transform),
        "centre_mm": pair.centre_mm,
        "local_match": pair.local_match,
    }
    return Finding.of_record(pair.record, **found, **({"is_nudged": True, "comparisons": []} if pair.is_nudged else {}))
