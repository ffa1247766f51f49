"""Time dlreg from start to exit: python -m Testing.benchmarks.commands rigid FIXED MOVING SCRATCH

First on the scans as they are. Then both are resampled to each size, and saved as NIfTI and as DICOM.
"""

import argparse
import json
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from DLRegistrationLib.io.volumes import image_of
from Testing import exports

from .processes import run
from .sizes import SIZES, at_size

_DLREG = (sys.executable, "-m", "DLRegistrationLib")
_SUFFIXES = {"NIfTI": ".nii", "DICOM": ""}
_IMPORT = "import time; began = time.perf_counter(); import torch; print(time.perf_counter() - began)"


def _save(source, size, stem):
    scan = at_size(source, size)
    exports.write_series(scan, stem, False)
    sitk.WriteImage(image_of(scan), stem.with_suffix(".nii"))


def _figures(kind, scans, out):
    shutil.rmtree(out, ignore_errors=True)
    ended = run(*_DLREG, kind, *scans, "--out", out)
    if ended.status:
        sys.exit("\n".join(ended.lines))
    return json.loads((out / "result.json").read_text())["seconds"]["registration"], ended.seconds, ended.peak_gb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("rigid", "deformable"))
    for name in ("fixed", "moving", "scratch"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=SIZES)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()

    def median(measure):
        return np.median([measure() for _ in range(options.runs)], axis=0)

    def report(name, scans):
        call_s, whole_s, peak_gb = median(lambda: _figures(options.kind, scans, options.scratch / "result"))
        print(f"{name:32} call {call_s:5.2f} s, whole {whole_s:5.2f} s, {peak_gb:.2f} GB", flush=True)

    print(f"--help {median(lambda: run(*_DLREG, '--help').seconds):.2f} s")
    print(f"Importing torch {median(lambda: float(run(sys.executable, '-c', _IMPORT).lines[0])):.2f} s")
    report("As given", [options.fixed, options.moving])
    for size in options.sizes:
        stems = {options.scratch / f"{options.kind}-{size}-{role}": vars(options)[role] for role in ("fixed", "moving")}
        with ProcessPoolExecutor(1) as maker:
            for stem, source in stems.items():
                if not stem.with_suffix(".nii").exists():
                    maker.submit(_save, source, size, stem).result()
        for name, suffix in _SUFFIXES.items():
            report(f"{size}, {name}", [stem.with_suffix(suffix) for stem in stems])
        if size == "usual":
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
                try:
                    report(f"{size}, DICOM, one core busy", list(stems))
                finally:
                    busy.kill()


if __name__ == "__main__":
    main()
