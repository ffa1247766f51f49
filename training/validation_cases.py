"""Whole cases with known answers from the held-back patients: python -m training.validation_cases FOLDER

Parameters and verdict limits are chosen on these. Each case is a folder that the benchmark can read.
"""

import argparse
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from DLRegistrationLib import read_volume
from DLRegistrationLib.anatomy.lungs import lung_mask
from DLRegistrationLib.compute.filters import blur, regrid, slopes
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.compute.sampling import lattice, resample, warp
from DLRegistrationLib.geometry import Grid, Rigid, Volume
from DLRegistrationLib.io.volumes import image_of, volume_of

from .head_pairs import Posture, as_cbct, mapped, with_supports
from .pack import skull_base_mm
from .patients import DATA, scan_paths
from .randomness import Dice

Case = tuple[Image, Image, dict[str, tuple[np.ndarray, np.ndarray]]]  # fixed, moving, and point pairs by group


def _fine_density(path: Path, spacing_mm: list[float]) -> Image:
    volume = read_volume(path)
    target = volume.grid.with_spacing(spacing_mm)
    reference = image_of(Volume(np.zeros(target.shape, np.float32), target))
    fine = sitk.Resample(image_of(volume), reference, sitk.Transform(), sitk.sitkBSpline, -1000, sitk.sitkFloat32)
    return Image(torch.tensor(volume_of(fine).voxels / 1000 + 1).clamp_min(0), target)


def _pairs(where: Tensor, field: Image, dice: Dice) -> tuple[np.ndarray, np.ndarray]:
    """Random voxels of a field's grid, and where the field sends them."""
    chosen = dice.rng.choice(where.nonzero().numpy(), 300)
    points_mm = field.grid.index_to_lps(chosen[:, ::-1])
    return points_mm, points_mm + field.values.movedim(0, -1).numpy()[tuple(chosen.T)]


def head_case(path: Path, largest_mm: float, largest_deg: float, dice: Dice) -> Case:
    ct, base_mm = _fine_density(path, [1.1, 1.1, 2.5]), skull_base_mm(path)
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
    return ct, Image(cbct, grid), {name: _pairs(r, to_ct, dice)[::-1] for name, r in regions.items() if r.any()}


def lung_case(path: Path, diaphragm_mm: float, dice: Dice) -> Case:
    """The scan is the moving phase. The lungs and all between and below them slide within the ribs."""
    ct = _fine_density(path, [1.0, 1.0, 1.25])
    lungs = torch.from_numpy(lung_mask(Volume(blur(ct.values, 1).numpy(), ct.grid)))
    below = lungs.flip(0).cummax(0).values.flip(0)
    cavity = below.cummax(1).values & below.flip(1).cummax(1).values.flip(1)
    ct = Image(torch.stack([blur(ct.values, 0.7), lungs.float(), blur(cavity.float(), 1.2)]), ct.grid)

    grid = ct.grid.box(np.zeros(3), ct.grid.size - 3).with_spacing([1.1, 1.1, 2.5])
    low_mm, high_mm = Volume(lungs.numpy(), ct.grid).bounds_mm()
    in_lung_box = Grid(grid.size, grid.spacing_mm / (high_mm - low_mm), (grid.origin_mm - low_mm) / (high_mm - low_mm))
    x, y, z = lattice(in_lung_box, np.eye(4), ct.values)  # from 0 to 1 across the lungs
    depth = (1 - z).clamp(0, 0.9) ** 1.3
    slabs = 1 + 0.05 * dice.noise(len(z) // 8 + 1).repeat_interleave(8)[: len(z), None, None]
    wall = diaphragm_mm * torch.stack([0.1 * (0.5 - x) * depth, 0.15 * (1 - y), -0.05 * (1 - y)])
    uneven = sum(share * dice.smooth(grid, length_mm, 3) for share, length_mm in ((0.06, 70), (0.025, 30), (0.012, 14)))
    inner = abs(diaphragm_mm) * uneven * (0.5 + depth)
    inner[2] += diaphragm_mm * depth * (0.6 + 0.5 * y)
    in_cavity = warp(ct, Image(wall, grid), "border").values[2]
    field = Image((wall + inner * in_cavity) * slabs, grid)
    fixed, in_lung, _ = warp(ct, field, "border").values
    swelling = sum(slopes(blur(inner[axis], 4))[axis] / grid.spacing_mm[axis] for axis in range(3))
    fixed = fixed * (1 + swelling * in_lung * (fixed < 0.5))
    moving = regrid(Image(ct.values[0], ct.grid), grid).values

    sharpness = slopes(blur(fixed, [1.5, 1.5, 0.7])).norm(dim=0)
    deep = (blur(in_lung * in_cavity, 2.5 / grid.spacing_mm) > 0.95) & (sharpness > 0.02)
    groups = {"lung": deep, "bone": (fixed > 1.25) & (in_cavity < 0.01)}
    groups["organs"] = (blur(in_cavity, 5 / grid.spacing_mm) > 0.95) & (fixed > 0.8) & (in_lung < 0.01)
    noise = dice.between(0.02, 0.045) * 4 * blur(dice.noise(2, *grid.shape), [0.8, 0.8, 0.45])
    pairs = {name: _pairs(where, field, dice) for name, where in groups.items()}
    return Image(fixed + noise[0], grid), Image(moving + noise[1], grid), pairs


def trunk_case(path: Path, dice: Dice) -> Case:
    """A poor CBCT of the lower chest: organs have moved, the field cuts the body, and its rim is bright."""
    patient, ct, pairs = lung_case(path, dice.between(4, 10), dice)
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
    return ct, Image(cbct, grid), {"trunk": (pairs["bone"][1][seen], in_cbct[seen])}


def save_case(case: Case, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, image in zip(("fixed", "moving"), case[:2], strict=True):
        hu = (1000 * image.values - 1000).round().short().numpy()
        sitk.WriteImage(image_of(Volume(hu, image.grid)), folder / f"{name}.nii")
    rows = [[group, *row.round(4)] for group, pair in case[2].items() for row in np.hstack(pair)]
    header = "group,fixed_x,fixed_y,fixed_z,moving_x,moving_y,moving_z"
    np.savetxt(folder / "points.csv", rows, "%s", ",", header=header, comments="")
    print(folder.name, flush=True)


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
            save_case((fixed, moving, case[2]), folder / f"lung-coarse-{name}{diaphragm_mm:+}")
    for name, path in scan_paths(data, "chest", held_back=True).items():
        for number in range(3):
            save_case(trunk_case(path, dice), folder / f"rigid-console-trunk{number}-{name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, default=DATA)
    write_cases(**vars(parser.parse_args()))
