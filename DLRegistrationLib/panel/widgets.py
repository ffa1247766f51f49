"""The few kinds of widget that the sections are made of. Each has an object name, by which tests find it."""

import logging
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import qt

from ..errors import InputError, WorkerError
from . import application

Widget: TypeAlias = Any  # PythonQt has no type stubs

# Dark text on a light ground reads in both of Slicer's themes.
_TONES = {"ok": "#cdebc5", "check": "#ffe9a8", "failed": "#ffc4bd"}


def named(widget: Widget, name: str) -> Widget:
    widget.setObjectName(name)
    return widget


def form_in(widget: Widget, margins: bool = True) -> Any:
    form = qt.QFormLayout(widget)
    form.setFieldGrowthPolicy(qt.QFormLayout.AllNonFixedFieldsGrow)
    if not margins:
        form.setContentsMargins(0, 0, 0, 0)
    return form


def section(title: str, collapsed: bool = False) -> tuple[Widget, Any]:
    widget = named(application.collapsible(title, collapsed), f"{title.lower()} section")
    return widget, form_in(widget)


def group(parent_form: Any) -> tuple[Widget, Any]:
    """Rows that are shown and hidden together."""
    widget = qt.QWidget()
    parent_form.addRow(widget)
    return widget, form_in(widget, margins=False)


def row(*widgets: Widget, stretched: int | None = 0) -> Widget:
    holder = qt.QWidget()
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for number, widget in enumerate(widgets):
        layout.addWidget(widget, int(stretched in (number, None)))
    return holder


def button(name: str, text: str, on_click: Callable[[], object], tip: str = "") -> Widget:
    widget = named(qt.QPushButton(text), name)
    widget.setToolTip(tip)
    widget.connect("clicked()", on_click)
    return widget


def check_box(name: str, text: str, on_click: Callable[[bool], object], tip: str = "") -> Widget:
    widget = named(qt.QCheckBox(text), name)
    widget.setToolTip(tip)
    widget.connect("clicked(bool)", on_click)
    return widget


@contextmanager
def silenced(widget: Widget) -> Iterator[None]:
    was = widget.blockSignals(True)
    try:
        yield
    finally:
        widget.blockSignals(was)


class Note:
    """A paragraph that hides while it is empty. It is plain text, because it quotes users' names."""

    def __init__(self, name: str, text: str = "") -> None:
        self.widget = named(qt.QLabel(), name)
        self.widget.setTextFormat(qt.Qt.PlainText)
        self.widget.setWordWrap(True)
        self.widget.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self.widget.setMinimumWidth(50)  # a long path must not widen the panel
        self.say(text)

    def say(self, text: str, tone: str = "") -> None:
        self.widget.setText(text)
        self.widget.setStyleSheet(tone and f"QLabel {{ background: {_TONES[tone]}; color: black; padding: 6px; }}")
        if not text or self.widget.parent():  # shown without a parent, it would be a window
            self.widget.setVisible(bool(text))

    def complain(self, error: Exception) -> None:
        """Slicer's own error dialogs would copy the message, with its names and paths, into the log."""
        text = str(error)
        if not isinstance(error, InputError | WorkerError):
            text = f"This is a fault in DLRegistration. {type(error).__name__}: {error}"
            logging.getLogger(__name__).error(
                "%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
            )
        self.say(text, "failed")

    @contextmanager
    def catching(self) -> Iterator[None]:
        self.say("")
        try:
            yield
        except Exception as error:
            self.complain(error)


class Choice:
    """A drop-down list that reports only what the user picks.

    Slicer's node selector moves on to a neighbour when its node is deleted, and reports that as a choice too.
    """

    def __init__(self, name: str, on_pick: Callable[[Any], object], tip: str = "") -> None:
        self.widget = named(qt.QComboBox(), name)
        self.widget.setToolTip(tip)
        self.widget.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self.widget.setMinimumContentsLength(8)
        self._options: list[tuple[Any, str]] = []
        self.widget.connect("activated(int)", lambda index: on_pick(self._options[index][0]))

    def offer(self, options: Sequence[tuple[Any, str]], current: Any) -> None:
        """Each option is a value and its text."""
        if list(options) != self._options:
            self._options = list(options)
            self.widget.clear()
            self.widget.addItems([text for _, text in options])
        self.widget.setCurrentIndex(next((n for n, (value, _) in enumerate(options) if value == current), -1))

    def offer_nodes(self, nodes: Sequence[Any], current: Any, nothing: str = "None") -> None:
        self.offer(
            [*([] if current in nodes else [(None, nothing)]), *((n, n.GetName() or "") for n in nodes)], current
        )
