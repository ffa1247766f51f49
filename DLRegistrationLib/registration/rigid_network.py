"""Running ACSwinNet: finding the head, and moving a region's transform pass by pass."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..compute.image import Image
from ..compute.sampling import resample
from ..geometry import Grid, Rigid, Volume
from ..networks.acswinnet import PATCH_STRIDE, ACSwinNet, Votes
from .overlap import Region
from .preprocessing import SOLID, shrink

_VIEW_STEP_MM = 60.0
_FEWEST_HEAD_TOKENS = 130  # validation heads have over 200, and chests under 70
_FEWEST_VOTES = 12


@dataclass(frozen=True)
class SkullBase:
    """The plane through the foramen magnum that parts head from neck, in the fixed scan."""

    point_mm: np.ndarray
    up: np.ndarray


class NetworkViews:
    """Both scans at the network's resolution, and the view of them that shows the most of a head."""

    def __init__(self, network: ACSwinNet, fixed: Image, moving: Image) -> None:
        self._network = network
        self._fixed, self._moving = (shrink(image, 0.7 * network.voxel_mm) for image in (fixed, moving))

    def middle(self, fixed_to_moving: Rigid) -> Grid:
        """The view of the middle of the overlap."""
        centres_mm = self._centres_mm(fixed_to_moving)
        return self._view(centres_mm[len(centres_mm) // 2])

    def survey(self, fixed_to_moving: Rigid, towards_mm: np.ndarray | None = None) -> tuple[Grid, SkullBase | None]:
        """Choose the view, about a given point or else along the overlap, and find the skull base in it."""
        centres_mm = self._centres_mm(fixed_to_moving) if towards_mm is None else [towards_mm]
        views = [self._view(centre) for centre in centres_mm]
        votes = self._look(views, fixed_to_moving)[0]
        near = votes.near_base_logit > 0
        counts = near.sum(1).tolist()
        best = int(np.argmax(counts))
        if counts[best] < _FEWEST_HEAD_TOKENS:
            return views[len(views) // 2], None
        places_mm, heights_mm = (v[near[best]].cpu().double().numpy() for v in (votes.places_mm, votes.height_mm[best]))
        return views[best], _plane(places_mm + views[best].centre_mm, heights_mm)

    def improve(self, view: Grid, region: Region | None, fixed_to_moving: Rigid, passes: int) -> Rigid:
        """Each pass looks again through the transform so far, so that the network meets an ever smaller error."""
        tokens = Grid(-(-view.size // PATCH_STRIDE), view.spacing_mm * PATCH_STRIDE, view.origin_mm)
        for _ in range(passes):
            votes, shared = self._look([view], fixed_to_moving)
            voters = region(tokens).flatten() if region else torch.ones_like(shared[0])
            if (voters & shared[0]).sum() < _FEWEST_VOTES:
                break
            shift_mm, turn_deg = votes.pose(voters)[0].cpu().double().numpy().reshape(2, 3)
            fixed_to_moving = fixed_to_moving.after(Rigid.about(view.centre_mm, turn_deg, shift_mm))
        return fixed_to_moving

    def _view(self, centre_mm: np.ndarray) -> Grid:
        return Grid.centred(self._network.view_size, self._network.voxel_mm, centre_mm)

    def _look(self, views: list[Grid], fixed_to_moving: Rigid) -> tuple[Votes, Tensor]:
        """The votes, and which tokens are tissue in both scans."""
        fixed = torch.stack([resample(self._fixed, view).values for view in views])
        moving = torch.stack([resample(self._moving, view, fixed_to_moving).values for view in views])
        shared = torch.minimum(fixed, moving)[:, ::PATCH_STRIDE, ::PATCH_STRIDE, ::PATCH_STRIDE].flatten(1) > SOLID
        return self._network(fixed, moving), shared

    def _centres_mm(self, fixed_to_moving: Rigid) -> list[np.ndarray]:
        """Centres of the shared tissue at a few heights."""
        grid = self._fixed.grid.with_spacing(10)
        fixed, moving = resample(self._fixed, grid), resample(self._moving, grid, fixed_to_moving)
        shared = Volume((torch.minimum(fixed.values, moving.values) > SOLID).cpu().numpy(), grid)
        points_mm = grid.points_mm()[shared.voxels]
        if not len(points_mm):
            return [grid.centre_mm]
        low, high = points_mm[:, 2].min(), points_mm[:, 2].max()
        count = 2 * round(max(0, high - low - 2 * _VIEW_STEP_MM) / 2 / _VIEW_STEP_MM) + 1
        centres_mm = []
        for z in np.linspace(low, high, count + 2)[1:-1]:
            nearness = np.exp(-np.abs(points_mm[:, 2] - z) / _VIEW_STEP_MM)
            centres_mm.append(np.append(np.average(points_mm[:, :2], 0, nearness), z))
        return centres_mm


def _plane(points_mm: np.ndarray, heights_mm: np.ndarray) -> SkullBase:
    centre_mm = points_mm.mean(0)
    offsets = points_mm - centre_mm
    # The small ridge keeps the plane level where the points do not say otherwise.
    tilt = np.linalg.solve(
        offsets.T @ offsets + 100 * len(offsets) * np.eye(3), offsets.T @ (heights_mm - offsets[:, 2])
    )
    up = np.array([0, 0, 1]) + tilt
    up /= np.linalg.norm(up)
    return SkullBase(centre_mm - heights_mm.mean() * up, up)
