"""The shipped lung network learns the true vectors of patches, at every scale that it is run at."""

import torch
from torch import Tensor
from torch.nn import functional

from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.registration.preprocessing import SOLID, shrink

from ..cache import Entry, density_of
from ..made.breathing import lung_voxels
from ..made.lung_pairs import lung_pair
from ..made.randomness import Dice
from .lesson import Lesson, Losses, mean_where, softened


class FlowLesson(Lesson):
    def sources(self, entries: list[Entry]) -> list[tuple[Image, float]]:
        scales = []
        for entry in (entry for entry in entries if entry.skull_base_mm is None):
            density = density_of(entry.fixed, self.device)
            twin = [density_of(entry.twin, self.device).values] if entry.twin else []
            chest = Image(torch.stack([density.values, lung_voxels(density).float(), *twin]), density.grid)
            scales += [(shrink(chest, 0.7 * voxel_mm), voxel_mm) for voxel_mm in (10, 7, 5, 4, 3, 2.3)]
        return scales

    def pair(self, sources: list[tuple[Image, float]], dice: Dice) -> tuple[Tensor, ...]:
        return lung_pair(*dice.pick(sources), dice)

    def losses(self, pairs: list[tuple[Tensor, ...]]) -> Losses:
        fixed, moving, truth, lung = (torch.stack(part) for part in zip(*pairs, strict=True))
        weight = 0.05 + lung + 0.4 * (fixed > SOLID)
        truth, weight = functional.avg_pool3d(truth, 2), functional.avg_pool3d(weight[:, None], 2)[:, 0]
        return {"vectors": mean_where(softened((self.network(fixed, moving) - truth).norm(dim=1), 0.1), weight)}
