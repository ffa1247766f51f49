"""Seeded pairs that are usual, hard in one way, or hopeless, for setting and checking the verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from DLRegistrationLib.compute.filters import blur, regrid
from DLRegistrationLib.compute.image import Image, as_tensor
from DLRegistrationLib.compute.sampling import lattice, warp
from DLRegistrationLib.geometry import Grid, Rigid, Volume

from .data.public import skull_base_mm
from .made.breathing import Chest, point_pairs
from .made.head_pairs import Posture, as_cbct, mapped, with_supports
from .made.randomness import Dice
from .validation_cases import fine_density

HARD = {
    "rigid": (
        *("dental streaks", "mask and couch", "moved jaw", "weight loss", "short", "off-centre"),
        *("uncalibrated", "50 mm, 15 degrees", "low dose", "contrast", "thick slices"),
    ),
    "deformable": ("40 mm", "binning artefacts", "low dose", "contrast", "thick slices", "two dates", "uncalibrated"),
}
HOPELESS = "another patient", "mirrored", "wrong spacing", "only noise"


@dataclass(frozen=True)
class Trial:
    fault: str  # "usual", or one of HARD or HOPELESS
    fixed: Volume
    moving: Volume
    fixed_mm: np.ndarray  # in the head, or in the lungs
    moving_mm: np.ndarray  # NaN where no transform is right


def trials(kind: str, paths: list[Path], count: int, seed: int) -> Iterator[Trial]:
    """Half are hard and a tenth hopeless. Each patient's come together, and any one can be made again alone."""
    for number in sorted(range(count), key=lambda n: _patient(n, paths)):
        yield trial(kind, paths, number, seed)


def _patient(number: int, paths: list[Path]) -> int:
    return int(np.random.default_rng(number).integers(len(paths)))


def trial(kind: str, paths: list[Path], number: int, seed: int) -> Trial:
    tens, place = divmod(number, 10)
    fault = (
        "usual" if place > 5 else HOPELESS[tens % 4] if place == 5 else HARD[kind][(5 * tens + place) % len(HARD[kind])]
    )
    dice, patient = Dice(1000 * seed + number, torch.device("cpu")), _patient(number, paths)
    make = _head if kind == "rigid" else _chest
    made = make(paths[patient], fault, dice)
    if fault not in HOPELESS:
        return made
    voxels, grid = made.moving.voxels, made.moving.grid
    if fault == "another patient":
        moving = make(paths[patient - 1], "usual", dice).moving
    elif fault == "mirrored":
        moving = Volume(voxels[:, :, ::-1], grid)
    elif fault == "only noise":
        moving = Volume(voxels + dice.rng.normal(0, 30_000, grid.shape).astype(np.float32), grid)
    else:  # a field can follow a small error of scale
        moving = Volume(voxels, replace(grid, spacing_mm=grid.spacing_mm * (1.1 if kind == "rigid" else [1, 1, 2.5])))
    return replace(made, moving=moving, moving_mm=made.moving_mm * np.nan)


def _in_hu(density: Tensor, grid: Grid) -> Volume:
    return Volume((1000 * density - 1000).numpy(), grid)


def _thick(scan: Volume, slice_mm: float) -> Volume:
    grid = scan.grid.with_spacing([*scan.grid.spacing_mm[:2], slice_mm])
    return Volume(
        regrid(Image(torch.from_numpy(scan.voxels), scan.grid), grid, [0, 0, 0.35 * slice_mm]).values.numpy(), grid
    )


@lru_cache(2)
def _head_ct(path: Path) -> tuple[Image, np.ndarray]:
    return fine_density(path, [1.5, 1.5, 2.5]), skull_base_mm(path)


def _head(path: Path, fault: str, dice: Dice) -> Trial:
    ct, base_mm = _head_ct(path)
    grid = Grid.centred([176, 176, 44 if fault == "short" else 88], [1.45, 1.45, 2], 0)
    isocentre_mm = base_mm + np.array([0, -15, 0 if fault == "short" else -25]) + dice.rng.uniform(-15, 15, 3)
    if fault == "off-centre":
        isocentre_mm[:2] += dice.rng.choice([-1, 1], 2) * [dice.between(60, 85), dice.between(0, 40)]
    error = Rigid.about(np.zeros(3), dice.rng.uniform(-3, 3, 3), dice.rng.uniform(-8, 8, 3))
    if fault.startswith("50 mm"):
        turn, shift = (vector / np.linalg.norm(vector) for vector in dice.rng.normal(size=(2, 3)))
        error = Rigid.about(np.zeros(3), dice.between(12, 15) * turn, dice.between(40, 50) * shift)
    posture, points = Posture.drawn(base_mm, dice), lattice(grid, np.eye(4), ct.values)
    if fault == "moved jaw":
        posture = replace(posture, jaw=Rigid.about(base_mm + np.array([0, -20, 15]), [-dice.between(6, 10), 0, 0]))
    skull_still = mapped(Rigid(translation_mm=isocentre_mm).after(error).matrix, points)
    sources = skull_still + posture.displacement_mm(skull_still)
    to_ct, height = Image(sources - points, grid), sources[2] - base_mm[2]
    patient, planned = warp(ct, to_ct).values, ct.values
    day = blur(patient - 0.2 * (patient - 1).clamp(0, 1.5) ** 2, dice.between(0.8, 1.5) / grid.spacing_mm)
    if fault == "weight loss":
        deep = blur((day > 0.5).float(), dice.between(6, 9) / grid.spacing_mm)
        day = day * torch.where((height < 15) & (day < 1.15), ((deep - 0.72) / 0.08).clamp(0, 1), 1)
    elif fault == "contrast":
        planned = planned + 0.25 * (dice.smooth(ct.grid, 7) > 0.8) * ((planned - 1).abs() < 0.1)
    elif fault == "mask and couch":
        for _ in range(4):  # each is drawn by chance
            day = with_supports(day, points, 1.5, dice)
    elif fault == "dental streaks":
        x, y, z = sources - as_tensor(base_mm + np.array([dice.between(-25, 25), -75, -25]), day).view(3, 1, 1, 1)
        rays = sum(torch.sin(n * torch.atan2(y, x) + dice.between(0, 6)) for n in (6, 14, 26, 44))
        day = day + (z.abs() < 14) * (0.5 * rays / (1 + torch.hypot(x, y) / 40) + 6 * (torch.hypot(x, y) < 5))
    cbct = as_cbct(day, points, grid, dice)
    cbct = cbct + (0.5 if fault == "low dose" else 0.1) * blur(dice.noise(*grid.shape), 0.6) * (cbct > 0)
    seen = (patient > 0.8) & (cbct > 0.4) & (height < 70)
    in_cbct, in_ct = point_pairs(seen & (height > 0) if (seen & (height > 0)).any() else seen, to_ct, dice)
    fixed, moving = _in_hu(planned, ct.grid), _in_hu(cbct, grid)
    if fault == "uncalibrated":
        moving = Volume((moving.voxels + dice.between(0, 3000)) * dice.rng.choice([0.02, 0.4, 3.0]), grid)
    elif fault == "thick slices":
        fixed, moving = _thick(fixed, 5), _thick(moving, 5)
    return Trial(fault, fixed, moving, in_ct, in_cbct)


@lru_cache(2)
def _chest_ct(path: Path) -> Chest:
    return Chest.of(fine_density(path, [1.3, 1.3, 1.6]))


def _chest(path: Path, fault: str, dice: Dice) -> Trial:
    chest = _chest_ct(path)
    ct = Image(chest.image.values[0], chest.image.grid)
    grid = ct.grid.box(np.zeros(3), ct.grid.size - 3).with_spacing([1.4, 1.4, 2.5])
    depth_mm = dice.rng.choice([-1, 1]) * (40 if fault == "40 mm" else dice.between(8, 22))
    seed = int(dice.rng.integers(2**30))
    breath = chest.breath(grid, depth_mm, Dice(seed, ct.values.device))
    fixed, field, in_lung, moving = (
        breath.density,
        breath.field,
        breath.in_lung * breath.in_cavity,
        regrid(ct, grid).values,
    )
    if fault == "binning artefacts":  # two slabs of 20 mm are from a breath half as deep
        other = chest.breath(grid, depth_mm / 2, Dice(seed, ct.values.device))
        slabs = torch.arange(len(fixed))[:, None, None] // 8
        wrong = torch.isin(slabs, torch.from_numpy(dice.rng.choice(len(fixed) // 12, 2, replace=False) + 1))
        fixed, field = (
            torch.where(wrong, other.density, fixed),
            Image(torch.where(wrong, other.field.values, field.values), grid),
        )
    elif fault == "contrast":
        moving = (
            moving
            + 0.35 * (moving - 0.3).clamp(0, 0.7) / 0.7 * regrid(Image(chest.image.values[2], ct.grid), grid).values
        )
    fixed_mm, moving_mm = point_pairs(blur(in_lung, 2.5 / grid.spacing_mm) > 0.95, field, dice)
    noise = (0.12 if fault == "low dose" else 0.03) * 3 * blur(dice.noise(2, *grid.shape), [0.7, 0.7, 0.45])
    scans = [_in_hu(fixed + noise[0], grid), _in_hu(moving + noise[1], grid)]
    is_seen = grid.holds(moving_mm)
    if fault == "thick slices":
        scans = [_thick(scan, dice.rng.choice([5, 6.0])) for scan in scans]
    elif fault == "uncalibrated":
        scans[1] = Volume((scans[1].voxels + 1024) * dice.between(0.7, 1.3), grid)
    elif fault == "two dates":
        away = Rigid.about(grid.centre_mm, dice.rng.uniform(-6, 6, 3), dice.rng.uniform(-300, 300, 3))
        scans[1], moving_mm = Volume(scans[1].voxels, away.carry(grid)), away(moving_mm)
    return Trial(fault, scans[0], scans[1], fixed_mm[is_seen], moving_mm[is_seen])
