"""The one exception that users are meant to see."""


class InputError(ValueError):
    """A file, image or option cannot be used. The message names the cause."""
