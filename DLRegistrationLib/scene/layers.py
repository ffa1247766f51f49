"""Borrowing the slice views. What they show are nodes of our own, so the user's keep their colours and windows."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk

from .nodes import Node, add_passing_node, is_present, nodes_of, offered, remove
from .space import flipped
from .volumes import SceneVolume

Colours = Sequence[tuple[float, float, float]]  # evenly spaced over the window
_LAYERS = "BackgroundVolumeID", "ForegroundVolumeID"
_EARLIER = "DLRegistration.Earlier"  # kept on each view, since Slicer does not say when it is about to save the scene


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    volume: SceneVolume
    window: tuple[float, float]
    colours: str | Colours = "Grey"  # one of Slicer's colour tables, or a ramp
    legend: str = ""  # a title


def set_ramp(function: Any, colours: Colours, span: tuple[float, float]) -> None:
    function.RemoveAllPoints()
    for value, colour in zip(np.linspace(*span, len(colours)), colours, strict=True):
        function.AddRGBPoint(value, *colour)


def legend_of(display: Node, title: str, at_left: bool = False) -> Node:
    """Slicer's colour bar for a display node. It shows wherever that does, and is not saved."""
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(display)
    with slicer.util.NodeModify(legend):
        legend.SetSaveWithScene(False)
        legend.SetTitleText(title)
        legend.SetLabelFormat("%.4g")
        legend.SetNumberOfLabels(5)
        legend.SetSize(0.12, 0.45)
        legend.SetPosition(0.02 if at_left else 0.98, 0.5)
    return legend


def look_at(centre_mm: np.ndarray, width_mm: float, through_mm: np.ndarray) -> None:
    """Frame each view about a centre, on its slice through another point."""
    for view in nodes_of("vtkMRMLSliceNode"):
        wide, high, deep = view.GetFieldOfView()
        zoom = width_mm / min(wide, high)
        with slicer.util.NodeModify(view):
            view.SetFieldOfView(wide * zoom, high * zoom, deep)
            view.SetXYZOrigin(0, 0, 0)
            view.JumpSliceByCentering(*flipped(centre_mm))
            view.JumpSliceByOffsetting(*flipped(through_mm))


def show_alone(node: Node) -> None:
    """As Slicer shows a scan that it has loaded."""
    slicer.util.setSliceViewerLayers(background=node, foreground=None)
    bounds = [0.0] * 6
    node.GetRASBounds(bounds)
    spans_mm = np.reshape(bounds, (3, 2))
    centre_mm = flipped(spans_mm.mean(1))
    look_at(centre_mm, float(np.ptp(spans_mm, axis=1).max()), centre_mm)


class Layers:
    def __init__(self, on_taken_over: Callable[[], None]) -> None:
        self._on_taken_over = on_taken_over
        self._nodes: dict[str, Node] = {}
        self._observers: dict[Node, int] = {}

    def show(self, background: Layer, foreground: Layer | None = None) -> None:
        """The foreground's light is added to the background's."""
        back = self._layer_node("background", background).GetID()
        front = self._layer_node("foreground", foreground).GetID() if foreground else None
        for view in nodes_of("vtkMRMLSliceCompositeNode"):
            with slicer.util.NodeModify(view):
                if not view.GetAttribute(_EARLIER):
                    view.SetAttribute(_EARLIER, json.dumps([view.GetForegroundOpacity(), view.GetCompositing()]))
                    for layer in _LAYERS:
                        view.SetNodeReferenceID(_EARLIER + layer, getattr(view, f"Get{layer}")())
                if view not in self._observers:
                    self._observers[view] = view.AddObserver(vtk.vtkCommand.ModifiedEvent, self._notice)
                view.SetBackgroundVolumeID(back)
                view.SetForegroundVolumeID(front)
                view.SetForegroundOpacity(1)
                view.SetCompositing(view.Add)

    def _give_back(self) -> None:
        """Restore each view, but for the layers that have been replaced meanwhile."""
        while self._observers:
            view, observer = self._observers.popitem()
            view.RemoveObserver(observer)
        for view in (view for view in nodes_of("vtkMRMLSliceCompositeNode") if view.GetAttribute(_EARLIER)):
            with slicer.util.NodeModify(view):
                opacity, compositing = json.loads(view.GetAttribute(_EARLIER))
                view.SetForegroundOpacity(opacity)
                view.SetCompositing(compositing)
                view.RemoveAttribute(_EARLIER)
                theirs = [node.GetID() for node in offered("vtkMRMLVolumeNode")]
                is_taken_over = view.GetBackgroundVolumeID() in theirs
                for layer in _LAYERS:
                    if getattr(view, f"Get{layer}")() not in theirs:
                        getattr(view, f"Set{layer}")(
                            None if is_taken_over else view.GetNodeReferenceID(_EARLIER + layer)
                        )
                    view.RemoveNodeReferenceIDs(_EARLIER + layer)

    def clear(self) -> None:
        self._give_back()
        while self._nodes:
            remove(self._nodes.popitem()[1])

    def _notice(self, view: Node, event: str) -> None:
        # Left in place, our green layer would be added to whichever scan was loaded next.
        if view.GetBackgroundVolumeID() != self._nodes["background"].GetID():
            self._give_back()
            self._on_taken_over()

    def _node(self, role: str, class_name: str) -> Node:
        if not is_present(self._nodes.get(role)):
            self._nodes[role] = add_passing_node(class_name, f"DLRegistration {role}")
        return self._nodes[role]

    def _layer_node(self, role: str, layer: Layer) -> Node:
        node = self._node(role, "vtkMRMLScalarVolumeNode")
        display = self._node(f"{role} display", "vtkMRMLScalarVolumeDisplayNode")
        if isinstance(layer.colours, str):
            colours = f"vtkMRMLColorTableNode{layer.colours}"
        else:
            ramp = self._node(f"{role} colours", "vtkMRMLProceduralColorNode")
            set_ramp(ramp.GetColorTransferFunction(), layer.colours, (0, 255))
            colours = ramp.GetID()
        with slicer.util.NodeModify(display):
            display.AutoWindowLevelOff()
            display.SetWindowLevelMinMax(*layer.window)
            display.SetAndObserveColorNodeID(colours)
        node.SetName(layer.name)
        node.SetAndObserveDisplayNodeID(display.GetID())
        layer.volume.put_in(node)
        remove(self._nodes.pop(f"{role} legend", None))
        if layer.legend:
            self._nodes[f"{role} legend"] = legend_of(display, layer.legend)
        return node
