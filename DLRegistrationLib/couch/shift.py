"""The couch correction in IEC 61217: shift first, then roll, pitch and yaw about the machine's isocentre."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..geometry import Rigid

# Rows: lateral (to the right, facing the gantry), longitudinal (towards it) and vertical (up), in LPS.
LPS_TO_ROOM = {
    "HFS": np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "HFP": np.array([[-1, 0, 0], [0, 0, 1], [0, 1, 0]]),
    "FFS": np.array([[-1, 0, 0], [0, 0, -1], [0, -1, 0]]),
    "FFP": np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]),
}
_WORDS = (  # for a positive and a negative number
    ("Move the couch {} to the right, as you face the gantry", "Move the couch {} to the left, as you face the gantry"),
    ("Move it {} in, towards the gantry", "Move it {} out, away from the gantry"),
    ("Move it {} up", "Move it {} down"),
    ("Turn it {} anticlockwise, seen from above", "Turn it {} clockwise, seen from above"),
    ("Pitch it {} so that its gantry end rises", "Pitch it {} so that its gantry end sinks"),
    ("Roll it {} so that its right side sinks", "Roll it {} so that its left side sinks"),
)
AXES = ("Lateral", "Longitudinal", "Vertical", "Yaw", "Pitch", "Roll")
UNITS = ("mm", "mm", "mm", "deg", "deg", "deg")


class CouchShift(NamedTuple):
    """The move to make, which is the opposite of the patient's error."""

    lateral_mm: float
    longitudinal_mm: float
    vertical_mm: float
    yaw_deg: float = 0
    pitch_deg: float = 0
    roll_deg: float = 0

    def lines(self, dof: int = 6) -> list[str]:
        """Each axis that the couch has, as a number and in words."""
        lines = []
        for axis, unit, words, value in list(zip(AXES, UNITS, _WORDS, self, strict=True))[:dof]:
            shown = round(value, 1) + 0.0
            action = words[shown < 0].format(f"{abs(shown):.1f} {unit}") if shown else "No move"
            lines.append(f"{axis} {shown:+.1f} {unit}: {action}.")
        return lines

    def record(self) -> dict[str, float]:
        return {name: round(value, 3) + 0.0 for name, value in self._asdict().items()}

    @property
    def rotation(self) -> np.ndarray:
        """In the room's axes."""
        turns = (0, 0, self.yaw_deg), (self.pitch_deg, 0, 0), (0, self.roll_deg, 0)
        yaw, pitch, roll = (Rigid.about((0, 0, 0), turn).rotation for turn in turns)
        return yaw @ pitch @ roll


@dataclass(frozen=True, eq=False)
class Room:
    """How the two scans lie in the treatment room."""

    position: str
    isocenter_mm: np.ndarray  # the plan's, in the CT
    cbct_isocenter_mm: np.ndarray  # the machine's, in the CBCT as it was acquired

    def _to_room(self, centre_mm: np.ndarray) -> Rigid:
        axes = LPS_TO_ROOM[self.position]
        return Rigid(axes.astype(float), -axes @ centre_mm)

    def shift(self, ct_to_cbct: Rigid) -> CouchShift:
        """With six degrees of freedom."""
        planned, found = self._to_room(self.isocenter_mm), self._to_room(self.cbct_isocenter_mm)
        error = found.after(ct_to_cbct).after(planned.inverse())
        q = error.rotation.T
        angles = np.arctan2(-q[0, 1], q[1, 1]), np.arcsin(q[2, 1].clip(-1, 1)), np.arctan2(-q[2, 0], q[2, 2])
        return CouchShift(*(-error.translation_mm).tolist(), *np.degrees(angles).tolist())

    def fitted_shift(self, ct_to_cbct: Rigid, dof: int, points_mm: np.ndarray) -> CouchShift:
        """The nearest that a couch with 3, 4 or 6 degrees of freedom can come, over (n, 3) points of the CT."""
        if dof == 6:
            return self.shift(ct_to_cbct)
        planned = self._to_room(self.isocenter_mm)(points_mm)
        found = self._to_room(self.cbct_isocenter_mm)(ct_to_cbct(points_mm))
        (ax, ay, _), (bx, by, _) = (planned - planned.mean(0)).T, (found - found.mean(0)).T
        yaw_deg = float(np.degrees(np.arctan2(bx @ ay - by @ ax, bx @ ax + by @ ay))) if dof == 4 else 0.0
        shift_mm = CouchShift(0, 0, 0, yaw_deg).rotation.T @ planned.mean(0) - found.mean(0)
        return CouchShift(*shift_mm.tolist())._replace(yaw_deg=yaw_deg)

    def corrected(self, shift: CouchShift) -> Rigid:
        """The CT-to-CBCT transform that a couch move undoes."""
        error = Rigid(shift.rotation.T, -np.array(shift[:3], float))
        return self._to_room(self.cbct_isocenter_mm).inverse().after(error).after(self._to_room(self.isocenter_mm))
