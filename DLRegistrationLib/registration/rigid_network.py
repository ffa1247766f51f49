"""Running a rigid network: finding the head, and moving a region's transform pass by pass."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..anatomy.skull import skull_base_mm
from ..compute.lanes import Shared, each
from ..compute.sampling import resample
from ..geometry import Grid, Rigid, Volume
from ..networks.loading import RigidNetwork
from ..networks.pose import PoseNetwork
from ..networks.swin import PATCH_STRIDE
from ..networks.voting import Votes, VotingSwinNet
from .overlap import Region
from .preprocessing import SOLID, Scan, shrink

_VIEW_STEP_MM = 60.0
_FEWEST_HEAD_TOKENS = 130  # validation heads have over 200, and chests under 70
_FEWEST_VOTES = 12
_THRESHOLD_MM = 4.0


@dataclass(frozen=True)
class SkullBase:
    """The plane through the foramen magnum that parts head from neck, in the fixed scan."""

    point_mm: np.ndarray
    up: np.ndarray


class NetworkViews:
    """Both scans at the network's resolution, and the view of them that shows the most of a head.

    A published network gives one pose and finds no head, and refinement alone has no network. A threshold finds it.
    """

    def __init__(self, network: RigidNetwork | None, fixed: Scan, moving: Scan) -> None:
        self._network, self._looks = network, Shared()
        self._size: ArrayLike = network.view_size if network else 1
        self._voxel_mm: ArrayLike = network.voxel_mm if network else _THRESHOLD_MM
        self._fixed, self._moving = each(lambda scan: scan.at(self._voxel_mm), (fixed, moving))

    def middle(self, fixed_to_moving: Rigid) -> Grid:
        """The view of the middle of the overlap."""
        centres_mm = self._centres_mm(fixed_to_moving)
        return self._view(centres_mm[len(centres_mm) // 2])

    def first_estimate(self, start: Rigid, passes: int = 2) -> Rigid:
        """A published network always makes one pass."""
        if self._network is None:
            return start
        view = self.middle(start)
        if isinstance(self._network, PoseNetwork):
            return _after_pose(start, view, self._network(*self._pair(view, start))[0])
        return self.improve(view, None, start, passes)

    def survey(self, fixed_to_moving: Rigid, towards_mm: np.ndarray | None = None) -> tuple[Grid, SkullBase | None]:
        """Choose the view, about a given point or else along the overlap, and find the skull base in it."""
        centres_mm = self._centres_mm(fixed_to_moving) if towards_mm is None else [towards_mm]
        views = [self._view(centre) for centre in centres_mm]
        if not isinstance(self._network, VotingSwinNet):
            small = shrink(self._fixed, _THRESHOLD_MM)
            base_mm = skull_base_mm(Volume(small.values.cpu().numpy(), small.grid))
            return views[len(views) // 2], None if base_mm is None else SkullBase(base_mm, np.array([0, 0, 1.0]))
        looks = each(partial(self._look, self._network, fixed_to_moving), views)
        counts = [int((votes.near_base_logit > 0).sum()) for votes, _ in looks]
        best = int(np.argmax(counts))
        if counts[best] < _FEWEST_HEAD_TOKENS:
            return views[len(views) // 2], None
        votes = looks[best][0]
        near = votes.near_base_logit[0] > 0
        places_mm, heights_mm = (v[near].cpu().double().numpy() for v in (votes.places_mm, votes.height_mm[0]))
        return views[best], _plane(places_mm + views[best].centre_mm, heights_mm)

    def improve(self, view: Grid, region: Region | None, fixed_to_moving: Rigid, passes: int) -> Rigid:
        """Each pass looks again through the transform so far, so that the network meets an ever smaller error."""
        if not isinstance(self._network, VotingSwinNet):
            return fixed_to_moving
        tokens = Grid(-(-view.size // PATCH_STRIDE), view.spacing_mm * PATCH_STRIDE, view.origin_mm)
        for _ in range(passes):
            votes, shared = self._look(self._network, fixed_to_moving, view)
            voters = region(tokens).flatten() if region else torch.ones_like(shared[0])
            if (voters & shared[0]).sum() < _FEWEST_VOTES:
                break
            fixed_to_moving = _after_pose(fixed_to_moving, view, votes.pose(voters)[0])
        return fixed_to_moving

    def _view(self, centre_mm: np.ndarray) -> Grid:
        return Grid.centred(self._size, self._voxel_mm, centre_mm)

    def _pair(self, view: Grid, fixed_to_moving: Rigid) -> tuple[Tensor, Tensor]:
        return resample(self._fixed, view).values[None], resample(self._moving, view, fixed_to_moving).values[None]

    def _look(self, network: VotingSwinNet, fixed_to_moving: Rigid, view: Grid) -> tuple[Votes, Tensor]:
        """The votes, and which tokens are tissue in both scans. One look serves the survey, the head and the neck."""

        def look() -> tuple[Votes, Tensor]:
            fixed, moving = self._pair(view, fixed_to_moving)
            tokens = torch.minimum(fixed, moving)[:, ::PATCH_STRIDE, ::PATCH_STRIDE, ::PATCH_STRIDE]
            return network(fixed, moving), tokens.flatten(1) > SOLID

        return self._looks.get((view, fixed_to_moving), look)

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


def _after_pose(fixed_to_moving: Rigid, view: Grid, pose: Tensor) -> Rigid:
    shift_mm, turn_deg = pose.cpu().double().numpy().reshape(2, 3)
    return fixed_to_moving.after(Rigid.about(view.centre_mm, turn_deg, shift_mm))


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
