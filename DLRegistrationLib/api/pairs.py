"""Registering two scans."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from ..clinic.tissue import shared_tissue_mm
from ..couch.setup import Setup
from ..errors import InputError
from ..geometry import Structure
from ..io.volumes import Source, Wanted, open_export
from ..options import FOCUSES, TOLERANCE_MM, Progress, no_progress
from ..results.registration import Registration
from .additions import box_around, is_name, listed, structure_named, with_additions
from .engine import Engine, Model
from .inputs import check_choice, check_one_patient, paired_landmarks, read_mask, read_scan
from .judging import judged
from .stored import Start, as_rigid, compared, exported_with, read_start


def register_rigid(
    fixed: Source,
    moving: Source,
    *,
    focus: str = "head-first",
    roi: Source | None = None,
    bone_only: bool = False,
    refine: bool = True,
    position: str | None = None,
    isocenter: Sequence[float] | None = None,
    cbct_isocenter: Sequence[float] | str | None = None,
    dof: int = 6,
    tolerance_mm: float = TOLERANCE_MM,
    **options: Any,
) -> Registration:
    """Register a CBCT (`moving`) rigidly to its planning CT (`fixed`).

    `focus` is "head-first" (the head, heeding the neck), "head" (the head alone) or "whole" (all tissue alike).
    `roi` replaces it: a mask in the fixed scan's space, on any grid, whose positive voxels are matched; or the
    name of one of its structures, for a box around that.
    `bone_only` leaves out what is not at or beside bone. In Slicer, scans and mask may be nodes.

    The couch shift needs the `position`, the plan's `isocenter` and the machine's `cbct_isocenter`, where DICOM does
    not give them. The last is LPS mm, "marked", "centre" or "plan", and says that the CBCT is as acquired. `dof` is
    the couch's degrees of freedom. A target or the cord left beyond `tolerance_mm` makes the verdict "check".

    The other options are those of `register_deformable`.
    """
    check_choice("focus", focus, FOCUSES)
    setup = Setup(position, isocenter, cbct_isocenter, dof, tolerance_mm)
    job = _Job("rigid", fixed, moving, **options)
    if is_name(roi):
        roi = box_around(structure_named(job.drawn(), str(roi)))
    mask = None if roi is None else read_mask(roi, job.fixed)
    start = job.start and as_rigid(job.start, job.fixed, job.moving)
    from ..registration.rigid import register

    chosen = {"focus": focus if mask is None else "roi", "bone_only": bool(bone_only), "refine": bool(refine)}
    return job.run(
        register, chosen, setup, {"focus": focus, "bone_only": bone_only, "refine": refine}, roi=mask, start=start
    )


def register_deformable(
    fixed: Source, moving: Source, *, refine: bool = True, quick: bool = False, **options: Any
) -> Registration:
    """Register two chest CTs, such as two phases of a 4DCT, by a displacement field that covers `fixed`.

    `quick=True` takes under half the time, and is less precise. `refine=False` gives the network's own estimate.
    The other options are:

    model, device: as on the command line.
    progress: is called with the share done and a text.
    fixed_series, moving_series: which series of a DICOM export is meant, as `inspect` lists it.
    start: a DICOM REG to start from.
    compare_with: REG files to compare the result with. By default, those in the scans' exports.
    landmarks: a file or an array for each scan, to measure the error with.
    structures: names of the fixed scan's structures, or mask files on it, to carry. By default all that it has.
    dose: a volume of Gy on the fixed scan, in place of its RTDOSE.
    both_ways: also register the other way, to measure inverse consistency.
    ignore_patient_id: go on though the scans' patient IDs differ.
    """
    job = _Job("deformable", fixed, moving, **options)
    from ..registration.deformable import register

    tumours = [structure for structure in job.fixed.records.structures if structure.is_tumour]
    effort = {"refine": bool(refine), "quick": bool(quick)}
    chosen = effort | {"tumours": [tumour.name for tumour in tumours]}
    return job.run(register, chosen, None, effort, start=job.start, tumours=tumours)


class _Job:
    """The checked inputs that both kinds of registration share."""

    def __init__(
        self,
        kind: str,
        fixed: Source,
        moving: Source,
        *,
        model: Model = None,
        device: str = "auto",
        progress: Progress | None = None,
        fixed_series: str | int | None = None,
        moving_series: str | int | None = None,
        start: Start | None = None,
        compare_with: Sequence[Start] | None = None,
        landmarks: Any = None,
        structures: Any = None,
        dose: Source | None = None,
        both_ways: bool = False,
        ignore_patient_id: bool = False,
    ) -> None:
        self._began, self._progress = time.perf_counter(), progress or no_progress
        self._engine = Engine(kind, model, device)
        self._progress(0.0, "Reading the scans")
        opener, roles = cache(open_export), ("planning", "cbct") if kind == "rigid" else ("", "")
        self.fixed = read_scan(fixed, "The fixed scan", Wanted(fixed_series, roles[0], "--fixed-series", opener))
        self.moving = read_scan(moving, "The moving scan", Wanted(moving_series, roles[1], "--moving-series", opener))
        if self.fixed.identity and self.moving.identity and self.fixed.identity.images == self.moving.identity.images:
            raise InputError("The fixed and the moving scan are the same series. 'dlreg inspect' lists what is there.")
        if not ignore_patient_id:
            check_one_patient(self.fixed, self.moving)
        whole, self._both_ways = self.fixed, both_ways
        for name in filter(is_name, listed(structures)):
            structure_named(whole.records.structures, name)
        self.fixed = with_additions(whole, listed(structures), dose)
        self._whole = whole
        self.start = None if start is None else read_start(start, self.fixed, self.moving)
        self._others = [("start", self.start)] if self.start else []
        if compare_with is not None:
            self._others += [("export", read_start(other, self.fixed, self.moving)) for other in compare_with]
        elif not self.start:
            self._others += [("export", other) for other in exported_with(self.fixed, self.moving)]
        self._landmarks_mm = None if landmarks is None else paired_landmarks(landmarks, self.fixed, self.moving)

    def drawn(self) -> list[Structure]:
        """On the fixed scan, whether or not it is to be carried."""
        return [*self.fixed.records.structures, *self._whole.records.structures]

    def run(
        self,
        register: Callable[..., Any],
        options: dict[str, Any],
        setup: Setup | None,
        shared: dict[str, Any],
        **forwards: Any,
    ) -> Registration:
        """The `shared` arguments hold in both directions."""
        fixed, moving, reverse = self.fixed, self.moving, None
        run = partial(register, fixed, moving, progress=self._progress, **shared, **forwards)
        finding = judged(self._engine.run(run, options, self._began), fixed, moving)
        if self._both_ways:
            self._progress(0.95, "Registering the other way")
            reverse = self._engine.run(partial(register, moving, fixed, **shared), options, self._began).fixed_to_moving
        if self._others:
            ours = finding.fixed_to_moving
            points_mm = shared_tissue_mm(fixed, moving, ours)
            comparisons = [{"with": source} | compared(ours, other, points_mm) for source, other in self._others]
            finding = replace(finding, comparisons=comparisons)
        self._progress(1.0, "Registered")
        return Registration.of(finding, fixed, moving, setup, landmarks_mm=self._landmarks_mm, reverse=reverse)
