"""Starting the worker, asking it, and stopping it."""

import os
import pickle
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError, WorkerError
from ..steps import Steps
from . import GREETING

IDLE_SECONDS = 300.0
# Under Slicer's event loop, Python threads run only while the main thread waits in Python, as it does for this long.
_WAIT_SECONDS = 0.01
_GONE = "gone", None

Interpreter = tuple[str, dict[str, str]]  # a program and its environment


class Worker:
    """One child process, started when first needed, that answers one request at a time."""

    def __init__(self, interpreter: Callable[[], Interpreter], idle_seconds: float = IDLE_SECONDS) -> None:
        self._interpreter, self._idle_seconds = interpreter, idle_seconds
        self._child: _Child | None = None
        self._busy = False

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child and self._child.is_running() else None

    def ask(self, request: str, on_news: Callable[..., None], **arguments: Any) -> Steps[Any]:
        """The answer of a function in `requests`. Closing the steps early ends the process."""
        while self._busy:
            time.sleep(_WAIT_SECONDS)
            yield
        self._busy, answered = True, False
        try:
            child = self._fresh_child()
            child.send((request, arguments))
            while True:
                kind, content = child.receive()
                if kind == "news":
                    on_news(*content)
                elif kind != "nothing":
                    break
                yield
            answered = kind in ("done", "refused")
            if kind == "done":
                return content
            if kind == "refused":
                raise InputError(content)
            raise WorkerError(content or "The registration process ended unexpectedly. It may have run out of memory.")
        finally:
            self._busy = False
            if not answered:
                self.stop()

    def stop(self) -> None:
        if self._child:
            self._child.stop()
        self._child = None

    def _fresh_child(self) -> "_Child":
        # One that is about to leave for idleness could go while the request is on its way.
        if self._child and not (self._child.is_running() and self._child.idle_seconds() < 0.9 * self._idle_seconds):
            self.stop()
        self._child = self._child or _Child(*self._interpreter(), self._idle_seconds)
        return self._child


class _Child:
    def __init__(self, python: str, environment: dict[str, str], idle_seconds: float) -> None:
        try:
            self._process = subprocess.Popen(
                [python, "-m", __package__, str(idle_seconds)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=Path(__file__).resolve().parents[2],
                env=environment,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                pipesize=2**20,
            )
        except OSError as error:
            raise WorkerError(f"{python} cannot be started: {error.strerror}.") from error
        self.pid: int | None = None
        self._asked_at = time.monotonic()
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._inbox: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, args=(self._process.stdin,), daemon=True)
        self._writer.start()
        threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True).start()

    def is_running(self) -> bool:
        return self._process.poll() is None

    def idle_seconds(self) -> float:
        return time.monotonic() - self._asked_at

    def send(self, message: Any) -> None:
        self._asked_at = time.monotonic()
        self._outbox.put(message)

    def receive(self) -> tuple[str, Any]:
        try:
            return self._inbox.get(timeout=_WAIT_SECONDS)
        except queue.Empty:
            return "nothing", None

    def stop(self) -> None:
        # PythonSlicer is a launcher that passes no signal on. A worker yet to greet leaves when its input closes.
        if self.pid and self.is_running():
            with suppress(OSError):
                os.kill(self.pid, signal.SIGTERM)
        self._process.kill()
        self._outbox.put(None)
        self._writer.join(0.1)

    def _write(self, stream: Any) -> None:
        with suppress(OSError), stream:
            while message := self._outbox.get():
                pickle.dump(message, stream, protocol=5)
                stream.flush()
                del message

    def _read(self, stream: Any) -> None:
        try:
            with suppress(OSError, EOFError, pickle.UnpicklingError, StopIteration), stream:
                # A site's Python may print something as it starts.
                self.pid = int(next(line for line in stream if line.startswith(GREETING)).split()[-1])
                while True:
                    self._inbox.put(pickle.load(stream))
        finally:
            self._inbox.put(_GONE)
            self._outbox.put(None)
            self._process.wait()
