"""The networks that only judge during training: the autoencoders and the discriminator."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

_CODE_LENGTH = 512


class Encoder(nn.Module):
    def __init__(self, widths: Sequence[int], view_size: Sequence[int]) -> None:
        super().__init__()
        self.down = nn.ModuleList(nn.Conv3d(narrow, wide, 3, 2, 1) for narrow, wide in pairwise(widths))
        self.features = widths[-1] * math.prod(math.ceil(n / 2 ** len(self.down)) for n in view_size)
        self.to_code = nn.Linear(self.features, _CODE_LENGTH)
        for name, weights in self.down.named_parameters():
            nn.init.kaiming_normal_(weights, 0.2) if name.endswith("weight") else nn.init.zeros_(weights)

    def forward(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """[n, c, k, j, i] to each level's features, and a code of unit variance."""
        levels, x = [], x.contiguous(memory_format=torch.channels_last_3d)
        for convolution in self.down:
            levels.append(x := functional.leaky_relu(convolution(x), 0.2))
        return [level.float() for level in levels], functional.layer_norm(
            self.to_code(x.flatten(1)).float(), [_CODE_LENGTH]
        )


class Autoencoder(nn.Module):
    """Restores a noisy input. With `skips`, detail passes from each level of the encoder to the decoder's."""

    def __init__(self, channels: int, widths: Sequence[int], view_size: Sequence[int], skips: bool) -> None:
        super().__init__()
        self.skips, self.encoder = skips, Encoder([channels, *widths], view_size)
        self.from_code = nn.Linear(_CODE_LENGTH, self.encoder.features)
        self.up = nn.ModuleList(
            nn.ConvTranspose3d(wide, narrow, 3, 2, 1) for narrow, wide in pairwise([channels, *widths])
        )

        nn.init.constant_(cast(Tensor, self.up[0].bias), 0 if skips else -3)  # most voxels have no label

    def forward(self, noisy: Tensor) -> Tensor:
        levels, code = self.encoder(noisy)
        x = self.from_code(code).view(levels[-1].shape)
        for up, level, above in reversed(list(zip(self.up, levels, [noisy, *levels], strict=False))):
            x = functional.leaky_relu(x, 0.2)
            x = up(x + level if self.skips else x, output_size=above.shape[2:])
        return x.float()


class Discriminator(nn.Module):
    """Fully convolutional: a logit for each patch, of its being a real scan and not a warped one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for narrow, wide in pairwise([1, width, 2 * width, 4 * width]):
            layers += [nn.Conv3d(narrow, wide, 4, 2, 1), nn.LeakyReLU(0.2)]
        self.layers = nn.Sequential(*layers, nn.Conv3d(4 * width, 1, 3, 1, 1))

    def forward(self, scans: Tensor) -> Tensor:
        return self.layers(scans[:, None]).float()
