"""A displacement field drawn on the slices. Slicer draws what the node does: moving scan to fixed scan."""

import math

import numpy as np
import slicer

from .layers import legend_of, set_ramp
from .nodes import Node, is_present, remove

_COLOURS = (0.2, 0.5, 1.0), (0.0, 0.9, 0.9), (1.0, 0.9, 0.0), (1.0, 0.2, 0.0)
_SPACING_MM = 14.0


def longest_mm(vectors_mm: np.ndarray) -> float:
    """A round end for the colour scale, which a few wild vectors do not stretch."""
    return 4.0 * max(1, math.ceil(np.percentile(np.linalg.norm(vectors_mm[::3, ::3, ::3], axis=-1), 99.5) / 4))


class FieldDisplay:
    def __init__(self) -> None:
        self._display: Node = None
        self._legend: Node = None

    def show(self, transform: Node, style: str, longest_mm: float) -> None:
        self.hide()
        transform.CreateDefaultDisplayNodes()
        self._display = display = transform.GetDisplayNode()
        modes = {"glyphs": display.VIS_MODE_GLYPH, "grid": display.VIS_MODE_GRID, "contours": display.VIS_MODE_CONTOUR}
        with slicer.util.NodeModify(display):
            set_ramp(display.GetColorMap(), _COLOURS, (0, longest_mm))
            display.SetScalarRangeFlag(display.UseManualScalarRange)
            display.SetScalarRange(0, longest_mm)
            display.SetVisualizationMode(modes[style])
            display.SetGlyphSpacingMm(_SPACING_MM)
            display.SetGlyphDisplayRangeMinMm(1)
            display.SetGlyphDisplayRangeMaxMm(1e4)
            display.SetGridSpacingMm(_SPACING_MM)
            display.SetContourLevelsMmFromString(" ".join(f"{longest_mm * n / 8:g}" for n in range(1, 9)))
            display.SetSliceIntersectionThickness(2)
            display.SetVisibility3D(False)  # a whole volume of arrows takes seconds
            display.SetVisibility2D(True)
            display.SetVisibility(True)
        self._legend = legend_of(display, "mm", at_left=True)

    def hide(self) -> None:
        remove(self._legend)
        if is_present(self._display):
            self._display.SetVisibility(False)
        self._display = self._legend = None
