"""ACSwinNet's own recipe. It sees scans and labels, and never a true transform."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from DLRegistrationLib import InputError
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.compute.sampling import lattice, resample, warp
from DLRegistrationLib.geometry import Grid, Rigid, Volume
from DLRegistrationLib.registration.field_of_view import field_of_view

from .. import losses
from ..cache import Entry, density_of, one_hot
from ..critics import Autoencoder, Encoder
from ..made.head_pairs import head_pair
from ..made.randomness import Dice
from ..recipes import Recipe
from .lesson import Lesson, Losses, Turn

_AUGMENTATION_DEG = _AUGMENTATION_VOXELS = 3
_NOISE_DENSITY, _NOISE_LABELS = 0.1, 0.3


@dataclass(frozen=True)
class Views:
    """[channels, k, j, i]: the density, then a soft mask for each label."""

    fixed: Tensor
    moving: Tensor
    seen: Tensor  # the CBCT's field, in the moving view
    noise: Tensor


def through_pose(values: Tensor, view: Grid, pose: Tensor) -> Tensor:
    """Pull a view through six numbers, with gradients. The turn is in millimetres, so it shears no oblong view."""
    eye = torch.eye(3, device=pose.device)
    rotation = torch.linalg.matrix_exp(torch.linalg.cross(eye, pose[3:].deg2rad().expand(3, 3)))
    vectors_mm = torch.tensordot(rotation - eye, lattice(view, np.eye(4), values), 1) + pose[:3, None, None, None]
    return warp(Image(values, view), Image(vectors_mm, view)).values


class ACSwinNetLesson(Lesson):
    def __init__(self, recipe: Recipe, network: nn.Module, device: torch.device) -> None:
        super().__init__(recipe, network, device)
        size, weights = recipe.architecture["view_size"], recipe.weights
        self._view = Grid.centred(size, recipe.architecture["voxel_mm"], 0)
        self._labels = recipe.labels if weights["dice"] or weights["code"] else []
        if weights["perceptual"]:
            self.critics["scans"] = Autoencoder(1, recipe.critic_widths, size, skips=True)
        if weights["code"]:  # with skips, nothing would need to pass through the code
            self.critics["labels"] = Autoencoder(len(self._labels), recipe.critic_widths, size, skips=False)

    def sources(self, entries: list[Entry]) -> list[Entry]:
        heads = [entry for entry in entries if entry.skull_base_mm is not None]
        labelled = [entry for entry in heads if entry.fixed_labels]
        if self._labels and heads and not labelled:
            raise InputError("This recipe needs fixed_labels. Without them, use --variant no-labels.")
        return labelled if self._labels else heads

    def pair(self, sources: list[Entry], dice: Dice) -> Views:
        entry, view = dice.pick(sources), self._view
        turn_deg, shift_voxels = dice.rng.uniform(-1, 1, (2, 3)) * [[_AUGMENTATION_DEG], [_AUGMENTATION_VOXELS]]
        setup = Rigid.about(np.zeros(3), turn_deg, shift_voxels * view.spacing_mm)
        if entry.moving:
            assert entry.centre_mm is not None
            to_fixed = Rigid(translation_mm=entry.centre_mm)
            fixed = resample(self._channels(entry.fixed, entry.fixed_labels), view, to_fixed).values
            moving = resample(
                self._channels(entry.moving, entry.moving_labels), view, to_fixed.after(setup.inverse())
            ).values
        else:
            labels = (
                one_hot(entry.fixed_labels, self._labels, self.device) if entry.fixed_labels and self._labels else None
            )
            made = head_pair(
                density_of(entry.fixed, self.device), entry.skull_base_mm, view, dice, setup=setup, labels=labels
            )
            fixed, moving = (
                torch.cat([scan[None], *made.labels[n : n + 1]]) for n, scan in enumerate((made.fixed, made.moving))
            )
        return Views(fixed, moving, field_of_view(Image(moving[0], view), 3).values, dice.noise(*fixed.shape))

    def pretraining(self) -> dict[str, Turn]:
        def scans(pairs: list[Views]) -> Losses:
            clean = torch.stack([scan[:1] for pair in pairs for scan in (pair.fixed, pair.moving)])
            restored = self.critics["scans"](clean + _NOISE_DENSITY * pairs[0].noise[:1])
            return {"restoring": functional.mse_loss(restored, clean)}

        def labels(pairs: list[Views]) -> Losses:
            # By Dice: the structures are so small that a squared error is nearly met by restoring nothing.
            clean = torch.stack([pair.moving[1:] for pair in pairs])
            restored = self.critics["labels"](clean + _NOISE_LABELS * pairs[0].noise[1:]).sigmoid()
            return {"restoring": losses.dice_loss(restored, clean)}

        return {name: turn for name, turn in {"scans": scans, "labels": labels}.items() if name in self.critics}

    def losses(self, pairs: list[Views]) -> Losses:
        fixed, moving = (
            torch.stack([p.fixed for p in pairs]),
            torch.stack([torch.cat([p.moving, p.seen[None]]) for p in pairs]),
        )
        poses = self.network(fixed[:, 0], moving[:, 0])
        warped = torch.stack([through_pose(scan, self._view, pose) for scan, pose in zip(moving, poses, strict=True)])
        # Compared within the CBCT's field only, whose edge would otherwise pull.
        seen = warped[:, -1:].detach() > 0.99
        fixed, warped = fixed * seen, warped[:, :-1] * seen
        ct, cbct = fixed[:, :1], warped[:, :1]

        def encoder(name: str) -> Encoder:
            critic = self.critics[name]
            assert isinstance(critic, Autoencoder)
            return critic.encoder

        return self.weighted(
            {
                "perceptual": lambda: losses.perceptual_loss(encoder("scans")(ct)[0], encoder("scans")(cbct)[0]),
                "ssim": lambda: losses.ssim_loss(ct, cbct),
                "ncc": lambda: losses.ncc_loss(ct, cbct),
                "mi": lambda: losses.mi_loss(ct[seen], cbct[seen]),
                "dice": lambda: losses.dice_loss(fixed[:, 1:], warped[:, 1:]),
                "code": lambda: losses.code_loss(
                    encoder("labels")(fixed[:, 1:])[1], encoder("labels")(warped[:, 1:])[1]
                ),
            }
        )

    def _channels(self, scan: Volume, labels: Volume | None) -> Image:
        masks = [one_hot(labels, self._labels, self.device).values] if labels and self._labels else []
        return Image(torch.cat([density_of(scan, self.device).values[None], *masks]), scan.grid)
