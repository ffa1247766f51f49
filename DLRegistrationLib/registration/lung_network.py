"""Running a generator: the shipped one from coarse to fine, and the published one once."""

import math
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch

from ..compute.filters import blur, regrid
from ..compute.image import Image, mixed
from ..compute.sampling import resample, warp
from ..geometry import Grid, Volume
from ..networks.generator import SIZE_MULTIPLE, CycleGenerator, FlowGenerator
from .overlap import Sight
from .preprocessing import FINEST, Scan, shrink

Levels = Sequence[tuple[float, int]]  # voxel size in mm, passes

_LUNG_MARGIN_VOXELS = 24
_HALF_ON = ("cuda",)  # most CPUs would have to emulate half precision


def no_field(like: Image) -> Image:
    return Image(like.values.new_zeros(3, 1, 1, 1), like.grid.box(np.zeros(3), np.ones(3)))


def lung_crop(scan: Grid, lungs: Volume, voxel_mm: float, size_multiple: int) -> Grid:
    """The paper's cubic voxels over the lungs and a margin, as far as the scan reaches."""
    if lungs.voxels.any():
        scan = scan.box(
            *scan.span_of(lungs.around(lungs.bounds_mm()).grid.corners_mm(), _LUNG_MARGIN_VOXELS * voxel_mm)
        )
    return scan.with_spacing(voxel_mm, size_multiple)


def single_pass_field(generator: CycleGenerator, fixed: Scan, moving: Scan, lungs: Volume) -> Image:
    voxel_mm = generator.voxel_mm or float(fixed.volume.grid.spacing_mm[0])
    grid = lung_crop(fixed.base.grid, lungs, voxel_mm, generator.size_multiple)
    views = (resample(scan.at(voxel_mm), grid, outside="border").values[None] for scan in (fixed, moving))
    return Image(mixed(grid.direction * voxel_mm, generator(*views)[0].contiguous()), grid)


def network_field(
    generator: FlowGenerator, fixed: Scan, moving: Sight, levels: Levels, both_ways: bool, start: Image | None = None
) -> Image:
    """The fixed-to-moving field after some passes at each voxel size (mm) that the scan's own voxels allow.

    Looking `both_ways` takes twice the time, and cancels what the generator makes up about either scan.
    """
    field = start or no_field(fixed.base)
    finest_mm, last_mm = FINEST * float(fixed.volume.grid.spacing_mm.min()), math.inf
    for wanted_mm, passes in levels:
        if last_mm <= finest_mm:
            break
        voxel_mm = last_mm = max(wanted_mm, finest_mm)
        grid = fixed.base.grid.with_spacing(voxel_mm, SIZE_MULTIPLE)
        knots = grid.with_spacing(2 * voxel_mm)
        target = shrink(fixed.base, voxel_mm, grid).values
        both = shrink(Image(torch.stack([moving.density.values, moving.seen.values]), moving.density.grid), voxel_mm)
        field = regrid(field, knots)
        for _ in range(passes):
            # Each pass adds noise of its own, which the next could not tell from motion.
            field = Image(blur(field.values, 0.8), knots)
            warped, seen = warp(both, regrid(field, grid), "border").values
            # Where the moving scan saw nothing, the generator is shown no difference.
            pair = target[None], torch.lerp(target, warped, seen)[None]
            with torch.autocast(target.device.type, torch.float16) if target.device.type in _HALF_ON else nullcontext():
                vectors = (generator(*pair) - generator(*pair[::-1]))[0] / 2 if both_ways else generator(*pair)[0]
            field = Image(field.values + mixed(grid.direction * voxel_mm, vectors), knots)
    return field
