"""Every call that only the full application has. The tests stand in for exactly these."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer

from ..errors import InputError, WorkerError
from ..scene.nodes import Node
from ..worker.client import Interpreter

_OTHER_PYTHON = "DLRegistration/Python"  # in the application's settings: a scene must never name a program to run


def process_events() -> None:
    slicer.app.processEvents()


def when_started(callback: Callable[[], object]) -> None:
    slicer.app.connect("startupCompleted()", callback)


def collapsible(text: str, collapsed: bool) -> Any:
    section = ctk.ctkCollapsibleButton()
    section.text, section.collapsed = text, collapsed
    return section


def open_dicom_browser() -> None:
    slicer.util.selectModule("DICOM")


def open_segment_editor(segmentation: Node, volume: Node) -> None:
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
    slicer.util.setSliceViewerLayers(background=volume, foreground=None)


def dicom_files(instance_uids: list[str]) -> list[str]:
    """From the DICOM browser's database. None unless it still has them all."""
    database = getattr(slicer, "dicomDatabase", None)
    files = [database.fileForInstance(uid) for uid in instance_uids] if database else []
    return files if all(map(os.path.isfile, files)) else []


def show_chart(chart: Node) -> None:
    slicer.modules.plots.logic().ShowChartInLayout(chart)


def other_python() -> str:
    return str(qt.QSettings().value(_OTHER_PYTHON) or "")


def set_other_python(path: str) -> None:
    qt.QSettings().setValue(_OTHER_PYTHON, path)


def interpreter() -> Interpreter:
    # Slicer's environment would point another Python at Slicer's libraries.
    python = other_python() or shutil.which("PythonSlicer")
    environment = slicer.util.startupEnvironment() if other_python() else os.environ
    if not python:
        raise WorkerError("PythonSlicer was not found. Start Slicer by its launcher.")
    return python, dict(environment)


def pip_install(arguments: list[str], constraints: Path) -> None:
    import slicer.packaging

    slicer.packaging.pip_install(arguments, constraints=constraints, requester="DLRegistration")


def install_torch(version: str) -> None:
    """The PyTorch extension picks the build that suits the graphics driver."""
    try:
        import PyTorchUtils
    except ImportError as error:
        raise InputError(
            "First install the extension 'PyTorch' (View > Extensions Manager), restart Slicer, and try again."
        ) from error
    PyTorchUtils.PyTorchUtilsLogic().installTorch(askConfirmation=False, torchVersionRequirement=version)
