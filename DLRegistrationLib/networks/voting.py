"""The shipped rigid network: ACSwinNet's stages, read out by votes."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from .features import FLOW_CHANNELS, flow_features
from .swin import PATCH_STRIDE, swin_stages

NEAR_BASE_MM = 80.0  # tokens this close to the skull base's level say how far from it they are


@dataclass(frozen=True)
class Votes:
    """What each first-stage token says, as [n, tokens, ...]. Lengths are mm along the view's axes, from its centre."""

    places_mm: Tensor  # [tokens, 3]
    displacement_mm: Tensor  # from the token to its match in the moving view
    trust: Tensor
    near_base_logit: Tensor  # is this tissue of a head or neck, within NEAR_BASE_MM of the skull base's level?
    height_mm: Tensor  # above the skull base

    def pose(self, region: Tensor) -> Tensor:
        """The [n, 6] shift (mm) and rotation vector (degrees) that fit the votes of a region of tokens best."""
        eye = torch.eye(3, device=region.device).expand(len(self.places_mm), 3, 3)
        turning = torch.linalg.cross(eye, self.places_mm[:, None]).mT * (math.pi / 180)
        motion = torch.cat([eye, turning], 2)
        weight = self.trust * region
        weight = weight / weight.sum(1, keepdim=True).clamp_min(1e-12)
        normal = torch.einsum("bn,nij,nik->bjk", weight, motion, motion) + 1e-3 * torch.eye(6, device=region.device)
        return torch.linalg.solve(normal, torch.einsum("bn,nij,bni->bj", weight, motion, self.displacement_mm))


class VotingSwinNet(nn.Module):
    """A convolutional patch embedding and four Swin stages, read out by votes in place of dense layers."""

    def __init__(self, width: int, window: int, voxel_mm: float, view_size: list[int]) -> None:
        super().__init__()
        self.voxel_mm, self.view_size = voxel_mm, view_size
        self.stages = nn.ModuleList(swin_stages(FLOW_CHANNELS + 2, width, window))
        self.laterals = nn.ModuleList(nn.Conv3d(width * 2**stage, width, 1) for stage in range(4))
        self.read_out = nn.Sequential(nn.GELU(), nn.Conv3d(width, width, 3, 1, 1), nn.GELU(), nn.Conv3d(width, 6, 1))

    def forward(self, fixed: Tensor, moving: Tensor) -> Votes:
        """Both views are [n, k, j, i] densities on one grid of `voxel_mm`."""
        # Plain densities tell bone from air, which the local contrast has forgotten.
        x = torch.cat([flow_features(fixed, moving), 2 * fixed[:, None] - 1, 2 * moving[:, None] - 1], 1)
        x = x.contiguous(memory_format=torch.channels_last_3d)
        levels: list[Tensor] = []
        for stage, lateral in zip(self.stages, self.laterals, strict=True):
            x = stage(x)
            levels.append(functional.interpolate(lateral(x), levels[0].shape[2:]) if levels else lateral(x))
        out = self.read_out(torch.stack(levels).sum(0)).flatten(2).mT.float()
        axes = [(torch.arange(0, n, PATCH_STRIDE, device=x.device) - (n - 1) / 2) for n in fixed.shape[1:]]
        return Votes(
            places_mm=self.voxel_mm * torch.cartesian_prod(*axes).flip(1),
            displacement_mm=self.voxel_mm * out[..., :3],
            trust=out[..., 3].softmax(1),
            near_base_logit=out[..., 4],
            height_mm=NEAR_BASE_MM / 2 * out[..., 5],
        )
