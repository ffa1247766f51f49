"""How well small and awkward tumours are followed: python -m Testing.benchmarks.tumours CHEST_CT...

Each is set into a real chest, which then breathes by the training's simulator. The tumour keeps its shape, and moves
with the lung at its centre. One on the wall is also tried stuck to the wall.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

import DLRegistrationLib as dlr
from DLRegistrationLib.compute.fields import field_value
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Structure, Volume
from DLRegistrationLib.geometry.structure import depth_of
from DLRegistrationLib.io.records import Records
from DLRegistrationLib.io.volumes import LoadedVolume
from training.made.breathing import Chest
from training.made.randomness import Dice

_KINDS = {
    "8 mm": (4, 1.0),
    "ground glass": (9, 0.4),
    "on the wall": (10, 1.03),
    "stuck to the wall": (10, 1.03),
    "on the diaphragm": (10, 1.03),
}


def _places_mm(lungs, rng):
    """A centre for each kind, well apart."""
    depth_mm = ndimage.distance_transform_edt(lungs.voxels, lungs.grid.spacing_mm[::-1])
    normals = np.stack(np.gradient(ndimage.gaussian_filter(depth_mm, 2), *lungs.grid.spacing_mm[::-1])[::-1], -1)
    points_mm, (low_mm, high_mm) = lungs.grid.points_mm(), lungs.bounds_mm()
    across, _, height = np.moveaxis((points_mm - low_mm) / (high_mm - low_mm), -1, 0)
    lower, touching = (height > 0.15) & (height < 0.6), (depth_mm > 5) & (depth_mm < 7)
    wall = (
        lower
        & touching
        & (np.abs(across - 0.5) > 0.33)
        & (np.abs(normals[..., 2]) < 0.3)
        & (normals[..., 0] * (across - 0.5) < 0)
    )
    inner = lower & (depth_mm > 14)
    places = []
    for where in (inner, inner, wall, wall, touching & (normals[..., 2] > 0.8) & (height < 0.5)):
        candidates = points_mm[where]
        for taken in places:
            candidates = candidates[np.linalg.norm(candidates - taken, axis=1) > 50]
        places.append(rng.choice(candidates))
    return places


def case(path, diaphragm_mm, seed):
    """The fixed scan with its tumours drawn, the moving scan, and each tumour's true centre in it."""
    dice, scan = Dice(seed, torch.device("cpu")), dlr.read_volume(path).canonical()
    grid = scan.grid
    chest = Chest.of(Image(torch.tensor(scan.voxels / 1000 + 1).float().clamp_min(0), grid))
    breath = chest.breath(grid, diaphragm_mm, dice)
    to_ct, images = field_value(breath.field), [breath.density.numpy(), chest.image.values[0].numpy()]
    structures, truth = [], {}
    places = _places_mm(Volume(breath.in_lung.numpy() > 0.5, grid), dice.rng)
    for (name, (radius_mm, density)), centre_mm in zip(_KINDS.items(), places, strict=True):
        outwards = (
            np.sign(centre_mm[0] - chest.lung_bounds_mm[:, 0].mean()) * np.array([22, 0, 0]) * name.startswith("stuck")
        )
        truth[name] = to_ct(centre_mm + outwards) - outwards
        for image, at_mm in zip(images[::-1], (truth[name], centre_mm), strict=True):
            share = (
                0.5 + (radius_mm - np.linalg.norm(grid.points_mm() - at_mm, axis=-1)) / grid.spacing_mm.mean()
            ).clip(0, 1)
            image += share * (density - image).clip(0)
        structures.append(Structure(name, depth_of(Volume(share, grid)), "GTV"))
    fixed, moving = (1000 * image - 1000 + dice.rng.normal(0, 25, grid.shape).astype(np.float32) for image in images)
    return LoadedVolume(fixed, grid, None, lambda: Records(structures)), Volume(moving, grid), truth


def errors_mm(fixed, moving, truth):
    result = dlr.register_deformable(fixed, moving)
    carried = map(result.to_moving.structure, fixed.records.structures)
    return [float(np.linalg.norm(one.centre_mm - truth[one.name])) for one in carried]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chests", nargs="+", type=Path)
    cases = [(path, depth_mm) for path in parser.parse_args().chests for depth_mm in (12, -15, 22)]
    rows = [errors_mm(*case(path, depth_mm, seed)) for seed, (path, depth_mm) in enumerate(cases)]
    for name, column in zip(_KINDS, np.transpose(rows), strict=True):
        print(f"{name:18} mean {column.mean():.2f} mm, worst {column.max():.2f} mm, of {len(column)}")


if __name__ == "__main__":
    main()
