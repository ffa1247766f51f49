import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="caps a process's memory")
def test_damaged_files_give_no_traceback_hang_or_huge_allocation(tmp_path):
    command = [sys.executable, "-m", "Testing.mutations", tmp_path, "40"]
    said = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert (said.returncode, said.stdout[:8]) == (0, "0 faults"), said.stdout + said.stderr
