"""Between the library's scans and results, and the values that travel to and from Slicer."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..clinic.carrying import mask_on
from ..clinic.cycle import Cycle
from ..geometry import Structure, Volume
from ..geometry.structure import depth_of
from ..io.records import Records, SceneScan, Segment, with_unique_names
from ..io.volumes import LoadedVolume
from ..results.breath import Breath, RegisteredPhase
from ..results.finding import Finding
from ..results.registration import Registration


def for_scene(scan: LoadedVolume) -> SceneScan:
    with np.errstate(invalid="ignore"):
        narrow = scan.voxels.astype(np.int16, copy=False)
    voxels = narrow if np.array_equal(narrow, scan.voxels) else scan.voxels.astype(np.float32)
    structures = scan.records.structures
    segments = [segment_of(one, scan) for one in structures if one.depth or not len(one.points_mm)]
    points = [replace(one, depth=None) for one in structures if len(one.points_mm)]
    return SceneScan(Volume(voxels, scan.grid), scan.identity, segments, replace(scan.records, structures=points))


def segment_of(structure: Structure, scan: Volume) -> Segment:
    return Segment(structure.name, mask_on(structure, scan.grid), structure.kind, structure.colour)


def loaded(scan: SceneScan) -> LoadedVolume:
    def records() -> Records:
        drawn = [Structure(s.name, s.mask and depth_of(s.mask), s.kind, s.colour) for s in scan.segments]
        return replace(scan.records, structures=with_unique_names([*drawn, *scan.records.structures]))

    return LoadedVolume(scan.volume.voxels, scan.volume.grid, scan.identity, records)


def result_of(fixed: SceneScan, pairs: list[tuple[Finding, SceneScan]], cycle: Cycle | None) -> Registration | Breath:
    if cycle is None:
        ((finding, moving),) = pairs
        return Registration(**finding.values(), fixed=loaded(fixed), moving=loaded(moving))
    scans: list[tuple[Finding | None, SceneScan]] = [
        *pairs[: cycle.reference],
        (None, fixed),
        *pairs[cycle.reference :],
    ]
    phases = [
        RegisteredPhase(label, lung_ml, partial(loaded, scan), finding)
        for label, lung_ml, (finding, scan) in zip(cycle.labels, cycle.lung_ml, scans, strict=True)
    ]
    seconds = {name: sum(finding.seconds[name] for finding, _ in pairs) for name in ("registration", "total")}
    return Breath(phases, loaded(fixed), {}, seconds)
