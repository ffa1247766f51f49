"""ITK's readers print their own complaints straight to the process's error stream, where they bury ours."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ERROR_STREAM = 2
_LOCK = threading.RLock()


@contextmanager
def quiet_itk() -> Iterator[None]:
    if sys.__stderr__ is None:  # a windowed program has no such stream
        yield
        return
    with _LOCK, open(os.devnull, "wb") as nowhere:
        kept = os.dup(_ERROR_STREAM)
        try:
            os.dup2(nowhere.fileno(), _ERROR_STREAM)
            yield
        finally:
            os.dup2(kept, _ERROR_STREAM)
            os.close(kept)
