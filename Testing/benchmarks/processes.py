"""The time and memory of a whole process. It needs Linux or macOS."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Ended(NamedTuple):
    status: int
    lines: list[str]
    seconds: float
    peak_gb: float  # never less than this process holds, so keep scans out of it


def run(*command):
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT, text=True) as process:
        lines = process.stdout.read().splitlines()
        _, status, usage = os.wait4(process.pid, 0)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Ended(status, lines, time.perf_counter() - began, peak_bytes / 1e9)
