"""Someone at the panel, who finds widgets by name and can use only those that are shown and enabled."""

import time
from unittest import mock

from PyQt5 import QtCore, QtWidgets
from PyQt5.QtTest import QTest

from . import pythonqt, stand_ins


class User:
    def __init__(self, session):
        holder = session.qt.QWidget()
        session.qt.QVBoxLayout(holder)
        self.module_widget = session.module.DLRegistrationWidget(holder)
        self.module_widget.setup()
        self.logic, self.window = self.module_widget.logic, holder._raw
        self.window.setFixedWidth(440)
        self.window.show()
        self.module_widget.enter()

    def leave(self):
        self.module_widget.exit()
        self.module_widget.cleanup()
        self.window.close()

    def find(self, name):
        self.turn()
        (widget,) = self.window.findChildren(QtWidgets.QWidget, name)
        return widget

    def usable(self, name):
        parent = widget = self.find(name)
        while parent := parent.parent():
            if isinstance(parent, stand_ins.ctkCollapsibleButton):
                parent.collapsed = False
        self.turn()
        assert widget.isVisible(), f"{name} is hidden"
        assert widget.isEnabled(), f"{name} is disabled"
        return widget

    def reads(self, name):
        widget = self.find(name)
        text = widget.currentText() if isinstance(widget, QtWidgets.QComboBox) else widget.text()
        return text if widget.isVisible() else ""

    def click(self, name, answer=None):
        """`answer` is what to choose in the file dialog that opens."""
        widget = self.usable(name)
        paths = [str(path) for path in answer] if isinstance(answer, list) else str(answer)
        with mock.patch.multiple(
            QtWidgets.QFileDialog,
            getOpenFileName=lambda *_: (paths, ""),
            getOpenFileNames=lambda *_: (paths, ""),
            getExistingDirectory=lambda *_: paths,
        ):
            QTest.mouseClick(widget, QtCore.Qt.LeftButton, pos=QtCore.QPoint(8, widget.height() // 2))

    def pick(self, name, text):
        box = self.usable(name)
        (index,) = [n for n in range(box.count()) if box.itemText(n).startswith(text)]
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(index, 0))
        QTest.keyClick(box.view(), QtCore.Qt.Key_Return)
        self.turn()

    def tick(self, name, text):
        items = self.usable(name)
        (item,) = items.findItems(text, QtCore.Qt.MatchExactly)
        items.setCurrentItem(item)
        QTest.keyClick(items, QtCore.Qt.Key_Space)

    def ticked(self, name):
        items = self.find(name)
        return [items.item(n).text() for n in range(items.count()) if items.item(n).checkState()]

    def press(self, name, key):
        QTest.keyClick(self.usable(name), getattr(QtCore.Qt, f"Key_{key}"))

    def turn(self):
        for _ in range(3):
            QtWidgets.QApplication.processEvents()
        if pythonqt.slot_errors:
            errors, pythonqt.slot_errors[:] = list(pythonqt.slot_errors), []
            raise errors[0]

    def wait_until(self, condition, seconds=180):
        """The limit only keeps a broken test from hanging."""
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            self.turn()

    def wait(self):
        """Until all work has ended."""
        from DLRegistrationLib.panel import tasks

        self.wait_until(lambda: self.turn() or not tasks._running)

    def register(self):
        self.click("register")
        self.wait()
        assert self.reads("message") == ""
        return self.logic.display.result
