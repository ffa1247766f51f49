"""Between the library's scans and results, and the values that travel to and from Slicer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..api import pairs
from ..clinic.carrying import mask_on
from ..geometry import Field, Grid, Rigid, Structure, Volume
from ..geometry.structure import depth_of
from ..io.breaths import NOT_GIVEN
from ..io.records import SceneScan, Segment, with_unique_names
from ..io.volumes import LoadedVolume
from ..results.breath import Breath, RegisteredPhase
from ..results.course import Course, CourseScan
from ..results.registration import Registration, facts_of
from .values import ScenePair, SceneResult


def for_scene(scan: LoadedVolume) -> SceneScan:
    with np.errstate(invalid="ignore"):
        narrow = scan.voxels.astype(np.int16, copy=False)
    voxels = narrow if np.array_equal(narrow, scan.voxels) else scan.voxels.astype(np.float32)
    structures = scan.records.structures
    segments = [segment_of(one, scan.grid) for one in structures if one.depth or not len(one.points_mm)]
    points = [replace(one, depth=None) for one in structures if len(one.points_mm)]
    return SceneScan(Volume(voxels, scan.grid), scan.identity, segments, replace(scan.records, structures=points))


def segment_of(structure: Structure, grid: Grid) -> Segment:
    return Segment(structure.name, mask_on(structure, grid), structure.kind, structure.colour)


def loaded(scan: SceneScan) -> LoadedVolume:
    def structures(segments: Sequence[Segment]) -> list[Structure]:
        return [Structure(s.name, s.mask and depth_of(s.mask), s.kind, s.colour) for s in segments]

    drawn = with_unique_names([*structures(scan.segments), *scan.records.structures])
    records = replace(scan.records, structures=drawn, edits=structures(scan.edits))
    return LoadedVolume(scan.volume.voxels, scan.volume.grid, scan.identity, lambda: records)


def result_of(sent: SceneResult, both_ways: bool = False) -> Registration | Breath | Course:
    fixed, scans = loaded(sent.fixed), [loaded(pair.moving) for pair in sent.pairs]
    reverses = [
        _reverse(pair, fixed, scan) if both_ways else None for pair, scan in zip(sent.pairs, scans, strict=True)
    ]
    evidence = [{"landmarks_mm": p.landmarks_mm, "reverse": r} for p, r in zip(sent.pairs, reverses, strict=True)]
    seconds = {name: sum(pair.finding.seconds[name] for pair in sent.pairs) for name in ("registration", "total")}
    rows = list(zip(sent.pairs, scans, evidence, strict=True))
    if sent.entries:
        listed = [
            CourseScan(entry, pair.finding, _Holding(scan), scan.records, more)
            for entry, (pair, scan, more) in zip(sent.entries, rows, strict=True)
        ]
        return Course(listed, fixed, seconds, sent.wishes.get("weights"))
    if sent.cycle is None:
        ((pair, scan, more),) = rows
        return Registration.of(pair.finding, fixed, scan, pair.setup, **more)
    found: list[tuple[Any, LoadedVolume, dict[str, Any]]] = [(pair.finding, scan, more) for pair, scan, more in rows]
    found.insert(sent.cycle.reference, (None, fixed, {}))
    phases = [
        RegisteredPhase(label, lung_ml, _Holding(scan), facts_of(scan), finding, more)
        for label, lung_ml, (finding, scan, more) in zip(sent.cycle.labels, sent.cycle.lung_ml, found, strict=True)
    ]
    return Breath(phases, fixed, dict.fromkeys(sent.cycle.left_out, NOT_GIVEN), seconds, **sent.wishes)


@dataclass(frozen=True)
class _Holding:
    scan: LoadedVolume

    def __call__(self) -> LoadedVolume:
        return self.scan


def _reverse(pair: ScenePair, fixed: LoadedVolume, moving: LoadedVolume) -> Rigid | Field:
    options = {key: value for key, value in pair.finding.options.items() if key != "tumours" and value != "roi"}
    plain = (Volume(scan.voxels, scan.grid) for scan in (moving, fixed))
    register = getattr(pairs, f"register_{pair.finding.kind}")
    return register(*plain, model=pair.model, **options).fixed_to_moving
