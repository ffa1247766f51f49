"""The exceptions that users are meant to see."""


class InputError(ValueError):
    """A file, image or option cannot be used. The message names the cause."""


class AmbiguousError(InputError):
    """Several scans could be meant. Each choice is the word that picks it, and its description."""

    def __init__(self, cause: str, flag: str, choices: dict[str, str]) -> None:
        super().__init__(cause, flag, choices)
        self.cause, self.flag, self.choices = cause, flag, choices

    def __str__(self) -> str:
        listed = "; ".join(f"{word} ({text})" for word, text in list(self.choices.items())[:12])
        more = "; and more, which 'dlreg inspect' lists" if len(self.choices) > 12 else ""
        return f"{self.cause} Choose one with {self.flag}: {listed}{more}."


class WorkerError(RuntimeError):
    """The child process could not start, died, or met a fault of ours."""
