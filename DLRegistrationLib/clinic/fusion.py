"""The fusion picture: the fixed scan in magenta and the moving scan in green, so that aligned tissue is grey."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..anatomy.tissue import air_and_water
from ..geometry import Field, Grid, Rigid, Structure, Volume
from ..geometry.outlines import traced
from ..io.transforms import pulled
from .carrying import depth_on

_SIDE_PIXELS = 420
_MARGIN_PIXELS = 28
_MAGENTA, _GREEN, _OUTLINE = "#ff5aff", "#5aff5a", "#ffb000"
# Each plane's rightward and downward direction in LPS, and the letters at its left, right, top and bottom.
_PLANES = {
    "axial": ((1, 0, 0), (0, 1, 0), "RLAP"),
    "coronal": ((1, 0, 0), (0, 0, -1), "RLSI"),
    "sagittal": ((0, 1, 0), (0, 0, -1), "APSI"),
}


def fusion_picture(
    fixed: Volume,
    moving: Volume,
    stages: dict[str, Rigid | Field],
    centre_mm: np.ndarray,
    densest: float,
    verdict: str,
    outlined: Sequence[Structure] = (),
) -> Image.Image:
    """Three planes through a point of the fixed scan, in a row for each of two fixed-to-moving transforms."""
    scans = [(volume, *air_and_water(volume.thinned(6).voxels)) for volume in (fixed, moving)]
    width_mm = min(float(fixed.grid.extent_mm.max()), 1.25 * float(moving.grid.extent_mm.max()), 420)
    room_mm = ((np.ptp(fixed.grid.corners_mm(), axis=0) - width_mm) / 2).clip(0)
    framed_mm = centre_mm.clip(fixed.grid.centre_mm - room_mm, fixed.grid.centre_mm + room_mm)

    def grey(scan: int, plane: Grid, transform: Rigid | Field) -> np.ndarray:
        volume, air, water = scans[scan]
        values = pulled(volume, plane, transform, air)[0]
        return (255 * np.nan_to_num((values - air) / (water - air) / densest).clip(0, 1)).astype(np.uint8)

    row_pixels = _SIDE_PIXELS + _MARGIN_PIXELS
    picture = Image.new("RGB", (3 * _SIDE_PIXELS, 2 * row_pixels + _MARGIN_PIXELS), (30, 30, 30))
    draw = ImageDraw.Draw(picture)
    draw.font = ImageFont.load_default(15)
    for column, (name, (right, down, letters)) in enumerate(_PLANES.items()):
        normal = np.cross(right, down)
        middle_mm = np.where(normal, centre_mm, framed_mm)
        pixels = _SIDE_PIXELS, _SIDE_PIXELS, 1
        plane = Grid.centred(pixels, width_mm / _SIDE_PIXELS, middle_mm, np.transpose([right, down, normal]))
        in_fixed = fixed.grid.holds(plane.points_mm()[0])
        magenta = grey(0, plane, Rigid())
        planes = (depth_on(one.depth, plane).voxels[0] for one in outlined if one.depth)
        outlines = [outline for depths in planes for outline in traced(depths)]
        for row, (when, transform) in enumerate(stages.items()):
            left, top = column * _SIDE_PIXELS, row * row_pixels + _MARGIN_PIXELS
            picture.paste(
                Image.fromarray(np.dstack([magenta, grey(1, plane, transform) * in_fixed, magenta])), (left, top)
            )
            for outline in outlines:
                draw.polygon((outline + np.array([left, top])).ravel().tolist(), outline=_OUTLINE)
            draw.text((left + 8, top - _MARGIN_PIXELS / 2), f"{when}, {name}", anchor="lm")
            for letter, (x, y) in zip(letters, ((0.03, 0.5), (0.97, 0.5), (0.5, 0.03), (0.5, 0.97)), strict=True):
                draw.text(
                    (left + x * _SIDE_PIXELS, top + y * _SIDE_PIXELS),
                    letter,
                    "yellow",
                    anchor="mm",
                    stroke_width=2,
                    stroke_fill="black",
                )
    legend = {
        "Fixed": _MAGENTA,
        "Moving": _GREEN,
        "Aligned tissue is grey": "lightgrey",
        **({"Targets and cord": _OUTLINE} if outlined else {}),
        f"Verdict: {verdict}": "white",
    }
    x = 8.0
    for text, colour in legend.items():
        draw.text((x, picture.height - _MARGIN_PIXELS / 2), text, colour, anchor="lm")
        x += draw.textlength(text) + 30
    return picture
