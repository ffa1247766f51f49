"""Registering the scene's scans in the worker: from nodes to nodes."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from ..anatomy.breathing import thinned_for_lungs
from ..anatomy.tissue import padded_type
from ..clinic.cycle import end_exhale, outwards
from ..errors import InputError
from ..geometry import Rigid
from ..io.records import Identity, Records, SceneScan
from ..options import Progress, no_progress, part_of
from ..results.finding import Finding
from ..scene.regions import Region, mask_of
from ..scene.results import Registered, Result, add_result
from ..scene.rt_objects import fixed_to_moving, matches_of
from ..scene.scans import Scan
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
    """Register all the other scans to `fixed`, or to end-exhale. Nothing enters the scene unless all are done."""
    if len(set(scans)) < max(2, len(scans)):
        raise InputError("Choose two different scans." if len(scans) <= 2 else "A scan is among the phases twice.")

    def check_present() -> None:
        for scan in scans:
            scan.check_present()

    return guarded(_register(kind, scans, fixed, roi, options, progress), check_present)


def _register(
    kind: str, scans: Sequence[Scan], fixed: Scan | None, roi: Region, options: dict[str, Any], progress: Progress
) -> Steps[Result]:
    states, is_series = [scan.state() for scan in scans], len(scans) > 2
    progress(0, "Starting")
    ready = yield from get_ready()
    if ready.missing or ready.problem:
        raise InputError(f"{why_not_ready(ready)} See Installation, in the DLRegistration panel.")
    if roi is not None:
        options = options | {"roi": (yield from mask_of(roi))}
    lung_ml = (yield from _lung_volumes_ml(scans)) if is_series or fixed is None else []
    place = scans.index(fixed) if fixed else end_exhale(lung_ml)
    fixed, run = scans[place], uuid.uuid4().hex
    shown, identity = (yield from fixed.displayed()), (yield from _identity_of(fixed))
    outcomes, findings = dict[int, Registered](), dict[int, Finding]()
    for count, (number, neighbour) in enumerate(outwards(len(scans), place), 1):
        scan = scans[number]
        report = part_of(progress, count - 1, len(scans) - 1, f"Phase {count} of {len(scans) - 1}: " * is_series)
        if is_series:
            request, more = (
                "register_phase",
                {"run": run, "is_last": count == len(scans) - 1, "neighbour": findings.get(neighbour)},
            )
        else:
            request, more = "register", {"kind": kind, **_stored_matches(fixed, scan, options.get("start"))}
        try:
            findings[number], outcomes[number] = yield from _register_one(
                request, shown, identity, scan, options | more, report
            )
        except InputError as error:
            raise InputError(
                f"'{scan.name}' (moving) cannot be registered to '{fixed.name}' (fixed). {error}"
            ) from error
    for scan, state in zip(scans, states, strict=True):
        if scan.state() != state:
            raise InputError(f"'{scan.name}' was moved or changed during the run. Register again.")
    ordered = [outcomes[number] for number in sorted(outcomes)]
    return add_result(fixed, shown, identity, ordered, place, lung_ml if is_series else [])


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
    request: str,
    fixed: SceneVolume,
    fixed_identity: Identity | None,
    scan: Scan,
    options: dict[str, Any],
    progress: Progress,
) -> Steps[tuple[Finding, Registered]]:
    moving, identity = (yield from scan.displayed()), (yield from _identity_of(scan))
    warped = SceneVolume.blank(fixed.grid, padded_type(moving.voxels.dtype))
    listeners: dict[str, Callable[..., None]] = {"progress": progress, "slab": warped.canonical().voxels.__setitem__}
    found: Finding = yield from worker.ask(
        request,
        lambda topic, *news: listeners[topic](*news),
        fixed=SceneScan(fixed.plain(), fixed_identity, (), Records()),
        moving=SceneScan(moving.plain(), identity, (), Records()),
        **options,
    )
    if isinstance(found.fixed_to_moving, Rigid):
        warped = yield from resampled(moving, fixed.grid, linear_transform(found.fixed_to_moving.matrix))
    transform = transform_node(found.fixed_to_moving)
    return found, Registered(scan, moving, found.record(), transform, found.centre_mm, warped, identity)


def why_not_ready(ready: Readiness) -> str:
    if ready.missing:
        return f"Registration needs {' and '.join(ready.missing)}, which this Python does not have."
    return f"The Python packages do not work: {ready.problem}"
