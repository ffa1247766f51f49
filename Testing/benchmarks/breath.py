"""Time a ten-phase 4DCT from DICOM to all results: python -m Testing.benchmarks.breath INHALE EXHALE SCRATCH

The phases are the first scan, deformed part of the way to the second, with noise of their own. It needs Linux.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import DLRegistrationLib as dlr
from DLRegistrationLib.geometry import Grid, Volume
from DLRegistrationLib.io.transforms import sitk_transform
from DLRegistrationLib.io.volumes import resampled, volume_of
from Testing import exports

from .processes import run


def _make(inhale, exhale, folder):
    pair, rng = dlr.register_deformable(exhale, inhale), np.random.default_rng(0)
    field, own = pair.fixed_to_moving, pair.moving.grid
    grid = Grid.centred((512, 512, 140), (0.98, 0.98, max(2, own.extent_mm[2] / 140)), own.centre_mm)
    for number in range(10):
        part = replace(field, vectors_mm=field.vectors_mm * np.float32(1 - np.cos(np.pi * number / 10) ** 4))
        hu = volume_of(resampled(pair.moving.to_sitk(), grid, sitk_transform(part))).voxels
        hu = (hu + 15 * rng.standard_normal(hu.shape, np.float32)).clip(-1500)
        tags = {"SeriesNumber": number, "SeriesDescription": f"T={10 * number}%"}
        exports.write_series(Volume(hu, grid), folder / str(number), False, **tags)


def _seconds(action):
    def once():
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(5))


def _by_simpleitk(folder):
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
    return reader.Execute()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("inhale", "exhale", "scratch"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    options = parser.parse_args()
    folder, out = options.scratch / "4dct", options.scratch / "result"
    if not folder.exists():
        _make(options.inhale, options.exhale, folder)
    series = {"plain": folder / "0"}
    for name, program in {"JPEG lossless": "dcmcjpeg", "RLE": "dcmcrle"}.items():
        if shutil.which(program):
            series[name] = shutil.copytree(folder / "0", options.scratch / name, dirs_exist_ok=True)
            for path in series[name].iterdir():
                subprocess.run([program, path, path], check=True)
    for name, path in series.items():
        ours, theirs = (_seconds(lambda read=read, path=path: read(path)) for read in (dlr.read_volume, _by_simpleitk))
        print(f"Reading a series, {name}: {ours:.2f} s; SimpleITK {theirs:.2f} s")

    def command(*arguments):
        shutil.rmtree(out, ignore_errors=True)
        ended = run(sys.executable, "-m", "DLRegistrationLib", *arguments, "--out", out)
        record = json.loads((out / "result.json").read_text())
        return record["seconds"]["registration"], ended.seconds, ended.peak_gb, record["verdict"]

    pair = statistics.median(command("deformable", folder / "5", folder / "0")[0] for _ in range(3))
    registration, whole, peak_gb, verdict = command("4dct", folder)
    print(f"One pair {pair:.2f} s. Ten phases {registration:.2f} s, {registration / pair:.1f} times that, {verdict}.")
    print(f"The whole command {whole:.1f} s, at most {peak_gb:.2f} GB.")


if __name__ == "__main__":
    main()
