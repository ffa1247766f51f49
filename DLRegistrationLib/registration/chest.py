"""Two rigidly aligned chest scans, and the refinement of a field between them.

The lungs slide along the ribs, which no one smooth field can follow. So the lungs and the rest of the body each get
a field of their own, fitted to their own voxels, and the two are joined just outside the pleura.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..anatomy.lungs import lung_mask
from ..compute.filters import regrid
from ..compute.image import Image
from ..geometry import Grid, Volume
from .cells import cell_grids
from .field_refinement import FieldLevel, Match, contrast_image
from .preprocessing import BASE_MM, BLUR_VOXELS, FINEST, SOLID, Scan, shrink


@dataclass(frozen=True)
class Stage:
    voxel_mm: float
    pitch_mm: float  # between knots
    steps: int
    smoothness: float


_LUNG_STAGES = (Stage(4, 14, 4, 0.2), Stage(3, 9, 5, 0.2), Stage(2, 8, 5, 0.08), Stage(1.3, 5, 5, 0.1))
_BODY_STAGES = (Stage(8, 24, 4, 0.07), Stage(5, 15, 6, 0.07), Stage(3, 9, 6, 0.07))
_COARSE_STAGES = tuple(Stage(voxel_mm, 3 * voxel_mm, 8, 0.07) for voxel_mm in (24, 16, 12, 8, 5))
_JUDGING = Stage(3, 12, 0, 0)
_LUNG_DENSEST = 0.7  # hides the ribs from the lungs' fit
_BODY_DENSEST = 1.6
_BONE_DENSITY = 1.2
_PLEURA_BLUR_MM = 2.5
_SEARCH_MARGIN_MM = 40
_NEAR_BONE_MM, _NEAR_BONE_SHARE = 10.0, 0.03
_JOIN_LUNGNESS = 0.2  # where the two fields count alike: about 2 mm outside the pleura


class ChestPair:
    def __init__(self, fixed: Scan, fixed_seen: Image, moving: Scan, moving_seen: Image) -> None:
        self._fixed, self._fixed_seen, self._moving, self._moving_seen = fixed, fixed_seen, moving, moving_seen
        small = shrink(fixed.base, 3)
        self.lungs = Volume(lung_mask(Volume(small.values.cpu().numpy(), small.grid)), small.grid)
        self.has_lungs = bool(self.lungs.voxels.any())
        lungs = Image(torch.from_numpy(self.lungs.voxels).to(small.values), small.grid)
        # 1 deep in the lung, a half at the pleura, 0 a few millimetres outside it.
        self._lungness = regrid(lungs, fixed.base.grid, _PLEURA_BLUR_MM)
        self._lung_box = fixed.base.around(self.lungs.bounds_mm(), 8).grid if self.has_lungs else fixed.base.grid

    def refine_coarsely(self, field: Image) -> Image:
        """In place of the shipped generator's coarse passes."""
        return self._refine(
            field, _COARSE_STAGES, self._fixed.base.grid, self._body() | (self._lungness.values > 0.15), _LUNG_DENSEST
        )

    def refine_lungs(self, field: Image) -> Image:
        return self._refine(field, _LUNG_STAGES, self._lung_box, self._lungness.values > 0.15, _LUNG_DENSEST)

    def refine_body(self, field: Image, stiffness: float) -> Image:
        base = self._fixed.base
        # The network lets the lung drag the ribs along, and from there each rib would be matched to its neighbour.
        bone = regrid(Image((base.values > _BONE_DENSITY).float(), base.grid), field.grid, _NEAR_BONE_MM).values
        start = Image(field.values.clone(), field.grid)
        start.values[2] *= 1 - (bone / _NEAR_BONE_SHARE).clamp_max(1)
        stages = tuple(replace(stage, smoothness=stiffness * stage.smoothness) for stage in _BODY_STAGES)
        return self._refine(start, stages, base.grid, self._body() & (self._lungness.values < 0.5), _BODY_DENSEST)

    def join(self, lungs: Image, body: Image, grid: Grid) -> Image:
        share = (regrid(self._lungness, grid).values / _JOIN_LUNGNESS - 0.5).clamp(0, 1)
        return Image(torch.lerp(regrid(body, grid).values, regrid(lungs, grid).values, share), grid)

    def match(self, field: Image) -> Match:
        """Judged on the vessels: any two lungs' outlines can be made to agree."""
        if self.has_lungs:
            return self._level(_JUDGING, self._lung_box, self._lungness.values > 0.97, _LUNG_DENSEST).match(field)
        return self._level(_JUDGING, self._lung_box, self._fixed.base.values > SOLID, _BODY_DENSEST).match(field)

    def _body(self) -> Tensor:
        base = self._fixed.base
        return regrid(Image((base.values > SOLID).float(), base.grid), base.grid, 4).values > 0.1

    def _refine(self, field: Image, stages: tuple[Stage, ...], box: Grid, region: Tensor, densest: float) -> Image:
        finest_mm = 0.55 * max(scan.volume.grid.spacing_mm.min() for scan in (self._fixed, self._moving))
        for stage in stages:
            if stage.voxel_mm >= finest_mm:
                field = self._level(stage, box, region, densest).refine(field, stage.steps, stage.smoothness)
        return field

    def _level(self, stage: Stage, box: Grid, region: Tensor, densest: float) -> FieldLevel:
        spacings_mm = [
            np.maximum(stage.voxel_mm, FINEST * s.volume.grid.spacing_mm) for s in (self._fixed, self._moving)
        ]
        voxels, knots = cell_grids(box, spacings_mm[0], stage.pitch_mm)
        own = self._moving.volume.around(box.corners_mm(), _SEARCH_MARGIN_MM).grid.with_spacing(spacings_mm[1])
        # In step with the fixed lattice, tissue that has not moved is compared without interpolation.
        own = replace(own, origin_mm=own.index_to_lps((own.lps_to_index(voxels.origin_mm) + 0.5) % 1 - 0.5))
        # Both scans get the coarser one's blur, so that they show the same detail.
        sigma_mm = BLUR_VOXELS * np.maximum(*spacings_mm)

        def contrast(scan: Scan, grid: Grid) -> Image:
            if stage.voxel_mm < BASE_MM:
                return contrast_image(scan.density(grid, sigma_mm, densest))
            return contrast_image(regrid(Image(scan.base.values.clamp_max(densest), scan.base.grid), grid, sigma_mm))

        moving = contrast(self._moving, own)
        moving.values.masked_fill_(regrid(self._moving_seen, own).values < 0.5, torch.nan)
        inside = regrid(Image(region * self._fixed_seen.values, self._fixed_seen.grid), voxels).values > 0.5
        return FieldLevel(contrast(self._fixed, voxels), moving, inside, knots)
