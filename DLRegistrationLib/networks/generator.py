"""The generator of the landmark-driven cycle network: as shipped, and as published."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from .features import FLOW_CHANNELS, flow_features

SIZE_MULTIPLE = 4


def _residuals(width: int, count: int) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Sequential(nn.Conv3d(width, width, 3, 1, 1), nn.SiLU(), nn.Conv3d(width, width, 3, 1, 1))
        for _ in range(count)
    )


class FlowGenerator(nn.Module):
    """Two strided convolutions, residual blocks and a deconvolution. It works in voxels, so it serves every scale."""

    def __init__(self, width: int, blocks: int, densest: float) -> None:
        super().__init__()
        self.densest = densest
        wide = 2 * width
        self.to_half = nn.Conv3d(FLOW_CHANNELS, width, 4, 2, 1)
        self.to_quarter = nn.Conv3d(width, wide, 4, 2, 1)
        self.blocks = _residuals(wide, blocks)
        self.back_to_half = nn.ConvTranspose3d(wide, width, 2, 2)
        self.read_out = nn.Conv3d(width, 3, 3, 1, 1)

    def forward(self, fixed: Tensor, moving: Tensor) -> Tensor:
        """[n, k, j, i] densities to fixed-to-moving vectors in voxels along i, j, k, one for each 2x2x2 block."""
        features = flow_features(fixed.clamp_max(self.densest), moving.clamp_max(self.densest))
        half = functional.silu(self.to_half(features.contiguous(memory_format=torch.channels_last_3d)))
        x = functional.silu(self.to_quarter(half))
        for block in self.blocks:
            x = x + block(x)
        return self.read_out(functional.silu(self.back_to_half(x) + half)).float()


class CycleGenerator(nn.Module):
    """Strided convolutions on the two scans, residual blocks, a deconvolution and linear interpolation; one pass.

    `voxel_mm` is that of its cubic voxels, or None for the fixed scan's pixel size.
    """

    def __init__(self, width: int, halvings: int, blocks: int, densest: float, voxel_mm: float | None) -> None:
        super().__init__()
        self.densest, self.voxel_mm, self.size_multiple = densest, voxel_mm, 2**halvings
        widths = [2, *(width * 2**n for n in range(halvings))]
        self.down = nn.ModuleList(nn.Conv3d(narrow, wide, 4, 2, 1) for narrow, wide in pairwise(widths))
        for convolution in self.down:
            nn.init.kaiming_normal_(cast(Tensor, convolution.weight))
        self.blocks = _residuals(widths[-1], blocks)
        self.up = nn.ConvTranspose3d(widths[-1], 3, 4, 2, 1)
        nn.init.normal_(self.up.weight, std=1e-3)  # start near the identity

    def forward(self, fixed: Tensor, moving: Tensor) -> Tensor:
        """[n, k, j, i] densities to [n, 3, k, j, i] fixed-to-moving vectors, in voxels along i, j and k."""
        x = torch.stack([fixed, moving], 1).clamp_max(self.densest).contiguous(memory_format=torch.channels_last_3d)
        for convolution in self.down:
            x = functional.silu(convolution(x))
        for block in self.blocks:
            x = x + block(x)
        return functional.interpolate(self.up(x).float(), fixed.shape[1:], mode="trilinear")
