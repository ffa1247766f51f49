"""Starting the scene, its three slice views and Qt, as the application does; and loading the module."""

import atexit
import importlib.util
import os
import sys
import tempfile
import types
from functools import cache
from pathlib import Path

import numpy as np
import slicer
import vtk
from PyQt5 import QtCore, QtGui, QtWidgets
from vtk.util import numpy_support

from . import pythonqt, stand_ins

ROOT = Path(__file__).resolve().parents[2]
ORIENTATIONS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
_MANAGERS = "TransformsDisplayableManager2D", "ColorLegendDisplayableManager"


class Session:
    def __init__(self, module_folder):
        os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkEGLRenderWindow")
        self._scratch = tempfile.TemporaryDirectory()
        self.qt, self.calls = pythonqt.install(), []
        QtWidgets.QApplication.setFont(QtGui.QFont("DejaVu Sans", 9))
        QtCore.qInstallMessageHandler(
            lambda _, __, text: None if "This plugin" in text else print(text, file=sys.stderr)
        )
        self._start_scene()
        self._stand_in()
        self.module = self._load(Path(module_folder, "DLRegistration.py"))
        self.entry = types.SimpleNamespace()
        self.module.DLRegistration(self.entry)
        slicer.app._raw.startupCompleted.emit()
        atexit.register(self._close)

    def _start_scene(self):
        slicer.mrmlScene = self.scene = scene = slicer.vtkMRMLScene()
        self.logic, files, cache = (
            slicer.vtkSlicerApplicationLogic(),
            slicer.vtkDataIOManager(),
            slicer.vtkCacheManager(),
        )
        cache.SetRemoteCacheDirectory(self._scratch.name)
        files.SetCacheManager(cache)
        scene.SetDataIOManager(files)
        self.logic.SetMRMLScene(scene)
        self.logics = {
            name: getattr(slicer, f"vtkSlicer{name}Logic")()
            for name in (
                "Color",
                "Markups",
                "Sequences",
                "Plots",
                "Volumes",
                "SegmentationsModule",
                "Tables",
                "Transform",
            )
        }
        self.logic.SetModuleLogic("Colors", self.logics["Color"])
        self.views = {name: slicer.vtkMRMLSliceLogic() for name in ORIENTATIONS}
        for logic in (*self.logics.values(), *self.views.values()):
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(scene)
        self.logics["Color"].AddDefaultColorNodes()
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
        self._collection = vtk.vtkCollection()
        for name, view in self.views.items():
            view.AddSliceNode(name).SetOrientation(ORIENTATIONS[name])
            self._collection.AddItem(view)
        self.logic.SetSliceLogics(self._collection)
        self._windows = {}
        scene.AddObserver(scene.NodeAddedEvent, self._file)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._unfile)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _file(self, scene, event, node):
        """The application's plugins give each data node an item in the subject hierarchy."""
        if node.IsA("vtkMRMLStorableNode") and not (node.GetHideFromEditors() or scene.IsImporting()):
            hierarchy = scene.GetSubjectHierarchyNode()
            hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _unfile(self, scene, event, node):
        hierarchy = scene.GetFirstNodeByClass("vtkMRMLSubjectHierarchyNode")
        if hierarchy and (item := hierarchy.GetItemByDataNode(node)):
            hierarchy.RemoveItem(item, False, False)

    def close_scene(self):
        self.scene.GetSubjectHierarchyNode().RemoveAllItems(False)
        self.scene.Clear(0)
        for name, view in self.views.items():
            view.GetSliceNode().SetOrientation(ORIENTATIONS[name])

    def _stand_in(self):
        QtCore.QSettings.setDefaultFormat(QtCore.QSettings.IniFormat)
        QtCore.QSettings.setPath(QtCore.QSettings.IniFormat, QtCore.QSettings.UserScope, self._scratch.name)
        QtCore.QCoreApplication.setOrganizationName("tests")
        # Like the real launcher, it starts Python as its own child and passes no signal on.
        launcher = Path(self._scratch.name, "PythonSlicer")
        launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
        launcher.chmod(0o755)
        startup = dict(os.environ)
        os.environ["PATH"] += os.pathsep + self._scratch.name

        def pip_install(requirements, constraints=None, requester=None):
            self.calls.append(("pip_install", requirements, Path(constraints).read_text()))

        slicer.app = pythonqt.proxy_class(stand_ins.Application)()
        slicer.modules = types.SimpleNamespace(plots=types.SimpleNamespace(logic=lambda: self.logics["Plots"]))
        slicer.util.selectModule = lambda module: self.calls.append(("selectModule", module))
        slicer.util.startupEnvironment = lambda: startup
        sys.modules["slicer.packaging"] = slicer.packaging = stand_ins.module("packaging", pip_install=pip_install)
        sys.modules["slicer.ScriptedLoadableModule"] = stand_ins
        sys.modules["ctk"] = stand_ins.module(
            "ctk", ctkCollapsibleButton=pythonqt.proxy_class(stand_ins.ctkCollapsibleButton)
        )

    def _load(self, path):
        spec = importlib.util.spec_from_file_location("DLRegistration", path)
        sys.modules["DLRegistration"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def render(self, name="Red", size=400):
        """A slice view's pixels, as [row from the top, column, rgb]."""
        view = self.views[name]
        if name not in self._windows:
            window, renderer = vtk.vtkRenderWindow(off_screen_rendering=True), vtk.vtkRenderer()
            window.AddRenderer(renderer)
            window.SetInteractor(vtk.vtkGenericRenderWindowInteractor())
            mapper = vtk.vtkImageMapper(color_window=255, color_level=127.5)
            actor, managers = vtk.vtkActor2D(mapper=mapper), slicer.vtkMRMLDisplayableManagerGroup()
            renderer.AddViewProp(actor)
            managers.SetRenderer(renderer)
            for kind in _MANAGERS:
                manager = getattr(slicer, f"vtkMRML{kind}")()
                manager.SetMRMLApplicationLogic(self.logic)
                managers.AddDisplayableManager(manager)
            managers.SetMRMLDisplayableNode(view.GetSliceNode())
            self._windows[name] = window, actor, managers
        window, actor, _ = self._windows[name]
        window.SetSize(size, size)
        view.ResizeSliceNode(size, size)
        actor.SetVisibility(view.GetImageDataConnection() is not None)
        actor.GetMapper().SetInputConnection(view.GetImageDataConnection())
        window.Render()
        grab = vtk.vtkWindowToImageFilter(input=window, read_front_buffer=False)
        grab.Update()
        return (
            numpy_support.vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars())
            .reshape(size, size, 3)[::-1]
            .astype(int)
        )

    def pixel_points(self, name="Red", size=400):
        """Where each of those pixels lies, in LPS."""
        rows, columns = np.indices((size, size))
        xy = np.stack([columns, size - 1 - rows, 0 * rows, 0 * rows + 1], -1)
        return (xy @ slicer.util.arrayFromVTKMatrix(self.views[name].GetSliceNode().GetXYToRAS()).T)[..., :3] * [
            -1,
            -1,
            1,
        ]

    def _close(self):
        for _, _, managers in self._windows.values():
            managers.SetMRMLDisplayableNode(None)
        for view in self.views.values():
            view.SetMRMLScene(None)  # one that is still attached crashes the interpreter at exit
        self._scratch.cleanup()


@cache
def start(module_folder=ROOT / "DLRegistration"):
    """Once for the process."""
    return Session(module_folder)
