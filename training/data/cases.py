"""A data set is a list of cases, each read only when it is needed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from DLRegistrationLib import InputError
from DLRegistrationLib.geometry import Volume


@dataclass(frozen=True)
class Landmarks:
    fixed_mm: np.ndarray
    moving_mm: np.ndarray
    groups: list[str]  # of each pair, such as "head"; or no text

    def __post_init__(self) -> None:
        if len(self.fixed_mm) != len(self.moving_mm):
            raise InputError(f"There are {len(self.fixed_mm)} fixed and {len(self.moving_mm)} moving landmarks.")


@dataclass(frozen=True)
class Scans:
    fixed: Volume
    moving: Volume | None = None
    fixed_labels: Volume | None = None
    moving_labels: Volume | None = None
    landmarks: Landmarks | None = None
    dense_landmarks: Landmarks | None = None  # trained on, and never scored


@dataclass(frozen=True)
class Case:
    name: str  # says where it is listed, and nothing about the patient, so that it can be printed
    patient: str
    read: Callable[[], Scans]
    split: str = ""  # "train", "validation" or "test", if the data set says
