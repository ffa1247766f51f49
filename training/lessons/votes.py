"""The shipped rigid network learns each token's true displacement, and its height above the skull base."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Grid
from DLRegistrationLib.networks.swin import PATCH_STRIDE
from DLRegistrationLib.networks.voting import NEAR_BASE_MM
from DLRegistrationLib.registration.preprocessing import SOLID, shrink

from ..cache import Entry, density_of
from ..made.head_pairs import HeadPair, head_pair
from ..made.randomness import Dice
from .lesson import Lesson, Losses, mean_where, softened


@dataclass(frozen=True)
class Patient:
    density: Image
    skull_base_mm: np.ndarray | None
    twin: Image | None = None


class VotesLesson(Lesson):
    def sources(self, entries: list[Entry]) -> list[Patient]:
        patients = []
        for entry in entries:
            density = density_of(entry.fixed, self.device)
            if entry.skull_base_mm is None:
                patients.append(Patient(shrink(density, 3.5), None))
            else:  # the few public scans with fine pixels stand for all real planning CTs
                copies = 5 if density.grid.spacing_mm[0] <= 3 else 1
                patients += copies * [
                    Patient(density, entry.skull_base_mm, density_of(entry.twin, self.device) if entry.twin else None)
                ]
        return patients if any(patient.skull_base_mm is not None for patient in patients) else []

    def pair(self, sources: list[Patient], dice: Dice) -> HeadPair:
        is_chest = dice.chance(0.15)
        patient = dice.pick([p for p in sources if (p.skull_base_mm is None) == is_chest] or sources)
        view = Grid.centred(self.recipe.architecture["view_size"], self.recipe.architecture["voxel_mm"], 0)
        return head_pair(
            patient.density, patient.skull_base_mm, view, dice, twin=patient.twin if dice.chance(0.5) else None
        )

    def losses(self, pairs: list[HeadPair]) -> Losses:
        fixed, moving = torch.stack([p.fixed for p in pairs]), torch.stack([p.moving for p in pairs])
        votes = self.network(fixed, moving)

        def at_tokens(values: Tensor) -> Tensor:
            return values[..., ::PATCH_STRIDE, ::PATCH_STRIDE, ::PATCH_STRIDE].flatten(-3)

        truth = at_tokens(torch.stack([p.fixed_to_moving_mm for p in pairs])).mT
        height = at_tokens(torch.stack([p.height_mm for p in pairs]))
        solid = at_tokens(fixed) > SOLID
        shared = solid & (at_tokens(moving) > SOLID / 2)
        near = solid & (height.abs() < NEAR_BASE_MM)
        losses = {
            "votes": mean_where(softened((votes.displacement_mm - truth).norm(dim=-1), 1), shared),
            "near": functional.binary_cross_entropy_with_logits(votes.near_base_logit, near.float()),
            "height": mean_where((votes.height_mm - height).abs(), near) / 25,
        }
        for name, region in {"head": height > 0, "neck": height < -40}.items():
            shift, turn = votes.pose(region)[:, None].split(3, -1)
            fitted = shift + torch.linalg.cross(turn.deg2rad(), votes.places_mm[None])
            scored = shared & region
            scored &= scored.sum(1, keepdim=True) > 20
            losses[name] = mean_where(softened((fitted - truth).norm(dim=-1), 0.3), scored)
        losses["neck"] = losses["neck"] / 2
        return losses
