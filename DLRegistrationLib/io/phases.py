"""What the names of a 4DCT's volumes say about their place in the breath."""

import re
from collections.abc import Sequence

_PERCENT = re.compile(r"(\d+(?:[.,]\d+)?)\s*%(?:[\s_]*(in|ex)(?![a-z]))?", re.IGNORECASE)
_ANNOUNCED = re.compile(r"(\bT\s*=|gated,?|trigger_delay|phase:?)\s*$", re.IGNORECASE)
_PHASE_WORD = re.compile(r"%|phase|(in|ex)hal|(ins|ex)pir", re.IGNORECASE)
_NO_PHASE = {
    "an average": r"ave(rage|ip)?|avg|mean|aip|untagged|mid.?p(osition)?",
    "a MIP": r"m(in|ax)?.?ip|(max|min)imum intensity",
    "a free-breathing scan": r"fb|free.?breath(ing)?|non.?gated",
    "a breath-hold scan": r"(d?[ie]|ee)?bh|breath.?hold",
}
_RANGE = re.compile(r"(?<![a-z\d])\d+%?-\d+\s*%|\d%\s*-\s*\d+\s*%", re.IGNORECASE)  # 0-90%, but not CT1-50%


def names_a_phase(name: str) -> bool:
    return bool(_PHASE_WORD.search(name))


def why_no_phase(name: str) -> str:
    """What a name says that a volume is instead. Nothing if it may be a phase."""
    name = re.sub(r",\s*PR\s*=.*", "", name)  # a bin's tolerance is no range of phases
    for what, words in _NO_PHASE.items():
        if re.search(rf"(?<![a-z])({words})(?![a-z])", name, re.IGNORECASE):
            return what
    return "a range of phases" if _RANGE.search(name) else ""


def _percentage(name: str) -> re.Match[str] | None:
    """A description can hold others, such as a reconstruction's strength."""
    found = list(_PERCENT.finditer(name))
    return next((one for one in found if one[2] or _ANNOUNCED.search(name[: one.start()])), found[0] if found else None)


def label_in(name: str) -> str:
    """Such as "50.0%" or "20% Ex"."""
    found = _percentage(name)
    return found[0] if found else ""


def labels_of(names: Sequence[str]) -> list[str]:
    """The names themselves, unless each has a label of its own."""
    labels = list(map(label_in, names))
    return labels if all(labels) and len(set(labels)) == len(labels) else list(names)


def is_amplitude(name: str) -> bool:
    return label_in(name)[-1:].isalpha()


def place_in_cycle(name: str) -> float | None:
    """From 0 to 1. Time bins begin at inhale. Amplitude bins, where 100 % is inhale, begin at exhale."""
    found = _percentage(name)
    if not found:
        return None
    share = float(found[1].replace(",", ".")) / 100
    return {"": share % 1, "in": share / 2, "ex": 1 - share / 2}[(found[2] or "").lower()]


def from_exhale(name: str) -> float | None:
    """How far the name puts a phase from end-exhale, as a share of the cycle: 0.5 is end-inhale."""
    place = place_in_cycle(name)
    return None if place is None else min(place, 1 - place) if is_amplitude(name) else abs(place - 0.5)


def breathing_order(name: str) -> tuple[float, bool, str]:
    """A sort key. Names without a percentage go by their numbers."""
    numbered = re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold())
    return place_in_cycle(name) or 0, label_in(name).lower().endswith("ex"), numbered
