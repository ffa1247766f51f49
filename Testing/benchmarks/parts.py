"""What the network and the refinement each add: python -m Testing.benchmarks.parts VALIDATION_CASES

The capture range is the largest misalignment up to which nine
in ten cases are registered.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from DLRegistrationLib.catalogue import DEFAULT_MODELS, find_model
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.compute.sampling import resample
from DLRegistrationLib.geometry import Grid, Rigid, Volume
from DLRegistrationLib.networks.loading import read_network
from training.board import REGISTER
from training.data.cases import Landmarks, Scans
from training.data.public import DATA, scan_paths
from training.data.sources import read_cases
from training.made.randomness import Dice
from training.validation_cases import lung_case

_REGISTERED_MM = {"rigid": 2.0, "deformable": 2.5}


def turned(heads, degrees):
    """Each CBCT turned about a random axis. It is resampled, so that its header gives nothing away."""
    for seed, scans in enumerate(heads[::2]):
        axis, grid = Rotation.random(random_state=seed).apply([1, 0, 0]), scans.moving.grid
        turn, box = Rigid.about(grid.centre_mm, degrees * axis), Grid.centred(150, 2, grid.centre_mm)
        voxels = resample(Image(torch.tensor(scans.moving.voxels + 1000.0).float(), grid), box, turn.inverse())
        points = Landmarks(scans.landmarks.fixed_mm, turn(scans.landmarks.moving_mm), scans.landmarks.groups)
        yield Scans(scans.fixed, Volume(voxels.values.numpy() - 1000, box), landmarks=points)


def deeper(_, diaphragm_mm):
    for path in scan_paths(DATA, "chest", held_back=True).values():
        case = lung_case(path, diaphragm_mm, Dice(diaphragm_mm, torch.device("cpu")))
        fixed, moving = (Volume(1000 * image.values.numpy() - 1000, image.grid) for image in case[:2])
        yield Scans(fixed, moving, landmarks=Landmarks(*case.points_mm["lung"], ["lung"] * 300))


def run(kind, scans, network, refine):
    """The error in the head or the lungs, and the seconds."""
    began, points = time.perf_counter(), scans.landmarks
    outcome = REGISTER[kind](
        scans.fixed, scans.moving, network, refine=refine, **{"focus": "head"} if kind == "rigid" else {}
    )
    seconds = time.perf_counter() - began
    errors_mm = np.linalg.norm(outcome.fixed_to_moving(points.fixed_mm) - points.moving_mm, axis=1)
    return errors_mm[np.isin(points.groups, ["head", "lung"])].mean(), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--kinds", nargs="+", choices=DEFAULT_MODELS, default=list(DEFAULT_MODELS))
    options = parser.parse_args()
    folder = options.cases
    sweeps = {"rigid": ("heads", turned, (15, 30, 45, 60, 75)), "deformable": ("lungs", deeper, (50, 60, 70, 80))}
    for kind in options.kinds:
        manifest, harder, levels = sweeps[kind]
        network, cases = (
            read_network(find_model(DEFAULT_MODELS[kind])).eval(),
            read_cases(folder / f"{manifest}.csv")[1],
        )
        parts = {"network alone": (network, False), "refinement alone": (None, True), "both": (network, True)}
        usual = [case.read() for case in cases]
        runs = np.array([[run(kind, scans, *part) for part in parts.values()] for scans in usual])
        for name, (errors_mm, seconds) in zip(parts, runs.transpose(1, 2, 0), strict=True):
            seconds = statistics.median(seconds)
            print(f"{kind}, {name}: {errors_mm.mean():.2f} mm (worst {errors_mm.max():.2f}), {seconds:.2f} s")
        for level in levels:
            errors_mm = np.array(
                [[run(kind, scans, *part)[0] for part in parts.values()] for scans in harder(usual, level)]
            )
            counts = (errors_mm < _REGISTERED_MM[kind]).sum(0).tolist()
            print(
                f"  at {level}, registered of {len(errors_mm)}:",
                dict(zip(parts, counts, strict=True)),
                np.median(errors_mm, 0).round(2),
                flush=True,
            )


if __name__ == "__main__":
    main()
