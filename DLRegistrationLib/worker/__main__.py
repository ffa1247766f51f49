"""Answer requests until the client closes its end, or none has come for the given number of seconds."""

import os
import pickle
import queue
import sys
import threading
import traceback
from typing import Any, BinaryIO

from ..errors import InputError
from . import GREETING, requests


def _listen(incoming: BinaryIO, inbox: "queue.SimpleQueue[Any]") -> None:
    try:
        while True:
            inbox.put(pickle.load(incoming))
    finally:
        os._exit(0)  # Slicer has gone, or has cancelled: stop in mid-job


def _answer(outgoing: BinaryIO, name: str, arguments: dict[str, Any]) -> None:
    def send(kind: str, content: Any) -> None:
        pickle.dump((kind, content), outgoing, protocol=5)
        outgoing.flush()

    try:
        send("done", getattr(requests, name)(lambda *news: send("news", news), **arguments))
    except InputError as error:
        send("refused", str(error))
    except MemoryError:
        send("refused", "There is not enough memory for these scans. Close other programs, or crop the scans.")
    except Exception:
        send("crashed", traceback.format_exc())


def main(idle_seconds: float) -> None:
    incoming, outgoing = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    # No library may print into the replies. And on Windows, loading a DLL hangs while standard input is being read.
    with open(os.devnull, "r+b") as nowhere:
        for stream in (0, 1):
            os.dup2(nowhere.fileno(), stream)
    outgoing.write(b"\n%s%d\n" % (GREETING, os.getpid()))
    outgoing.flush()
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, inbox), daemon=True).start()
    try:
        while True:
            _answer(outgoing, *inbox.get(timeout=idle_seconds))
    finally:
        os._exit(0)  # an orderly exit would wait for the listener


if __name__ == "__main__":
    main(float(sys.argv[1]))
