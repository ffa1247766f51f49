"""The papers' measures of one registration."""

import math

import numpy as np
import torch

from DLRegistrationLib.anatomy.tissue import AIR_HU
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Field, Grid, Rigid, Volume
from DLRegistrationLib.registration.preprocessing import DENSEST, SOLID, Scan

from .alignment import labels_on, pulled
from .cache import LABELS
from .data.cases import Landmarks
from .losses import ssim_map

_SSIM_SIDE = 7


def landmark_errors(landmarks: Landmarks, fixed_to_moving: Rigid | Field, moving: Grid) -> dict[str, float]:
    """The mean for each group. For a field also with each point snapped to a voxel, as DIR-Lab's results often are."""
    found_mm, groups = fixed_to_moving(landmarks.fixed_mm), np.array(landmarks.groups)
    ways = {"": found_mm}
    if isinstance(fixed_to_moving, Field) and not any(landmarks.groups):
        ways["snapped"] = moving.index_to_lps(moving.lps_to_index(found_mm).round())
    return {
        " ".join(filter(None, ["TRE", group, way])) + ", mm": float(
            np.linalg.norm(points_mm - landmarks.moving_mm, axis=1)[groups == group].mean()
        )
        for way, points_mm in ways.items()
        for group in dict.fromkeys(landmarks.groups)
    }


def dice(fixed_labels: Volume, moving_labels: Volume, fixed_to_moving: Rigid | Field) -> dict[str, float]:
    """The mean over the structures, within the moving scan's grid."""
    ours = fixed_labels.around(fixed_labels.bounds_mm(), 30)
    theirs = labels_on(moving_labels, ours.grid, fixed_to_moving).voxels
    masks = [
        (ours.voxels == label, theirs == label)
        for label in range(1, LABELS + 1)
        if (moving_labels.voxels == label).any()
    ]
    covered = _reached(moving_labels.grid, ours.grid, fixed_to_moving)
    scores = [2 * (a & b).sum() / ((a & covered).sum() + b.sum()) for a, b in masks if (a & covered).any()]
    return {"DSC": float(np.mean(scores or 0))}


class Likeness:
    """SSIM, MAE and PSNR at the fixed scan's own voxels, over the part of a box that the moving scan covers."""

    def __init__(self, fixed: Scan, moving: Scan, box_mm: np.ndarray, body_only: bool) -> None:
        self._fixed = fixed.density(fixed.volume.around(box_mm).grid, 0)
        self._moving, self._body_only = moving.density(moving.volume.grid, 0), body_only

    def of(self, fixed_to_moving: Rigid | Field) -> dict[str, float]:
        ours, grid = self._fixed.values, self._fixed.grid
        theirs = pulled(self._moving, grid, fixed_to_moving).values
        region = torch.from_numpy(_reached(self._moving.grid, grid, fixed_to_moving))
        region &= ours > SOLID if self._body_only else True
        difference, inner = (ours - theirs)[region], (slice(_SSIM_SIDE // 2, -(_SSIM_SIDE // 2)),) * 3
        return {
            "SSIM": float(ssim_map(ours, theirs, DENSEST, _SSIM_SIDE)[region[inner]].mean()),
            "MAE, HU": -AIR_HU * float(difference.abs().mean()),
            "PSNR, dB": 10 * math.log10(DENSEST**2 / max(float(difference.square().mean()), 1e-12)),
        }

    def folded(self, field: Field) -> dict[str, float]:
        """The share of the field's knots in the box whose Jacobian is not positive."""
        jacobians = Volume(field.jacobian(slice(0, field.grid.shape[0])), field.grid)
        return {"Folded, %": 100 * float((jacobians.around(self._fixed.grid.corners_mm()).voxels <= 0).mean())}


def _reached(moving: Grid, grid: Grid, grid_to_moving: Rigid | Field) -> np.ndarray:
    coarse = Grid.centred(16, moving.extent_mm / 16, moving.centre_mm, moving.direction)
    return pulled(Image(torch.ones(coarse.shape), coarse), grid, grid_to_moving).values.numpy() > 0.5
