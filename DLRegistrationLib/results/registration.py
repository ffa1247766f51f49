"""What `register_rigid` and `register_deformable` return."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import SimpleITK as sitk

from ..anatomy.tissue import AIR_HU
from ..clinic.carrying import Carrier
from ..clinic.correction import Correction, correction, sampled
from ..clinic.dose import DoseComparison, compare_doses
from ..clinic.room import Facts
from ..clinic.trust import distrust
from ..couch.setup import Setup
from ..couch.shift import CouchShift
from ..errors import InputError
from ..geometry import Field, Grid, Move, Rigid, Structure, Volume
from ..io.records import EXPORT_FOLDER, Records
from ..io.transforms import pulled, sitk_transform, write_transform
from ..io.volumes import LoadedVolume, image_of
from ..options import Progress, no_progress
from .finding import Finding
from .folder import staging, write_record
from .outputs import write_masks, write_volumes

if TYPE_CHECKING:
    from PIL import Image

_SLABS = 12  # so that a large scan is never copied whole
_WHITE_DENSITY = {"rigid": 2.0, "deformable": 1.2}  # the picture must show bone in the one and vessels in the other


@dataclass(frozen=True, eq=False, kw_only=True)
class Registration(Finding):
    """A transform from fixed points to moving points, in LPS millimetres, and whether to trust it."""

    fixed: LoadedVolume = field(repr=False)
    moving: LoadedVolume = field(repr=False)
    automatic: Finding = field(repr=False)  # without what the couch correction adds to the verdict
    correction: Correction | None = field(default=None, repr=False)  # of a rigid result
    landmarks_mm: tuple[np.ndarray, np.ndarray] | None = field(default=None, repr=False)  # on each scan
    reverse: Rigid | Field | None = field(default=None, repr=False)  # a registration of its own, moving to fixed

    @classmethod
    def of(
        cls, finding: Finding, fixed: LoadedVolume, moving: LoadedVolume, setup: Setup | None = None, **evidence: Any
    ) -> "Registration":
        values, found = finding.values(), None
        if isinstance(finding.fixed_to_moving, Rigid):
            local, scans = (
                None if finding.verdict == "failed" else finding.local_match,
                (facts_of(fixed), facts_of(moving)),
            )
            found = correction(
                finding.fixed_to_moving, local, setup or Setup(), scans, sampled(fixed.records.structures)
            )
            values |= {
                "verdict": "check" if found.doubts else finding.verdict,
                "reasons": finding.reasons + found.doubts,
            }
        return cls(**values, fixed=fixed, moving=moving, automatic=finding, correction=found, **evidence)

    @property
    def couch_shift(self) -> CouchShift | None:
        """The move that the couch must make. None unless all that it needs is known: `correction` says what is not."""
        return self.correction.shift if self.correction else None

    def with_setup(self, **changes: Any) -> "Registration":
        """The same match with another position, isocenter, cbct_isocenter, dof or tolerance_mm."""
        return self._again(self.automatic, **changes)

    def nudged(self, **change: float) -> "Registration":
        """With the CBCT image moved by hand: left_mm, posterior_mm, superior_mm, chin_down_deg and so on."""
        if not isinstance(self.fixed_to_moving, Rigid):
            raise InputError("Only a rigid result can be nudged.")
        move = Move.of(self.fixed_to_moving.inverse(), self.centre_mm).plus(**change)
        transform = move.rigid(self.centre_mm).inverse()
        return self._again(replace(self.automatic, fixed_to_moving=transform, is_nudged=True, comparisons=[]))

    def _again(self, finding: Finding, **changes: Any) -> "Registration":
        if self.correction is None:
            raise InputError("Only a rigid result has a couch correction.")
        evidence = {"landmarks_mm": self.landmarks_mm, "reverse": self.reverse}
        return self.of(finding, self.fixed, self.moving, replace(self.correction.setup, **changes), **evidence)

    @cached_property
    def moving_to_fixed(self) -> Rigid | Field:
        """A field's inverse covers the moving scan."""
        return inverse_of(self.fixed_to_moving, self.moving.grid)

    @cached_property
    def to_moving(self) -> Carrier:
        """Carries what was drawn or planned on the fixed scan."""
        return Carrier(self.fixed_to_moving, self.moving_to_fixed, (self.moving.identity or self.moving).grid)

    @cached_property
    def to_fixed(self) -> Carrier:
        return Carrier(self.moving_to_fixed, self.fixed_to_moving, (self.fixed.identity or self.fixed).grid)

    @cached_property
    def carried(self) -> dict[str, Records]:
        """The other scan's structures and doses on the "fixed" and on the "moving" scan. Nothing if it failed."""
        carried = {}
        for role, records in {"moving": self.fixed.records, "fixed": self.moving.records}.items():
            # Isocentres and other points mark the room, and would be misread if they moved with the anatomy.
            structures = [structure for structure in records.structures if structure.depth]
            if self.verdict != "failed" and (structures or records.doses):
                carrier = self.to_moving if role == "moving" else self.to_fixed
                edits = {one.name: one for one in getattr(self, role).records.edits}
                structures = [edits.get(one.name) or carrier.structure(one) for one in structures]
                carried[role] = Records(structures, doses=list(map(carrier.dose, records.doses)))
        return carried

    def dose_comparisons(self) -> list[DoseComparison]:
        """The moving scan's doses in the fixed scan's structures, as the headers place them and after warping."""
        method, warped = (
            "The moving scan's dose, as its header places it and after warping.",
            self.carried.get("fixed", Records()).doses,
        )
        both = zip(self.moving.records.doses, warped, strict=False)
        return [compare_doses(before, after, method, self.fixed.records.structures) for before, after in both]

    def to_sitk(self) -> sitk.Transform:
        """The transform from fixed points to moving points: the one that resamples the moving scan."""
        return sitk_transform(self.fixed_to_moving)

    def inverse_to_sitk(self) -> sitk.Transform:
        """The transform from moving points to fixed points."""
        return sitk_transform(self.moving_to_fixed)

    def warped(self) -> sitk.Image:
        """The moving scan on the fixed grid, as float32; -1000 where the moving scan does not reach."""
        return image_of(self.warped_volume)

    @cached_property
    def warped_volume(self) -> Volume:
        return warped_through(self.moving, self.fixed.grid, self.fixed_to_moving)

    @cached_property
    def fusion(self) -> "Image.Image":
        from ..clinic.fusion import fusion_picture

        stages, centre_mm = {"Before": Rigid(), "After": self.fixed_to_moving}, self.centre_mm
        if room := self.correction.room if self.correction else None:
            # Each scan has coordinates of its own, so the headers do not show how the patient lay.
            stages = {"As set up": room.corrected(CouchShift(0, 0, 0)), "After the match": self.fixed_to_moving}
            centre_mm = room.isocenter_mm if self.fixed.grid.holds(room.isocenter_mm) else centre_mm
        outlined = [one for one in self.fixed.records.structures if one.depth and (one.is_target or one.is_cord)]
        if self.kind != "rigid":
            centre_mm = next((one.centre_mm for one in outlined if one.is_target), centre_mm)
        return fusion_picture(
            self.fixed, self.moving, stages, centre_mm, _WHITE_DENSITY[self.kind], self.verdict, outlined
        )

    def landmark_errors_mm(self) -> np.ndarray:
        """For each landmark, how far the transform leaves it from its partner."""
        fixed_mm, moving_mm = self.landmarks_mm or np.zeros((2, 0, 3))
        return np.asarray(np.linalg.norm(self.fixed_to_moving(fixed_mm) - moving_mm, axis=1))

    def record(self) -> dict[str, Any]:
        """The content of result.json."""
        record = super().record() | (self.correction.record() if self.correction else {})
        if self.landmarks_mm:
            before_mm = np.linalg.norm(np.subtract(*self.landmarks_mm), axis=1)
            record["landmarks"] = {
                "before_mm": before_mm.round(3).tolist(),
                "after_mm": self.landmark_errors_mm().round(3).tolist(),
            }
        return record

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        dicom: bool = True,
        anonymous: bool = False,
        progress: Progress | None = None,
        more: dict[str, Any] | None = None,
    ) -> list[str]:
        """Write the result folder; for DICOM scans, with the export. Returns notes on what was left out.

        `more` joins result.json.
        """
        (progress or no_progress)(0, "Writing")
        with staging(Path(folder).expanduser(), overwrite, [*self.fixed.sources, *self.moving.sources]) as scratch:
            return self.write(scratch, dicom, anonymous, more=more)

    def write(
        self,
        folder: Path,
        dicom: bool,
        anonymous: bool = False,
        phase_contours: Sequence[Structure] | None = None,
        more: dict[str, Any] | None = None,
    ) -> list[str]:
        """Into an empty folder. A 4DCT's phase gets its contours from the study, and has no report of its own."""
        began, notes = time.perf_counter(), [*self.fixed.records.notes, *self.moving.records.notes]
        warped = self.warped_volume
        # These spend their time in libraries that let other threads run, as writing DICOM does not.
        with ThreadPoolExecutor(2) as pool:
            jobs = [
                pool.submit(write_volumes, {"warped": warped}, folder),
                pool.submit(lambda: self.fusion.save(folder / "fusion.png", compress_level=1)),
                pool.submit(write_transform, self.fixed_to_moving, folder / "transform.h5"),
            ]
            if self.kind != "rigid":
                jobs.append(pool.submit(lambda: write_volumes({"distrust": distrust(self.fixed, warped)}, folder)))
            notes += self._write_carried(folder, dicom, phase_contours)
        for job in jobs:
            job.result()
        if phase_contours is None:
            from .pair_report import write_pair_report

            write_pair_report(self, folder / "report.html", anonymous)
        write_record(folder, self.record() | (more or {}), began)
        return notes

    def _write_carried(self, folder: Path, dicom: bool, phase_contours: Sequence[Structure] | None) -> list[str]:
        """With the DICOM export, if there is to be one."""
        notes = []
        carried = self.carried if phase_contours is None else {"moving": Records(phase_contours)}
        if dicom and (self.fixed.identity or self.moving.identity):
            from .dicom_export import write_pair

            notes += write_pair(self, carried, folder)
        for role, records in carried.items():
            is_exported = (folder / EXPORT_FOLDER).exists()
            write_masks(
                () if is_exported else records.structures, getattr(self, role).grid, folder / f"structures-on-{role}"
            )
            write_volumes({f"dose-{n}-on-{role}": dose.values for n, dose in enumerate(records.doses, 1)}, folder)
        return notes


def facts_of(scan: LoadedVolume) -> Facts:
    return Facts(scan.grid, scan.identity, scan.records)


def inverse_of(transform: Rigid | Field, cover: Grid) -> Rigid | Field:
    if isinstance(transform, Rigid):
        return transform.inverse()
    from ..compute.fields import inverse_field  # needs torch, which a rigid result does not

    return inverse_field(transform, cover)


def warped_through(volume: Volume, grid: Grid, grid_to_volume: Rigid | Field) -> Volume:
    """As float32, with air where the volume does not reach."""
    warped = Volume(np.empty(grid.shape, np.float32), grid)
    upright = warped.canonical()
    if isinstance(grid_to_volume, Field) and np.allclose(
        grid_to_volume.grid.direction, upright.grid.direction, atol=1e-7
    ):
        from ..compute.warping import warp_in_slabs

        warp_in_slabs(volume, upright.grid, grid_to_volume, warped.voxels.dtype, upright.voxels.__setitem__)
        return warped
    warped.voxels.fill(AIR_HU)
    part = warped
    if isinstance(grid_to_volume, Rigid):  # a CBCT covers a small part of its CT
        part = warped.around(grid_to_volume.inverse()(volume.grid.corners_mm()))
    for slices, slab in part.grid.slabs(part.voxels.size // _SLABS):
        part.voxels[slices] = pulled(volume, slab, grid_to_volume, AIR_HU)
    return warped
