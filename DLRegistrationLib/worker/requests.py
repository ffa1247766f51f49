"""What the worker can be asked. Each function first gets a callback, whose arguments reach the client as news.

Imports are late, because the worker must be able to say which packages it lacks.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import AmbiguousError

if TYPE_CHECKING:
    from ..api.breathing import PhaseRegistrar
    from ..clinic.answers import Answers
    from ..geometry import Volume
    from ..io.records import Identity, SceneScan, StoredMatch
    from ..results.finding import Finding
    from .values import SceneResult

_registrars: dict[str, "PhaseRegistrar"] = {}  # that of the 4DCT under way, by its run
_PACKAGES = ("torch", "safetensors", "numpy", "scipy", "SimpleITK", "pydicom", "PIL")


@dataclass(frozen=True)
class Readiness:
    missing: tuple[str, ...] = ()
    problem: str = ""  # why the installed packages do not work
    gpu: str = ""
    device_note: str = ""


def get_ready(tell: Callable[..., None]) -> Readiness:
    """Load all that a registration needs."""
    if missing := tuple(name for name in _PACKAGES if find_spec(name) is None):
        return Readiness(missing)
    try:
        import numpy as np
        import torch

        torch.from_numpy(np.zeros(1))  # fails if torch was built for another numpy
        from ..api import breathing, pairs  # noqa: F401
        from ..compute.device import choose_device
        from ..networks import loading  # noqa: F401
        from ..registration import deformable, rigid  # noqa: F401
    except Exception as error:  # a broken installation can raise anything
        return Readiness(problem=f"{type(error).__name__}: {error}")
    device, note = choose_device("auto")
    return Readiness(gpu=torch.cuda.get_device_name() if device.type == "cuda" else "", device_note=note)


def register(
    tell: Callable[..., None], kind: str, fixed: "SceneScan", moving: "SceneScan", **options: Any
) -> "Finding":
    """Tell "progress", and for a field each "slab" of the warped volume in the fixed scan's canonical order."""
    from ..api import pairs
    from .scans import loaded

    run = partial(getattr(pairs, f"register_{kind}"), loaded(fixed), loaded(moving), **options)
    return _shown(tell, run, fixed, moving)


def register_phase(
    tell: Callable[..., None],
    fixed: "SceneScan",
    moving: "SceneScan",
    run: str,
    is_last: bool,
    neighbour: "Finding | None",
    refine: bool = True,
    quick: bool = False,
    model: str | None = None,
    device: str = "auto",
) -> "Finding":
    """As `register`, with the fixed scan prepared once for the whole run."""
    from ..api.breathing import PhaseRegistrar
    from ..api.engine import Engine
    from ..api.inputs import check_one_patient, check_scan
    from .scans import loaded

    scans = check_scan(loaded(fixed), "The fixed scan"), check_scan(loaded(moving), "The moving scan")
    check_one_patient(*scans)
    registrar = _registrars.get(run) or PhaseRegistrar(scans[0], Engine("deformable", model, device), refine, quick)
    _registrars.clear()
    _registrars.update({} if is_last else {run: registrar})
    return _shown(tell, partial(registrar.register, scans[1], neighbour, began=time.perf_counter()), fixed, moving)


def _shown(
    tell: Callable[..., None], run: Callable[..., "Finding"], fixed: "SceneScan", moving: "SceneScan"
) -> "Finding":
    """Slicer resamples rigidly itself, as it must after each nudge."""
    import torch

    from ..anatomy.tissue import padded_type
    from ..compute.warping import warp_in_slabs
    from ..geometry import Field
    from ..results.finding import Finding

    try:
        found = Finding(**run(progress=partial(tell, "progress")).values())
    finally:
        torch.cuda.empty_cache()
    if isinstance(found.fixed_to_moving, Field):
        grid, dtype = fixed.volume.canonical().grid, padded_type(moving.volume.voxels.dtype)
        warp_in_slabs(moving.volume, grid, found.fixed_to_moving, dtype, partial(tell, "slab"))
    return found


def measure_lungs(tell: Callable[..., None], thin_phases: list["Volume"]) -> list[float]:
    from ..anatomy.breathing import lung_volumes_ml

    return lung_volumes_ml(thin_phases)


def read(
    tell: Callable[..., None], paths: list[str], role: str, series: str | None
) -> "list[StoredMatch] | AmbiguousError":
    """Tell the name and the values of each scan in the files and folders. Returns the REG objects beside them."""
    from ..io.collections import scans_in
    from .scans import for_scene

    matches = []
    try:
        for path in paths:
            for number, (name, volume) in enumerate(scans_in(Path(path).expanduser(), role, series)):
                tell(name, for_scene(volume))
                matches += [] if number else [match for match in volume.find_matches() if not match.is_ours]
    except AmbiguousError as error:
        return error
    return matches


def read_matches(tell: Callable[..., None], path: str) -> list["StoredMatch"]:
    from ..api import stored

    return stored.read_matches(Path(path))


def identify(tell: Callable[..., None], files: list[str]) -> "Identity | None":
    """Of the one scan that the DICOM files make."""
    from ..io.dicom.export import Export

    scans = Export(*map(Path, files)).scans
    return scans[0].identity if len(scans) == 1 and not scans[0].problem else None


def answer(tell: Callable[..., None], sent: "SceneResult", with_maps: bool) -> "Answers":
    from .answers import answers_of
    from .scans import result_of

    return answers_of(result_of(sent), with_maps)


def save(
    tell: Callable[..., None], sent: "SceneResult", folder: Path, both_ways: bool = False, **options: Any
) -> list[str]:
    """Tell the progress. Returns notes on what was left out."""
    from .scans import result_of

    return result_of(sent, both_ways).save(folder, progress=tell, **options)


def count_gpus(tell: Callable[..., None]) -> int:
    import torch

    return torch.cuda.device_count()


def batch_row(tell: Callable[..., None], **row: Any) -> str:
    from .rows import run_row

    return run_row(**row)
