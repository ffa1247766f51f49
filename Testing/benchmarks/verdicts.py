"""Whether the verdict knows: python -m Testing.benchmarks.verdicts rigid|deformable|strangers validation|test

Limits are set on the validation patients, and reported on the test patients. Strangers are pairs of two patients.
"""

import argparse
import json
from collections import defaultdict
from functools import lru_cache

import numpy as np

import DLRegistrationLib as dlr
from training.data.public import DATA, scan_paths
from training.hard_cases import HARD, trials

_SITES = {"rigid": "head-neck", "deformable": "chest"}
_COUNTS = {"rigid": 200, "deformable": 60, "strangers": 100}
_ACCURATE_MM = {"rigid": 2.0, "deformable": 2.5}


def _paths(kind, patients):
    if patients == "validation":
        return list(scan_paths(DATA, _SITES[kind], held_back=True).values())
    paths = sorted((DATA / _SITES[kind] / "test").glob("*.nii.gz"))
    # A head's points are placed by its contours.
    return [p for p in paths if kind != "rigid" or p.with_name(p.name.replace(".nii", ".labels.nii")).exists()]


def _sweep(kind, patients, count):
    for one in trials(kind, _paths(kind, patients), count, seed=1 + (patients == "test")):
        result = getattr(dlr, f"register_{kind}")(one.fixed, one.moving)
        error_mm = np.linalg.norm(result.fixed_to_moving(one.fixed_mm) - one.moving_mm, axis=1).mean()
        yield one.fault, float(np.nan_to_num(error_mm, nan=np.inf)), result


def _strangers(patients, count):
    rng, read = np.random.default_rng(1 + (patients == "test")), lru_cache(12)(dlr.read_volume)
    for number in range(count):
        kind = "deformable" if number % 10 < 3 else "rigid"
        paths = [path for path in sorted((DATA / _SITES[kind]).glob("*/*.nii.gz")) if "labels" not in path.name]
        result = getattr(dlr, f"register_{kind}")(*(read(paths[n]) for n in rng.choice(len(paths), 2, replace=False)))
        yield f"two patients, {kind}", np.inf, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=_COUNTS)
    parser.add_argument("patients", choices=("validation", "test"))
    parser.add_argument("--count", type=int)
    parser.add_argument("--log", type=argparse.FileType("w", 1), help="a line of evidence for each case")
    options = parser.parse_args()
    kind, count, found = options.kind, options.count or _COUNTS[options.kind], defaultdict(list)
    for fault, error_mm, result in (
        _strangers(options.patients, count) if kind == "strangers" else _sweep(kind, options.patients, count)
    ):
        found[fault].append(
            (error_mm, error_mm <= _ACCURATE_MM[result.kind], result.verdict == "ok", result.verdict == "failed")
        )
        if options.log:
            print(json.dumps({"fault": fault, "error_mm": error_mm, **result.automatic.record()}), file=options.log)
    groups = found | {"all hard": [row for fault in HARD.get(kind, ()) for row in found.get(fault, ())]}
    print(f"{'':26} cases accurate  of them ok  inaccurate but ok  failed  median mm")
    groups["all"] = [row for rows in found.values() for row in rows]
    for name, rows in groups.items():
        if rows:
            errors_mm, accurate, ok, failed = np.transpose(rows)
            counts = len(rows), accurate.sum(), accurate @ ok, (1 - accurate) @ ok, failed.sum(), np.median(errors_mm)
            print("{:26} {:5} {:8.0f} {:11.0f} {:18.0f} {:7.0f} {:10.2f}".format(name, *counts))


if __name__ == "__main__":
    main()
