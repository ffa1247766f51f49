"""Where a series' slices lie, and the regular grid that holds them."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from numpy.lib.stride_tricks import sliding_window_view

from ...anatomy.tissue import AIR_HU
from ...geometry import Grid
from .files import code
from .slices import Slice

SAME_MM = 0.01
_ROUNDING_MM = 0.1  # headers round positions, some to a tenth of a millimetre


def axes_of(one: Slice) -> np.ndarray:
    """The directions of its rows, its columns and its normal, as exactly perpendicular columns."""
    along, down = one.pixel_steps_mm / np.linalg.norm(one.pixel_steps_mm, axis=1, keepdims=True)
    normal = np.cross(along, down)
    normal /= np.linalg.norm(normal)
    return np.column_stack([along, np.cross(normal, along), normal])


def heights_mm(slices: Sequence[Slice]) -> np.ndarray:
    return np.array([one.position_mm for one in slices]) @ axes_of(slices[0])[:, 2]


def gap_before(slices: Sequence[Slice]) -> int | None:
    """The first of the sorted slices before which some are missing."""
    gaps = np.diff(heights_mm(slices))
    if len(gaps) < 2:
        return None
    usual = np.median(sliding_window_view(np.pad(gaps, 3, "reflect"), 7), 1) if len(gaps) > 3 else gaps.min()
    ratios = gaps / usual
    missing = (ratios > 1.75) & ((np.abs(ratios - ratios.round()) < 0.1) | (ratios > 3))
    # A longer stretch with every other slice lost would pass for thicker slices, but for the images' numbers.
    numbers = np.abs(np.diff([float(code(one.header, "InstanceNumber") or 0) for one in slices]))
    if numbers.min() > 0 and np.abs(gaps / gaps.min() - numbers / numbers.min()).max() < 0.1:
        missing |= numbers > 1.75 * numbers.min()
    return int(missing.argmax()) + 1 if missing.any() else None


def grid_of(slices: Sequence[Slice]) -> tuple[Grid, list[str]]:
    """The grid for sorted slices, and why they must be resampled onto it, if they must."""
    first, count = slices[0], len(slices)
    axes, pixel_mm = axes_of(first), np.linalg.norm(first.pixel_steps_mm, axis=1)
    places = np.array([one.position_mm - first.position_mm for one in slices]) @ axes
    span_mm, size, reasons = places[-1, 2], np.array(first.size), []
    step_mm, start = span_mm / (count - 1), np.zeros(2)
    if np.abs(places[:, 2] - step_mm * np.arange(count)).max() > _ROUNDING_MM:
        step_mm = np.quantile(np.diff(places[:, 2]), 0.25, method="lower")
        count = int((span_mm + _ROUNDING_MM) / step_mm) + 1
        reasons.append("uneven slices")
    if np.abs(places[:, :2]).max() > _ROUNDING_MM:
        start = np.round(places[:, :2].min(0) / pixel_mm)
        size = size + np.round(places[:, :2].max(0) / pixel_mm) - start
        reasons.append("tilted")
    return Grid(
        [*size, count], [*pixel_mm, step_mm], first.position_mm + axes[:, :2] @ (start * pixel_mm), axes
    ), reasons


def restacked(planes: np.ndarray, slices: Sequence[Slice], grid: Grid) -> np.ndarray:
    """Interpolate linearly from the slices' true positions."""
    places = grid.lps_to_index([one.position_mm for one in slices])
    if np.abs(places[:, :2] * grid.spacing_mm[:2]).max() > _ROUNDING_MM:
        shifted = np.empty((len(planes), *grid.shape[1:]), np.float32)
        for k, plane in enumerate(planes):
            shift = sitk.TranslationTransform(2, (-places[k, :2]).tolist())
            arguments = grid.size[:2].tolist(), shift, sitk.sitkLinear, (0, 0), (1, 1), (1, 0, 0, 1), AIR_HU
            shifted[k] = sitk.GetArrayFromImage(
                sitk.Resample(sitk.GetImageFromArray(plane), *arguments, sitk.sitkFloat32)
            )
        planes = shifted
    return between_planes(planes, places[:, 2], np.arange(grid.size[2]))


def between_planes(planes: np.ndarray, heights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Planes at the wanted heights, from planes at rising heights. Beyond the ends, the end planes go on."""
    found = np.empty((len(wanted), *planes.shape[1:]), np.float32)
    for plane, place in zip(found, np.interp(wanted, heights, np.arange(len(heights))), strict=True):
        share = np.float32(place % 1)
        plane[:] = planes[int(place)] * (1 - share) + planes[int(np.ceil(place))] * share
    return found
