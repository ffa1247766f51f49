"""Two rigidly aligned chest scans, and the refinement of a field between them.

The lungs slide along the ribs, which no one smooth field can follow. So the lungs and the rest of the body each get
a field of their own, fitted to their own voxels, and the two are joined just outside the pleura.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ..anatomy.lungs import lung_mask
from ..compute.filters import regrid
from ..compute.image import Image
from ..geometry import Grid, Volume
from .cells import cell_grids
from .field_refinement import FieldLevel, FixedSide, Match, contrast_image
from .preprocessing import BASE_MM, BLUR_VOXELS, FINEST, SOLID, Scan, shrink

Part = Literal["lungs", "vessels", "body", "all", "tissue"]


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


class Chest:
    """The fixed scan, with all that one registration to it can share with the next."""

    def __init__(self, scan: Scan, seen: Image) -> None:
        self.scan, self.seen, base = scan, seen, scan.base
        self.lungs = lungs_of(base)
        self.has_lungs = bool(self.lungs.voxels.any())
        lungs = Image(torch.from_numpy(self.lungs.voxels).to(base.values), self.lungs.grid)
        # 1 deep in the lung, a half at the pleura, 0 a few millimetres outside it.
        self.lungness = regrid(lungs, base.grid, _PLEURA_BLUR_MM)
        self.lung_box = base.around(self.lungs.bounds_mm(), 8).grid if self.has_lungs else base.grid
        self._sides: dict[Hashable, FixedSide] = {}

    @cached_property
    def bone(self) -> Image:
        return Image((self.scan.base.values > _BONE_DENSITY).float(), self.scan.base.grid)

    def side(self, part: Part, stage: Stage, sigma_mm: np.ndarray) -> FixedSide:
        key = part, stage.voxel_mm, stage.pitch_mm, *sigma_mm
        if key not in self._sides:
            voxels, knots = cell_grids(self.box(part), _spacing_mm(self.scan, stage), stage.pitch_mm)
            inside = regrid(Image(self._region(part) * self.seen.values, self.seen.grid), voxels).values > 0.5
            self._sides[key] = FixedSide(_contrast(self.scan, part, stage, voxels, sigma_mm), inside, knots)
        return self._sides[key]

    def box(self, part: Part) -> Grid:
        return self.lung_box if part in ("lungs", "vessels") else self.scan.base.grid

    def _region(self, part: Part) -> Tensor:
        lungness = self.lungness.values
        match part:
            case "lungs":
                return lungness > 0.15
            case "vessels":
                return lungness > 0.97
            case "body":
                return self._body & (lungness < 0.5)
            case "all":
                return self._body | (lungness > 0.15)
            case "tissue":
                return self.scan.base.values > SOLID

    @cached_property
    def _body(self) -> Tensor:
        base = self.scan.base
        return regrid(Image((base.values > SOLID).float(), base.grid), base.grid, 4).values > 0.1


class ChestPair:
    def __init__(self, chest: Chest, moving: Scan, moving_seen: Image) -> None:
        self._chest, self._moving, self._moving_seen = chest, moving, moving_seen

    def refine_coarsely(self, field: Image) -> Image:
        """In place of the shipped generator's coarse passes."""
        return self._refine(field, _COARSE_STAGES, "all")

    def refine_lungs(self, field: Image) -> Image:
        return self._refine(field, _LUNG_STAGES, "lungs")

    def refine_body(self, field: Image, stiffness: float) -> Image:
        # The network lets the lung drag the ribs along, and from there each rib would be matched to its neighbour.
        bone = regrid(self._chest.bone, field.grid, _NEAR_BONE_MM).values
        start = Image(field.values.clone(), field.grid)
        start.values[2] *= 1 - (bone / _NEAR_BONE_SHARE).clamp_max(1)
        stages = tuple(replace(stage, smoothness=stiffness * stage.smoothness) for stage in _BODY_STAGES)
        return self._refine(start, stages, "body")

    def join(self, lungs: Image, body: Image, grid: Grid) -> Image:
        share = (regrid(self._chest.lungness, grid).values / _JOIN_LUNGNESS - 0.5).clamp(0, 1)
        return Image(torch.lerp(regrid(body, grid).values, regrid(lungs, grid).values, share), grid)

    def match(self, field: Image) -> Match:
        """Judged on the vessels: any two lungs' outlines can be made to agree."""
        return self._level(_JUDGING, "vessels" if self._chest.has_lungs else "tissue").match(field)

    def _refine(self, field: Image, stages: tuple[Stage, ...], part: Part) -> Image:
        finest_mm = 0.55 * max(scan.volume.grid.spacing_mm.min() for scan in (self._chest.scan, self._moving))
        for stage in stages:
            if stage.voxel_mm >= finest_mm:
                field = self._level(stage, part).refine(field, stage.steps, stage.smoothness)
        return field

    def _level(self, stage: Stage, part: Part) -> FieldLevel:
        spacing_mm = _spacing_mm(self._moving, stage)
        # Both scans get the coarser one's blur, so that they show the same detail.
        sigma_mm = BLUR_VOXELS * np.maximum(_spacing_mm(self._chest.scan, stage), spacing_mm)
        side, box = self._chest.side(part, stage, sigma_mm), self._chest.box(part)
        own = self._moving.volume.around(box.corners_mm(), _SEARCH_MARGIN_MM).grid.with_spacing(spacing_mm)
        # In step with the fixed lattice, tissue that has not moved is compared without interpolation.
        own = replace(own, origin_mm=own.index_to_lps((own.lps_to_index(side.grid.origin_mm) + 0.5) % 1 - 0.5))
        moving = _contrast(self._moving, part, stage, own, sigma_mm)
        moving.values.masked_fill_(regrid(self._moving_seen, own).values < 0.5, torch.nan)
        return FieldLevel(side, moving)


def lungs_of(density: Image) -> Volume:
    small = shrink(density, 3)
    return Volume(lung_mask(Volume(small.values.cpu().numpy(), small.grid)), small.grid)


def _spacing_mm(scan: Scan, stage: Stage) -> np.ndarray:
    return np.maximum(stage.voxel_mm, FINEST * scan.volume.grid.spacing_mm)


def _contrast(scan: Scan, part: Part, stage: Stage, grid: Grid, sigma_mm: np.ndarray) -> Image:
    densest = _BODY_DENSEST if part in ("body", "tissue") else _LUNG_DENSEST
    if stage.voxel_mm < BASE_MM:
        return contrast_image(scan.density(grid, sigma_mm, densest))
    return contrast_image(regrid(Image(scan.base.values.clamp_max(densest), scan.base.grid), grid, sigma_mm))
