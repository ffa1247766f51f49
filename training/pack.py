"""Pack the public scans into the training cache: python -m training.pack"""

import argparse
from pathlib import Path

import numpy as np
import torch

from DLRegistrationLib import read_volume
from DLRegistrationLib.registration.preprocessing import prepare, shrink

from .cache import CACHE, Patient, write_cache
from .patients import DATA, VISIBLE_FEMALE_SKULL_BASE_MM, scan_paths

_BRAINSTEM_BIT = 1


def skull_base_mm(scan: Path) -> np.ndarray:
    """The lower end of the contoured brainstem, which lies in the foramen magnum."""
    if scan.name.startswith("visible-female"):
        return np.array(VISIBLE_FEMALE_SKULL_BASE_MM)
    labels = read_volume(scan.with_name(scan.name.replace(".nii", ".labels.nii")))
    points_mm = labels.grid.index_to_lps(np.argwhere(labels.voxels & _BRAINSTEM_BIT)[:, ::-1])
    return points_mm[points_mm[:, 2] < points_mm[:, 2].min() + 4].mean(0)


def pack(data: Path, cache: Path) -> None:
    patients = []
    for site in ("head-neck", "chest"):
        for held_back in (False, True):
            for name, path in scan_paths(data, site, held_back).items():
                density = prepare(read_volume(path), torch.device("cpu")).base
                if site == "chest":
                    patients.append(Patient(name, held_back, density, None))
                else:
                    patients.append(Patient(name, held_back, shrink(density, 3), skull_base_mm(path)))
    if not patients:
        raise SystemExit(f"There are no training scans in {data}.")
    write_cache(patients, cache)
    print(f"{len(patients)} patients, {cache.stat().st_size / 1e6:.1f} MB: {cache}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--cache", type=Path, default=CACHE)
    pack(**vars(parser.parse_args()))
