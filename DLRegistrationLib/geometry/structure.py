"""A drawn structure, held as the depth below its surface, so that it can be moved by less than a voxel."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .grid import Grid
from .outlines import filled
from .volume import Volume

OUTSIDE_MM = -1000.0  # the depth beyond a structure's own box
_ON_PLANE_MM = 0.11  # contours and headers are both rounded
_MOST_VOXELS = 2**27
# Not such as "Lungs-GTV".
_TARGET = re.compile(r"^[\W\d_]*[a-z]?([gcip]tv|target|tumou?r)", re.IGNORECASE)
_CORD = re.compile(r"cord(?![a-z])|myelon|spinal.?canal|medulla|moelle|ckenmark", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Structure:
    name: str
    # Positive inside, in mm within each slice, on a box with a margin. None for points, and for an empty structure.
    depth: Volume | None = field(repr=False)
    kind: str = ""  # DICOM's interpreted type, such as GTV or ISOCENTER
    colour: tuple[int, ...] = (255, 0, 0)
    points_mm: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)), repr=False)

    def shares(self) -> Volume:
        """How much of each voxel of its box it fills."""
        assert self.depth
        depth = np.pad(self.depth.voxels, ((0, 0), (1, 1), (1, 1)), "edge")
        here, sides = (
            depth[:, 1:-1, 1:-1],
            (depth[:, 2:, 1:-1], depth[:, :-2, 1:-1], depth[:, 1:-1, 2:], depth[:, 1:-1, :-2]),
        )
        shares = (here > 0).astype(np.float32)
        edge = np.nonzero(np.logical_or.reduce([(side > 0) != (here > 0) for side in sides]))
        # Between slices the depth is a blend, so only its ratio to its own slope says where the edge is.
        slope = np.hypot(sides[0][edge] - sides[1][edge], sides[2][edge] - sides[3][edge]) / 2
        shares[edge] = (0.5 + here[edge] / slope.clip(1e-9)).clip(0, 1)
        return Volume(shares, self.depth.grid)

    @cached_property
    def _moments(self) -> tuple[float, np.ndarray]:
        shares = self.shares()
        voxels, centre_mm = shares.moments()
        return float(voxels * shares.grid.voxel_mm3 / 1000), centre_mm

    @property
    def volume_ml(self) -> float:
        return self._moments[0] if self.depth else 0.0

    @property
    def centre_mm(self) -> np.ndarray:
        return self._moments[1]

    @property
    def is_target(self) -> bool:
        return bool(self.kind in ("GTV", "CTV", "ITV", "PTV") or _TARGET.search(self.name))

    @property
    def is_tumour(self) -> bool:
        """A target that can be seen, unlike one with a margin."""
        return bool(
            self.depth and self.is_target and not re.search("[cip]tv|igtv", f"{self.kind} {self.name}", re.IGNORECASE)
        )

    @property
    def is_anatomy(self) -> bool:
        return self.kind not in ("SUPPORT", "FIXATION", "BOLUS")

    @property
    def is_cord(self) -> bool:
        return bool(_CORD.search(self.name))

    def samples_mm(self, count: int) -> np.ndarray:
        """(count, 3) points spread evenly through it."""
        shares = self.shares()
        places = np.flatnonzero(shares.voxels)
        totals = shares.voxels.ravel()[places].cumsum(dtype=float)
        rng = np.random.default_rng(0)
        chosen = places[np.searchsorted(totals, (np.arange(count) + rng.random(count)) * (totals[-1] / count))]
        indices = np.column_stack(np.unravel_index(chosen, shares.grid.shape)[::-1])
        return shares.grid.index_to_lps(indices + rng.uniform(-0.5, 0.5, (count, 3)))


def depth_of(shares: Volume) -> Volume | None:
    """From a mask, or from the share of each voxel that is filled."""
    if not (shares.voxels > 0.5).any():
        return None
    shares = shares.around(shares.bounds_mm())
    grid, pixel_mm = shares.grid, np.float32(shares.grid.spacing_mm[:2].mean())
    reach_mm = 2 * float(grid.spacing_mm.max())
    margin = np.array([*np.ceil(reach_mm / grid.spacing_mm[:2]).clip(0, 8), 1], int)
    edge_mm = (np.pad(shares.voxels.astype(np.float32), margin[::-1, None]) - 0.5) * pixel_mm
    inside, outside = (
        _spread(np.where(side < 0.499 * pixel_mm, side, np.float32(reach_mm)), pixel_mm) for side in (edge_mm, -edge_mm)
    )
    depth = np.where(edge_mm > 0, inside, -outside)
    # Where nothing is near in the next slice, the structure ends halfway to it, however small it is.
    neighbour = np.maximum(np.roll(depth, 1, 0), np.roll(depth, -1, 0))
    depth = np.where((depth <= -0.999 * reach_mm) & (neighbour > -pixel_mm), -np.abs(neighbour), depth)
    return Volume(depth, grid.box(-margin, grid.size + margin))


def _spread(distance_mm: np.ndarray, pixel_mm: np.float32) -> np.ndarray:
    """Distances along rows and columns. Only their ratio between slices matters, so they need not be Euclidean."""
    for axis in (1, 2):
        ramp = (pixel_mm * np.arange(distance_mm.shape[axis], dtype=np.float32)).reshape(-1, *[1] * (2 - axis))
        for _ in range(2):
            distance_mm = np.flip(np.minimum.accumulate(distance_mm - ramp, axis) + ramp, axis)
    return distance_mm


def depth_of_contours(contours_mm: Sequence[np.ndarray], scan: Grid | None, heights_mm: np.ndarray) -> Volume | None:
    """From closed (n, 3) contours in parallel planes. `heights_mm` are those of the scan's slices along its normal.

    Each contour stands for a slab: its slice's if it lies on one, and otherwise one as thick as contours lie apart.
    """
    axes, on_scan = _axes(contours_mm, scan)
    contours = [contour @ axes for contour in contours_mm]
    if max(np.ptp(contour[:, 2]) for contour in contours) > 5 * _ON_PLANE_MM:
        raise ValueError("its contours do not lie in parallel planes")
    own = np.array([contour[:, 2].mean() for contour in contours])
    if on_scan and len(heights_mm) > 1 and np.abs(own[:, None] - heights_mm).min(1).max() <= _ON_PLANE_MM:
        planes = heights_mm
        gaps = np.pad(np.diff(planes), 1, "edge")
    else:
        planes = np.sort(own)[np.diff(np.sort(own), prepend=-np.inf) > _ON_PLANE_MM]
        gaps = _own_gaps_mm(planes, float(scan.spacing_mm[2]) if scan else 1.0)
    slices = np.abs(own[:, None] - planes).argmin(1)
    used = slice(slices.min(), slices.max() + 1)
    lows, highs = (planes - gaps[:-1] / 2)[used], (planes + gaps[1:] / 2)[used]

    thicknesses = highs - lows
    count = round((highs[-1] - lows[0]) / np.quantile(thicknesses, 0.25, method="lower"))
    step_mm, corners = (highs[-1] - lows[0]) / count, np.vstack(contours)[:, :2]
    box_mm2 = np.ptp(corners, axis=0).prod() * count
    pixel_mm = 0.5 if box_mm2 < 50_000 else 1.0 if box_mm2 < 1_500_000 else 2.0
    size = np.ceil(np.ptp(corners, axis=0) / pixel_mm).astype(int) + 4
    if size.prod(dtype=float) * max(count, len(lows)) > _MOST_VOXELS:
        raise ValueError("it is larger than any patient")
    first_mm = corners.min(0) - pixel_mm
    outlines = [(contour[:, :2] - first_mm) / pixel_mm for contour in contours]
    shares = filled(outlines, (slices - slices.min()).tolist(), (len(lows), *size[::-1]))
    if count != len(lows) or np.ptp(thicknesses) > _ON_PLANE_MM:
        faces = lows[0] + step_mm * np.arange(count + 1)[:, None]
        overlaps = (np.minimum(faces[1:], highs) - np.maximum(faces[:-1], lows)).clip(0) / step_mm
        shares = np.tensordot(overlaps.astype(np.float32), shares, 1)
    origin_mm = axes @ [*first_mm, lows[0] + step_mm / 2]
    return depth_of(Volume(shares, Grid([*size, count], (pixel_mm, pixel_mm, step_mm), origin_mm, axes)))


def _axes(contours_mm: Sequence[np.ndarray], scan: Grid | None) -> tuple[np.ndarray, bool]:
    """The scan's axes if the contours lie parallel to its slices, and else their own."""
    if scan and all(np.ptp(contour @ scan.direction[:, 2]) <= 2 * _ON_PLANE_MM for contour in contours_mm):
        return scan.direction, True
    centred = np.vstack([contour - contour.mean(0) for contour in contours_mm])
    normal = np.linalg.eigh(centred.T @ centred).eigenvectors[:, 0]
    normal *= np.sign(normal[np.abs(normal).argmax()])
    down = np.cross(normal, np.eye(3)[int(abs(normal[0]) > 0.7)])
    down /= np.linalg.norm(down)
    return np.column_stack([np.cross(down, normal), down, normal]), False


def _own_gaps_mm(planes_mm: np.ndarray, lone_mm: float) -> np.ndarray:
    """The gap below and above each plane. One much longer than those beside it parts two islands."""
    gaps = np.diff(planes_mm)
    if len(gaps) < 2:
        return np.full(len(gaps) + 2, gaps[0] if len(gaps) and gaps[0] < 3 * lone_mm else lone_mm)
    beside = np.pad(gaps, 1, "reflect")
    usual = np.maximum(beside[:-2], beside[2:])
    return np.pad(np.where(gaps > 1.5 * usual, usual, gaps), 1, "edge")
