"""The names of what the panel offers and the tables say."""

from typing import NamedTuple

MODES = {
    "magenta-green": "Fusion, magenta and green",
    "red-green": "Fusion, red and green",
    "checkerboard": "Checkerboard",
    "difference": "Difference",
    "warped": "Moving scan alone",
    "jacobian": "Jacobian (change of volume)",
    "off": "Off",
}
FIELDS = {"none": "Hidden", "glyphs": "Arrows", "grid": "Grid", "contours": "Contours"}
# No window starts below air, so that air and what a scan did not see are alike black.
WINDOWS = {
    "all": ("All tissue", (-1000.0, 1000.0)),
    "bone": ("Bone", (-200.0, 1300.0)),
    "soft-tissue": ("Soft tissue", (-200.0, 300.0)),
    "lung": ("Lung", (-1000.0, 200.0)),
}


class Words(NamedTuple):
    axis: str
    positive: str
    negative: str
    unit: str


MOVE_WORDS = (  # in the order of `Move`
    Words("Left-right", "left", "right", "mm"),
    Words("Front-back", "posterior", "anterior", "mm"),
    Words("Head-foot", "superior", "inferior", "mm"),
    Words("Nod", "chin down", "chin up", "deg"),
    Words("Tilt", "crown left", "crown right", "deg"),
    Words("Turn", "nose left", "nose right", "deg"),
)


def in_words(value: float, words: Words) -> str:
    amount = f"{abs(value):.1f} {words.unit}"
    return (
        f"{amount} {words.axis.lower()}"
        if round(value, 1) == 0
        else f"{amount} {words.positive if value > 0 else words.negative}"
    )
