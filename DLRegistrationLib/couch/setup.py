"""What the user says about the treatment room. The scans' own headers supply the rest, where they can."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from ..options import CBCT_ISOCENTERS, DOFS, POSITIONS, TOLERANCE_MM


@dataclass(frozen=True)
class Setup:
    position: str | None = None
    isocenter: Any = None  # the plan's, as LPS mm in the CT
    # The machine's, as LPS mm in the CBCT or as one of CBCT_ISOCENTERS. It says that the CBCT is as acquired.
    cbct_isocenter: Any = None
    dof: int = 6
    tolerance_mm: float = TOLERANCE_MM  # for targets and the cord
    is_moved: bool = False  # a scan was under a transform in Slicer

    def __post_init__(self) -> None:
        if self.position is not None:
            object.__setattr__(self, "position", str(self.position).strip().upper())
            if self.position not in POSITIONS:
                raise InputError(f"The position must be one of {', '.join(POSITIONS)}, not {self.position!r}.")
        if self.dof not in DOFS:
            raise InputError(f"A couch has 3, 4 or 6 degrees of freedom, not {self.dof!r}.")
        if not (isinstance(self.tolerance_mm, int | float) and 0 < self.tolerance_mm < 1000):
            raise InputError(f"The tolerance must be a positive number of millimetres, not {self.tolerance_mm!r}.")
        for name, words in (("isocenter", ()), ("cbct_isocenter", CBCT_ISOCENTERS)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and value in words):
                object.__setattr__(self, name, _point(name, value))


def _point(name: str, value: Any) -> tuple[float, ...]:
    try:
        point = np.asarray(value, float).reshape(3)
        if np.isfinite(point).all():
            return tuple(point.tolist())
    except (TypeError, ValueError):
        pass
    raise InputError(f"The {name} must be three numbers, in LPS millimetres, not {value!r}.")
