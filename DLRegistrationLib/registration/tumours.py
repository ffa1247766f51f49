"""Following a drawn tumour that touches the chest wall, where it lies between the lungs' field and the body's."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..compute.fields import unfolded
from ..compute.filters import regrid
from ..compute.image import Image, as_tensor
from ..compute.sampling import lattice, lps_to_unit, resample, sample
from ..geometry import Structure
from .preprocessing import SOLID

_SHELL_MM, _FADE_MM = 2.5, 10.0
_STRETCHES = 0.0, 0.8, 1.6  # of the way that it slips past its surroundings
_CLOSE_MM = 0.3
_DENSEST = 0.85  # hides the ribs, which it may slide past
_LEAST_SHARE = 0.12  # of its surroundings: both lung, to see it by, and wall, to need this
_MOST_POINTS = 1500
_SEARCHES = (((3, 3, 9), 2.0), ((2, 2, 2), 0.7), ((2, 2, 2), 0.2))  # steps each way along L, P and S, and their mm
_MOST_WORSE = 2.0  # than the field's own match; beyond that the tumour has changed its shape


class Tumour:
    def __init__(self, structure: Structure, fixed: Image) -> None:
        own, self._fixed = structure.shares(), fixed.around(structure.shares().grid.corners_mm(), _FADE_MM)
        grid = self._fixed.grid
        self._shares = shares = resample(Image(as_tensor(own.voxels, fixed.values), own.grid), grid)
        self._near = Image((regrid(shares, grid, _SHELL_MM).values > 0.06).float(), grid)
        is_solid = self._fixed.values[(self._near.values > 0) & (shares.values < 0.1)] > SOLID
        self.is_attached = len(is_solid) > 0 and _LEAST_SHARE < float(is_solid.float().mean()) < 1 - _LEAST_SHARE

    def followed(self, field: Image, moving: Image) -> Image:
        """The field, changed to move the tumour as one piece."""
        grid, near = self._fixed.grid, self._near.values > 0
        every = 1 + int(near.sum()) // _MOST_POINTS
        points_mm = lattice(grid, np.eye(4), field.values)[:, near][:, ::every]
        values, vectors_mm = self._fixed.values[near][::every], regrid(field, grid).values[:, near][:, ::every]
        to_unit = as_tensor(lps_to_unit(moving.grid)[:3], values)

        def mismatch(moves_mm: Tensor) -> Tensor:
            """For [3, candidates, 1 or points] moves."""
            unit = torch.tensordot(to_unit[:, :3], points_mm[:, None] + moves_mm, 1) + to_unit[:, 3, None, None]
            found = sample(moving.values, unit, "border")
            return (found.clamp_max(_DENSEST) - values.clamp_max(_DENSEST)).square().mean(-1)

        shift_mm = vectors_mm.mean(1)
        for reach, step_mm in _SEARCHES:
            offsets = np.indices(2 * np.array(reach) + 1).reshape(3, -1) - np.reshape(reach, (3, 1))
            shifts_mm = shift_mm[:, None] + as_tensor(step_mm * offsets, values)
            # Of two like matches, the nearer.
            costs = mismatch(shifts_mm[..., None]) * (1 + (shifts_mm - vectors_mm.mean(1, True)).square().sum(0) / 900)
            shift_mm = shifts_mm[:, costs.argmin()]
        if mismatch(shift_mm[:, None, None]) > _MOST_WORSE * mismatch(vectors_mm[:, None]):
            return field
        return self._moved(field, shift_mm[:, None, None, None])

    def _moved(self, field: Image, shift_mm: Tensor) -> Image:
        """The tissue ahead of the tumour must give way, over as long a stretch as it takes not to fold."""
        corners_mm = self._fixed.grid.corners_mm()
        slip_mm = (field.around(corners_mm).values - shift_mm).abs().amax((1, 2, 3)).cpu().numpy()
        field = Image(field.values.clone(), field.grid)
        part = field.around(corners_mm, _STRETCHES[-1] * slip_mm.max())
        shares = resample(regrid(self._shares, self._shares.grid, _SHELL_MM), part.grid).values
        is_outside = (shares < 0.4 * shares.max().clamp_max(0.4)).cpu().numpy()
        for stretch in _STRETCHES:
            fade_mm = np.maximum(_FADE_MM, stretch * slip_mm @ np.abs(part.grid.direction))
            distance = ndimage.distance_transform_edt(is_outside, (part.grid.spacing_mm / fade_mm)[::-1])
            bent = part.values.lerp(shift_mm, as_tensor((1 - distance).clip(0), shares))
            moved, _ = unfolded(Image(bent, part.grid))
            if ((moved.values - shift_mm) * shares).sum((1, 2, 3)).norm() < _CLOSE_MM * shares.sum():
                break
        part.values.copy_(moved.values)
        return field
