"""Two scans side by side on one grid, as local contrast."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from ..compute.filters import blur, local_contrast, regrid, slopes
from ..compute.image import Image
from ..compute.lanes import together
from ..compute.sampling import TallImage
from ..geometry import Grid, Rigid
from .preprocessing import SOLID, shrink

Region = Callable[[Grid], Tensor]  # which voxels of a grid in the fixed scan's space belong to it

_WINDOW_VOXELS = 2.0
_FLAT = 0.03
SURROUNDINGS_MM = 12.0
_BULK_MM, _BULK_DENSITY = 6.0, 0.3


@dataclass(frozen=True)
class Sight:
    """A density, and the share of each of its voxels that the scanner saw."""

    density: Image
    seen: Image

    def at(self, voxel_mm: float) -> "Sight":
        if voxel_mm <= self.density.grid.spacing_mm.min():
            return self
        seen, weighted = together(
            lambda: shrink(self.seen, voxel_mm),
            lambda: shrink(Image(self.density.values * self.seen.values, self.density.grid), voxel_mm),
        )
        return Sight(Image(weighted.values / seen.values.clamp_min(1e-3), seen.grid), seen)

    def on(self, grid: Grid, grid_to_scan: Rigid) -> tuple[Tensor, Tensor]:
        """The density, and whether it was seen, pulled onto any grid."""
        unseen_around = Image(functional.pad(self.seen.values, (1,) * 6), self.seen.grid.widened(1))
        return together(
            lambda: TallImage(self.density).on(grid, grid_to_scan),
            lambda: TallImage(unseen_around).on(grid, grid_to_scan) > 0.6,
        )


def contrast_of(density: Tensor, seen: Tensor, grid: Grid, window_voxels: float = _WINDOW_VOXELS) -> Tensor:
    return local_contrast(density, window_voxels * grid.spacing_mm.min() / grid.spacing_mm, _FLAT, seen.float())


class Overlap:
    """The part of the fixed scan that the moving scan covers under a first estimate.

    Both are normalised over the same voxels, so that neither scan's limits shift the other's edges.
    """

    def __init__(
        self,
        fixed: Sight,
        moving: Sight,
        fixed_to_moving: Rigid,
        within_mm: np.ndarray | None = None,
        window_voxels: float = _WINDOW_VOXELS,
    ) -> None:
        """It keeps to the surroundings of the (n, 3) points `within_mm`, if there are any."""
        self.start = fixed_to_moving
        corners_mm = fixed_to_moving.inverse()(moving.density.grid.corners_mm())
        self.density = fixed.density.around(corners_mm)
        if within_mm is not None and len(within_mm):
            self.density = self.density.around(within_mm, SURROUNDINGS_MM)
        self.grid = self.density.grid
        moved, seen = moving.on(self.grid, fixed_to_moving)
        self.seen = seen & (regrid(fixed.seen, self.grid).values > 0.6)
        # Interpolation spreads NaN, which keeps every sample and slope clear of what was not seen.
        share = self.seen.float()
        unseen = share.reciprocal().mul_(0)

        def edges() -> tuple[Tensor, Tensor]:
            values = contrast_of(self.density.values, share, self.grid, window_voxels)
            return values, slopes(values + unseen)

        def others() -> tuple[Tensor, Tensor]:
            # A couch or mask is too thin to count as bulk. It does not move with the patient.
            bulk = blur(self.density.values.clamp_max(1), _BULK_MM / self.grid.spacing_mm).gt_(_BULK_DENSITY)
            return contrast_of(moved, share, self.grid, window_voxels).add_(unseen), bulk.mul_(share)

        (self.fixed, self.slopes), (self.moving, usable) = together(edges, others)
        i, j, k = self.slopes
        self.edge_strength = (i * i).addcmul_(j, j).addcmul_(k, k).nan_to_num_(0).mul_(usable)

    def tissue_mm(self, region: Region | None) -> np.ndarray:
        """The (n, 3) centres of a region's solid voxels."""
        chosen = self.seen & (self.density.values > SOLID) & (region(self.grid) if region else True)
        return self.grid.index_to_lps(chosen.nonzero().flip(1).cpu().numpy())
