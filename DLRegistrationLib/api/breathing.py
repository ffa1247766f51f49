"""Registering all the phases of a 4DCT."""

import time
from collections.abc import Sequence
from typing import Any

from ..anatomy.breathing import lung_volumes_ml, thinned_for_lungs
from ..clinic.cycle import end_exhale, outwards
from ..geometry import Field, Rigid, Volume
from ..io.breaths import Phase, find_phases, phase_named
from ..io.volumes import LoadedVolume, path_of
from ..options import Progress, no_progress, part_of
from ..results.breath import Breath, RegisteredPhase
from ..results.finding import Finding
from .engine import Engine, Model
from .inputs import PathLike, check_one_patient, check_scan


def register_4dct(
    folder: PathLike,
    *,
    reference: str | float | None = None,
    series: str | int | None = None,
    phases: Sequence[str] | None = None,
    refine: bool = True,
    model: Model = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Breath:
    """Find a 4DCT's phases in a DICOM export or a folder of volume files, and register each to the `reference`.

    That is a phase's label, and by default the phase with the least lung volume. Of several 4DCTs, `series` names any
    series of the one that is meant. `phases` lists the labels to use, in breathing order.
    """
    began, progress, engine = time.perf_counter(), progress or no_progress, Engine("deformable", model, device)
    progress(0, "Finding the phases")
    found = find_phases(path_of(folder, "The 4DCT"), series, phases)
    ordered, labels = found.ordered, [phase.label for phase in found.ordered]
    chosen = None if reference is None else phase_named(labels, reference)
    progress(0.02, "Measuring the lungs")
    thin_phases, started = [thinned_for_lungs(_read(phase)) for phase in ordered], time.perf_counter()
    volumes_ml = lung_volumes_ml(thin_phases)
    measuring = time.perf_counter() - started
    if chosen is None:
        chosen = end_exhale(volumes_ml)
    fixed = _read(ordered[chosen])
    registrar, findings = PhaseRegistrar(fixed, engine, refine), dict[int, Finding]()
    for count, (number, neighbour) in enumerate(outwards(len(ordered), chosen)):
        report = part_of(progress, count + 0.5, len(ordered) - 0.5, f"{labels[number]}: ")
        started, moving = time.perf_counter(), _read(ordered[number])
        check_one_patient(fixed, moving)
        findings[number] = registrar.register(moving, findings.get(neighbour), report, started)
    progress(1, "Registered")
    return Breath(
        [RegisteredPhase(p.label, volumes_ml[n], p.read, findings.get(n)) for n, p in enumerate(ordered)],
        fixed,
        found.left_out,
        {
            "registration": measuring + sum(f.seconds["registration"] for f in findings.values()),
            "total": time.perf_counter() - began,
        },
    )


def _read(phase: Phase) -> LoadedVolume:
    return check_scan(phase.read(), f"The phase {phase.label}")


class PhaseRegistrar:
    """Registers one phase after another to a reference, which it prepares once."""

    def __init__(self, fixed: Volume, engine: Engine, refine: bool) -> None:
        self._fixed, self._engine, self._refine = fixed, engine, bool(refine)
        self._prepared: tuple[Any, Any] = None, None  # the network, and the reference on its device

    def register(self, moving: Volume, neighbour: Finding | None, progress: Progress, began: float) -> Finding:
        """`neighbour` is the phase before it on the way from the reference, or None beside the reference."""
        from ..registration.deformable import Reference

        start: Rigid | Field | None = Rigid()
        if neighbour:
            start = None if neighbour.verdict == "failed" else neighbour.fixed_to_moving

        def register(network: Any) -> Any:
            if self._prepared[0] is not network:
                self._prepared = None, None  # frees a GPU that has run full
                self._prepared = network, Reference(self._fixed, network)
            return self._prepared[1].register(moving, self._refine, progress, start=start, is_neighbour=True)

        return self._engine.run(register, {"refine": self._refine}, began)
