"""What `register_rigid` and `register_deformable` return."""

import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..geometry import Field, Rigid, Volume
from ..io.transforms import sitk_transform
from ..io.volumes import image_of, resampled
from .folder import FORMAT_VERSION, staging

_WHITE_DENSITY = {"rigid": 2.0, "deformable": 1.2}  # the picture must show bone in the one and vessels in the other


@dataclass(frozen=True, eq=False)
class Registration:
    """A transform from fixed points to moving points, in LPS millimetres, and whether to trust it."""

    verdict: str  # "ok", "check" or "failed"
    reasons: list[str]
    evidence: dict[str, float]
    model: str
    device: str
    device_note: str  # why a GPU was passed over, if one was
    options: dict[str, Any]
    seconds: dict[str, float]  # "registration" alone, and the "total" with reading and loading
    fixed_to_moving: Rigid | Field = field(repr=False)
    fixed: Volume = field(repr=False)
    moving: Volume = field(repr=False)
    centre_mm: np.ndarray = field(repr=False)  # a point of the fixed scan in the midst of what was matched

    @property
    def kind(self) -> str:
        return "rigid" if isinstance(self.fixed_to_moving, Rigid) else "deformable"

    def to_sitk(self) -> sitk.Transform:
        """The transform from fixed points to moving points: the one that resamples the moving scan."""
        return sitk_transform(self.fixed_to_moving)

    def inverse_to_sitk(self) -> sitk.Transform:
        """The transform from moving points to fixed points. A field's inverse covers the moving scan."""
        if isinstance(self.fixed_to_moving, Rigid):
            return sitk_transform(self.fixed_to_moving.inverse())
        from ..compute.fields import inverse_field  # needs torch, which the rest of a result does not

        return sitk_transform(inverse_field(self.fixed_to_moving, self.moving.grid))

    def warped(self) -> sitk.Image:
        """The moving scan on the fixed grid, as float32; -1000 where the moving scan does not reach."""
        return resampled(image_of(self.moving), self.fixed.grid, self.to_sitk())

    def record(self, more_seconds: float = 0) -> dict[str, Any]:
        """The content of result.json."""
        seconds = self.seconds | {"total": self.seconds["total"] + more_seconds}
        return {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "verdict": self.verdict,
            "reasons": self.reasons,
            "evidence": {name: round(value, 3) for name, value in self.evidence.items()},
            "model": self.model,
            "device": self.device,
            "device_note": self.device_note,
            "options": self.options,
            "seconds": {name: round(value, 3) for name, value in seconds.items()},
        }

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write transform.h5, warped.nrrd, fusion.png and result.json."""
        from ..clinic.fusion import fusion_picture

        began = time.perf_counter()
        with staging(Path(folder).expanduser(), overwrite) as scratch:
            transform = self.to_sitk()
            sitk.WriteTransform(transform, str(scratch / "transform.h5"))
            sitk.WriteImage(self.warped(), scratch / "warped.nrrd")
            white = _WHITE_DENSITY[self.kind]
            picture = fusion_picture(self.fixed, self.moving, transform, self.centre_mm, white, self.verdict)
            picture.save(scratch / "fusion.png", compress_level=1)
            record = self.record(time.perf_counter() - began)
            (scratch / "result.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
