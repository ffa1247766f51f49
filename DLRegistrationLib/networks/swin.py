"""The 3D Swin Transformer block (Liu et al., 2021)."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

PATCH_STRIDE = 4
Size = tuple[int, ...]


def _windows(tokens: Tensor, window: Size) -> Tensor:
    """[n, k, j, i, c] to [n, windows, tokens in a window, c]."""
    n, k, j, i, c = tokens.shape
    split = tokens.reshape(n, k // window[0], window[0], j // window[1], window[1], i // window[2], window[2], c)
    return split.permute(0, 1, 3, 5, 2, 4, 6, 7).reshape(n, -1, window[0] * window[1] * window[2], c)


def _merged(windows: Tensor, size: Size, window: Size) -> Tensor:
    counts = [n // side for n, side in zip(size, window, strict=True)]
    split = windows.reshape(len(windows), *counts, *window, -1)
    return split.permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(len(windows), *size, -1)


@lru_cache(maxsize=64)
def _layout(size: Size, side: int, shifted: bool, device: torch.device) -> tuple[Size, list[int], Tensor, Tensor]:
    """The window, the padding, each pair's row in the table of position biases, and the mask that hides padding."""
    window = tuple(min(n, side) for n in size)
    padding: list[int] = []
    for n, width in zip(size[::-1], window[::-1], strict=True):
        # Padding in front shifts the windows without joining opposite edges, as rolling would.
        before = width // 2 if shifted and n > width else 0
        padding += [before, -(n + before) % width]
    with torch.inference_mode(False):
        real = functional.pad(torch.ones(1, *size, device=device), padding)
        mask = 1e4 * (_windows(real[..., None], window)[0, :, None, None, :, 0] - 1)
        places = torch.cartesian_prod(*(torch.arange(width, device=device) for width in window))
        rows = ((places[:, None] - places + side - 1) * (2 * side - 1) ** torch.arange(3, device=device)).sum(-1)
        return window, padding, rows, mask


class WindowLayer(nn.Module):
    """Self-attention within windows, then a perceptron, on [n, k, j, i, c] tokens."""

    def __init__(self, width: int, heads: int, side: int, shifted: bool) -> None:
        super().__init__()
        self.heads, self.side, self.shifted = heads, side, shifted
        self.norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.position_bias = nn.Parameter(torch.zeros(heads, (2 * side - 1) ** 3))
        self.project = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        _, k, j, i, _ = tokens.shape
        window, padding, rows, mask = _layout((k, j, i), self.side, self.shifted, tokens.device)
        padded = functional.pad(self.query_key_value(self.norm(tokens)), [0, 0, *padding])
        query, key, value = _windows(padded, window).unflatten(-1, (3, self.heads, -1)).permute(3, 0, 1, 4, 2, 5)
        scores = (query * query.shape[-1] ** -0.5) @ key.mT + (self.position_bias[:, rows] + mask)
        attended = _merged((scores.softmax(-1) @ value).transpose(2, 3), padded.shape[1:4], window)
        attended = attended.narrow(1, padding[4], k).narrow(2, padding[2], j).narrow(3, padding[0], i)
        tokens = tokens + self.project(attended)
        return tokens + self.perceptron(tokens)


class SwinBlock(nn.Module):
    """A layer on plain windows and one on shifted windows, for [n, c, k, j, i] features."""

    def __init__(self, width: int, heads: int, side: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(WindowLayer(width, heads, side, shifted) for shifted in (False, True)))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features.movedim(1, -1)).movedim(-1, 1)


def swin_stages(channels: int, width: int, window: int) -> list[nn.Module]:
    """ACSwinNet's patch embedding and four stages. Each later one halves the size and doubles the width."""
    widths = [width * 2**stage for stage in range(4)]
    entries = [nn.Conv3d(channels, width, 7, PATCH_STRIDE, 3), *(nn.Conv3d(w, 2 * w, 3, 2, 1) for w in widths[:-1])]
    return [
        nn.Sequential(entry, SwinBlock(w, max(1, w // 32), window)) for entry, w in zip(entries, widths, strict=True)
    ]
