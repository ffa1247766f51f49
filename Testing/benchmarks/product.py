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
    "lung": {"dlreg": {}, "dlreg_no_refine": {"refine": False}},
}


def kind_of(case):
    return case.name.split("-")[0]


def measure(variant, case, yardstick):
    """The first call in a new process, with its imports done and the images in memory: what the peers are timed on."""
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
    return {"seconds": seconds, "verdict": result.verdict, **score(case, result.to_sitk())}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))))
