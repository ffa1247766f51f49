"""Time carrying 30 structures, and the report: python -m Testing.benchmarks.answers FIXED MOVING

The scans are resampled to 512 x 512 x 150. The structures are the body, both lungs and 27 balls of 4 to 40 mm radius.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import ndimage

import DLRegistrationLib as dlr
from DLRegistrationLib.anatomy.breathing import lungs_in, thinned_for_lungs
from DLRegistrationLib.clinic.carrying import pulled
from DLRegistrationLib.geometry import Grid, Volume
from DLRegistrationLib.geometry.outlines import traced
from DLRegistrationLib.io.dicom.structure_sets import write_structures
from DLRegistrationLib.results.pair_report import write_pair_report
from Testing import exports


def _contours(mask, grid):
    share = Volume(ndimage.gaussian_filter(mask.voxels.astype(np.float32), 0.7), mask.grid)
    planes = pulled(share, grid, None, 0).voxels - 0.5
    return [
        grid.index_to_lps(np.c_[line, np.full(len(line), k)])
        for k, plane in enumerate(planes)
        for line in traced(plane)
    ]


def _write(paths, folder):
    for name, path in zip(("moving", "fixed"), paths[::-1], strict=True):
        scan = dlr.read_volume(path)
        grid = Grid.centred((512, 512, 150), (0.98, 0.98, 2), scan.grid.centre_mm)
        scan = Volume(pulled(scan, grid, None, -1000).voxels.clip(-1500), grid)
        exports.write_images(images := exports.images_of_volume(scan, False), folder / name)
    thin, rng = thinned_for_lungs(scan), np.random.default_rng(0)
    lungs, is_left = lungs_in(thin).voxels, thin.grid.points_mm()[..., 0] > grid.centre_mm[0]
    masks = {"Body": (thin.voxels > -400) | lungs, "Lung L": lungs & is_left, "Lung R": lungs & ~is_left}
    rois = {name: _contours(Volume(mask, thin.grid), grid) for name, mask in masks.items()}
    for number, radius_mm in enumerate(np.geomspace(4, 40, 27)):
        rois[f"Ball {number}"] = exports.ball(
            rng.choice(thin.grid.points_mm()[lungs]), radius_mm, exports.heights_of(images)
        )
    exports.save(exports.structure_set(images, rois), folder / "fixed" / "rs")


def _timed(name, action):
    began, found = time.perf_counter(), action()
    print(f"{name:46} {time.perf_counter() - began:.2f} s")
    return found


def _run(kind, folder):
    scans = [dlr.read_volume(folder / name) for name in ("fixed", "moving")]
    _timed("Reading the structure set", lambda: scans[0].records)
    result = getattr(dlr, f"register_{kind}")(*scans)
    carried = _timed(f"Carrying it, {kind}, with the inverse", lambda: result.carried)["moving"].structures
    _timed("Cutting and writing it", lambda: write_structures(carried, scans[1].identity, "", folder / "rs"))
    _timed("The report, with its fusion", lambda: write_pair_report(result, folder / "report", False))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs=2, type=Path)
    with tempfile.TemporaryDirectory() as folder:
        _write(parser.parse_args().scans, Path(folder))
        for kind in ("rigid", "deformable"):
            _run(kind, Path(folder))


if __name__ == "__main__":
    main()
