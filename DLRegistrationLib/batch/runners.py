"""Running rows side by side. A row whose process dies is tried again."""

import os
import queue
import sys
import threading
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import Any

from ..errors import InputError, WorkerError
from ..options import no_progress
from ..steps import finish
from ..worker.client import Worker
from ..worker.rows import run_row

Ended = Generator[tuple[int, str], None, None]  # each row's number, and why it has no result
_DIED = "The process died on this row each time. It may have run out of memory."
_TRIES, _CORES_A_JOB = 2, 4


def locally(rows: Sequence[dict[str, Any]], jobs: int | None, wants_gpu: bool) -> Ended:
    """One process for each GPU, or else for every four cores."""
    gpus = _gpus() if wants_gpu else []
    cores = getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))(0)
    count = min(len(rows), jobs or len(gpus) or max(1, len(cores) // _CORES_A_JOB))
    waiting, stopped = iter(list(enumerate(rows))), threading.Event()
    ended: queue.SimpleQueue[tuple[int, str]] = queue.SimpleQueue()

    def serve(place: int) -> None:
        own = {"CUDA_VISIBLE_DEVICES": gpus[place % len(gpus)]} if gpus else {}
        own |= {"OMP_NUM_THREADS": str(max(1, len(cores) // count))} if count > 1 else {}
        worker = Worker(lambda: (sys.executable, {**os.environ, **own}))
        try:
            for number, row in waiting:
                ended.put((number, _asked(worker, row, stopped)))
                if stopped.is_set():
                    break
        finally:
            worker.stop()

    threads = [threading.Thread(target=serve, args=(place,), daemon=True) for place in range(count)]
    try:
        for thread in threads:
            thread.start()
        for _ in rows:
            yield ended.get()
    finally:
        stopped.set()
        for thread in threads:
            thread.join()


def _asked(worker: Worker, row: dict[str, Any], stopped: threading.Event) -> str:
    for _ in range(_TRIES):
        with suppress(WorkerError), closing(worker.ask("batch_row", no_progress, **row)) as steps:
            try:
                while not stopped.is_set():
                    next(steps)
                return "Cancelled."
            except StopIteration as end:
                return str(end.value)
    return _DIED


def _gpus() -> list[str]:
    worker = Worker(lambda: (sys.executable, dict(os.environ)))
    try:
        count = finish(worker.ask("count_gpus", no_progress))
    finally:
        worker.stop()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (named.split(",") if named else list(map(str, range(count))))[:count]


def on_dask(rows: Sequence[dict[str, Any]], scheduler: str) -> Ended:
    """Only paths travel, so the workers must see the same files."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("A scheduler needs Dask: pip install distributed.") from error
    try:
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}.") from error
    with client:
        numbers = {client.submit(run_row, **row, pure=False): number for number, row in enumerate(rows)}
        for future in distributed.as_completed(list(numbers), loop=client.loop):
            try:
                why = future.result()
            except distributed.KilledWorker:
                why = _DIED
            except Exception as error:  # such as a worker without this package, or a scheduler that has gone
                why = f"The cluster could not run this row: {type(error).__name__}."
            yield numbers.pop(future), why
