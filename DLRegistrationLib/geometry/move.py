"""A rigid transform as the six numbers that people read."""

from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .transforms import Rigid


class Move(NamedTuple):
    """Shift in the patient's directions, then tilt, nod and turn about a centre (ITK's Euler order)."""

    left_mm: float
    posterior_mm: float
    superior_mm: float
    chin_down_deg: float  # about the left-right axis
    tilt_left_deg: float  # the top of the head towards the left shoulder
    turn_left_deg: float  # the nose towards the left

    @classmethod
    def of(cls, rigid: Rigid, centre_mm: np.ndarray) -> "Move":
        r = rigid.rotation
        angles = np.arcsin(r[2, 1].clip(-1, 1)), np.arctan2(-r[2, 0], r[2, 2]), np.arctan2(-r[0, 1], r[1, 1])
        return cls(*(centre_mm - rigid.inverse()(centre_mm)).tolist(), *np.degrees(angles).tolist())

    def plus(self, **change: float) -> "Move":
        if not (set(change) <= set(self._fields) and np.isfinite(list(change.values())).all()):
            raise InputError(f"A nudge is a finite number for any of: {', '.join(self._fields)}.")
        return Move(*(value + change.get(name, 0) for name, value in self._asdict().items()))

    def rigid(self, centre_mm: np.ndarray) -> Rigid:
        nod, tilt, turn = (Rigid.about(centre_mm, turn_deg) for turn_deg in np.diag(self[3:]))
        return turn.after(nod).after(tilt).after(Rigid(translation_mm=np.array(self[:3], float)))
