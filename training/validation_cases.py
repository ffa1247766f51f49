"""Whole cases with known answers from the held-back patients: python -m training.validation_cases FOLDER

Parameters and verdict limits are chosen on these. Each case is a folder that the benchmark can read.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
import torch

from DLRegistrationLib import read_volume
from DLRegistrationLib.compute.fields import field_value
from DLRegistrationLib.compute.filters import blur, regrid, slopes
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.compute.sampling import lattice, resample, warp
from DLRegistrationLib.geometry import Grid, Rigid, Volume
from DLRegistrationLib.io.volumes import image_of, volume_of

from .alignment import labels_on
from .data.public import DATA, labels_of, scan_paths, skull_base_mm
from .made.breathing import Chest, point_pairs
from .made.head_pairs import Posture, as_cbct, mapped, with_supports
from .made.randomness import Dice

_MANIFESTS = {"heads": "rigid-console-*-kbp*", "daily-heads": "rigid-daily-*", "lungs": "lung-fine-*"}


class Case(NamedTuple):
    fixed: Image
    moving: Image
    points_mm: dict[str, tuple[np.ndarray, np.ndarray]]  # fixed and moving, by group
    labels: tuple[Volume, ...] = ()  # fixed and moving


def fine_density(path: Path, spacing_mm: list[float]) -> Image:
    volume = read_volume(path)
    target = volume.grid.with_spacing(spacing_mm)
    reference = image_of(Volume(np.zeros(target.shape, np.float32), target))
    fine = sitk.Resample(image_of(volume), reference, sitk.Transform(), sitk.sitkBSpline, -1000, sitk.sitkFloat32)
    return Image(torch.tensor(volume_of(fine).voxels / 1000 + 1).clamp_min(0), target)


def head_case(path: Path, largest_mm: float, largest_deg: float, dice: Dice, in_ct_frame: bool = False) -> Case:
    """The CBCT is in the machine's own coordinates, unless it is `in_ct_frame`."""
    ct, base_mm = fine_density(path, [1.1, 1.1, 2.5]), skull_base_mm(path)
    isocentre_mm = base_mm + np.array([0, -15, -25]) + dice.rng.uniform(-20, 20, 3)
    grid = Grid.centred([256, 256, 88], [1, 1, 2], 0)
    error = Rigid.about(np.zeros(3), *(dice.rng.uniform(-most, most, 3) for most in (largest_deg, largest_mm)))
    points = lattice(grid, np.eye(4), ct.values)
    skull_still = mapped(Rigid(translation_mm=isocentre_mm).after(error).matrix, points)
    sources = skull_still + Posture.drawn(base_mm, dice).displacement_mm(skull_still)
    to_ct = Image(sources - points, grid)
    patient = warp(ct, to_ct).values
    # A cone-beam scan is less sharp than a CT, and its scatter flattens dense bone.
    softened = blur(patient - 0.2 * (patient - 1).clamp(0, 1.5) ** 2, dice.between(0.6, 1.5) / grid.spacing_mm)
    cbct = as_cbct(with_supports(softened, points, 1, dice), points, grid, dice)
    cbct = cbct + 0.04 * blur(dice.noise(*grid.shape), 0.6) * 2.5 * (cbct > 0)
    height, seen = sources[2] - base_mm[2], (patient > 0.8) & (cbct > 0.4)
    regions = {"head": seen & (height > 0) & (height < 70), "neck": seen & (height < -40) & (height > -110)}
    shift = Rigid(translation_mm=isocentre_mm * in_ct_frame)
    pairs = {name: point_pairs(region, to_ct, dice) for name, region in regions.items() if region.any()}
    contours, labels = labels_of(path, read_volume(path)), []
    if contours and in_ct_frame:
        labels = [contours, Volume(labels_on(contours, grid, field_value(to_ct)).voxels, shift.carry(grid))]
    points_mm = {name: (in_ct, shift(in_cbct)) for name, (in_cbct, in_ct) in pairs.items()}
    return Case(ct, Image(cbct, shift.carry(grid)), points_mm, tuple(labels))


def lung_case(path: Path, diaphragm_mm: float, dice: Dice) -> Case:
    """The scan is the moving phase."""
    chest = Chest.of(fine_density(path, [1.0, 1.0, 1.25]))
    ct = Image(chest.image.values[0], chest.image.grid)
    grid = ct.grid.box(np.zeros(3), ct.grid.size - 3).with_spacing([1.1, 1.1, 2.5])
    breath, moving = chest.breath(grid, diaphragm_mm, dice), regrid(ct, grid).values
    field, fixed, in_lung, in_cavity = breath.field, breath.density, breath.in_lung, breath.in_cavity

    sharpness = slopes(blur(fixed, [1.5, 1.5, 0.7])).norm(dim=0)
    deep = (blur(in_lung * in_cavity, 2.5 / grid.spacing_mm) > 0.95) & (sharpness > 0.02)
    groups = {"lung": deep, "bone": (fixed > 1.25) & (in_cavity < 0.01)}
    groups["organs"] = (blur(in_cavity, 5 / grid.spacing_mm) > 0.95) & (fixed > 0.8) & (in_lung < 0.01)
    noise = dice.between(0.02, 0.045) * 4 * blur(dice.noise(2, *grid.shape), [0.8, 0.8, 0.45])
    pairs = {name: point_pairs(where, field, dice) for name, where in groups.items()}
    return Case(Image(fixed + noise[0], grid), Image(moving + noise[1], grid), pairs)


def trunk_case(path: Path, dice: Dice) -> Case:
    """A poor CBCT of the lower chest: organs have moved, the field cuts the body, and its rim is bright."""
    patient, ct, pairs, _ = lung_case(path, dice.between(4, 10), dice)
    grid = Grid.centred([240, 240, 60], [1.1, 1.1, 3], 0)
    centre_mm = patient.grid.centre_mm + np.array([0, 10, -60]) + dice.vector(20)
    cbct_to_patient = Rigid.about(np.zeros(3), dice.vector(3), centre_mm)
    density, points = resample(patient, grid, cbct_to_patient).values, lattice(grid, np.eye(4), patient.values)
    radius = torch.hypot(points[0], points[1])
    rim = 1.2 * ((radius - 132) / 7).exp() * (1 + 0.5 * dice.smooth(grid, 100))
    blotches = 0.04 * dice.smooth(grid, np.array([12, 6, 9])) + 0.04 * dice.smooth(grid, 4)
    cbct = (0.7 * density + (0.15 + rim + blotches) * blur(density.clamp_max(1), 4)) * (radius < 132)
    in_cbct = cbct_to_patient.inverse()(pairs["bone"][0])
    seen = (np.abs(in_cbct) < [100, 100, 85]).all(1)
    return Case(ct, Image(cbct, grid), {"trunk": (pairs["bone"][1][seen], in_cbct[seen])})


def save_case(case: Case, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, image in zip(("fixed", "moving"), case[:2], strict=True):
        hu = (1000 * image.values - 1000).round().short().numpy()
        sitk.WriteImage(image_of(Volume(hu, image.grid)), folder / f"{name}.nii")
    for name, labels in zip(("fixed", "moving"), case.labels, strict=False):
        sitk.WriteImage(image_of(labels), folder / f"{name}_labels.nii.gz")
    rows = [[group, *row.round(4)] for group, pair in case.points_mm.items() for row in np.hstack(pair)]
    header = "group,fixed_x,fixed_y,fixed_z,moving_x,moving_y,moving_z"
    np.savetxt(folder / "points.csv", rows, "%s", ",", header=header, comments="")
    print(folder.name, flush=True)


def write_manifest(cases: list[Path], path: Path) -> None:
    files = {"fixed": "fixed.nii", "moving": "moving.nii", "fixed_points": "points.csv", "moving_points": "points.csv"}
    files |= {f"{name}_labels": f"{name}_labels.nii.gz" for name in ("fixed", "moving")}
    rows = [
        [case.name, *(f"{case.name}/{file}" if (case / file).exists() else "" for file in files.values())]
        for case in cases
    ]
    path.write_text("".join(",".join(row) + "\n" for row in [["patient", *files], *rows]), encoding="utf-8")


def write_cases(folder: Path, data: Path) -> None:
    dice = Dice(1, torch.device("cpu"))
    for name, path in scan_paths(data, "head-neck", held_back=True).items():
        for size, limits in {"small": (8, 3), "large": (30, 12)}.items():
            save_case(head_case(path, *limits, dice), folder / f"rigid-console-{size}-{name}")
    for name, path in scan_paths(data, "chest", held_back=True).items():
        for diaphragm_mm in (12, -20, 30):
            case = lung_case(path, diaphragm_mm, dice)
            save_case(case, folder / f"lung-fine-{name}{diaphragm_mm:+}")
            # Scans made coarse by interpolation alone are aliased, so each shows other vessels.
            fixed, moving = (regrid(scan, scan.grid.with_spacing([4, 4, 5])) for scan in case[:2])
            save_case(Case(fixed, moving, case.points_mm), folder / f"lung-coarse-{name}{diaphragm_mm:+}")
    for name, path in scan_paths(data, "chest", held_back=True).items():
        for number in range(3):
            save_case(trunk_case(path, dice), folder / f"rigid-console-trunk{number}-{name}")
    for name, path in scan_paths(data, "head-neck", held_back=True).items():
        for number in range(2):
            save_case(head_case(path, 15, 3, dice, in_ct_frame=True), folder / f"rigid-daily-{number}-{name}")
    for manifest, pattern in _MANIFESTS.items():
        write_manifest(sorted(folder.glob(pattern)), folder / f"{manifest}.csv")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, default=DATA)
    write_cases(**vars(parser.parse_args()))
