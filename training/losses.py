"""The two papers' losses, as functions of tensors whose last three axes are [k, j, i]. Each is least when aligned."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from DLRegistrationLib.compute.sampling import lps_to_unit, sample
from DLRegistrationLib.geometry import Grid

PERCEPTUAL_WEIGHTS = 1.0, 0.5, 0.5


def _window_means(values: Tensor, side: int) -> Tensor:
    """Over every whole cube of that side. Sums along each axis are many times faster than pooling on a CPU."""
    for dim in (-1, -2, -3):
        sums, width = functional.pad(values.cumsum(dim), (0, 0) * (-1 - dim) + (1, 0)), min(side, values.shape[dim])
        count = sums.shape[dim] - width
        values = (sums.narrow(dim, width, count) - sums.narrow(dim, 0, count)) / width
    return values


def _moments(a: Tensor, b: Tensor, side: int) -> tuple[Tensor, ...]:
    """Each window's two means, two variances and covariance."""
    mean_a, mean_b, aa, bb, ab = (_window_means(values, side) for values in (a, b, a * a, b * b, a * b))
    return mean_a, mean_b, (aa - mean_a**2).clamp_min(0), (bb - mean_b**2).clamp_min(0), ab - mean_a * mean_b


def ssim_map(a: Tensor, b: Tensor, span: float, side: int = 7) -> Tensor:
    """Wang et al.'s structural similarity in each window, for values that span `span`."""
    mean_a, mean_b, var_a, var_b, covariance = _moments(a, b, side)
    c1, c2 = (0.01 * span) ** 2, (0.03 * span) ** 2
    return (2 * mean_a * mean_b + c1) * (2 * covariance + c2) / ((mean_a**2 + mean_b**2 + c1) * (var_a + var_b + c2))


def ssim_loss(a: Tensor, b: Tensor) -> Tensor:
    return 1 - ssim_map(a, b, span=2.0).mean()


def ncc_loss(a: Tensor, b: Tensor, side: int = 7) -> Tensor:
    """One less the mean correlation within windows. A window without contrast counts as uncorrelated."""
    _, _, var_a, var_b, covariance = _moments(a, b, side)
    return 1 - (covariance / ((var_a + 1e-4) * (var_b + 1e-4)).sqrt()).mean()


def mi_loss(a: Tensor, b: Tensor, bins: int = 21, densest: float = 2.0) -> Tensor:
    """Minus the mutual information in nats, from a histogram of Gaussian kernels."""
    centres = torch.arange(bins, device=a.device)
    ours, theirs = (
        (-2 * (x.reshape(-1, 1).clamp(0, densest) * (bins - 1) / densest - centres) ** 2).clamp_min(-30).softmax(1)
        for x in (a, b)
    )
    joint = ours.T @ theirs / len(ours) + 1e-10
    return -(joint * (joint / (joint.sum(0) * joint.sum(1, keepdim=True))).log()).sum()


def perceptual_loss(fixed_levels: Sequence[Tensor], warped_levels: Sequence[Tensor]) -> Tensor:
    """The weighted mean absolute difference of an encoder's first three levels."""
    levels = zip(PERCEPTUAL_WEIGHTS, fixed_levels[:3], warped_levels[:3], strict=True)
    return torch.stack([weight * (ours - theirs).abs().mean() for weight, ours, theirs in levels]).sum()


def dice_loss(a: Tensor, b: Tensor) -> Tensor:
    """On soft [..., structures, k, j, i] masks. A structure that neither has costs nothing."""
    shared, total = (a * b).sum((-1, -2, -3)), (a + b).sum((-1, -2, -3))
    return ((total - 2 * shared) / total.clamp_min(1e-3)).mean()


def code_loss(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).square().mean()


def tukey_gradient_loss(a: Tensor, b: Tensor, threshold: float = 0.3) -> Tensor:
    """Tukey's biweight of the difference between the images' gradients, scaled to 1 for an outlier."""
    shares = [((a - b).diff(dim=dim) / threshold).square().clamp_max(1) for dim in (-1, -2, -3)]
    return torch.stack([(1 - (1 - share) ** 3).mean() for share in shares]).mean()


def smoothness_loss(vectors: Tensor) -> Tensor:
    """The mean L1 norm of the gradient of a [3, k, j, i] field in voxels."""
    return torch.stack([vectors.diff(dim=dim).abs().sum(-4).mean() for dim in (-1, -2, -3)]).sum()


def adversarial_loss(logits: Tensor, is_real: bool) -> Tensor:
    """Sigmoid cross-entropy of the discriminator's scores against one answer."""
    return functional.softplus(-logits if is_real else logits).mean()


def landmark_loss(vectors: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    """The mean distance by which a [3, k, j, i] field misses [n, 3] points' motion; all in voxels along i, j, k."""
    to_unit = vectors.new_tensor(lps_to_unit(Grid(vectors.shape[:0:-1], 1, 0))[:3])
    moved = sources + sample(vectors, to_unit[:, :3] @ sources.T + to_unit[:, 3:], "border").T
    return (moved - targets).norm(dim=1).mean()


def cycle_loss(image: Tensor, there_and_back: Tensor) -> Tensor:
    return (image - there_and_back).abs().mean()
