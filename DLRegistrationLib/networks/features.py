"""What both networks see of a pair."""

import torch
from torch import Tensor

from ..compute.filters import local_contrast, slopes

FLOW_CHANNELS = 11


def flow_features(fixed: Tensor, moving: Tensor) -> Tensor:
    """[n, k, j, i] densities to [n, 11, k, j, i]: both images, and the products that optical flow is solved from.

    A network takes hours to discover these products by itself.
    """
    fixed, moving = local_contrast(torch.stack([fixed, moving]), 1.5, flat=0.03)
    i, j, k = slopes(fixed + moving)
    change = moving - fixed
    products = [i * change, j * change, k * change, i * i, j * j, k * k, i * j, i * k, j * k]
    return torch.stack([fixed, moving, *products], 1)
