"""Two rigidly aligned chest scans, and the refinement of a field between them.

The lungs slide along the ribs, which no one smooth field can follow. So the lungs and the rest of the body each get
a field of their own, fitted to their own voxels, and the two are joined just outside the pleura.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ..anatomy.lungs import lung_mask
from ..compute.filters import local_contrast, regrid
from ..compute.image import Image
from ..compute.lanes import Shared, together
from ..geometry import Grid, Rigid, Volume
from .cells import cell_grids
from .field_of_view import field_of_view
from .field_refinement import FieldLevel, FixedSide
from .overlap import Sight
from .preprocessing import BASE_MM, BLUR_VOXELS, FINEST, SOLID, Scan, prepare, shrink

Part = Literal["lungs", "vessels", "body", "all", "tissue"]


@dataclass(frozen=True)
class Stage:
    voxel_mm: float
    pitch_mm: float  # between knots
    steps: int
    smoothness: float


_LUNG_STAGES = (Stage(4, 14, 4, 0.2), Stage(3, 12, 5, 0.16), Stage(2, 8, 5, 0.08), Stage(1.3, 5, 5, 0.1))
_BODY_STAGES = (Stage(8, 24, 4, 0.07), Stage(5, 15, 6, 0.07), Stage(3, 9, 6, 0.07))
_QUICK_LUNG_STAGES = (Stage(4, 14, 4, 0.2), Stage(2.5, 9, 6, 0.12))
_QUICK_BODY_STAGES = _BODY_STAGES[:2]
_COARSE_STAGES = tuple(Stage(voxel_mm, 3 * voxel_mm, 8, 0.07) for voxel_mm in (24, 16, 12, 8, 5))
_JUDGING = Stage(3, 12, 0, 0)
_SLICE_BLUR = 0.4
_ALIASED_BLUR_VOXELS = 0.56  # of the scan's own: coarse scans are aliased, so each shows other detail
_WINDOW_BLURS, _FLAT = 2.8, 0.06  # of the local contrast
_LUNG_DENSEST = 0.6  # hides the ribs from the lungs' fit
_BODY_DENSEST = 1.6
_BONE_DENSITY = 1.2
_PLEURA_BLUR_MM = 2.5
_RIM_MM = 7
_LUNG_MARGIN_MM = 6
_NEAR_BONE_MM, _NEAR_BONE_SHARE = 10.0, 0.03
_JOIN_LUNGNESS = 0.2  # where the two fields count alike: about 2 mm outside the pleura


@dataclass(frozen=True)
class Chest:
    """A scan with its lungs, and all that one registration to it can share with the next."""

    scan: Scan
    seen: Image
    lungs: Volume
    lungness: Image  # 1 deep in the lung, a half at the pleura, 0 a few millimetres outside it
    lung_bounds_mm: np.ndarray  # points whose box holds the lungs, and wherever they are looked for
    _made: Shared = field(default_factory=Shared)

    @classmethod
    def of(cls, volume: Volume, device: torch.device) -> "Chest":
        scan = prepare(volume, device)
        lungs, seen = together(lambda: lungs_of(scan.base), lambda: field_of_view(scan.base, _RIM_MM))
        mask = Image(torch.from_numpy(lungs.voxels).to(scan.base.values), lungs.grid)
        return cls(scan, seen, lungs, regrid(mask, scan.base.grid, _PLEURA_BLUR_MM), _corners_mm(lungs))

    def onto(self, other: "Chest", rigid: Rigid) -> "Chest":
        """Aligned with another by moving the header, which needs no resampling."""
        scan, lungs = self.scan.carried(rigid), Volume(self.lungs.voxels, rigid.carry(self.lungs.grid))
        seen, lungness = (Image(image.values, scan.base.grid) for image in (self.seen, self.lungness))
        return Chest(scan, seen, lungs, lungness, np.vstack([rigid(self.lung_bounds_mm), other.lung_bounds_mm]))

    @property
    def has_lungs(self) -> bool:
        return bool(self.lungs.voxels.any())

    @property
    def sight(self) -> Sight:
        return Sight(self.scan.base, self.seen)

    def side(self, part: Part, stage: Stage, sigma_mm: np.ndarray) -> FixedSide:
        def make() -> FixedSide:
            voxels, knots = self._grids(part, stage)
            inside = regrid(Image(self._region(part) * self.seen.values, self.seen.grid), voxels).values > 0.5
            return FixedSide(self.contrast(part, stage, sigma_mm)[0], inside, knots)

        return self._made.get(("side", part, stage.voxel_mm, stage.pitch_mm, *sigma_mm), make)

    def contrast(self, part: Part, stage: Stage, sigma_mm: np.ndarray) -> tuple[Image, Image]:
        """Everywhere, and with NaN where nothing was seen."""

        def make() -> tuple[Image, Image]:
            grid, base = self._grids(part, stage)[0], self.scan.base
            densest = _BODY_DENSEST if part in ("body", "tissue") else _LUNG_DENSEST
            if stage.voxel_mm < BASE_MM:
                density = self.scan.density(grid, sigma_mm, densest)
            else:
                density = regrid(Image(base.values.clamp_max(densest), base.grid), grid, sigma_mm)
            values = local_contrast(density.values, _WINDOW_BLURS * sigma_mm.min() / grid.spacing_mm, _FLAT)
            masked = values.masked_fill(regrid(self.seen, grid).values < 0.5, torch.nan)
            return Image(values, grid), Image(masked, grid)

        return self._made.get(("contrast", part, stage.voxel_mm, stage.pitch_mm, *sigma_mm), make)

    def box(self, part: Part) -> Grid:
        base = self.scan.base
        return base.around(self.lung_bounds_mm, _LUNG_MARGIN_MM).grid if part in ("lungs", "vessels") else base.grid

    def _grids(self, part: Part, stage: Stage) -> tuple[Grid, Grid]:
        voxel_mm = np.maximum(stage.voxel_mm, FINEST * self.scan.volume.grid.spacing_mm)
        return cell_grids(self.box(part), self.scan.base.grid.origin_mm, voxel_mm, stage.pitch_mm)

    def _region(self, part: Part) -> Tensor:
        lungness = self.lungness.values
        match part:
            case "lungs":
                return lungness > 0.15
            case "vessels":
                return lungness > 0.97
            case "body":
                return self._body() & (lungness < 0.5)
            case "all":
                return self._body() | (lungness > 0.15)
            case "tissue":
                return self.scan.base.values > SOLID

    def _body(self) -> Tensor:
        base = self.scan.base
        return regrid(Image((base.values > SOLID).float(), base.grid), base.grid, 4).values > 0.1


class ChestPair:
    """A field maps points of the first chest to the second."""

    def __init__(self, fixed: Chest, moving: Chest) -> None:
        self._chest, self._moving = fixed, moving

    def refine_coarsely(self, field: Image) -> Image:
        """In place of the shipped generator's coarse passes."""
        return self._refine(field, _COARSE_STAGES, "all")

    def refine(self, field: Image, knots: Grid, quick: bool, body_stiffness: float) -> Image:
        stages = [
            replace(stage, smoothness=body_stiffness * stage.smoothness)
            for stage in (_QUICK_BODY_STAGES if quick else _BODY_STAGES)
        ]
        body = partial(self._refine, self._with_still_ribs(field), stages, "body")
        if not self._chest.has_lungs:
            return regrid(body(), knots)
        lungs = partial(self._refine, field, _QUICK_LUNG_STAGES if quick else _LUNG_STAGES, "lungs")
        return self._joined(*together(lungs, body), knots)

    def _with_still_ribs(self, field: Image) -> Image:
        """The network lets the lung drag the ribs along, and from there each rib would be matched to its neighbour."""
        base = self._chest.scan.base
        bone = regrid(Image((base.values > _BONE_DENSITY).float(), base.grid), field.grid, _NEAR_BONE_MM).values
        start = Image(field.values.clone(), field.grid)
        start.values[2] *= 1 - (bone / _NEAR_BONE_SHARE).clamp_max(1)
        return start

    def _joined(self, lungs: Image, body: Image, grid: Grid) -> Image:
        share = (regrid(self._chest.lungness, grid).values / _JOIN_LUNGNESS - 0.5).clamp(0, 1)
        return Image(torch.lerp(regrid(body, grid).values, regrid(lungs, grid).values, share), grid)

    def judge(self) -> FieldLevel:
        """The level to judge a match on. It holds the vessels: any two lungs' outlines can be made to agree."""
        return self._level(_JUDGING, "vessels" if self._chest.has_lungs else "tissue")

    def _refine(self, field: Image, stages: Sequence[Stage], part: Part) -> Image:
        finest_mm = 0.55 * max(chest.scan.volume.grid.spacing_mm.min() for chest in (self._chest, self._moving))
        kept = [stage for stage in stages if stage.voxel_mm >= finest_mm]
        if not kept:
            return field
        # Levels much finer than the scan's voxels are left out, and their steps go to the last one.
        kept[-1] = replace(kept[-1], steps=sum(stage.steps for stage in stages[len(kept) - 1 :]))
        return self._through(field, kept, part)

    def _through(self, field: Image, stages: list[Stage], part: Part) -> Image:
        """The finest level is made while the coarser ones are solved."""
        if not stages:
            return field
        *coarser, last = stages
        field, level = together(lambda: self._through(field, coarser, part), lambda: self._level(last, part))
        return level.refine(field, last.steps, last.smoothness)

    def _level(self, stage: Stage, part: Part) -> FieldLevel:
        scan = self._moving.scan
        # Both scans get the coarser one's blur, so that they show the same detail.
        sigma_mm = np.maximum(_blur_mm(self._chest.scan, stage), _blur_mm(scan, stage))
        return FieldLevel(self._chest.side(part, stage, sigma_mm), self._moving.contrast(part, stage, sigma_mm)[1])


def lungs_of(density: Image) -> Volume:
    small = shrink(density, 3)
    return Volume(lung_mask(Volume(small.values.cpu().numpy(), small.grid)), small.grid)


def _corners_mm(mask: Volume) -> np.ndarray:
    return mask.around(mask.bounds_mm()).grid.corners_mm() if mask.voxels.any() else np.zeros((0, 3))


def _blur_mm(scan: Scan, stage: Stage) -> np.ndarray:
    own_mm = scan.volume.grid.spacing_mm
    is_coarse = stage.voxel_mm < own_mm.min()
    return np.maximum(BLUR_VOXELS * stage.voxel_mm, (_ALIASED_BLUR_VOXELS if is_coarse else _SLICE_BLUR) * own_mm)
