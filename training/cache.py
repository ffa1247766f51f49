"""The training cache: prepared scans in one file that needs only numpy to read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Grid, Volume

CACHE = Path(__file__).resolve().parents[1] / "build" / "training-cache.npz"
LABELS = 5  # 1 to 3 lie in the head, and 4 and 5 in the neck
_LEVELS_PER_DENSITY = 100  # 10 HU steps, so that a voxel is one byte


@dataclass(frozen=True)
class Entry:
    """One CT or one pair. Volumes are bytes, and a pair's moving scan is placed where the network meets it."""

    split: str
    fixed: Volume
    skull_base_mm: np.ndarray | None = None  # None for a chest
    fixed_labels: Volume | None = None  # on its scan's grid, as are the moving ones
    moving: Volume | None = None
    moving_labels: Volume | None = None
    twin: Volume | None = None  # the moving scan, registered onto the fixed grid
    centre_mm: np.ndarray | None = None  # of a rigid pair's view
    landmarks_mm: np.ndarray | None = None  # [2, n, 3]: fixed, then moving


def stored(density: Image) -> Volume:
    return Volume((density.values * _LEVELS_PER_DENSITY).round().byte().numpy(), density.grid)


def density_of(volume: Volume, device: torch.device) -> Image:
    return Image(torch.from_numpy(volume.voxels).to(device) / _LEVELS_PER_DENSITY, volume.grid)


def one_hot(labels: Volume, wanted: list[int], device: torch.device) -> Image:
    """A channel for each wanted label, to be interpolated linearly: the nearest neighbour passes no gradient."""
    values = torch.from_numpy(labels.voxels).to(device)
    return Image((values == values.new_tensor(wanted)[:, None, None, None]).float(), labels.grid)


def write_cache(entries: list[Entry], credits: dict[str, str], path: Path) -> None:
    """`credits` says what a model of each kind is trained on."""
    arrays: dict[str, Any] = {f"credit/{kind}": text for kind, text in credits.items()}
    for number, entry in enumerate(entries):
        for name, value in vars(entry).items():
            if isinstance(value, Volume):
                arrays[f"{number}/{name}"] = value.voxels
                arrays[f"{number}/{name}/grid"] = np.vstack(
                    [value.grid.spacing_mm, value.grid.origin_mm, value.grid.direction]
                )
            elif value is not None:
                arrays[f"{number}/{name}"] = value
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(unfinished := path.with_suffix(".unfinished.npz"), **arrays)
    unfinished.replace(path)


def read_cache(path: Path) -> tuple[list[Entry], dict[str, str]]:
    groups: dict[str, dict[str, Any]] = {}
    with np.load(path) as arrays:
        for key in (key for key in arrays if not key.endswith("/grid")):
            (group, name), value = key.split("/"), arrays[key]
            if f"{key}/grid" in arrays:
                place = arrays[f"{key}/grid"]
                value = Volume(value, Grid(value.shape[::-1], place[0], place[1], place[2:]))
            groups.setdefault(group, {})[name] = str(value) if group == "credit" or name == "split" else value
    credits = groups.pop("credit")
    return [Entry(**fields) for fields in groups.values()], credits
