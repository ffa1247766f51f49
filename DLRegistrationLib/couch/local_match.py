"""Where each part of the anatomy lies in the CBCT, which no one rigid transform can say of a bent neck."""

import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..geometry import Field, Grid, Rigid


class Remainder(NamedTuple):
    """How far a correction leaves a region from where it was planned."""

    name: str
    mean_mm: float | None  # None if too little of it was seen
    high_mm: float | None  # the 95th percentile
    share_seen: float


@dataclass(frozen=True, eq=False)
class LocalMatch:
    ct_to_cbct: Field
    seen: np.ndarray  # [k, j, i]: at each knot, the share of its surroundings that both scans saw
    regions_mm: dict[str, np.ndarray]  # some points of the head, of the neck and so on
    matched_mm: np.ndarray  # six points with the mean and the spread of all that was matched

    def remainder(self, name: str, points_mm: np.ndarray, corrected: Rigid) -> Remainder:
        grid = self.ct_to_cbct.grid
        is_seen = grid.holds(points_mm) & (grid.interpolate(self.seen[..., None], points_mm)[:, 0] > 0.5)
        if is_seen.mean() < 0.05:
            return Remainder(name, None, None, float(is_seen.mean()))
        errors_mm = np.linalg.norm(self.ct_to_cbct(points_mm[is_seen]) - corrected(points_mm[is_seen]), axis=1)
        return Remainder(name, float(errors_mm.mean()), float(np.quantile(errors_mm, 0.95)), float(is_seen.mean()))

    def to_json(self) -> str:
        field = self.ct_to_cbct
        rounded = {"vectors_mm": field.vectors_mm.astype(float).round(2), "seen": self.seen.astype(float).round(2)}
        others = {"grid": vars(field.grid), "regions_mm": self.regions_mm, "matched_mm": self.matched_mm}
        return json.dumps(rounded | others, default=np.ndarray.tolist)

    @classmethod
    def from_json(cls, text: str) -> "LocalMatch":
        values = json.loads(text)
        field = Field(np.array(values["vectors_mm"], np.float32), Grid(**values["grid"]))
        regions_mm = {name: np.array(points) for name, points in values["regions_mm"].items()}
        return cls(field, np.array(values["seen"]), regions_mm, np.array(values["matched_mm"]))


def six_points_like(points_mm: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A least-squares fit sees only the mean and the covariance."""
    variances, axes = np.linalg.eigh(np.cov(points_mm.T, aweights=weights, bias=True))
    arms_mm = (axes * np.sqrt(3 * variances.clip(0))).T
    return np.asarray(np.average(points_mm, 0, weights) + np.vstack([arms_mm, -arms_mm]))
