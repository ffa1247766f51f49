"""ACSwinNet as published, and the paper's three baselines. Each reads six numbers out of dense layers."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .swin import PATCH_STRIDE, swin_stages

_OUTPUT_SCALE = 10.0  # mm and degrees for an output of 1


class PoseNetwork(nn.Module):
    """Two [n, k, j, i] views of density to [n, 6]: the fixed-to-moving shift (mm) and rotation vector (degrees)."""

    def __init__(
        self, voxel_mm: Sequence[float], view_size: Sequence[int], channels: int, stride: int, dense: int
    ) -> None:
        super().__init__()
        self.voxel_mm, self.view_size = voxel_mm, view_size
        last = nn.Linear(dense, 6)
        nn.init.zeros_(last.bias), nn.init.normal_(last.weight, std=1e-3)  # start near the identity
        features = channels * math.prod(math.ceil(n / stride) for n in view_size)
        self.dense = nn.Sequential(nn.Flatten(), nn.Linear(features, dense), nn.LeakyReLU(0.2), last)

    def features(self, pair: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, fixed: Tensor, moving: Tensor) -> Tensor:
        pair = torch.stack([fixed, moving], 1).contiguous(memory_format=torch.channels_last_3d)
        return _OUTPUT_SCALE * self.dense(self.features(pair)).float()


def _convolutions(widths: Sequence[int]) -> nn.Sequential:
    """Each halves the size."""
    layers: list[nn.Module] = []
    for narrow, wide in pairwise(widths):
        layers += [convolution := nn.Conv3d(narrow, wide, 3, 2, 1), nn.LeakyReLU(0.2)]
        nn.init.kaiming_normal_(convolution.weight, 0.2)  # torch's default fades over five layers without a norm
    return nn.Sequential(*layers)


class ACSwinNet(PoseNetwork):
    def __init__(
        self, width: int, window: int, dense: int, voxel_mm: Sequence[float], view_size: Sequence[int]
    ) -> None:
        super().__init__(voxel_mm, view_size, 8 * width, 8 * PATCH_STRIDE, dense)
        self.stages = nn.Sequential(*swin_stages(2, width, window))

    def features(self, pair: Tensor) -> Tensor:
        return self.stages(pair)


class VTN(PoseNetwork):
    """Convolutions on the two scans as channels."""

    def __init__(self, width: int, dense: int, voxel_mm: Sequence[float], view_size: Sequence[int]) -> None:
        super().__init__(voxel_mm, view_size, 8 * width, 32, dense)
        self.layers = _convolutions([2, width // 2, width, 2 * width, 4 * width, 8 * width])

    def features(self, pair: Tensor) -> Tensor:
        return self.layers(pair)


class ConvNet(PoseNetwork):
    """The same convolutions on each scan, joined only before the dense layers."""

    def __init__(self, width: int, dense: int, voxel_mm: Sequence[float], view_size: Sequence[int]) -> None:
        super().__init__(voxel_mm, view_size, 16 * width, 32, dense)
        self.layers = _convolutions([1, width // 2, width, 2 * width, 4 * width, 8 * width])

    def features(self, pair: Tensor) -> Tensor:
        return torch.cat([self.layers(scan) for scan in pair.split(1, 1)], 1)


class AttentionReg(PoseNetwork):
    """Convolutions for each scan; each scan's features attend to the other's; convolutions on both."""

    def __init__(self, width: int, dense: int, voxel_mm: Sequence[float], view_size: Sequence[int]) -> None:
        super().__init__(voxel_mm, view_size, 8 * width, 32, dense)
        self.own = nn.ModuleList(_convolutions([1, width // 2, width, 2 * width]) for _ in range(2))
        self.attention = nn.ModuleList(nn.MultiheadAttention(2 * width, 1, batch_first=True) for _ in range(2))
        self.joint = _convolutions([4 * width, 4 * width, 8 * width])

    def features(self, pair: Tensor) -> Tensor:
        maps = [layers(scan) for layers, scan in zip(self.own, pair.split(1, 1), strict=True)]
        tokens = [features.flatten(2).mT for features in maps]
        attended = [
            ours + attention(ours, theirs, theirs, need_weights=False)[0]
            for attention, ours, theirs in zip(self.attention, tokens, tokens[::-1], strict=True)
        ]
        return self.joint(torch.cat(attended, 2).mT.unflatten(2, maps[0].shape[2:]))
