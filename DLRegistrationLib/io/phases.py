"""What the names of a 4DCT's volumes say about their place in the breath."""

import re
from collections.abc import Sequence

_PERCENT = re.compile(r"(\d+(?:[.,]\d+)?)\s*%(?:\s*(in|ex))?", re.IGNORECASE)
_PHASE_WORD = re.compile(r"%|phase|(in|ex)hal|(ins|ex)pir", re.IGNORECASE)
_NO_PHASE = re.compile(r"(?<![a-z])(ave(rage)?|avg|mean|aip|m(in|ax)?ip)(?![a-z])|\d%?-\d+\s*%", re.IGNORECASE)
_EXHALE = re.compile(r"exhal|expir", re.IGNORECASE)


def names_a_phase(name: str) -> bool:
    return bool(_PHASE_WORD.search(name))


def names_a_projection(name: str) -> bool:
    """An average, a MIP or a range of phases."""
    return bool(_NO_PHASE.search(name))


def _share_of_breath(name: str) -> float | None:
    """From 0 at inhale, through 0.5 at exhale, to 1. "In" and "Ex" mark amplitudes, where 100 % is inhale."""
    found = _PERCENT.search(name)
    if not found:
        return None
    share = float(found[1].replace(",", ".")) / 100
    return {"": share, "ex": (1 - share) / 2, "in": (1 + share) / 2}[(found[2] or "").lower()] % 1


def breathing_order(name: str) -> tuple[float, str]:
    """A sort key. Names without a percentage go by their numbers."""
    return _share_of_breath(name) or 0, re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold())


def likely_exhale(names: Sequence[str]) -> int:
    """Which of the names, in breathing order, is the usual reference."""
    shares = {n: share for n, name in enumerate(names) if (share := _share_of_breath(name)) is not None}
    if shares:
        return min(shares, key=lambda n: abs(shares[n] - 0.5))
    return next((n for n, name in enumerate(names) if _EXHALE.search(name)), len(names) // 2)
