"""Deformable registration of two chest CTs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..compute.fields import field_image, field_value, halfway_to_inverse, round_trip, then_rigid, unfolded
from ..compute.filters import regrid
from ..compute.image import Image
from ..compute.lanes import lanes, together
from ..compute.sampling import warp
from ..geometry import Field, Rigid, Structure, Volume
from ..networks.generator import FlowGenerator
from ..networks.loading import Generator, device_of
from ..options import VERDICTS, Progress, no_progress
from .chest import Chest, ChestPair
from .lung_network import Levels, network_field, no_field, single_pass_field
from .overlap import Sight
from .search import SEARCH_MM, best_start, coarse_fit, correlation_starts
from .tumours import Tumour
from .verdict import Outcome, field_doubts, unlike_ct_doubts

_NETWORK_LEVELS = ((18, 4), (12, 3), (8, 2))  # voxel size in mm, passes
_NEIGHBOUR_LEVELS = ((8, 2),)
NETWORK_LEVELS_ALONE = ((18, 4), (12, 4), (8, 4), (5, 2), (3, 3), (2, 2))  # without refinement
_FIELD_PITCH_MM = 4.0
_CONSISTENT_MM = 8.0  # for the network's coarse way back
_MOST_AVERAGED_MM = 4.0  # where the two ways differ by more, tissue has slid or one has no match


@dataclass(frozen=True)
class Effort:
    """How far a registration goes."""

    refine: bool = True
    quick: bool = False
    body_stiffness: float = 1
    is_neighbour: bool = False  # the start is a neighbouring phase's result, which keeps this one in line

    @property
    def levels(self) -> Levels:
        if not self.refine:
            return NETWORK_LEVELS_ALONE
        return _NEIGHBOUR_LEVELS if self.is_neighbour else _NETWORK_LEVELS

    @property
    def is_symmetric(self) -> bool:
        return self.refine and not self.quick and not self.is_neighbour


@lanes()
def register(
    fixed: Volume,
    moving: Volume,
    generator: Generator | None,
    progress: Progress = no_progress,
    tumours: Sequence[Structure] = (),
    start: Rigid | Field | None = None,
    **effort: Any,
) -> Outcome:
    """Without a generator it is the refinement alone. The other options are those of `Effort`."""
    progress(0.05, "Preparing the scans")
    reference, chest = together(
        lambda: Reference(fixed, generator, tumours), lambda: Chest.of(moving, device_of(generator))
    )
    return reference.register(chest, Effort(**effort), progress, start)


class Reference:
    """A fixed scan, prepared once for any number of moving scans."""

    @lanes()
    def __init__(self, volume: Volume, generator: Generator | None, tumours: Sequence[Structure] = ()) -> None:
        self._generator, self._chest = generator, (chest := Chest.of(volume, device_of(generator)))
        self._coarse = chest.sight.at(SEARCH_MM)
        self._tumours = [found for one in tumours if (found := Tumour(one, chest.scan.base)).is_attached]
        self._knots = volume.canonical().grid.with_spacing(_FIELD_PITCH_MM).widened(1)
        self._centre_mm = _middle_of_right_lung_mm(chest.lungs) if chest.has_lungs else chest.scan.base.grid.centre_mm

    @lanes()
    def register(
        self, moving: Volume | Chest, effort: Effort, progress: Progress, start: Rigid | Field | None
    ) -> Outcome:
        """If the `start` leads nowhere, it searches."""
        if isinstance(moving, Volume):
            moving = Chest.of(moving, device_of(self._generator))
        progress(0.1, "Aligning the scans rigidly")
        coarse, outcomes = (self._coarse, moving.sight.at(SEARCH_MM)), []
        if start is not None:
            outcomes.append(self._deform(moving, *self._split(start, coarse), effort, progress))
        if not outcomes or outcomes[0].verdict != "ok":
            rigid, _ = best_start((self._chest.sight, moving.sight), coarse, correlation_starts(*coarse))
            outcomes.append(self._deform(moving, rigid, None, replace(effort, is_neighbour=False), progress))
        return min(outcomes, key=lambda one: (VERDICTS.index(one.verdict), -one.evidence["correlation"]))

    def _split(self, start: Rigid | Field, coarse: tuple[Sight, Sight]) -> tuple[Rigid, Image | None]:
        """A rigid alignment near the start, and the field that comes before it."""
        base = self._chest.scan.base
        if isinstance(start, Rigid):
            return coarse_fit(*coarse, start).fixed_to_moving, None
        knots = base.grid.with_spacing(10)
        points_mm, weights = knots.points_mm(), regrid(base, knots).values.flatten().cpu().numpy() + 1e-3
        moved_mm = start(points_mm)
        rigid = coarse_fit(
            *coarse, Rigid.fitted(points_mm.reshape(-1, 3), moved_mm.reshape(-1, 3), weights)
        ).fixed_to_moving
        rest = field_image(Field((rigid.inverse()(moved_mm) - points_mm).astype(np.float32), knots))
        return rigid, Image(rest.values.contiguous().to(base.values), knots)

    def _deform(self, moving: Chest, rigid: Rigid, start: Image | None, effort: Effort, progress: Progress) -> Outcome:
        fixed, moving = self._chest, moving.onto(self._chest, rigid.inverse())

        def there() -> Image:
            progress(0.15, "Running the network")
            field = self._estimate(fixed, moving, effort, start)
            if not effort.refine:
                return regrid(field, self._knots)
            progress(0.3, "Refining")
            return ChestPair(fixed, moving).refine(field, self._knots, effort.quick, effort.body_stiffness)

        def back() -> tuple[Image | None, Image | None]:
            """The first estimate and the refined field, as far as they are needed."""
            if not (effort.is_symmetric and fixed.has_lungs and moving.has_lungs):
                return None if effort.is_neighbour else self._glance_back(moving), None
            field, knots = self._estimate(moving, fixed, effort, None), moving.seen.grid.with_spacing(_FIELD_PITCH_MM)
            return field, ChestPair(moving, fixed).refine(field, knots, False, effort.body_stiffness)

        field, way_back = together(there, back)
        glance, refined_back = way_back
        progress(0.9, "Checking the field")
        if refined_back:
            body = field.around(fixed.seen.grid.corners_mm())
            body.values.copy_(halfway_to_inverse(body, refined_back, _MOST_AVERAGED_MM).values)
        for tumour in self._tumours if effort.refine else ():
            field = tumour.followed(field, moving.scan.base)
        mended, judge = together(lambda: unfolded(field), ChestPair(fixed, moving).judge)
        field, jacobian = mended
        evidence = {**vars(judge.match(field)), "least_jacobian": jacobian}
        if glance is None and field_doubts(evidence, fixed.has_lungs):
            glance = self._glance_back(moving)
        if glance and isinstance(self._generator, FlowGenerator):
            evidence |= _consistency(fixed, moving, field, glance)
        doubts = field_doubts(evidence, fixed.has_lungs)
        doubts += unlike_ct_doubts((fixed.scan, moving.scan)) if doubts else []
        return Outcome(field_value(then_rigid(field, rigid)), doubts, evidence, self._centre_mm)

    def _estimate(self, fixed: Chest, moving: Chest, effort: Effort, start: Image | None) -> Image:
        generator = self._generator
        if isinstance(generator, FlowGenerator):
            return network_field(generator, fixed.scan, moving.sight, effort.levels, not effort.refine, start)
        field = start or no_field(fixed.scan.base)
        field = single_pass_field(generator, fixed.scan, moving.scan, fixed.lungs) if generator else field
        return ChestPair(fixed, moving).refine_coarsely(field) if effort.refine and fixed.has_lungs else field

    def _glance_back(self, moving: Chest) -> Image | None:
        if isinstance(self._generator, FlowGenerator) and self._chest.has_lungs:
            return network_field(self._generator, moving.scan, self._chest.sight, _NETWORK_LEVELS, False)
        return None


def _consistency(fixed: Chest, moving: Chest, field: Image, back: Image) -> dict[str, float]:
    """How much of the lungs the network's own coarse field from moving to fixed leads back, and their swelling."""
    there = regrid(field, fixed.box("lungs").with_spacing(8))
    judged = (regrid(fixed.lungness, there.grid).values > 0.97) & (warp(moving.seen, there).values > 0.9)
    missed_mm = round_trip(there, back).square().sum(0).sqrt()
    is_judged = judged.cpu().numpy()
    if not is_judged.any() or min(is_judged.shape) < 2:
        return {}
    ratios = field_value(there).jacobian(slice(0, len(is_judged)))[is_judged]
    return {
        "share_consistent": float((missed_mm[judged] < _CONSISTENT_MM).float().mean()),
        "volume_ratio": float(ratios.mean()),
    }


def _middle_of_right_lung_mm(lungs: Volume) -> np.ndarray:
    points_mm = lungs.grid.index_to_lps(np.argwhere(lungs.voxels)[::10, ::-1])
    return points_mm[points_mm[:, 0] <= np.median(points_mm[:, 0])].mean(0)
