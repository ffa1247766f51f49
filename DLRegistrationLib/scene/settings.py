"""The panel's choices, kept in the module's parameter node so that they are saved with the scene."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import slicer

from ..options import FOCUSES
from .nodes import Node

_DEFAULTS: dict[str, Any] = {
    "workflow": None,  # None is a guess from the scene
    "is_course": False,
    "left_out": [],  # index values of a sequence
    "phases_chosen": False,
    "reference_value": None,
    "rigid_model": None,
    "deformable_model": None,
    "device": "auto",
    "focus": FOCUSES[0],  # or "region"
    "segment": "",
    "bone_only": False,
    "refine": True,
    "quick": False,
    "mode": "off",
    "before": False,
    "window": "all",
    "field": "none",
    "pair": 0,  # None is the fixed scan among the phases
}


class Settings:
    def __init__(self, parameter_node: Callable[[], Node]) -> None:
        self.parameter_node = parameter_node

    def __getitem__(self, key: str) -> Any:
        text = self.parameter_node().GetParameter(key)
        return json.loads(text) if text else _DEFAULTS[key]

    def update(self, **values: Any) -> None:
        with slicer.util.NodeModify(node := self.parameter_node()):
            for key, value in values.items():
                node.SetParameter(key, json.dumps(value))

    def node(self, role: str) -> Node:
        return self.parameter_node().GetNodeReference(role)

    def set_node(self, role: str, node: Node) -> None:
        self.set_nodes(role, [node] if node else [])

    def nodes(self, role: str) -> list[Node]:
        holder = self.parameter_node()
        return [
            node for n in range(holder.GetNumberOfNodeReferences(role)) if (node := holder.GetNthNodeReference(role, n))
        ]

    def set_nodes(self, role: str, nodes: Sequence[Node]) -> None:
        with slicer.util.NodeModify(holder := self.parameter_node()):
            holder.RemoveNodeReferenceIDs(role)
            for node in nodes:
                holder.AddNodeReferenceID(role, node.GetID())
            holder.Modified()
