"""The exceptions that users are meant to see."""


class InputError(ValueError):
    """A file, image or option cannot be used. The message names the cause."""


class WorkerError(RuntimeError):
    """The child process could not start, died, or met a fault of ours."""
