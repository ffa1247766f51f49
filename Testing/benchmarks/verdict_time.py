"""What the verdict adds to a registration's time: python -m Testing.benchmarks.verdict_time CASE...

It is all that follows the last refinement, so it includes the error that remains and unfolding the field.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import DLRegistrationLib as dlr


def _added_share(case):
    kind, moments = "rigid" if case.name.startswith("rigid") else "deformable", {}
    scans = [dlr.read_volume(case / f"{role}.nii") for role in ("fixed", "moving")]
    result = getattr(dlr, f"register_{kind}")(
        *scans, progress=lambda _, text: moments.setdefault(text.split()[0], time.perf_counter())
    )
    print(f"{case.name:24} {result.verdict}")
    return kind, (moments["Registered"] - moments["Checking"]) / (moments["Checking"] - moments["Preparing"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    found = list(map(_added_share, parser.parse_args().cases))
    for kind in dict(found):
        shares = [share for each, share in found if each == kind]
        print(f"{kind}: {np.median(shares):.0%} in the median, {max(shares):.0%} at most")


if __name__ == "__main__":
    main()
