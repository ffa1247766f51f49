"""Finding, adding and filing nodes."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import slicer
import vtk

from ..words import as_cell

Node: TypeAlias = Any  # MRML has no type stubs


def nodes_of(class_name: str) -> list[Node]:
    """In the order in which they were added, hidden ones included."""
    return list(slicer.util.getNodesByClass(class_name))


def offered(class_name: str) -> list[Node]:
    """The nodes that users can see in a list."""
    return [node for node in nodes_of(class_name) if not node.GetHideFromEditors()]


def is_present(node: Node) -> bool:
    # By identity: a closed scene hands its IDs out again.
    return node is not None and slicer.mrmlScene.GetNodeByID(node.GetID()) is node


def add_node(node: Node | str, name: str) -> Node:
    """A given node, or a new one of a class."""
    scene = slicer.mrmlScene
    name = scene.GenerateUniqueName(name) if scene.GetFirstNodeByName(name) else name
    if isinstance(node, str):
        return scene.AddNewNodeByClass(node, name)
    node.SetName(name)
    return scene.AddNode(node)


def add_passing_node(class_name: str, name: str) -> Node:
    """A node that is neither listed nor saved."""
    node = getattr(slicer, class_name)()
    node.SetName(name)
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    return slicer.mrmlScene.AddNode(node)


def remove(node: Node) -> None:
    """A node with its display and storage nodes."""
    if not is_present(node):
        return
    helpers = [
        node.GetNthNodeReference(role, n)
        for role in ("display", "storage")
        for n in range(node.GetNumberOfNodeReferences(role))
    ]
    for each in (node, *helpers):
        if is_present(each):
            slicer.mrmlScene.RemoveNode(each)


def parent_item(node: Node) -> int:
    """The study or folder that holds a node in the subject hierarchy."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(node) if node else 0
    return int(hierarchy.GetItemParent(item) if item else hierarchy.GetSceneItemID())


def file_under(parent: int, node: Node) -> None:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    if item := hierarchy.GetItemByDataNode(node):
        hierarchy.SetItemParent(item, parent)
    else:
        hierarchy.CreateItem(parent, node)


def fill_table(node: Node, columns: Mapping[str, Sequence[Any]]) -> None:
    table = vtk.vtkTable()
    for name, cells in columns.items():
        is_text = any(cell is None or isinstance(cell, str) for cell in cells)
        column = vtk.vtkStringArray() if is_text else vtk.vtkDoubleArray()
        column.SetName(name)
        for cell in cells:
            column.InsertNextValue(as_cell(cell) if is_text else cell)
        table.AddColumn(column)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTable(table)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
