"""What the slice views show of a result."""

from collections.abc import Callable
from dataclasses import dataclass

from ..errors import InputError
from ..steps import Steps
from . import comparisons
from .field_display import FieldDisplay, longest_mm
from .layers import Layer, Layers
from .nodes import Node
from .results import Pair, Result
from .space import field_of
from .volumes import SceneVolume
from .wording import FIELDS, MODES, WINDOWS

_BLUE_BLACK_RED = (0.0, 0.4, 1.0), (0.0, 0.0, 0.0), (1.0, 0.15, 0.0)
_DIM_HU = -1000, 2000  # leaves room for colour to be added
_DIFFERENCE_HU = 500
_JACOBIAN = 0.6, 1.4


@dataclass(frozen=True)
class View:
    mode: str = "magenta-green"
    before: bool = False
    window: str = "all"
    field: str = "none"

    def __post_init__(self) -> None:
        for name, choices in {"mode": [*MODES], "window": [*WINDOWS], "field": [*FIELDS]}.items():
            if getattr(self, name) not in choices:
                raise InputError(f"The {name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")

    def explanation(self, fixed: str, moving: str) -> str:
        """How to read the views, given the two scans' names."""
        beyond = "Where the green scan does not reach, the other shows alone."
        image = {
            "magenta-green": f"Magenta: {fixed}. Green: {moving}. Aligned tissue is grey. {beyond}",
            "red-green": f"Red: {fixed}. Green: {moving}. Aligned tissue is yellow. {beyond}",
            "checkerboard": f"The squares alternate between {fixed} and {moving}. Aligned edges run on unbroken.",
            "difference": f"Mid-grey where the scans agree, lighter where {moving} is denser than {fixed}.",
            "warped": f"{moving}, on the grid of {fixed}.",
            "jacobian": f"Red tissue is larger in {moving} than in {fixed}, blue is smaller. In air it means nothing.",
        }
        field = {
            "glyphs": f"Arrows run from where tissue is in {moving} to where it is in {fixed}.",
            "grid": f"A square grid in {moving}, carried to {fixed}.",
            "contours": f"Lines of equal distance that tissue moves from {moving} to {fixed}.",
        }
        return "" if self.mode == "off" else f"{image[self.mode]} {field.get(self.field, '')}".strip()


class Viewer:
    def __init__(self, on_taken_over: Callable[[], None]) -> None:
        self._layers, self._field = Layers(on_taken_over), FieldDisplay()
        self._before: tuple[Pair, SceneVolume] | None = None  # kept, so that the toggle is instant
        self._longest_mm: dict[Node, float] = {}

    def show(self, result: Result, pair: Pair | None, view: View) -> Steps[None]:
        """Without a pair, the fixed scan is compared with itself: it is one of the phases."""
        fixed = result.fixed()
        moving = (yield from comparisons.on_grid_of(fixed, pair.after())) if pair else fixed
        scales = comparisons.matched_scales(fixed, _moving_or(pair, moving), moving)
        yield
        if pair and view.before and view.mode != "jacobian":
            before = pair.moving()
            if not self._before or self._before[0] != pair:
                self._before = pair, (yield from comparisons.on_grid_of(fixed, before))
            moving = self._before[1]
        fixed_name = result.record["fixed"]["name"]
        name = f"{pair.name}, {'BEFORE' if view.before else 'after'} registration" if pair else fixed_name
        window = WINDOWS[view.window][1]
        ours, theirs = (scale.stored(window) for scale in scales)

        if view.mode.endswith("green"):
            colour = view.mode.removesuffix("-green").title()
            self._layers.show(Layer(fixed_name, fixed, ours, colour), Layer(name, moving, theirs, "Green"))
        elif view.mode == "warped":
            self._layers.show(Layer(name, moving, theirs))
        elif view.mode == "checkerboard":
            squares = yield from comparisons.checkerboard(fixed, moving, scales)
            self._layers.show(Layer(f"Checkerboard: {name}", squares, window))
        elif view.mode == "difference":
            change = yield from comparisons.difference(fixed, moving, scales)
            self._layers.show(Layer(f"Difference: {name}", change, (-_DIFFERENCE_HU, _DIFFERENCE_HU), legend="HU"))
        else:
            ratios = (yield from comparisons.jacobian(field_of(pair.transform))) if pair else None
            colours = Layer("Jacobian", ratios, _JACOBIAN, _BLUE_BLACK_RED, "Ratio") if ratios else None
            self._layers.show(Layer(fixed_name, fixed, scales[0].stored(_DIM_HU)), colours)

        if pair is None or view.field == "none":
            self._field.hide()
            return
        # One scale for all phases, so that a colour keeps its meaning during playback.
        for each in result.pairs:
            if each.transform not in self._longest_mm:
                yield
                self._longest_mm[each.transform] = longest_mm(field_of(each.transform).vectors_mm)
        self._field.show(pair.transform, view.field, max(self._longest_mm[each.transform] for each in result.pairs))

    def hide(self) -> None:
        self._field.hide()
        self._layers.clear()
        self._before, self._longest_mm = None, {}


def _moving_or(pair: Pair | None, stand_in: SceneVolume) -> SceneVolume:
    """The moving scan itself has no padding to confuse its air. A review can go on without it."""
    try:
        return pair.moving() if pair else stand_in
    except InputError:
        return stand_in
