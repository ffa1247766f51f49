"""Aligning a real pair for training and evaluation, by the product's own pipeline."""

from dataclasses import dataclass

import numpy as np
import torch

from DLRegistrationLib import InputError
from DLRegistrationLib.compute.fields import field_image, inverse_field
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.compute.sampling import resample, warp
from DLRegistrationLib.geometry import Field, Grid, Rigid, Volume
from DLRegistrationLib.registration import deformable
from DLRegistrationLib.registration.field_of_view import field_of_view
from DLRegistrationLib.registration.overlap import Sight
from DLRegistrationLib.registration.preprocessing import Scan
from DLRegistrationLib.registration.search import SEARCH_MM, correlation_starts

from .cache import LABELS

_MOST_SETUP_ERROR_MM = 50
_HEAD_STIFFNESS = 6  # a neck bends far less than a chest breathes


def header_start(fixed: Scan, moving: Scan) -> Rigid:
    """Where the papers' networks begin: at the headers. Scans in unrelated coordinates are first shifted together."""
    ours, theirs = (Sight(scan.base, field_of_view(scan.base, 7)).at(SEARCH_MM) for scan in (fixed, moving))
    start = correlation_starts(ours, theirs)[0]
    return Rigid() if np.linalg.norm(start.translation_mm) < _MOST_SETUP_ERROR_MM else start


@dataclass(frozen=True)
class Elastic:
    """A pair's deformable registration, by the refinement alone, so that no network teaches itself."""

    fixed_to_moving: Field

    @classmethod
    def of(cls, fixed: Volume, moving: Volume, kind: str) -> "Elastic":
        outcome = deformable.register(fixed, moving, None, body_stiffness=_HEAD_STIFFNESS if kind == "rigid" else 1)
        # A CBCT sees a part of the CT, so only the match of that part is judged.
        if not outcome.evidence["correlation"] > 0.3:
            raise InputError("Its two scans cannot be registered. Are they of one patient?")
        assert isinstance(outcome.fixed_to_moving, Field)
        return cls(outcome.fixed_to_moving)

    def labels_on_moving(self, fixed_labels: Volume, grid: Grid) -> Volume:
        """The paper's CBCT labels: the CT's, deformed."""
        return labels_on(fixed_labels, grid, inverse_field(self.fixed_to_moving, grid))


def pulled(image: Image, grid: Grid, grid_to_image: Rigid | Field) -> Image:
    if isinstance(grid_to_image, Rigid):
        return resample(image, grid, grid_to_image)
    vectors = resample(field_image(grid_to_image), grid, outside="border")
    return warp(image, vectors)


def labels_on(labels: Volume, grid: Grid, grid_to_labels: Rigid | Field) -> Volume:
    """Each voxel takes the label that fills over half of it. Values beyond the paper's five are left out."""
    found = np.zeros(grid.shape, np.uint8)
    for label in range(1, LABELS + 1):
        mask = Volume(labels.voxels == label, labels.grid)
        if mask.voxels.any():
            mask = mask.around(mask.bounds_mm(), 6)
            found[
                pulled(Image(torch.tensor(mask.voxels).float(), mask.grid), grid, grid_to_labels).values.numpy() > 0.5
            ] = label
    return Volume(found, grid)
