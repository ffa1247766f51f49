"""A rigid result's couch corrections, which follow its nudges, its set-up and the structures as they stand."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..clinic.correction import SAMPLES, Correction, Sampled, correction
from ..clinic.course import Entry, Visit, online_match, visits_at
from ..clinic.room import Facts
from ..couch.setup import Setup
from ..couch.shift import CouchShift
from ..errors import InputError
from ..geometry import Grid, Structure
from ..io.online import read_online
from ..io.records import Records
from ..steps import Steps
from .results import Pair, Result
from .rt_objects import fixed_to_moving, label_of, matches_of, plans_on, points_on
from .segments import segments_of, state_of
from .space import matrix_from, rigid_of

_kept: dict[Any, tuple[Any, Any]] = {}  # what was last worked out for one result, and from what


def setup_of(result: Result) -> Setup:
    """It belongs to the result, since what is said of one CBCT must not pass to the next."""
    return Setup(**json.loads(result.node.GetParameter("setup") or "{}"))


def change_setup(result: Result, **changes: Any) -> None:
    if result.kind != "rigid":
        raise InputError("Only a rigid result has a couch correction.")
    if unknown := set(changes) - (set(Setup.__dataclass_fields__) - {"is_moved"}):
        raise InputError(f"The couch has no option {', '.join(sorted(unknown))}.")
    result.node.SetParameter("setup", json.dumps(asdict(replace(setup_of(result), **changes))))


def setup_for(pair: Pair) -> Setup:
    return replace(setup_of(pair.result), is_moved=pair.follows_transforms)


def _inputs(result: Result) -> Any:
    plans = [plan.isocentres_mm.tolist() for plan in plans_on(result.scan_node("fixed"))]
    return result, result.node.GetParameter("setup"), plans, _drawing(result)


def _drawing(result: Result) -> Any:
    return result, state_of(result.segmentations("fixed"))


def _placing(pair: Pair) -> Any:
    return pair.transform.IsLinear() and matrix_from(pair.transform.GetMatrixTransformToParent).tolist()


def inputs_of(result: Result) -> Any:
    """Changes with anything that a correction depends on."""
    return _inputs(result), [(pair.number, _placing(pair)) for pair in result.pairs]


def current(result: Result) -> dict[int, Correction] | None:
    """By pair, or None if something has changed since `corrections` ran."""
    inputs, found = _inputs(result), {}
    for pair in result.pairs:
        made_from, found[pair.number] = _kept.get(pair.number, (None, None))
        if made_from != (inputs, _placing(pair)):
            return None
    return found


def corrections(result: Result) -> Steps[dict[int, Correction]]:
    """They also bring each pair's verdict up to date."""
    inputs, found = _inputs(result), {}
    for pair in result.pairs:
        made_from = inputs, _placing(pair)
        if _kept.get(pair.number, (None,))[0] != made_from:
            structures = yield from _sampled(result)
            scans = _facts(result, "fixed"), _facts(result, f"moving{pair.number}")
            local = None if pair.record["verdict"] == "failed" else pair.local_match
            _kept[pair.number] = (
                made_from,
                correction(rigid_of(pair.transform), local, setup_for(pair), scans, structures),
            )
            yield
        found[pair.number] = _kept[pair.number][1]
        pair.set_couch_doubts(found[pair.number].doubts)
    return found


def forget() -> None:
    _kept.clear()


def _sampled(result: Result) -> Steps[list[Sampled]]:
    drawing = _drawing(result)
    if _kept.get("samples", (None,))[0] != drawing:
        found, rng = [], np.random.default_rng(0)
        for node in result.segmentations("fixed"):
            for segment in (yield from segments_of(node, result.transforms)):
                named = Structure(segment.name, None, segment.kind)
                if segment.mask and named.is_anatomy:
                    places = rng.choice(np.flatnonzero(segment.mask.voxels), SAMPLES)
                    indices = np.column_stack(np.unravel_index(places, segment.mask.grid.shape)[::-1])
                    found.append(
                        Sampled(named.name, segment.mask.grid.index_to_lps(indices), named.is_target or named.is_cord)
                    )
                    yield
        _kept["samples"] = drawing, found
    return list(_kept["samples"][1])


def _facts(result: Result, role: str) -> Facts:
    node = result.scan_node(role)
    return Facts(Grid(**result.entry(role)["grid"]), result.identity(role), Records(points_on(node), plans_on(node)))


def visits_of(result: Result) -> list[Visit]:
    """Of a course, for every pair that it had."""
    identities = (result.identity(f"moving{n}") for n in range(len(result.record["pairs"])))
    return visits_at([identity.scanned_at() for identity in identities if identity])


def use_online_table(result: Result, path: Path) -> None:
    if not result.is_course:
        raise InputError("A table of online shifts belongs to a course.")
    result.node.SetParameter("online", json.dumps(read_online(path, [visit[:2] for visit in visits_of(result)])))


def entries(result: Result, found: dict[int, Correction]) -> list[Entry]:
    visits, table, listed = visits_of(result), json.loads(result.node.GetParameter("online") or "null"), []
    for pair in result.pairs:
        nodes = matches_of(result.scan_node("fixed"), result.scan_node(f"moving{pair.number}"))
        reported: Any = online_match(
            [(label_of(node), fixed_to_moving(node)) for node in nodes if label_of(node) != "RESEARCH"]
        )
        if table:
            reported = table[pair.number] and CouchShift(*table[pair.number])
        listed.append(Entry(visits[pair.number], pair.verdict, found[pair.number], reported, pair.is_nudged))
    return listed
