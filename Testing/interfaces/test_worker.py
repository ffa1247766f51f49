import subprocess
import sys
import time

import pytest

from DLRegistrationLib.errors import InputError, WorkerError
from DLRegistrationLib.io.records import Records, SceneScan
from DLRegistrationLib.options import no_progress
from DLRegistrationLib.steps import finish
from DLRegistrationLib.worker.client import Worker
from Testing.support import is_alive

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="watches processes with ps")

_ORPHANING = """
import os, sys
from DLRegistrationLib.io.records import Records, SceneScan
from DLRegistrationLib.phantoms import chest_pair
from DLRegistrationLib.worker.client import Worker
def die(topic, done, text):
    if text.startswith("Refining"):
        print(worker.pid, flush=True)
        os.kill(os.getpid(), 9)
worker, pair = Worker(lambda: (sys.executable, dict(os.environ))), chest_pair()
scans = {role: SceneScan(getattr(pair, role), None, (), Records()) for role in ("fixed", "moving")}
list(worker.ask("register", die, kind="deformable", **scans))
"""


def wait_until_gone(pid):
    deadline = time.monotonic() + 60  # far short of the idle limit
    while is_alive(pid):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def read_nothing(worker):
    return worker.ask("read", no_progress, paths=[], role="all", series=None)


def test_the_worker_ends_when_its_client_is_killed():
    wait_until_gone(int(subprocess.run([sys.executable, "-c", _ORPHANING], capture_output=True).stdout))


def test_an_idle_worker_leaves_and_the_next_request_starts_another():
    worker = Worker(lambda: (sys.executable, {}), idle_seconds=1)
    finish(read_nothing(worker))
    wait_until_gone(pid := worker.pid)
    finish(read_nothing(worker))
    assert worker.pid not in (None, pid)
    worker.stop()


def test_a_refusal_keeps_the_worker_and_a_fault_is_reported():
    worker = Worker(lambda: (sys.executable, {}))
    finish(read_nothing(worker))
    pid = worker.pid
    with pytest.raises(InputError, match="does not exist"):
        finish(worker.ask("read", no_progress, paths=["absent.nii"], role="cbct", series=None))
    assert worker.pid == pid
    with pytest.raises(WorkerError, match="TypeError"):
        finish(worker.ask("read", no_progress))
    wait_until_gone(pid)


def test_two_requests_take_turns(tmp_path):
    worker = Worker(lambda: (sys.executable, {}))
    first, second = (
        worker.ask("read", no_progress, paths=[str(tmp_path)], role="cbct", series=None),
        read_nothing(worker),
    )
    next(first), next(second)
    with pytest.raises(InputError, match="holds no"):
        finish(first)
    assert finish(second) == []
    worker.stop()


def test_scans_get_through_although_threads_starve_between_steps(head):
    worker, interval = Worker(lambda: (sys.executable, {})), sys.getswitchinterval()
    sys.setswitchinterval(600)  # as under Slicer's event loop, which never gives up the interpreter's lock
    try:
        scans = {role: SceneScan(getattr(head, role), None, (), Records()) for role in ("fixed", "moving")}
        found = finish(worker.ask("register", lambda *news: None, kind="rigid", **scans))
    finally:
        sys.setswitchinterval(interval)
        worker.stop()
    assert head.mean_error_mm(found.fixed_to_moving) < 0.2
