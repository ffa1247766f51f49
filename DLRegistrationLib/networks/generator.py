"""The generator of the landmark-driven cycle network."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .features import FLOW_CHANNELS, flow_features

SIZE_MULTIPLE = 4


class Generator(nn.Module):
    """Two strided convolutions, residual blocks and a deconvolution. It works in voxels, so it serves every scale."""

    def __init__(self, width: int, blocks: int, densest: float) -> None:
        super().__init__()
        self.densest = densest
        wide = 2 * width
        self.to_half = nn.Conv3d(FLOW_CHANNELS, width, 4, 2, 1)
        self.to_quarter = nn.Conv3d(width, wide, 4, 2, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv3d(wide, wide, 3, 1, 1), nn.SiLU(), nn.Conv3d(wide, wide, 3, 1, 1))
            for _ in range(blocks)
        )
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
