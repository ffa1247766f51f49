"""The training cache: every patient's densities in one file that needs only numpy to read."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Grid

CACHE = Path(__file__).resolve().parents[1] / "build" / "training-cache.npz"
_LEVELS_PER_DENSITY = 100  # 10 HU steps, so that a voxel is one byte


@dataclass(frozen=True)
class Patient:
    name: str
    held_back: bool
    density: Image
    skull_base_mm: np.ndarray | None  # None for a chest


def write_cache(patients: list[Patient], path: Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    for patient in patients:
        grid = patient.density.grid
        entries = {
            "density": (patient.density.values * _LEVELS_PER_DENSITY).round().byte().numpy(),
            "geometry": np.vstack([grid.spacing_mm, grid.origin_mm, grid.direction]),
            "held_back": np.array(patient.held_back),
            "skull_base": np.empty(0) if patient.skull_base_mm is None else patient.skull_base_mm,
        }
        arrays |= {f"{patient.name}/{key}": value for key, value in entries.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path, **arrays)  # type: ignore[arg-type]


def read_cache(path: Path, device: torch.device) -> list[Patient]:
    patients = []
    with np.load(path) as arrays:
        for name in dict.fromkeys(key.split("/")[0] for key in arrays):
            values = torch.from_numpy(arrays[f"{name}/density"]).to(device) / _LEVELS_PER_DENSITY
            geometry, base_mm = arrays[f"{name}/geometry"], arrays[f"{name}/skull_base"]
            density = Image(values, Grid(values.shape[::-1], geometry[0], geometry[1], geometry[2:]))
            patients.append(
                Patient(name, bool(arrays[f"{name}/held_back"]), density, base_mm if len(base_mm) else None)
            )
    return patients
