"""What the worker is asked for the scene: from nodes to nodes, and from files to nodes."""

from collections.abc import Callable, Sequence
from typing import Any

from ..anatomy.tissue import padded_type
from ..errors import InputError
from ..geometry import Rigid, Volume
from ..options import Progress, no_progress
from ..scene.nodes import Node
from ..scene.regions import Region, mask_of
from ..scene.results import Registered, Result, add_result
from ..scene.scans import Scan
from ..scene.space import linear_transform, transform_node
from ..scene.volumes import SceneVolume, add_volume, copied, resampled
from ..scene.wording import WINDOWS
from ..steps import Steps, guarded
from ..worker.client import Worker
from ..worker.requests import Finding, Readiness
from . import application

worker = Worker(application.interpreter)  # one for the panel and the console, so that both find it warm


def get_ready() -> Steps[Readiness]:
    return worker.ask("get_ready", no_progress)


def register(
    kind: str, scans: Sequence[Scan], fixed: Scan, roi: Region, options: dict[str, Any], progress: Progress
) -> Steps[Result]:
    """Register all the other scans to `fixed`. Nothing enters the scene unless all of them are done."""
    if len(set(scans)) < max(2, len(scans)):
        raise InputError("Choose two different scans." if len(scans) <= 2 else "A scan is among the phases twice.")

    def check_present() -> None:
        for scan in scans:
            scan.check_present()

    return guarded(_register(kind, scans, fixed, roi, options, progress), check_present)


def _register(
    kind: str, scans: Sequence[Scan], fixed: Scan, roi: Region, options: dict[str, Any], progress: Progress
) -> Steps[Result]:
    states, others = [scan.state() for scan in scans], [scan for scan in scans if scan != fixed]
    progress(0, "Starting")
    ready = yield from get_ready()
    if ready.missing or ready.problem:
        raise InputError(f"{why_not_ready(ready)} See Installation, in the DLRegistration panel.")
    if roi is not None:
        options = options | {"roi": (yield from mask_of(roi))}
    fixed_volume, outcomes = (yield from fixed.displayed()), []
    for number, scan in enumerate(others):

        def report(done: float, text: str, number: int = number) -> None:
            progress(
                (number + done) / len(others), f"Phase {number + 1} of {len(others)}: {text}" if others[1:] else text
            )

        try:
            outcomes.append((yield from _register_one(kind, fixed_volume, scan, options, report)))
        except InputError as error:
            raise InputError(
                f"'{scan.name}' (moving) cannot be registered to '{fixed.name}' (fixed). {error}"
            ) from error
    for scan, state in zip(scans, states, strict=True):
        if scan.state() != state:
            raise InputError(f"'{scan.name}' was moved or changed during the run. Register again.")
    return add_result(fixed, fixed_volume, outcomes, scans.index(fixed))


def _register_one(
    kind: str, fixed: SceneVolume, scan: Scan, options: dict[str, Any], progress: Progress
) -> Steps[Registered]:
    moving = yield from scan.displayed()
    warped = SceneVolume.blank(fixed.grid, padded_type(moving.voxels.dtype))
    listeners: dict[str, Callable[..., None]] = {"progress": progress, "slab": warped.canonical().voxels.__setitem__}
    found: Finding = yield from worker.ask(
        "register",
        lambda topic, *news: listeners[topic](*news),
        kind=kind,
        fixed=fixed.plain(),
        moving=moving.plain(),
        **options,
    )
    if isinstance(found.fixed_to_moving, Rigid):
        warped = yield from resampled(moving, fixed.grid, linear_transform(found.fixed_to_moving.matrix))
    return Registered(scan, moving, found.record, transform_node(found.fixed_to_moving), found.centre_mm, warped)


def load(paths: Sequence[str], only_one: bool, progress: Progress) -> Steps[list[Node]]:
    """By the command line's readers, which refuse what they cannot place exactly."""
    read: list[tuple[str, Volume]] = []

    def keep(name: str, volume: Volume) -> None:
        read.append((name, volume))
        progress(0, f"Read {len(read)}")

    progress(0, "Reading")
    yield from worker.ask("read", keep, paths=list(paths), only_one=only_one)
    volumes = []
    while read:
        name, volume = read.pop(0)
        volumes.append((name, (yield from copied(volume))))
    return [add_volume(volume, name, WINDOWS["all"][1]) for name, volume in volumes]


def why_not_ready(ready: Readiness) -> str:
    if ready.missing:
        return f"Registration needs {' and '.join(ready.missing)}, which this Python does not have."
    return f"The Python packages do not work: {ready.problem}"
