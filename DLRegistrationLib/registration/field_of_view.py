"""Which part of its grid a scan really saw. The edge of a CBCT's cylinder is no anatomy, and must not be matched."""

import math

import torch
from torch.nn import functional

from ..compute.image import Image
from .preprocessing import SOLID

_SIDES = 32
_ROW_STEP = 2
_LEAST_CHANGE = 1e-4
_MOST_CONSTANT_TISSUE = 0.25


def field_of_view(density: Image, margin_mm: float, at_grid_sides: bool = False) -> Image:
    """1 inside each slice's convex outline of recorded voxels, less a margin, and 0 outside.

    Padding is told from anatomy by being constant, whatever its value. A negative margin widens the outline.
    Where the record runs up to the grid's side there is no padding, and the margin holds only `at_grid_sides`.
    """
    values, (step_i, step_j, step_k) = density.values, density.grid.spacing_mm.tolist()
    values = values[:, ::_ROW_STEP]
    recorded = functional.pad(values.diff(dim=2).abs_().gt_(_LEAST_CHANGE), (0, 1))
    beyond = 0 if at_grid_sides else 2 * abs(margin_mm)
    x, y = (
        step * torch.arange(n, device=values.device)
        for step, n in ((step_i, values.shape[2]), (step_j, density.values.shape[1]))
    )
    is_any = recorded.amax(2) > 0
    left = torch.where(is_any, x[-1] - (recorded * (x[-1] - x)).amax(2), math.inf)
    right = torch.where(is_any, (recorded * x).amax(2), -math.inf)
    left, right = left - beyond * (left < step_i / 2), right + beyond * (right >= x[-1] - 1.5 * step_i)
    rows = y[::_ROW_STEP].clone()
    rows[0], rows[-1] = -beyond, y[-1] + beyond

    angles = (torch.arange(_SIDES, device=values.device) + 0.5) * math.tau / _SIDES
    cos, sin = angles.cos(), angles.sin()
    reach = (torch.where(cos > 0, right[..., None], left[..., None]) * cos + rows[:, None] * sin).amax(1) - margin_mm
    # Slices near an empty one, or near the scan's end, are blurred with what was not seen.
    ends = max(1, round(margin_mm / 2 / step_k))
    reach = functional.pad(reach, (0, 0, ends, ends), value=-math.inf).unfold(0, 2 * ends + 1, 1).amin(2)
    limits = (reach[:, None] - y[:, None] * sin) / cos
    low = torch.where(cos < 0, limits, -math.inf).amax(2, keepdim=True)
    high = torch.where(cos > 0, limits, math.inf).amin(2, keepdim=True)
    # Masks stay floats, on which torch's CPU kernels are several times faster than on booleans.
    inside = (x - (low + high) / 2).abs_().le_((high - low) / 2)

    # In a scan without noise, such as a digital phantom, being constant says nothing, and the outline is skin.
    tissue = inside[::2, ::_ROW_STEP] * (values[::2] > SOLID)
    noiseless = (tissue * recorded[::2]).sum() <= (1 - _MOST_CONSTANT_TISSUE) * tissue.sum()
    return Image(inside.clamp_min_(noiseless.float()), density.grid)
