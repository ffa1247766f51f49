"""The landmark-driven cycle network's own recipe. It sees scans and landmarks, and never a true field."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from DLRegistrationLib import InputError
from DLRegistrationLib.compute.image import Image, as_tensor
from DLRegistrationLib.compute.sampling import resample, warp
from DLRegistrationLib.geometry import Grid
from DLRegistrationLib.registration.chest import lungs_of
from DLRegistrationLib.registration.lung_network import lung_crop

from .. import losses
from ..cache import Entry, density_of
from ..critics import Discriminator
from ..made.breathing import Chest, point_pairs
from ..made.lung_pairs import rescanned
from ..made.randomness import Dice
from ..recipes import Recipe
from .lesson import Lesson, Losses, Turn

_DIAPHRAGM_MM = 5, 30


@dataclass
class Phases:
    scans: Tensor  # [2, k, j, i]
    landmarks: Tensor | None  # [2, n, 3], in voxels along i, j and k
    warped: Tensor | None = None  # each scan's likeness, made from the other in the generator's turn


def pulled(scan: Tensor, vectors: Tensor) -> Tensor:
    grid = Grid(scan.shape[::-1], 1, 0)
    return warp(Image(scan, grid), Image(vectors, grid), "border").values


class CycleLesson(Lesson):
    def __init__(self, recipe: Recipe, network: nn.Module, device: torch.device) -> None:
        super().__init__(recipe, network, device)
        if recipe.weights["adversarial"]:
            self.critics["discriminator"] = Discriminator(*recipe.critic_widths)

    def sources(self, entries: list[Entry]) -> list[tuple[Entry, Grid, Chest | None]]:
        found = []
        for entry in (entry for entry in entries if entry.skull_base_mm is None):
            density = density_of(entry.fixed, self.device)
            lungs, voxel_mm = lungs_of(density), self.recipe.finest_mm or float(density.grid.spacing_mm[0])
            if not lungs.voxels.any():
                raise InputError("No lungs were found in one of the fixed scans.")
            grid = lung_crop(density.grid, lungs, voxel_mm, 2 ** self.recipe.architecture["halvings"])
            found.append((entry, grid, None if entry.moving else Chest.of(density).shrunk(0.7 * voxel_mm)))
        if (
            self.recipe.weights["landmarks"]
            and found
            and not any(chest or entry.landmarks_mm is not None for entry, _, chest in found)
        ):
            raise InputError("This recipe needs landmarks. Without them, use --variant no-landmarks.")
        return found

    def pair(self, sources: list[tuple[Entry, Grid, Chest | None]], dice: Dice) -> Phases:
        entry, grid, chest = dice.pick(sources)
        if chest:
            grid = Grid.centred(
                grid.size, grid.spacing_mm * (1 + dice.vector(0.05)), grid.centre_mm + dice.vector(8), grid.direction
            )
            breath = chest.breath(grid, dice.between(*_DIAPHRAGM_MM) * dice.rng.choice([-1, 1]), dice)
            scans = [breath.density, resample(chest.image, grid, outside="border").values[0]]
            scans = [rescanned(scan, dice, roughness=0.3) for scan in scans]
            landmarks_mm: np.ndarray | None = np.stack(point_pairs(breath.in_lung > 0.5, breath.field, dice))
        else:
            views = (
                resample(density_of(scan, self.device), grid, outside="border")
                for scan in (entry.fixed, entry.moving)
                if scan
            )
            scans, landmarks_mm = [view.values for view in views], entry.landmarks_mm
        landmarks = None if landmarks_mm is None else as_tensor(grid.lps_to_index(landmarks_mm), scans[0])
        return Phases(torch.stack(scans).clamp_max(self.recipe.architecture["densest"]), landmarks)

    def losses(self, pairs: list[Phases]) -> Losses:
        totals: Counter[str] = Counter()
        for pair in pairs:  # their sizes differ
            totals.update({name: term / len(pairs) for name, term in self._two_way(pair).items()})
        return dict(totals)  # type: ignore[arg-type]

    def adversaries(self) -> dict[str, Turn]:
        def telling_apart(pairs: list[Phases]) -> Losses:
            scored = [
                (scans, is_real) for pair in pairs for scans, is_real in ((pair.scans, True), (pair.warped, False))
            ]
            terms = [
                losses.adversarial_loss(self.critics["discriminator"](scans), is_real) for scans, is_real in scored
            ]
            return {"telling apart": torch.stack(terms).mean()}

        return dict.fromkeys(self.critics, telling_apart)

    def _two_way(self, pair: Phases) -> Losses:
        """Both orders of the pair at once. Field n maps the points of scan n to the other scan."""
        scans, points = pair.scans, pair.landmarks
        fields = self.network(scans, scans.flip(0))
        warped = torch.stack([pulled(scans[1 - n], fields[n]) for n in range(2)])
        pair.warped = warped.detach()

        def landmarks() -> Tensor:
            if points is None:
                return 0 * fields.mean()
            return sum(losses.landmark_loss(fields[n], points[n], points[1 - n]) for n in range(2)) / 2  # type: ignore[return-value]

        return self.weighted(
            {
                "ncc": lambda: losses.ncc_loss(scans, warped),
                "tukey": lambda: losses.tukey_gradient_loss(scans, warped),
                "smoothness": lambda: losses.smoothness_loss(fields),
                "adversarial": lambda: losses.adversarial_loss(self.critics["discriminator"](warped), True),
                "landmarks": landmarks,
                "cycle": lambda: losses.cycle_loss(
                    scans, torch.stack([pulled(warped[1 - n], fields[n]) for n in range(2)])
                ),
            }
        )
