"""A result as it stands in the scene, on its way to the worker."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..clinic.course import Entry
from ..clinic.cycle import Cycle
from ..couch.setup import Setup
from ..io.records import SceneScan
from ..results.finding import Finding


@dataclass(frozen=True, eq=False)
class ScenePair:
    finding: Finding
    moving: SceneScan
    setup: Setup
    landmarks_mm: tuple[np.ndarray, np.ndarray] | None
    model: str | None  # its file, unless it is the default


@dataclass(frozen=True, eq=False)
class SceneResult:
    fixed: SceneScan
    pairs: list[ScenePair]
    cycle: Cycle | None  # of a 4DCT
    entries: list[Entry]  # of a course
    wishes: dict[str, Any]  # the gate and the weights
