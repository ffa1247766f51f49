"""Which part of its grid a scan really saw. The edge of a CBCT's cylinder is no anatomy, and must not be matched."""

import math

import torch
from torch.nn import functional

from ..compute.image import Image
from .preprocessing import SOLID

_SIDES = 32
_LEAST_CHANGE = 1e-4
_MOST_CONSTANT_TISSUE = 0.25


def field_of_view(density: Image, margin_mm: float, at_grid_sides: bool = False) -> Image:
    """1 inside each slice's convex outline of recorded voxels, less a margin, and 0 outside.

    Padding is told from anatomy by being constant, whatever its value. A negative margin widens the outline.
    Where the record runs up to the grid's side there is no padding, and the margin holds only `at_grid_sides`.
    """
    values, (step_i, step_j, step_k) = density.values, density.grid.spacing_mm.tolist()
    recorded = functional.pad(values.diff(dim=2).abs() > _LEAST_CHANGE, (0, 1))
    beyond = 0 if at_grid_sides else 2 * abs(margin_mm)
    x, y = (
        step * torch.arange(n, device=values.device)
        for step, n in ((step_i, values.shape[2]), (step_j, values.shape[1]))
    )
    left = torch.where(recorded, x, math.inf).amin(2)
    right = torch.where(recorded, x, -math.inf).amax(2)
    left, right = left - beyond * (left <= 0), right + beyond * (right >= x[-1] - 1.5 * step_i)
    rows = y - beyond * (y <= 0) + beyond * (y >= y[-1])

    angles = (torch.arange(_SIDES, device=values.device) + 0.5) * math.tau / _SIDES
    cos, sin = angles.cos(), angles.sin()
    reach = (torch.where(cos > 0, right[..., None], left[..., None]) * cos + rows[:, None] * sin).amax(1) - margin_mm
    # Slices near an empty one, or near the scan's end, are blurred with what was not seen.
    ends = max(1, round(margin_mm / 2 / step_k))
    reach = functional.pad(reach, (0, 0, ends, ends), value=-math.inf).unfold(0, 2 * ends + 1, 1).amin(2)
    limits = (reach[:, None] - y[:, None] * sin) / cos
    low = torch.where(cos < 0, limits, -math.inf).amax(2, keepdim=True)
    high = torch.where(cos > 0, limits, math.inf).amin(2, keepdim=True)
    inside = (x >= low) & (x <= high)

    # In a scan without noise, such as a digital phantom, being constant says nothing, and the outline is skin.
    tissue = inside & (values > SOLID)
    noiseless = (tissue & ~recorded).sum() >= _MOST_CONSTANT_TISSUE * tissue.sum()
    return Image((inside | noiseless).float(), density.grid)
