"""Registering the scene's scans in the worker: from nodes to nodes."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from ..anatomy.breathing import thinned_for_lungs
from ..anatomy.tissue import padded_type
from ..clinic.course import visits_at
from ..clinic.cycle import likely_reference, outwards
from ..errors import InputError
from ..geometry import Rigid
from ..io.records import Identity, Records, SceneScan
from ..options import Progress, no_progress, part_of
from ..results.finding import Finding
from ..scene.new_result import Registered, add_result
from ..scene.nodes import Node
from ..scene.regions import Region, mask_of
from ..scene.results import MADE_HERE, Result
from ..scene.rt_objects import fixed_to_moving, matches_of
from ..scene.scans import Scan
from ..scene.segments import segmentations_on, segments_of
from ..scene.space import linear_transform, transform_node
from ..scene.volumes import SceneVolume, resampled
from ..steps import Steps, guarded
from ..worker.client import Worker
from ..worker.requests import Readiness
from . import application

worker = Worker(application.interpreter)  # one for the panel and the console, so that both find it warm


def get_ready() -> Steps[Readiness]:
    return worker.ask("get_ready", no_progress)


def register(
    kind: str, scans: Sequence[Scan], fixed: Scan | None, roi: Region, options: dict[str, Any], progress: Progress
) -> Steps[Result]:
    """Register all the other scans to `fixed`, or to the likely reference.

    Nothing enters the scene unless all are done. `kind` is "rigid", "course" or "deformable".
    """
    if len(set(scans)) < max(2, len(scans)):
        raise InputError("Choose two different scans." if len(scans) <= 2 else "A scan is among the phases twice.")

    def check_present() -> None:
        for scan in scans:
            scan.check_present()

    return guarded(_register(kind, list(scans), fixed, roi, options, progress), check_present)


def _register(
    kind: str, scans: list[Scan], fixed: Scan | None, roi: Region, options: dict[str, Any], progress: Progress
) -> Steps[Result]:
    states = {scan: scan.state() for scan in scans}
    progress(0, "Starting")
    ready = yield from get_ready()
    if ready.missing or ready.problem:
        raise InputError(f"{why_not_ready(ready)} See Installation, in the DLRegistration panel.")
    if roi is not None:
        options = options | {"roi": (yield from mask_of(roi))}
    identities = {}
    for scan in scans:
        identities[scan] = yield from _identity_of(scan)
    if kind == "course":
        scans[1:] = _in_date_order({scan: identities[scan] for scan in scans[1:]})
    drawing, left_out = options.pop("segmentation", None), options.pop("left_out", [])
    lung_ml = (yield from _lung_volumes_ml(scans)) if kind == "deformable" else []
    place = scans.index(fixed) if fixed else likely_reference(lung_ml, [bool(_drawn_on(scan)) for scan in scans])
    fixed, run, tumours = scans[place], uuid.uuid4().hex, []
    for node in dict.fromkeys(filter(None, [*_drawn_on(fixed), drawing])) if kind == "deformable" else ():
        tumours += yield from segments_of(node, only=lambda structure: structure.is_target)
    shown = yield from fixed.displayed()
    sent = SceneScan(shown.plain(), identities[fixed], tumours, Records())
    order = outwards(len(scans), place) if kind == "deformable" else [(n, 0) for n in range(1, len(scans))]
    outcomes, findings = dict[int, Registered](), dict[int, Finding]()
    for count, (number, neighbour) in enumerate(order, 1):
        scan, word = scans[number], "Phase" if kind == "deformable" else "CBCT"
        report = part_of(progress, count - 1, len(order), f"{word} {count} of {len(order)}: " * (len(order) > 1))
        more: dict[str, Any] = {"run": run, "is_last": count == len(order), "neighbour": findings.get(neighbour)}
        if kind != "deformable" or len(order) == 1:
            more = {"kind": kind.replace("course", "rigid"), **_stored_matches(fixed, scan, options.get("start"))}
        try:
            steps = _register_one(sent, scan, identities[scan], options | more, kind != "course", report)
            findings[number], outcomes[number] = yield from steps
        except InputError as error:
            raise InputError(
                f"'{scan.name}' (moving) cannot be registered to '{fixed.name}' (fixed). {error}"
            ) from error
    for scan, state in states.items():
        if scan.state() != state:
            raise InputError(f"'{scan.name}' was moved or changed during the run. Register again.")
    facts = {"lung_ml": lung_ml, "left_out": left_out, "is_course": kind == "course", "model": options.get("model")}
    result = add_result(fixed, shown, identities[fixed], [outcomes[n] for n in sorted(outcomes)], place, **facts)
    result.node.SetNodeReferenceID("fixedDrawing", drawing and drawing.GetID())
    return result


def _drawn_on(scan: Scan) -> list[Node]:
    return [node for node in segmentations_on(scan.node) if not node.GetAttribute(MADE_HERE)]


def _in_date_order(cbcts: dict[Scan, Identity | None]) -> list[Scan]:
    times = {scan: identity.scanned_at() for scan, identity in cbcts.items() if identity}
    if len(times) < len(cbcts):
        raise InputError("A course is put in order by its DICOM dates. Load it with Folder.")
    visits_at(sorted(times.values()))  # refuses two scans of one moment
    return sorted(times, key=times.__getitem__)


def _lung_volumes_ml(scans: Sequence[Scan]) -> Steps[list[float]]:
    thin_phases = []
    for scan in scans:
        thin_phases.append(thinned_for_lungs((yield from scan.displayed())))
        yield
    return (yield from worker.ask("measure_lungs", no_progress, thin_phases=thin_phases))


def _identity_of(scan: Scan) -> Steps[Identity | None]:
    if identity := scan.identity:
        return identity
    files = application.dicom_files(scan.instance_uids)
    return (yield from worker.ask("identify", no_progress, files=files)) if files else None


def _stored_matches(fixed: Scan, moving: Scan, start: Any) -> dict[str, Any]:
    """A REG holds for the scans as they were loaded, and not for one that has been put under a transform."""
    if start is not None and not (hasattr(start, "IsA") and start.IsA("vtkMRMLTransformNode")):
        raise InputError(f"The start must be a transform node, not {type(start).__name__}.")
    if fixed.parent_transform or moving.parent_transform:
        if start:
            raise InputError("A scan under a transform starts from where it is shown. Choose no other start.")
        return {}
    others = [fixed_to_moving(node) for node in matches_of(fixed.node, moving.node) if node is not start]
    return {"start": start and fixed_to_moving(start), "compare_with": others}


def _register_one(
    fixed: SceneScan,
    scan: Scan,
    identity: Identity | None,
    options: dict[str, Any],
    with_warped: bool,
    progress: Progress,
) -> Steps[tuple[Finding, Registered]]:
    moving, grid = (yield from scan.displayed()), fixed.volume.grid
    warped = SceneVolume.blank(grid, padded_type(moving.voxels.dtype))
    listeners: dict[str, Callable[..., None]] = {"progress": progress, "slab": warped.canonical().voxels.__setitem__}
    found: Finding = yield from worker.ask(
        "register" if "kind" in options else "register_phase",
        lambda topic, *news: listeners[topic](*news),
        fixed=fixed,
        moving=SceneScan(moving.plain(), identity, (), Records()),
        **options,
    )
    if with_warped and isinstance(found.fixed_to_moving, Rigid):
        warped = yield from resampled(moving, grid, linear_transform(found.fixed_to_moving.matrix))
    transform, shown = transform_node(found.fixed_to_moving), warped if with_warped else None
    return found, Registered(
        scan, moving, found.record(), transform, found.centre_mm, shown, identity, found.local_match
    )


def why_not_ready(ready: Readiness) -> str:
    if ready.missing:
        return f"Registration needs {' and '.join(ready.missing)}, which this Python does not have."
    return f"The Python packages do not work: {ready.problem}"
