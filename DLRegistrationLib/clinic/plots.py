"""Line plots as pictures. Slicer bundles no plotting library."""

import itertools

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..words import PLOT_COLOURS, Plot

_WIDTH, _HEIGHT = 1480, 620
_LEFT, _RIGHT, _TOP, _BOTTOM = 110, 930, 70, 520


def _ticks(values: np.ndarray, least_step: float) -> np.ndarray:
    low, high = values.min(), values.max()
    steps = np.outer(10.0 ** np.arange(-2, 6), [1, 2, 5]).ravel()
    step = steps[steps >= max((high - low) / 8, least_step)][0]
    return np.asarray(step * np.arange(np.floor(low / step), max(np.ceil(high / step), np.floor(low / step) + 1) + 1))


def plot_picture(plot: Plot) -> Image.Image:
    picture = Image.new("RGB", (_WIDTH, _HEIGHT), "white")
    draw = ImageDraw.Draw(picture)
    draw.font = ImageFont.load_default(22)
    xs, ys = (np.concatenate([curve[n] for curve in (*plot.solid.values(), *plot.dashed.values())]) for n in (0, 1))
    x_ticks = np.arange(1, len(plot.ticks) + 1) if plot.ticks else _ticks(xs, 1 if (xs == xs.round()).all() else 0.01)
    y_ticks = _ticks(np.append(ys, 0), 0.2)

    def place(x: object, y: object) -> np.ndarray:
        across = np.interp(np.array(x), x_ticks[[0, -1]], (_LEFT, _RIGHT))
        return np.stack([across, np.interp(np.array(y), y_ticks[[0, -1]], (_BOTTOM, _TOP))], -1)

    for y in y_ticks:
        row = place(0, y)[1]
        draw.line((_LEFT, row, _RIGHT, row), "#777" if abs(y) < 1e-9 else "#ddd", 2)
        draw.text((_LEFT - 12, row), f"{round(y, 2) + 0.0:g}", "black", anchor="rm")
    every = 1 + len(x_ticks) // 12
    for x, text in list(zip(x_ticks, plot.ticks or [f"{x:g}" for x in x_ticks], strict=True))[::every]:
        draw.text((place(x, 0)[0], _BOTTOM + 12), text[:8], "black", anchor="mt")
    draw.text((_LEFT, 30), f"{plot.title[:70]} ({plot.y_title[:30]})", "black", anchor="lm")
    draw.text(((_LEFT + _RIGHT) / 2, _HEIGHT - 30), plot.x_title, "black", anchor="mm")
    rows = itertools.count(_TOP, 30)
    for curves, is_dashed in ((plot.solid, False), (plot.dashed, True)):
        for (name, curve), colour in zip(curves.items(), itertools.cycle(PLOT_COLOURS)):
            row, points = next(rows), place(*curve)
            for line in (points, np.array([[_RIGHT + 25, row], [_RIGHT + 65, row]])):
                _stroke(draw, line, colour, is_dashed)
            for x, y in points if len(points) <= 60 else ():
                draw.ellipse((x - 6, y - 6, x + 6, y + 6), "white" if is_dashed else colour, colour, 2)
            draw.text((_RIGHT + 75, row), name[:44], "black", anchor="lm")
    return picture


def _stroke(draw: ImageDraw.ImageDraw, points: np.ndarray, colour: tuple[int, int, int], is_dashed: bool) -> None:
    along = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
    pieces = [np.linspace(at, at + 9, 3) for at in np.arange(0, along[-1], 16)] if is_dashed else [along]
    for piece in pieces:
        draw.line([(np.interp(at, along, points[:, 0]), np.interp(at, along, points[:, 1])) for at in piece], colour, 3)
