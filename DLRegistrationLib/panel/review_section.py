"""The verdict, and the controls of the slice views."""

from collections.abc import Callable

import qt

from ..clinic.cycle import end_exhale
from ..errors import InputError
from ..scene.results import Pair, Result, results
from ..scene.settings import Settings
from ..scene.wording import FIELDS, MODES, WINDOWS
from ..words import comparison_in_words
from .display import Display
from .move_box import MoveBox
from .tasks import Task
from .widgets import Choice, Note, Widget, button, named, row, section, silenced

_HEADLINES = {
    "ok": "OK: no check objected. Look at the fusion all the same.",
    "check": "CHECK: this result may be wrong.",
    "failed": "FAILED: no match was found. Do not use this result.",
}
_FRAME_MS = 250


class ReviewSection:
    def __init__(self, settings: Settings, display: Display, on_change: Callable[[], None]) -> None:
        self._settings, self._display = settings, display
        self._drawing: Task[None] | None = None
        self._on_change = on_change
        self.widget, form = section("Review")
        self._result = Choice("result", display.choose)
        self._verdict, self._legend, self._message = Note("verdict"), Note("legend"), Note("review message")
        self._mode = Choice("mode", lambda mode: settings.update(mode=mode))
        self._window = Choice("window", lambda window: settings.update(window=window), "Window")
        self._field = Choice("field", lambda field: settings.update(field=field))
        self._before, self._after = self._toggle("before", "Before", True), self._toggle("after", "After", False)
        self._phase = named(qt.QSlider(qt.Qt.Horizontal), "phase")
        self._phase.setPageStep(1)
        self._phase.connect("valueChanged(int)", self._go_to)
        self._player = qt.QTimer()
        self._player.connect("timeout()", self._advance)
        self._play = button("play", "Play", self._play_or_stop)
        self._move = MoveBox()

        form.addRow("Result:", self._result.widget)
        form.addRow(self._verdict.widget)
        form.addRow("Show:", self._mode.widget)
        form.addRow("Window:", self._window.widget)
        self._field_rows = self._row(form, "Motion:", self._field.widget)
        self._phase_rows = self._row(form, "Phase:", row(self._phase, self._play))
        form.addRow(row(self._before, self._after, stretched=None))
        for widget in (self._legend.widget, self._message.widget, self._move.widget):
            form.addRow(widget)

    def refresh(self) -> None:
        result, pair, view = self._display.result, self._display.pair, self._display.view
        self.widget.setVisible(result is not None)
        self._draw()
        stops = self._stops()
        if len(stops) < 2:
            self.stop_playing()
        if result is None:
            return
        is_field = result.kind != "rigid"
        self._result.offer([(each, each.name) for each in results()], result)
        self._verdict.say(*_verdict(result, pair))
        self._mode.offer([item for item in MODES.items() if is_field or item[0] != "jacobian"], view.mode)
        self._window.offer([(name, text) for name, (text, _) in WINDOWS.items()], view.window)
        self._field.offer(list(FIELDS.items()), view.field)
        for widget in self._field_rows:
            widget.setVisible(is_field)
        for widget in self._phase_rows:
            widget.setVisible(len(stops) > 1)
        self._phase_rows[0].setText("Phase:" if is_field else "CBCT:")
        for widget, before in ((self._before, True), (self._after, False)):
            widget.setChecked(view.before == before)
            widget.setEnabled(view.mode not in ("off", "jacobian"))
        with silenced(self._phase):
            self._phase.setMaximum(len(stops) - 1)
            self._phase.setValue(stops.index(pair.number if pair else None))
        fixed = result.record["fixed"]["name"]
        self._legend.say(view.explanation(fixed, pair.name) if pair else f"The reference phase, {fixed}.")
        self._move.refresh(pair)

    def stop_playing(self) -> None:
        self._player.stop()
        self._play.setText("Play")

    def _draw(self) -> None:
        task = self._display.update()
        if task is not self._drawing:
            self._drawing = task
            task.when_ended(self._drawn)

    def _drawn(self, task: Task[None]) -> None:
        if not task.cancelled:
            self._message.complain(task.error) if task.error else self._message.say("")

    def _row(self, form: Widget, text: str, field: Widget) -> tuple[Widget, Widget]:
        label = qt.QLabel(text)
        form.addRow(label, field)
        return label, field

    def _toggle(self, name: str, text: str, before: bool) -> Widget:
        def choose() -> None:
            self._settings.update(before=before)
            self._on_change()

        widget = button(name, text, choose, f"{text} registration")
        widget.setCheckable(True)
        return widget

    def _stops(self) -> list[int | None]:
        """The pairs' numbers in breathing order, with None for the reference phase."""
        result = self._display.result
        if result is None or result.kind == "rigid":
            return [pair.number for pair in result.pairs] if result else [0]
        numbers, place = [pair.number for pair in result.pairs], result.record["fixed_place"]
        return [*(n for n in numbers if n < place), None, *(n for n in numbers if n >= place)]

    def _go_to(self, position: int) -> None:
        stops = self._stops()
        self._settings.update(pair=stops[position % len(stops)])

    def _play_or_stop(self) -> None:
        if self._player.isActive():
            self.stop_playing()
        else:
            self._player.start(_FRAME_MS)
            self._play.setText("Stop")

    def _advance(self) -> None:
        if self._drawing and self._drawing.done:  # a slow view plays slowly, and skips no phase
            self._go_to(self._phase.value + 1)


def _verdict(result: Result, pair: Pair | None) -> tuple[str, str]:
    """The text and its tone. It speaks for all phases, so that a failed one cannot hide behind the one shown."""
    lines, tone = [_HEADLINES[result.verdict], *result.doubts], result.verdict
    for each in result.pairs:
        prefix = f"{each.name} ({each.verdict}): " if len(result.pairs) > 1 else ""
        lines += [prefix + " ".join(each.reasons)] if each.reasons else []
    try:
        nudged = pair is not None and pair.is_nudged
    except InputError:
        nudged = True
    if nudged:
        lines[0] = f"NUDGED by hand. The automatic match was: {pair.record['verdict'] if pair else result.verdict}."
        tone = "failed" if tone == "failed" else "check"
    elif pair:
        lines += map(comparison_in_words, pair.record.get("comparisons", ()))
    if (cycle := result.cycle) and len(cycle.labels) > 2:
        inhale, exhale = cycle.labels[cycle.lung_ml.index(max(cycle.lung_ml))], cycle.labels[end_exhale(cycle.lung_ml)]
        lines.append(f"By lung volume, end-inhale is {inhale} and end-exhale is {exhale}.")
    return "\n".join(lines), tone
