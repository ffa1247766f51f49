"""The phases of a 4DCT as one breathing cycle."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..anatomy.breathing import is_one_breath
from ..io.phases import from_exhale, is_amplitude, place_in_cycle


class Cycle(NamedTuple):
    labels: list[str]  # in breathing order
    lung_ml: list[float]
    reference: int
    left_out: list[str]  # phases that were not registered, or have been removed


def end_exhale(volumes_ml: Sequence[float]) -> int:
    """A phase in which no lungs were found is the last choice."""
    return int(np.argmin([volume or np.inf for volume in volumes_ml]))


def likely_reference(volumes_ml: Sequence[float], is_drawn_on: Sequence[bool]) -> int:
    """End-exhale, unless the structures were drawn on other phases: they are then carried only once."""
    candidates = np.flatnonzero(is_drawn_on) if any(is_drawn_on) else np.arange(len(volumes_ml))
    return int(candidates[end_exhale([volumes_ml[n] for n in candidates.tolist()])])


def outwards(count: int, reference: int) -> list[tuple[int, int]]:
    """Each other phase with its neighbour towards the reference, so ordered that the neighbour comes first."""
    ways = ((1, count // 2), (-1, (count - 1) // 2))
    return [
        ((reference + way * n) % count, (reference + way * (n - 1)) % count)
        for way, last in ways
        for n in range(1, last + 1)
    ]


def cycle_gaps(labels: Sequence[str]) -> list[tuple[str, str]]:
    """The time bins between which one is missing. Amplitude bins come in any steps."""
    places = [place for label in labels if (place := place_in_cycle(label)) is not None and not is_amplitude(label)]
    if len(places) < max(3, len(labels)):
        return []
    order = np.argsort(places)
    steps = np.diff(np.take(places, order), append=min(places) + 1)
    return [(labels[order[n]], labels[order[(n + 1) % len(order)]]) for n in np.flatnonzero(steps > 1.6 * steps.min())]


def cycle_doubts(labels: Sequence[str], volumes_ml: Sequence[float]) -> list[str]:
    doubts = [f"The cycle has a gap between {before} and {after}." for before, after in cycle_gaps(labels)]
    if min(volumes_ml) == 0:
        return [*doubts, f"No lungs were found in {labels[int(np.argmin(volumes_ml))]}."]
    exhale, inhale = labels[int(np.argmin(volumes_ml))], labels[int(np.argmax(volumes_ml))]
    at_exhale, at_inhale = from_exhale(exhale), from_exhale(inhale)
    if at_exhale is not None and at_inhale is not None and at_exhale > at_inhale:
        doubts.append(f"The lungs are smallest at {exhale} and largest at {inhale}, against what the labels say.")
    if not is_one_breath(volumes_ml):
        doubts.append(
            "The lungs' volume rises more than once in the cycle: the phases may be out of order or badly binned."
        )
    return doubts
