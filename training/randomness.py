"""The random ingredients of made pairs."""

import numpy as np
import torch
from torch import Tensor

from DLRegistrationLib.compute.filters import regrid
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Grid


class Dice:
    """One seed for single numbers, drawn on the host, and for whole volumes, drawn on the device."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.rng, self.device = np.random.default_rng(seed), device
        self._generator = torch.Generator(device).manual_seed(seed)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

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
