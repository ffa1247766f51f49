"""A rigid result's six numbers, and nudging them by hand. Directions are words, so that no sign can be misread."""

import qt

from ..errors import InputError
from ..geometry import Move
from ..scene.results import Pair
from ..scene.wording import MOVE_WORDS, in_words
from .widgets import Choice, Note, Widget, button, named

_MEANING = "The CBCT image is moved onto the CT as below. This is no couch correction: see Couch."
_REMAINDER = "A scan was under a transform, so these numbers are only what that transform left."
_STEPS = [(step, f"Nudge by {step:g} mm or deg") for step in (0.1, 0.5, 2.0)]


class MoveBox:
    def __init__(self) -> None:
        self._pair: Pair | None = None
        self._step = 0.5
        self.widget = named(qt.QWidget(), "move")
        layout = qt.QGridLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setVerticalSpacing(2)
        layout.setColumnStretch(0, 1)
        self._meaning = Note("move meaning", _MEANING)
        layout.addWidget(self._meaning.widget, 0, 0, 1, 3)
        self._numbers = [named(qt.QLabel(), name) for name in Move._fields]
        self._buttons: list[Widget] = []
        for line, (name, words, number) in enumerate(zip(Move._fields, MOVE_WORDS, self._numbers, strict=True), 1):
            number.setStyleSheet("font-weight: bold")
            layout.addWidget(number, line, 0)
            for column, (text, sign) in enumerate(((words.negative, -1), (words.positive, 1)), 1):
                self._buttons.append(self._nudger(text, name, sign))
                layout.addWidget(self._buttons[-1], line, column)
        self._steps = Choice("step", self._choose_step)
        self._steps.offer(_STEPS, self._step)
        self._reset = button("reset", "Reset", self._undo, "Back to the automatic match.")
        layout.addWidget(self._steps.widget, 7, 0, 1, 2)
        layout.addWidget(self._reset, 7, 2)

    def refresh(self, pair: Pair | None) -> None:
        self._pair = pair if pair and pair.result.kind == "rigid" and pair.verdict != "failed" else None
        self.widget.setVisible(self._pair is not None)
        if self._pair is None:
            return
        remainder = self._pair.follows_transforms
        self._meaning.say(f"{_MEANING} {_REMAINDER}" if remainder else _MEANING, "check" if remainder else "")
        try:
            move = self._pair.move
        except InputError:
            move = None  # the review says why
        self._reset.setEnabled(move is None or self._pair.is_nudged)
        for axis, (number, words) in enumerate(zip(self._numbers, MOVE_WORDS, strict=True)):
            number.setText(in_words(move[axis], words) if move else "")
        for nudger in self._buttons:
            nudger.setEnabled(move is not None)

    def _nudger(self, text: str, name: str, sign: int) -> Widget:
        return button(text, text, lambda: self._pair.nudge(**{name: sign * self._step}) if self._pair else None)

    def _choose_step(self, step: float) -> None:
        self._step = step

    def _undo(self) -> None:
        if self._pair:
            self._pair.reset()
