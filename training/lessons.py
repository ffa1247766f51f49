"""For each network: its card, a batch of made pairs, and the loss on it."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from DLRegistrationLib.anatomy.lungs import lung_mask
from DLRegistrationLib.catalogue import ModelCard
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Grid, Volume
from DLRegistrationLib.networks.acswinnet import NEAR_BASE_MM, PATCH_STRIDE
from DLRegistrationLib.registration.preprocessing import DESCRIPTION, SOLID, shrink

from .cache import Patient
from .head_pairs import head_pair
from .lung_pairs import lung_pair
from .patients import CHEST_CREDIT, HEAD_CREDIT
from .randomness import Dice


class Lesson(Protocol):
    card: ModelCard
    learning_rate: float

    def __init__(self, patients: list[Patient]) -> None: ...

    def losses(self, network: nn.Module, batch_size: int, dice: Dice) -> dict[str, Tensor]:
        """Named terms whose sum is minimised."""


def _mean_where(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp_min(1e-6)


def _softened(error: Tensor, knee: float) -> Tensor:
    """Grows as a square root, so that the small errors of late passes count beside the large ones of the first."""
    return (error + knee).sqrt() - knee**0.5


class HeadNeckLesson:
    card = ModelCard(
        name="head-neck",
        kind="rigid",
        architecture={"width": 32, "window": 4, "voxel_mm": 5.0, "view_size": [48, 48, 32]},
        preprocessing=DESCRIPTION,
        training_data=f"CT-CBCT pairs made from {HEAD_CREDIT}; as scans without a head, {CHEST_CREDIT}",
        training_command="",
        measured_error="",
    )
    learning_rate = 1e-3

    def __init__(self, patients: list[Patient]) -> None:
        self.heads = [(p.density, p.skull_base_mm) for p in patients if p.skull_base_mm is not None]
        # The few scans with fine pixels stand for all real planning CTs.
        self.heads += 4 * [head for head in self.heads if head[0].grid.spacing_mm[0] <= 3]
        self.chests = [(shrink(p.density, 3.5), None) for p in patients if p.skull_base_mm is None]
        self.view = Grid.centred(self.card.architecture["view_size"], self.card.architecture["voxel_mm"], 0)

    def losses(self, network: nn.Module, batch_size: int, dice: Dice) -> dict[str, Tensor]:
        pairs = []
        for _ in range(batch_size):
            scans = self.chests if self.chests and dice.chance(0.15) else self.heads
            density, skull_base_mm = scans[int(dice.rng.integers(len(scans)))]
            pairs.append(head_pair(density, skull_base_mm, self.view, dice))
        fixed, moving = torch.stack([p.fixed for p in pairs]), torch.stack([p.moving for p in pairs])
        votes = network(fixed, moving)

        def at_tokens(values: Tensor) -> Tensor:
            return values[..., ::PATCH_STRIDE, ::PATCH_STRIDE, ::PATCH_STRIDE].flatten(-3)

        truth = at_tokens(torch.stack([p.fixed_to_moving_mm for p in pairs])).mT
        height = at_tokens(torch.stack([p.height_mm for p in pairs]))
        solid = at_tokens(fixed) > SOLID
        shared = solid & (at_tokens(moving) > SOLID / 2)
        near = solid & (height.abs() < NEAR_BASE_MM)
        losses = {
            "votes": _mean_where(_softened((votes.displacement_mm - truth).norm(dim=-1), 1), shared),
            "near": functional.binary_cross_entropy_with_logits(votes.near_base_logit, near.float()),
            "height": _mean_where((votes.height_mm - height).abs(), near) / 25,
        }
        for name, region in {"head": height > 0, "neck": height < -40}.items():
            shift, turn = votes.pose(region)[:, None].split(3, -1)
            fitted = shift + torch.linalg.cross(turn.deg2rad(), votes.places_mm[None])
            scored = shared & region
            scored &= scored.sum(1, keepdim=True) > 20
            losses[name] = _mean_where(_softened((fitted - truth).norm(dim=-1), 0.3), scored)
        losses["neck"] = losses["neck"] / 2
        return losses


class LungLesson:
    card = ModelCard(
        name="lung",
        kind="deformable",
        architecture={"width": 16, "blocks": 3, "densest": 1.2},
        preprocessing=DESCRIPTION,
        training_data=f"Pairs made from {CHEST_CREDIT}",
        training_command="",
        measured_error="",
    )
    learning_rate = 2e-3

    def __init__(self, patients: list[Patient]) -> None:
        self.scales = []
        for density in (p.density for p in patients if p.skull_base_mm is None):
            lungs = torch.from_numpy(lung_mask(Volume(density.values.cpu().numpy(), density.grid)))
            chest = Image(torch.stack([density.values, lungs.to(density.values)]), density.grid)
            self.scales += [(shrink(chest, 0.7 * voxel_mm), voxel_mm) for voxel_mm in (10, 7, 5, 4, 3, 2.3)]

    def losses(self, network: nn.Module, batch_size: int, dice: Dice) -> dict[str, Tensor]:
        scales = [self.scales[n] for n in dice.rng.integers(len(self.scales), size=batch_size)]
        pairs = [lung_pair(chest, voxel_mm, dice) for chest, voxel_mm in scales]
        fixed, moving, truth, lung = (torch.stack(part) for part in zip(*pairs, strict=True))
        weight = 0.05 + lung + 0.4 * (fixed > SOLID)
        truth, weight = functional.avg_pool3d(truth, 2), functional.avg_pool3d(weight[:, None], 2)[:, 0]
        return {"vectors": _mean_where(_softened((network(fixed, moving) - truth).norm(dim=1), 0.1), weight)}


LESSONS: dict[str, type[Lesson]] = {"head-neck": HeadNeckLesson, "lung": LungLesson}
