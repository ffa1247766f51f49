"""Where to start. The headers need not align the scans."""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from ..compute.lanes import each, together
from ..geometry import Grid, Rigid
from ..geometry.transforms import nearest_rotation
from .overlap import Overlap, Sight, contrast_of
from .rigid_refinement import Fit, fit_rigid

Start = Rigid | Callable[[], Rigid]  # one that is slow to find is found while the others are fitted

SEARCH_MM = 8.0
_PEAKS = 3
_LEAST_DETAIL = 100.0
_PEAK_RADIUS_VOXELS = 2
_RETRY_TURN_DEG = 20.0
_ELSEWHERE_MM = 12.0
_RETRY_MM = 5.0
_CONVINCING_AGREEMENT = 0.4


def correlation_starts(fixed: Sight, moving: Sight, rotation: np.ndarray | None = None) -> list[Rigid]:
    """The fixed-to-moving transforms with this rotation that match best, best first, from all shifts at once."""
    turn = Rigid() if rotation is None else Rigid(rotation)
    grid = fixed.density.grid
    span = grid.lps_to_index(turn.inverse()(moving.density.grid.corners_mm()))
    turned = Grid.centred(
        np.ceil(np.ptp(span, axis=0) - 1e-3), grid.spacing_mm, grid.index_to_lps(span.mean(0)), grid.direction
    )
    shape = [-(-(a + b) // 8) * 8 for a, b in zip(grid.shape, turned.shape, strict=True)]

    def of_fixed() -> list[Tensor]:
        contrast = contrast_of(fixed.density.values, fixed.seen.values > 0.6, grid)
        return [torch.fft.rfftn(values, shape) for values in (contrast, contrast * contrast)]

    def of_moving() -> list[Tensor]:
        density, seen = moving.on(turned, turn)
        return [torch.fft.rfftn(values, shape).conj() for values in (contrast_of(density, seen, turned), seen.float())]

    products, detail = each(
        lambda pair: torch.fft.irfftn(pair[0] * pair[1], shape), zip(*together(of_fixed, of_moving), strict=True)
    )
    # Dividing by the detail under the moving scan keeps it from being drawn to wherever the fixed scan has most.
    scores = (products * (detail.clamp_min(0) + _LEAST_DETAIL).rsqrt()).roll(turned.shape, (0, 1, 2))
    starts = []
    for _ in range(_PEAKS):
        peak = np.array(np.unravel_index(int(scores.argmax()), shape))
        shift_mm = turned.origin_mm - grid.index_to_lps(peak[::-1] - turned.size)
        starts.append(turn.after(Rigid(translation_mm=shift_mm)))
        scores[tuple(slice(max(0, n - _PEAK_RADIUS_VOXELS), n + _PEAK_RADIUS_VOXELS + 1) for n in peak)] = -torch.inf
    return starts


def best_start(
    fine: tuple[Sight, Sight], coarse: tuple[Sight, Sight], starts: Sequence[Start], others: Sequence[Start] = ()
) -> tuple[Rigid, float]:
    """Fit coarsely from each start and from the headers, and keep the best. If none convinces, search harder,
    and try the `others` too.

    Each pair is fixed, then moving; `coarse` is at SEARCH_MM. Also returns how well the best match elsewhere
    does, as a share of this one.
    """
    best, rival = _best_fit(*coarse, [*starts, Rigid()])
    if best.agreement() < _CONVINCING_AGREEMENT:
        # Shading can hide a poor CBCT's anatomy at the coarse scale, and a large turn can hide any.
        finer = fine[0].at(_RETRY_MM), fine[1].at(_RETRY_MM)
        turned = each(lambda rotation: correlation_starts(*coarse, rotation)[0], _other_rotations(*coarse))
        best, rival = _best_fit(*finer, [*others, best.fixed_to_moving, *correlation_starts(*finer), *turned])
    return best.fixed_to_moving, rival


def coarse_fit(fixed: Sight, moving: Sight, start: Rigid) -> Fit:
    return fit_rigid(Overlap(fixed, moving, start), None, start, steps=12, most_points=10_000)


def _best_fit(fixed: Sight, moving: Sight, starts: Sequence[Start]) -> tuple[Fit, float]:
    def fitted(start: Start) -> tuple[float, Fit]:
        fit = coarse_fit(fixed, moving, start if isinstance(start, Rigid) else start())
        return fit.support(), fit

    fits = sorted(each(fitted, starts), key=itemgetter(0))
    # The overlap changes as a fit moves, so the two best are fitted again on their new one.
    fits[-2:] = each(fitted, [fit.fixed_to_moving for _, fit in fits[-2:]])
    most, best = max(fits[-2:], key=itemgetter(0))
    middle_mm = best.fixed_to_moving.inverse()(moving.density.grid.centre_mm)
    rivals = (
        support
        for support, fit in fits
        if np.linalg.norm(fit.fixed_to_moving(middle_mm) - moving.density.grid.centre_mm) > _ELSEWHERE_MM
    )
    return best, max(rivals, default=0) / max(most, 1e-6)


def _other_rotations(fixed: Sight, moving: Sight) -> Iterator[np.ndarray]:
    yield nearest_rotation(moving.density.grid.direction @ fixed.density.grid.direction.T)
    for turn_deg in _RETRY_TURN_DEG * np.vstack([np.eye(3), -np.eye(3)]):
        yield Rigid.about(np.zeros(3), turn_deg).rotation
