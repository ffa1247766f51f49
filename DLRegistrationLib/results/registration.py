"""What `register_rigid` and `register_deformable` return."""

import os
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..anatomy.tissue import AIR_HU
from ..clinic.carrying import Carrier
from ..geometry import Field, Rigid, Volume
from ..io.transforms import sitk_transform
from ..io.volumes import LoadedVolume, image_of, resampled, volume_of
from ..options import Progress, no_progress
from .finding import Finding
from .folder import staging, write_record

_WHITE_DENSITY = {"rigid": 2.0, "deformable": 1.2}  # the picture must show bone in the one and vessels in the other


@dataclass(frozen=True, eq=False, kw_only=True)
class Registration(Finding):
    """A transform from fixed points to moving points, in LPS millimetres, and whether to trust it."""

    fixed: LoadedVolume = field(repr=False)
    moving: LoadedVolume = field(repr=False)
    landmarks_mm: tuple[np.ndarray, np.ndarray] | None = field(default=None, repr=False)  # on each scan

    @cached_property
    def moving_to_fixed(self) -> Rigid | Field:
        """A field's inverse covers the moving scan."""
        return inverse_of(self.fixed_to_moving, self.moving)

    @cached_property
    def to_moving(self) -> Carrier:
        """Carries what was drawn or planned on the fixed scan."""
        return Carrier(self.fixed_to_moving, self.moving_to_fixed, (self.moving.identity or self.moving).grid)

    @cached_property
    def to_fixed(self) -> Carrier:
        return Carrier(self.moving_to_fixed, self.fixed_to_moving, (self.fixed.identity or self.fixed).grid)

    def to_sitk(self) -> sitk.Transform:
        """The transform from fixed points to moving points: the one that resamples the moving scan."""
        return sitk_transform(self.fixed_to_moving)

    def inverse_to_sitk(self) -> sitk.Transform:
        """The transform from moving points to fixed points."""
        return sitk_transform(self.moving_to_fixed)

    def warped(self) -> sitk.Image:
        """The moving scan on the fixed grid, as float32; -1000 where the moving scan does not reach."""
        return image_of(self._warped())

    def _warped(self) -> Volume:
        if isinstance(self.fixed_to_moving, Rigid):
            return volume_of(resampled(image_of(self.moving), self.fixed.grid, self.to_sitk(), AIR_HU))
        from ..compute.warping import warped_slabs

        warped = Volume(np.empty(self.fixed.grid.shape, np.float32), self.fixed.grid)
        upright = warped.canonical()
        for slices, values in warped_slabs(self.moving, upright.grid, self.fixed_to_moving, warped.voxels.dtype):
            upright.voxels[slices] = values
        return warped

    def landmark_errors_mm(self) -> np.ndarray:
        """For each landmark, how far the transform leaves it from its partner."""
        fixed_mm, moving_mm = self.landmarks_mm or np.zeros((2, 0, 3))
        return np.asarray(np.linalg.norm(self.fixed_to_moving(fixed_mm) - moving_mm, axis=1))

    def record(self) -> dict[str, Any]:
        """The content of result.json."""
        record = super().record()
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
        progress: Progress | None = None,
    ) -> list[str]:
        """Write the result folder; for DICOM scans, with the export. Returns notes on what was left out."""
        (progress or no_progress)(0, "Writing")
        with staging(Path(folder).expanduser(), overwrite) as scratch:
            return self.write(scratch, dicom)

    def write(self, folder: Path, dicom: bool) -> list[str]:
        """Into an empty folder."""
        from ..clinic.fusion import fusion_picture

        began, transform, warped, notes = time.perf_counter(), self.to_sitk(), self._warped(), []
        sitk.WriteTransform(transform, str(folder / "transform.h5"))
        sitk.WriteImage(image_of(warped), folder / "warped.nrrd")
        white = _WHITE_DENSITY[self.kind]
        picture = fusion_picture(self.fixed, self.moving, transform, self.centre_mm, white, self.verdict)
        picture.save(folder / "fusion.png", compress_level=1)
        if dicom and (self.fixed.identity or self.moving.identity):
            from .dicom_export import write_pair

            notes = write_pair(self, warped, folder)
        record = self.record()
        record["seconds"]["total"] = round(record["seconds"]["total"] + time.perf_counter() - began, 3)
        write_record(folder, record)
        return notes


def inverse_of(transform: Rigid | Field, cover: Volume) -> Rigid | Field:
    if isinstance(transform, Rigid):
        return transform.inverse()
    from ..compute.fields import inverse_field  # needs torch, which a rigid result does not

    return inverse_field(transform, cover.grid)
