"""What only the full application has, with the signatures of Slicer 5.12.3 and of CTK."""

import types
import unittest

import slicer
from PyQt5 import QtCore, QtWidgets


class Application(QtCore.QObject):
    startupCompleted = QtCore.pyqtSignal()

    def processEvents(self):
        QtWidgets.QApplication.processEvents()


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    _collapsed, _text = False, ""

    def _set(self, text, collapsed):
        self._text, self._collapsed = text, collapsed
        self.setTitle(f"{'▸' if collapsed else '▾'} {text}")
        self.setMaximumHeight(22 if collapsed else QtWidgets.QWIDGETSIZE_MAX)

    text = QtCore.pyqtProperty(str, lambda self: self._text, lambda self, text: self._set(text, self._collapsed))
    collapsed = QtCore.pyqtProperty(bool, lambda self: self._collapsed, lambda self, on: self._set(self._text, on))


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        pass


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            node.SetName(self.moduleName)
            slicer.mrmlScene.AddNode(node)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message, requestedDelay=None, msec=None):
        print(message)
        QtWidgets.QApplication.processEvents()


def module(name, **members):
    made = types.ModuleType(name)
    vars(made).update(members)
    return made
