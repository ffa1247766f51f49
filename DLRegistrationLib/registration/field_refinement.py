"""Gauss-Newton steps on a displacement field: robust least squares on local contrast, with total variation."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..compute.filters import blur, regrid, slopes
from ..compute.image import Image, mixed
from ..compute.sampling import TallImage, displaced
from ..geometry import Grid
from .cells import Cells

_KNEE = 0.15  # strains below this are smoothed as by a spring; larger ones cost only in proportion
_TREND_MM, _TREND_FREED = 8.0, 0.9  # even stretching, which every breath has, is nearly free
_SOLVER_STEPS = 10
# Lumping the data term onto the knots overstates it, so plain steps fall short.
_OVERSHOOT, _MOMENTUM = 1.5, 0.3
_PAIRS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
_NEIGHBOURHOOD_MM, _LEAST_LOCAL_CORRELATION = 10.0, 0.4


@dataclass(frozen=True)
class Match:
    """How well the scans agree through a field, within a region."""

    correlation: float
    share_matched: float  # of what was seen, by the correlation in each neighbourhood
    share_seen: float


class FixedSide:
    """The fixed scan at one resolution, within a region."""

    def __init__(self, fixed: Image, region: Tensor, knots: Grid) -> None:
        self.grid, self.knots, self.cells = fixed.grid, knots, Cells(region, knots)
        self.inside, self.values = self.cells.pick(region), self.cells.pick(fixed.values)
        per_mm = self.grid.direction / self.grid.spacing_mm
        self.slopes = mixed(per_mm, self.cells.pick(slopes(fixed.values))).mul_(self.inside)
        # The fixed scan's slopes stand in for the moving scan's, so the data term's curvature is found once.
        products = (self.cells.gather((self.slopes[a] * self.slopes[b])[None]) for a, b in _PAIRS)
        self.tensors = torch.cat(list(products)) / _OVERSHOOT


class FieldLevel:
    """One resolution of the problem. `moving` is NaN where nothing was seen."""

    def __init__(self, fixed: FixedSide, moving: Image) -> None:
        self._fixed, self._moving, self._knots, self._cells = fixed, TallImage(moving), fixed.knots, fixed.cells

    def _warped(self, vectors_mm: Tensor) -> Tensor:
        return self._moving.at(self._cells.spread(displaced(Image(vectors_mm, self._knots), self._moving.from_lps)))

    def refine(self, field: Image, steps: int, smoothness: float) -> Image:
        vectors = regrid(field, self._knots).values
        pitch_mm = self._knots.spacing_mm.tolist()
        change = torch.zeros_like(vectors)
        for _ in range(steps):
            residual = self._warped(vectors).sub_(self._fixed.values)
            # Cauchy's weight: what cannot be matched, such as a binning artefact, stops pulling.
            force = self._cells.gather(self._fixed.slopes * residual.div_(residual.square().add_(1)).nan_to_num_(0))
            rough = vectors.sub(blur(vectors, _TREND_MM / self._knots.spacing_mm), alpha=_TREND_FREED)
            springs = _springs(rough, pitch_mm, smoothness)
            change = _solve(self._fixed.tensors, springs, _add_pull(force, rough, springs)).add_(
                change, alpha=_MOMENTUM
            )
            vectors = vectors - change
        return Image(vectors, self._knots)

    def match(self, field: Image) -> Match:
        warped = self._warped(regrid(field, self._knots).values)
        shared = self._fixed.inside & warped.isfinite()
        fixed, warped = self._fixed.values * shared, warped.nan_to_num_(0) * shared
        sums = self._cells.gather(torch.stack([fixed * warped, fixed * fixed, warped * warped, shared]))

        def correlation(sums: Tensor) -> Tensor:
            return sums[0] / (sums[1] * sums[2]).sqrt().clamp_min(1e-9)

        matched = correlation(blur(sums, _NEIGHBOURHOOD_MM / self._knots.spacing_mm)) > _LEAST_LOCAL_CORRELATION
        return Match(
            correlation=float(correlation(sums.sum((1, 2, 3)))),
            share_matched=float((sums[3] * matched).sum() / sums[3].sum().clamp_min(1e-9)),
            share_seen=float(shared.sum() / self._fixed.inside.sum().clamp_min(1)),
        )


def _springs(vectors: Tensor, pitch_mm: list[float], smoothness: float) -> list[Tensor]:
    """The stiffness between neighbouring knots along i, j and k. Softening it with strain gives total variation."""
    strain = torch.full_like(vectors[0], _KNEE**2)
    for axis, pitch in enumerate(pitch_mm):
        squared, edges = vectors.diff(dim=-1 - axis).square_().sum(0), vectors.shape[-1 - axis] - 1
        for start in (0, 1):
            strain.narrow(-1 - axis, start, edges).add_(squared, alpha=0.5 / pitch**2)
    soft = strain.rsqrt_()
    return [soft.unfold(2 - axis, 2, 1).sum(-1) * (0.5 * smoothness / pitch**2) for axis, pitch in enumerate(pitch_mm)]


def _add_pull(total: Tensor, vectors: Tensor, springs: list[Tensor]) -> Tensor:
    """Add the gradient of the springs' energy to `total`."""
    for axis, spring in enumerate(springs):
        dim = -1 - axis
        pull = vectors.diff(dim=dim).mul_(spring)
        total.narrow(dim, 0, pull.shape[dim]).sub_(pull)
        total.narrow(dim, 1, pull.shape[dim]).add_(pull)
    return total


def _solve(tensors: Tensor, springs: list[Tensor], force: Tensor) -> Tensor:
    """Conjugate gradients on (tensors + springs) x = force, with the diagonal as preconditioner."""
    columns = [torch.stack([tensors[row] for row in rows]) for rows in ((0, 3, 4), (3, 1, 5), (4, 5, 2))]
    diagonal = tensors[:3].clone()
    for axis, spring in enumerate(springs):
        for start in (0, 1):
            diagonal.narrow(-1 - axis, start, spring.shape[-1 - axis]).add_(spring)

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return torch.dot(a.flatten(), b.flatten()).clamp_min(1e-20)

    x, direction = torch.zeros_like(force), force / diagonal
    size = dot(force, direction)
    for _ in range(_SOLVER_STEPS):
        response = (columns[0] * direction[0]).addcmul_(columns[1], direction[1]).addcmul_(columns[2], direction[2])
        response = _add_pull(response, direction, springs)
        length = size / dot(direction, response)
        x.addcmul_(direction, length)
        scaled = force.addcmul_(response, -length) / diagonal
        size, before = dot(force, scaled), size
        direction = scaled.addcmul_(direction, size / before)
    return x
