"""Summing dose where the tissue went, and dose-volume histograms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..geometry import Field, Grid, Rigid, Structure, Volume
from ..io.records import Dose, Records
from ..words import Plot, Table
from .carrying import pulled

_SAMPLES = 20_000


def whole_dose(records: Records) -> Dose | None:
    """A scan's dose for the whole plan. Beams are summed, but never added to their plan's own total."""
    if not records.doses:
        return None
    if len({dose.plan_uid for dose in records.doses}) > 1:
        raise InputError("The scan has the doses of several plans.")
    plan = next((plan for plan in records.plans if plan.uid == records.doses[0].plan_uid), None)
    kinds = ("PLAN", "MULTI_PLAN", "FRACTION", "FRACTION_SESSION", "BEAM")
    summation = next((kind for kind in kinds if any(dose.summation == kind for dose in records.doses)), "")
    parts = [dose for dose in records.doses if dose.summation == summation and len(dose.beams) <= 1]
    if not parts or any((dose.units, dose.kind) != ("GY", "PHYSICAL") for dose in parts):
        raise InputError("The scan has no physical dose in Gy for a whole plan.")
    if summation == "BEAM":
        if not plan or not len(parts) == len({tuple(dose.beams) for dose in parts}) == plan.beam_count:
            raise InputError("The scan's beam doses are not known to be one for each of the plan's beams.")
    elif len(parts) > 1:
        raise InputError(f"The scan has {len(parts)} doses, and it is not known which counts.")
    times = (plan and plan.fractions) if summation == "FRACTION_SESSION" else 1
    if not times:
        raise InputError("The dose is for one fraction, and no plan says how many there are.")
    total = summed([(dose.values, None, times) for dose in parts], parts[0].values.grid)
    return replace(parts[0], values=total, summation="PLAN", beams=[], plans=parts[0].plans * (summation == "PLAN"))


def summed(parts: Iterable[tuple[Volume, Rigid | Field | None, float]], grid: Grid) -> Volume:
    """Each part is a dose, the transform from the grid to it, and a weight. NaN where any part is not known.

    Dose is energy per mass, so no Jacobian enters.
    """
    total = np.zeros(grid.shape, np.float32)
    for dose, grid_to_dose, weight in parts:
        total += np.float32(weight) * pulled(dose, grid, grid_to_dose, np.nan).voxels
    return Volume(total, grid)


def shares_of(weights: Sequence[float] | None, count: int, what: str) -> np.ndarray:
    """The user's weights, or equal ones, scaled to a sum of 1."""
    try:
        given = np.ones(count) if weights is None else np.array(weights, float).reshape(count)
        if np.isfinite(given).all() and given.min() >= 0 and given.sum() > 0:
            return np.asarray(given / given.sum())
    except (TypeError, ValueError):
        pass
    raise InputError(f"Give {count} weights, one for each {what} in order, and none of them negative.")


@dataclass(frozen=True, eq=False)
class DoseComparison:
    before: Dose
    after: Dose
    method: str
    table: Table
    plot: Plot | None


def compare_doses(before: Dose, after: Dose, method: str, structures: Sequence[Structure]) -> DoseComparison:
    """Over the part of each structure where both doses are known. Targets come first."""
    rows: list[list[Any]] = []
    curves: tuple[dict[str, Any], dict[str, Any]] = {}, {}
    drawn = sorted((one for one in structures if one.depth and one.is_anatomy), key=lambda one: not one.is_target)
    for one in drawn:
        points_mm = one.samples_mm(_SAMPLES)
        both = np.array([_at(dose.values, points_mm) for dose in (before, after)])
        is_known = np.isfinite(both).all(0)
        for when, values, lines in zip(("before", "after"), both[:, is_known], curves[::-1], strict=True):
            figures = [values.mean(), *np.quantile(values, [0.02, 0.98])] if len(values) else [None] * 3
            rows.append(
                [one.name, when, *(None if f is None else float(f) for f in figures), round(100 * is_known.mean())]
            )
            if len(values) and len(lines) < 8:
                volumes = np.linspace(100, 0, 101)
                lines[f"{one.name}, {when}"] = (
                    [0, *np.quantile(values, 1 - volumes / 100).tolist()],
                    [100, *volumes.tolist()],
                )
    unit = "Gy" if after.units == "GY" else after.units.lower()
    columns = "Structure", "Dose", f"Mean, {unit}", f"D98, {unit}", f"D2, {unit}", "Within the dose grid, %"
    table: Table = {name: [row[n] for row in rows] for n, name in enumerate(columns)}
    plot = Plot("Dose-volume histograms", f"Dose, {unit}", "Volume, %", *curves) if curves[0] else None
    return DoseComparison(before, after, method, table, plot)


def _at(dose: Volume, points_mm: np.ndarray) -> np.ndarray:
    return np.where(dose.grid.holds(points_mm), dose.grid.interpolate(dose.voxels[..., None], points_mm)[:, 0], np.nan)
