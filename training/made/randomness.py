"""The random ingredients of made pairs."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from DLRegistrationLib.compute.filters import regrid
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Grid

T = TypeVar("T")


class Dice:
    """One seed for single numbers, drawn on the host, and for whole volumes, drawn on the device."""

    def __init__(self, seed: int | Sequence[int], device: torch.device) -> None:
        self.rng, self.device = np.random.default_rng(seed), device
        self._generator = torch.Generator(device).manual_seed(
            seed if isinstance(seed, int) else int(self.rng.integers(2**63))
        )

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.rng.integers(len(choices)))]

    def between(self, low: float, high: float) -> float:
        return self.rng.uniform(low, high)

    def vector(self, sigma: float) -> np.ndarray:
        return self.rng.normal(0, sigma, 3)

    def noise(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self.device)

    def smooth(self, grid: Grid, length_mm: float | np.ndarray, *channels: int) -> Tensor:
        """Smooth noise of about unit deviation that changes over `length_mm`."""
        coarse = grid.with_spacing(length_mm).widened(1)
        return 2.3 * regrid(Image(self.noise(*channels, *coarse.shape), coarse), grid, 0.5 * coarse.spacing_mm).values
