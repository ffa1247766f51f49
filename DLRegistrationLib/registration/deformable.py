"""Deformable registration of two chest CTs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..compute.fields import field_image, field_value, least_jacobian, then_rigid, unfolded
from ..compute.filters import regrid
from ..compute.image import Image
from ..compute.sampling import warp
from ..geometry import Field, Rigid, Structure, Volume
from ..networks.generator import FlowGenerator
from ..networks.loading import Generator, device_of
from ..options import VERDICTS, Progress, no_progress
from .chest import Chest, ChestPair
from .field_of_view import field_of_view
from .lung_network import Levels, network_field, no_field, single_pass_field
from .overlap import Sight
from .preprocessing import Scan, prepare
from .search import SEARCH_MM, best_start, coarse_fit, correlation_starts
from .tumours import Tumour
from .verdict import Outcome, field_doubts, unlike_ct_doubts

_NETWORK_LEVELS = ((18, 4), (12, 4), (8, 4), (5, 2))  # voxel size in mm, passes
_NEIGHBOUR_LEVELS = ((8, 2),)
_BACK_LEVELS, _CONSISTENT_MM = ((18, 4), (12, 3), (8, 2)), 8.0
_FINE_LEVELS = ((3, 3), (2, 2))  # in place of the refinement
NETWORK_LEVELS_ALONE = (*_NETWORK_LEVELS, *_FINE_LEVELS)
_FIELD_PITCH_MM = 4.0


class Reference:
    """A fixed scan, prepared once for any number of moving scans. Without a generator it is the refinement alone."""

    @torch.inference_mode()
    def __init__(self, volume: Volume, generator: Generator | None, tumours: Sequence[Structure] = ()) -> None:
        self._generator, self._fixed = generator, prepare(volume, device_of(generator))
        self._chest = chest = Chest(self._fixed, field_of_view(self._fixed.base, 7))
        self._fine = Sight(self._fixed.base, chest.seen)
        self._coarse = self._fine.at(SEARCH_MM)
        self._tumours = [found for one in tumours if (found := Tumour(one, self._fixed.base)).is_attached]
        self._knots = volume.canonical().grid.with_spacing(_FIELD_PITCH_MM).widened(1)
        self._centre_mm = _middle_of_right_lung_mm(chest.lungs) if chest.has_lungs else self._fixed.base.grid.centre_mm

    @torch.inference_mode()
    def register(
        self,
        volume: Volume,
        refine: bool = True,
        progress: Progress = no_progress,
        body_stiffness: float = 1,
        start: Rigid | Field | None = None,
        is_neighbour: bool = False,
    ) -> Outcome:
        """If the `start` leads nowhere, it searches. That of a neighbouring phase is near enough to skip levels."""
        moving = prepare(volume, device_of(self._generator))
        seen, outcomes = field_of_view(moving.base, 7), []
        progress(0.1, "Aligning the scans rigidly")
        fine, coarse = (self._fine, Sight(moving.base, seen)), (self._coarse, Sight(moving.base, seen).at(SEARCH_MM))
        if start is not None:
            rigid, field = self._split(start, coarse)
            levels = _NEIGHBOUR_LEVELS if is_neighbour and refine else _NETWORK_LEVELS
            outcomes.append(self._deform(moving, seen, rigid, field, levels, refine, progress, body_stiffness))
        if not outcomes or outcomes[0].verdict != "ok":
            rigid, field = best_start(fine, coarse, correlation_starts(*coarse))[0], no_field(self._fixed.base)
            outcomes.append(self._deform(moving, seen, rigid, field, _NETWORK_LEVELS, refine, progress, body_stiffness))
        return min(outcomes, key=lambda one: (VERDICTS.index(one.verdict), -one.evidence["correlation"]))

    def _split(self, start: Rigid | Field, coarse: tuple[Sight, Sight]) -> tuple[Rigid, Image]:
        """A rigid alignment near the start, and the field that comes before it."""
        base = self._fixed.base
        if isinstance(start, Rigid):
            return coarse_fit(*coarse, start).fixed_to_moving, no_field(base)
        knots = base.grid.with_spacing(10)
        points_mm, weights = knots.points_mm(), regrid(base, knots).values.flatten().cpu().numpy() + 1e-3
        moved_mm = start(points_mm)
        rigid = coarse_fit(
            *coarse, Rigid.fitted(points_mm.reshape(-1, 3), moved_mm.reshape(-1, 3), weights)
        ).fixed_to_moving
        rest = field_image(Field((rigid.inverse()(moved_mm) - points_mm).astype(np.float32), knots))
        return rigid, Image(rest.values.contiguous().to(base.values), knots)

    def _deform(
        self,
        moving: Scan,
        seen: Image,
        rigid: Rigid,
        field: Image,
        levels: Levels,
        refine: bool,
        progress: Progress,
        body_stiffness: float,
    ) -> Outcome:
        # Moving the header aligns the scan without resampling it.
        moving = moving.carried(rigid.inverse())
        seen = Image(seen.values, moving.base.grid)

        progress(0.15, "Running the network")
        generator, chest, pair = self._generator, self._chest, ChestPair(self._chest, moving, seen)
        if isinstance(generator, FlowGenerator):
            levels = levels if refine else (*levels, *_FINE_LEVELS)
            field = network_field(generator, self._fixed, Sight(moving.base, seen), levels, not refine, field)
        else:
            field = single_pass_field(generator, self._fixed, moving, chest.lungs) if generator else field
            field = pair.refine_coarsely(field) if refine and chest.has_lungs else field

        if refine:
            progress(0.3, "Refining the body")
            body = pair.refine_body(field, body_stiffness)
            progress(0.45, "Refining the lungs")
            field = pair.join(pair.refine_lungs(field) if chest.has_lungs else body, body, self._knots)
            for tumour in self._tumours:
                field = tumour.followed(field, moving.base)

        progress(0.9, "Checking the field")
        field = unfolded(regrid(field, self._knots))
        match, jacobian = pair.match(field), float(least_jacobian(field).min())
        evidence = {**vars(match), "least_jacobian": jacobian}
        doubts = field_doubts(evidence, chest.has_lungs)
        # A phase that starts from its neighbour is kept in line by that, and looks back only when in doubt.
        if isinstance(generator, FlowGenerator) and chest.has_lungs and (doubts or levels is not _NEIGHBOUR_LEVELS):
            evidence |= self._looking_back(
                field, network_field(generator, moving, self._fine, _BACK_LEVELS, False), seen
            )
            doubts = field_doubts(evidence, chest.has_lungs)
        doubts += unlike_ct_doubts((self._fixed, moving)) if doubts else []
        return Outcome(field_value(then_rigid(field, rigid)), doubts, evidence, self._centre_mm)

    def _looking_back(self, field: Image, back: Image, seen: Image) -> dict[str, float]:
        """How much of the lungs the network's own coarse field from moving to fixed leads back, and their swelling."""
        there = regrid(field, self._chest.lung_box.with_spacing(8))
        judged = (regrid(self._chest.lungness, there.grid).values > 0.97) & (warp(seen, there).values > 0.9)
        missed_mm = (there.values + warp(back, there, "border").values).norm(dim=0)
        is_judged = judged.cpu().numpy()
        if not is_judged.any() or min(is_judged.shape) < 2:
            return {}
        ratios = field_value(there).jacobian(slice(0, len(is_judged)))[is_judged]
        return {
            "share_consistent": float((missed_mm[judged] < _CONSISTENT_MM).float().mean()),
            "volume_ratio": float(ratios.mean()),
        }


def register(
    fixed: Volume,
    moving: Volume,
    generator: Generator | None,
    progress: Progress = no_progress,
    tumours: Sequence[Structure] = (),
    **options: Any,
) -> Outcome:
    """The options are those of `Reference.register`."""
    progress(0.05, "Preparing the scans")
    return Reference(fixed, generator, tumours).register(moving, progress=progress, **options)


def _middle_of_right_lung_mm(lungs: Volume) -> np.ndarray:
    points_mm = lungs.grid.index_to_lps(np.argwhere(lungs.voxels)[::10, ::-1])
    return points_mm[points_mm[:, 0] <= np.median(points_mm[:, 0])].mean(0)
