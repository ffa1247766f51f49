"""Time the panel and the console beside the library call: python -m Testing.benchmarks.panel rigid FIXED MOVING

Scans are resampled to --size. It needs Linux, for the worker's memory.
"""

import argparse
import re
import statistics
import time
from pathlib import Path

import numpy as np
from PyQt5 import QtCore

import DLRegistrationLib as dlr
from Testing.application import session
from Testing.application.nodes import volume_node
from Testing.application.user import User
from Testing.support import is_alive

from .sizes import SIZES, at_size


def _timed(action):
    """Its seconds, and the longest that a timer on the event loop had to wait."""
    ticks, timer = [time.perf_counter()], QtCore.QTimer()
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start(1)
    action()
    ticks.append(time.perf_counter())
    return ticks[-1] - ticks[0], max(np.diff(ticks))


def _report(name, timings):
    seconds, pauses = zip(*timings, strict=True)
    print(f"{name:34} {statistics.median(seconds):5.2f} s, longest pause {1000 * max(pauses):4.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("rigid", "deformable"))
    parser.add_argument("scans", nargs=2, type=Path)
    parser.add_argument("--size", choices=SIZES, default="usual")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    kind, scans, app = options.kind, [at_size(path, options.size) for path in options.scans], session.start()
    from DLRegistrationLib.panel import jobs

    names = ("CT", "CBCT") if kind == "rigid" else ("50%", "0%")
    nodes, user = [volume_node(scan, name) for scan, name in zip(scans, names, strict=True)], User(app)
    _report("Opening the panel, until ready", [_timed(user.wait)])
    _report("First run", [_timed(user.register)])
    calls = {
        "Library call": lambda: getattr(dlr, f"register_{kind}")(*nodes),
        "Console": lambda: getattr(user.logic, f"register_{kind}")(*nodes),
        "Panel, from click to fusion": user.register,
    }
    calls["Library call"]()
    rounds = [[_timed(call) for call in calls.values()] for _ in range(options.runs)]
    for name, timings in zip(calls, zip(*rounds, strict=True), strict=True):
        _report(name, timings)
    status = Path(f"/proc/{jobs.worker.pid}/status").read_text()
    print("Worker, MB:", {name: int(kb) // 1024 for name, kb in re.findall(r"(VmHWM|VmRSS):\s+(\d+)", status)})

    steps = [("before",), ("after",), ("mode", "Checker"), ("mode", "Diff"), ("mode", "Fusion, magenta")]
    steps += (
        [("left",)]
        if kind == "rigid"
        else [("field", "Arrows"), ("field", "Grid"), ("field", "Contours"), ("mode", "Jacobian")]
    )
    app.render()
    for step in steps:
        act = user.click if len(step) == 1 else user.pick
        _report(" ".join(step), [_timed(lambda act=act, step=step: (act(*step), user.wait(), app.render()))])

    pid = jobs.worker.pid
    user.click("register")
    user.wait_until(lambda: "network" in user.find("progress").format())
    _report(
        "Cancel, until the worker is gone",
        [_timed(lambda: (user.click("cancel"), user.wait_until(lambda: not is_alive(pid))))],
    )
    user.leave()


if __name__ == "__main__":
    main()
