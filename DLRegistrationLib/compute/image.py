"""A tensor with its place in space."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..geometry import Grid
from ..geometry.grid import array_slices


@dataclass(frozen=True, eq=False)
class Image:
    """Values as [..., k, j, i]. A displacement field is [3, k, j, i], in LPS mm."""

    values: Tensor
    grid: Grid

    def around(self, points_mm: np.ndarray, margin_mm: float = 0) -> "Image":
        """A view of the box that holds the points."""
        span = self.grid.span_of(points_mm, margin_mm)
        k, j, i = array_slices(*span)
        return Image(self.values[..., k, j, i], self.grid.box(*span))


def as_tensor(array: np.ndarray, like: Tensor) -> Tensor:
    """Cast float64 geometry, once it is composed, for use beside `like`. The copy does not wait for a GPU's work."""
    return torch.from_numpy(np.array(array, np.float32, order="C")).to(like.device, non_blocking=True)


def mixed(matrix: np.ndarray, vectors: Tensor) -> Tensor:
    """Apply a 3x3 matrix to [3, ...] vectors."""
    return (as_tensor(matrix, vectors) @ vectors.flatten(1)).view(vectors.shape)
