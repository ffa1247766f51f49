"""Registering all the phases of a 4DCT."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..anatomy.breathing import lung_volumes_ml, thinned_for_lungs
from ..clinic.cycle import likely_reference, outwards
from ..clinic.dose import shares_of
from ..errors import InputError
from ..geometry import Field, Rigid, Structure, Volume
from ..io.breaths import Phase, find_phases, phase_named
from ..io.records import Records
from ..io.volumes import LoadedVolume, Source, path_of
from ..options import Progress, no_progress, part_of
from ..results.breath import Breath, RegisteredPhase
from ..results.finding import Finding
from ..results.registration import facts_of
from .additions import is_name, listed, structure_named, with_additions, with_records
from .engine import Engine, Model
from .inputs import PathLike, check_one_patient, check_scan
from .judging import judged


def register_4dct(
    folder: PathLike,
    *,
    reference: str | float | None = None,
    series: str | int | None = None,
    phases: Sequence[str] | None = None,
    structures: Any = None,
    dose: Source | None = None,
    gate: Sequence[str] | None = None,
    weights: Sequence[float] | None = None,
    both_ways: bool = False,
    refine: bool = True,
    quick: bool = False,
    model: Model = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Breath:
    """Find a 4DCT's phases in a DICOM export or a folder of volume files, and register each to the `reference`.

    That is a phase's label. By default it is the phase that the structures were drawn on, or else end-exhale.

    series: of several 4DCTs, any series of the one that is meant.
    phases: the labels to use, in breathing order.
    structures: names of the structures to carry, or mask files on the reference. By default all that are drawn.
    dose: a volume of Gy, in place of the RTDOSE.
    gate: the labels of a gating window, for a second union.
    weights: each phase's share of the time. By default they are equal.
    quick, refine: as for a pair.
    both_ways: also register the other way, to measure inverse consistency.
    """
    began, progress, engine = time.perf_counter(), progress or no_progress, Engine("deformable", model, device)
    progress(0, "Finding the phases")
    found = find_phases(path_of(folder, "The 4DCT"), series, phases)
    ordered, labels = found.ordered, [phase.label for phase in found.ordered]
    chosen = None if reference is None else phase_named(labels, reference)
    wanted = listed(structures)
    if chosen is None and not all(map(is_name, wanted)):
        raise InputError("Say which phase the mask was drawn on, with --reference.")
    for word in gate or ():
        phase_named(labels, word)
    shares_of(weights, len(labels), "phase")
    progress(0.02, "Measuring the lungs")
    thin_phases, facts, drawn = [], [], list[Structure]()
    for number, phase in enumerate(ordered):
        scan = _read(phase)
        thin_phases.append(thinned_for_lungs(scan))
        drawn += scan.records.structures
        # No name is empty, so on the other phases a list of mask files keeps nothing.
        scan = with_additions(
            scan, [one if number == chosen or is_name(one) else "" for one in wanted], None if number else dose
        )
        facts.append(
            facts_of(scan if dose is None or not number else with_records(scan, replace(scan.records, doses=())))
        )
    for name in filter(is_name, wanted):
        _check_drawn(name, drawn, found.export)
    started = time.perf_counter()
    volumes_ml = lung_volumes_ml(thin_phases)
    seconds = time.perf_counter() - started
    if chosen is None:
        chosen = likely_reference(volumes_ml, [any(one.depth for one in known.records.structures) for known in facts])
    readers = [partial(_read, phase, known.records) for phase, known in zip(ordered, facts, strict=True)]
    fixed, findings, reverses = readers[chosen](), dict[int, Finding](), {}
    registrar = PhaseRegistrar(fixed, engine, refine, quick)
    for count, (number, neighbour) in enumerate(outwards(len(ordered), chosen)):
        report = part_of(progress, count + 0.5, len(ordered) - 0.5, f"{labels[number]}: ")
        started, moving = time.perf_counter(), readers[number]()
        check_one_patient(fixed, moving)
        findings[number] = registrar.register(moving, findings.get(neighbour), report, started)
        seconds += findings[number].seconds["registration"]
        if both_ways:
            reverses[labels[number]] = (
                PhaseRegistrar(moving, engine, refine, quick)
                .register(fixed, None, no_progress, started)
                .fixed_to_moving
            )
    progress(1, "Registered")
    registered = [
        RegisteredPhase(
            labels[n], volumes_ml[n], readers[n], facts[n], findings.get(n), {"reverse": reverses.get(labels[n])}
        )
        for n in range(len(labels))
    ]
    times = {"registration": seconds, "total": time.perf_counter() - began}
    return Breath(registered, fixed, found.left_out, times, gate, weights)


def _read(phase: Phase, records: Records | None = None) -> LoadedVolume:
    scan = check_scan(phase.read(), f"The phase {phase.label}")
    return with_records(scan, records) if records else scan


def _check_drawn(name: str, on_phases: list[Structure], export: Any) -> None:
    if all(one.name.casefold() != name.strip().casefold() for one in on_phases):
        for scan in (scan for scan in export.scans if not scan.problem):
            if any(one.name.casefold() == name.strip().casefold() for one in export.records(scan).structures):
                raise InputError(f"'{name}' was drawn on series {scan.name}, which is no phase. Draw it on one phase.")
    structure_named(on_phases, name)


class PhaseRegistrar:
    """Registers one phase after another to a reference, which it prepares once."""

    def __init__(self, fixed: LoadedVolume, engine: Engine, refine: bool, quick: bool) -> None:
        self._fixed, self._engine, self._effort = fixed, engine, {"refine": bool(refine), "quick": bool(quick)}
        self._tumours = [structure for structure in fixed.records.structures if structure.is_tumour]
        self._prepared: tuple[Any, Any] = None, None  # the network, and the reference on its device

    def register(self, moving: Volume, neighbour: Finding | None, progress: Progress, began: float) -> Finding:
        """`neighbour` is the phase before it on the way from the reference, or None beside the reference."""
        from ..registration.deformable import Effort, Reference

        start: Rigid | Field | None = Rigid()
        if neighbour:
            start = None if neighbour.verdict == "failed" else neighbour.fixed_to_moving

        def register(network: Any) -> Any:
            if self._prepared[0] is not network:
                self._prepared = None, None  # frees a GPU that has run full
                self._prepared = network, Reference(self._fixed, network, self._tumours)
            return self._prepared[1].register(moving, Effort(**self._effort, is_neighbour=True), progress, start)

        options = self._effort | {"tumours": [one.name for one in self._tumours]}
        return judged(self._engine.run(register, options, began), self._fixed, moving)
