"""Between closed outlines on slices and arrays. An outline is (n, 2) continuous indices (i, j)."""

from collections.abc import Sequence

import numpy as np

_LINES_PER_ROW = 4


def filled(outlines: Sequence[np.ndarray], slices: Sequence[int], shape: tuple[int, ...]) -> np.ndarray:
    """The share of each [k, j, i] pixel within an odd number of its slice's outlines, which must lie in the array."""
    starts, ends = np.vstack(outlines), np.vstack([np.roll(outline, -1, 0) for outline in outlines])
    k = np.repeat(slices, [len(outline) for outline in outlines])
    from_line, to_line = ((points[:, 1] + 0.5) * _LINES_PER_ROW - 0.5 for points in (starts, ends))
    first, stop = (np.ceil(pick(from_line, to_line)).astype(int) for pick in (np.minimum, np.maximum))
    edge = np.repeat(np.arange(len(k)), stop - first)
    line = np.arange(len(edge)) + (stop - np.cumsum(stop - first))[edge]
    along = (line - from_line[edge]) / (to_line - from_line)[edge]
    x = starts[edge, 0] + along * (ends - starts)[edge, 0] + 0.5
    line += k[edge] * shape[1] * _LINES_PER_ROW
    # Along each line, the crossings enter and leave in turn.
    order = np.lexsort((x, line))
    x, row, change = x[order], line[order] // _LINES_PER_ROW, np.resize([1, -1], len(x)) / _LINES_PER_ROW
    place, part = row * shape[2] + x.astype(int), x % 1
    changes = np.zeros(np.prod(shape), np.float32)
    np.add.at(changes, place, (change * (1 - part)).astype(np.float32))
    np.add.at(changes, place + 1, (change * part).astype(np.float32))
    return np.asarray(changes.reshape(shape).cumsum(2).clip(0, 1))


def traced(plane: np.ndarray) -> list[np.ndarray]:
    """The outlines of where a [j, i] array is positive, by marching squares. A hole's `signed_area` is negative."""
    values: np.ndarray = np.pad(plane, 1)
    # What reaches the border is closed half a pixel beyond it.
    values[[0, -1]] = -np.abs(values[[1, -2]])
    values[:, [0, -1]] = -np.abs(values[:, [1, -2]])
    width, values = values.shape[1], values.ravel()
    inside = values > 0
    corners = np.array([0, 1, width + 1, width])
    a, b, c, d = (inside[start : start + len(inside) - width - 1] for start in corners)
    cells = np.flatnonzero((a | b | c | d) & ~(a & b & c & d))
    here = inside[cells[:, None] + corners]
    enters = ~here & np.roll(here, -1, 1)
    cell, side = np.nonzero(here & ~np.roll(here, -1, 1))
    partner = np.where(enters[cell, side - 1], side - 1, np.where(enters[cell, side - 2], side - 2, side - 3))
    sides = np.array([0, 3, 2 * width, 1])  # twice the offset of a side's first pixel, and 1 if it runs along j
    source, target = 2 * cells[cell] + sides[side], 2 * cells[cell] + sides[partner]
    order = np.argsort(source)
    following = order[np.searchsorted(source, target, sorter=order)].tolist()
    pixel, along_j = np.divmod(source, 2)
    share = values[pixel] / (values[pixel] - values[pixel + np.where(along_j, width, 1)])
    points = np.column_stack([pixel % width + share * (1 - along_j), pixel // width + share * along_j]) - 1

    outlines = []
    for at in range(len(following)):
        loop = []
        while (step := following[at]) >= 0:
            loop.append(at)
            following[at], at = -1, step
        if loop:
            outlines.append(points[loop])
    return outlines


def signed_area(outline: np.ndarray) -> float:
    x, y = (outline - outline[0]).T
    return float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def keyholed(outlines: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Join each hole to the outline around it by a cut without width. No reader can then fill the hole."""
    areas = [signed_area(outline) for outline in outlines]
    outer = [outlines[n] for n in np.argsort(areas) if areas[n] > 0]
    for hole in (outline for outline, area in zip(outlines, areas, strict=True) if area < 0):
        n = next((n for n, outline in enumerate(outer) if _encloses(outline, hole[0])), None)
        if n is not None:
            cut = int(np.square(outer[n] - hole[0]).sum(1).argmin())
            outer[n] = np.vstack([outer[n][: cut + 1], hole, hole[:1], outer[n][cut:]])
    return outer


def _encloses(outline: np.ndarray, point: np.ndarray) -> bool:
    (x, y), (next_x, next_y) = (outline - point).T, np.roll(outline - point, -1, 0).T
    return bool((((y > 0) != (next_y > 0)) & ((x * next_y > next_x * y) == (next_y > y))).sum() % 2)
