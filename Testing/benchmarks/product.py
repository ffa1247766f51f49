"""Run the product on one case and print a JSON line, as the peers' script does.

Usage: python -m Testing.benchmarks.product VARIANT CASE_FOLDER YARDSTICK_FOLDER
"""

import json
import sys
import time
from pathlib import Path

VARIANTS = {
    "rigid": {
        "dlreg": {},
        "dlreg_head": {"focus": "head"},
        "dlreg_whole": {"focus": "whole"},
        "dlreg_head_no_refine": {"focus": "head", "refine": False},
    },
    "lung": {"dlreg": {}, "dlreg_quick": {"quick": True}, "dlreg_no_refine": {"refine": False}},
}


def kind_of(case):
    return case.name.split("-")[0]


def measure(variant, case, yardstick):
    """The first call in a new process, with its imports done and the images in memory: what the peers are timed on."""
    import numpy as np
    import SimpleITK as sitk

    import DLRegistrationLib as dlr
    import DLRegistrationLib.networks.loading
    import DLRegistrationLib.registration.deformable
    import DLRegistrationLib.registration.rigid

    sys.path.append(str(yardstick))
    from score import score

    register = dlr.register_rigid if kind_of(case) == "rigid" else dlr.register_deformable
    images = [sitk.ReadImage(case / f"{name}.nii") for name in ("fixed", "moving")]
    began = time.perf_counter()
    result = register(*images, **VARIANTS[kind_of(case)][variant])
    seconds = time.perf_counter() - began
    figures = {"seconds": seconds, "verdict": result.verdict, **score(case, result.to_sitk())}
    if kind_of(case) == "lung":
        points_mm = np.loadtxt(case / "points.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))
        there, result = result.fixed_to_moving, None  # or both results would count towards the peak memory
        back = register(*images[::-1], **VARIANTS["lung"][variant]).fixed_to_moving
        figures["there_and_back_mm"] = float(np.linalg.norm(back(there(points_mm)) - points_mm, axis=1).mean())
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))))
