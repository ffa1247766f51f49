"""A batch on a local Dask cluster that loses a worker: python -m Testing.benchmarks.cohort CASE...

Of its 100 rows three are bad, and the others go round the cases. Each result is compared with a single run.
"""

import argparse
import os
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import distributed
import numpy as np
import psutil
import SimpleITK as sitk

import DLRegistrationLib as dlr
from Testing.support import distances, mapped


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    pairs = [
        [str(case.absolute() / f"{role}.nii") for role in ("fixed", "moving")] for case in parser.parse_args().cases
    ]
    rows = [[f"p{n}", "rigid", *pairs[n % len(pairs)]] for n in range(97)]
    for place, row in {
        10: ["p3", "rigid", *pairs[0]],
        40: ["../p", "rigid", *pairs[0]],
        70: ["q", "rigid", "a", "b"],
    }.items():
        rows.insert(place, row)
    megabytes = []
    with (
        tempfile.TemporaryDirectory() as name,
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
    ):

        def watch(done, text):
            megabytes.append(psutil.Process(cluster.workers[1].pid).memory_info().rss / 1e6)
            if len(megabytes) == 50:
                os.kill(cluster.workers[0].pid, signal.SIGKILL)

        folder, began = Path(name), time.perf_counter()
        (folder / "m.csv").write_text("\n".join(map(",".join, [["name", "kind", "fixed", "moving"], *rows])))
        lines = dlr.run_batch(folder / "m.csv", folder / "out", scheduler=cluster.scheduler_address, progress=watch)
        print(f"{dict(Counter(line['verdict'] for line in lines))} in {time.perf_counter() - began:.0f} s")
        print(
            "The lasting worker's MB, by quarter:",
            [round(np.median(part)) for part in np.array_split(megabytes[3:], 4)],
        )
        singles, apart_mm = [dlr.register_rigid(*pair) for pair in pairs], []
        for n in range(97):
            single, found = singles[n % len(pairs)], sitk.ReadTransform(str(folder / f"out/p{n}/transform.h5"))
            points_mm = single.local_match.matched_mm
            apart_mm.append(distances(mapped(found, points_mm), single.fixed_to_moving(points_mm)).max())
        print(f"{len(apart_mm)} results, at most {max(apart_mm):.5f} mm from single runs")


if __name__ == "__main__":
    main()
