"""A scan's RT objects as ordinary nodes: a segmentation, isocentre points, dose volumes and transforms."""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import slicer

from ..geometry import Field, Rigid, Structure
from ..io.records import Dose, Plan, Records, Segment, StoredMatch, is_identity
from ..steps import Steps
from .nodes import Node, add_node, file_under, offered, parent_item
from .scans import Scan, scan_nodes
from .segments import add_segmentation, put_segment
from .space import field_of, flipped, rigid_of, transform_node
from .volumes import add_volume, copied

DOSE, _PLAN, _POINTS, _MATCH = (f"DLRegistration.{name}" for name in ("Dose", "Plan", "Points", "Match"))
_LABEL = "DLRegistration.Label"
_SCAN, _MOVING = "DLRegistration.Scan", "DLRegistration.Moving"  # node references


def add_records(scan_node: Node, records: Records, segments: Sequence[Segment]) -> Steps[None]:
    name = scan_node.GetName()
    if segments:
        node = _attached(add_segmentation(f"Structures of {name}", scan_node), scan_node)
        for segment in segments:
            yield from put_segment(node, segment)
    if marks := [(one, point_mm) for one in records.structures for point_mm in one.points_mm]:
        node = _add_points(f"Points of {name}", [(one.name, point_mm) for one, point_mm in marks], scan_node)
        node.SetAttribute(_POINTS, "1")
        for number, (one, _) in enumerate(marks):
            node.SetNthControlPointDescription(number, one.kind)
    for plan in records.plans:
        node = _add_points(
            f"Isocentre of {plan.label}", [("Isocentre", point) for point in plan.isocentres_mm], scan_node
        )
        node.SetAttribute(_PLAN, json.dumps({k: v for k, v in vars(plan).items() if k != "isocentres_mm"}))
    for dose in records.doses:
        yield from add_dose(dose, scan_node)


def add_dose(dose: Dose, scan_node: Node) -> Steps[Node]:
    node = add_volume((yield from copied(dose.values)), dose.name, (0, float(dose.values.voxels.max())))
    node.SetAttribute(DOSE, json.dumps({key: value for key, value in vars(dose).items() if key != "values"}))
    return _attached(node, scan_node)


def _add_points(name: str, points: list[tuple[str, np.ndarray]], scan_node: Node) -> Node:
    node = add_node("vtkMRMLMarkupsFiducialNode", name)
    node.CreateDefaultDisplayNodes()
    for label, point_mm in points:
        node.AddControlPoint(flipped(point_mm).tolist(), label)
    node.SetLocked(True)
    return _attached(node, scan_node)


def _attached(node: Node, scan_node: Node) -> Node:
    node.SetNodeReferenceID(_SCAN, scan_node.GetID())
    file_under(parent_item(scan_node), node)
    return node


def _marked(class_name: str, attribute: str, scan_node: Node) -> list[Node]:
    nodes = (node for node in offered(class_name) if node.GetAttribute(attribute))
    return [node for node in nodes if scan_node and node.GetNodeReference(_SCAN) is scan_node]


def plans_on(scan_node: Node) -> list[Plan]:
    plans = []
    for node in _marked("vtkMRMLMarkupsFiducialNode", _PLAN, scan_node):
        points_mm = flipped(slicer.util.arrayFromMarkupsControlPoints(node).reshape(-1, 3))
        plan = Plan(**json.loads(node.GetAttribute(_PLAN)), isocentres_mm=points_mm)
        plans.append(replace(plan, positions=tuple(plan.positions)))
    return plans


def points_on(scan_node: Node) -> list[Structure]:
    return [
        Structure(
            node.GetNthControlPointLabel(n),
            None,
            node.GetNthControlPointDescription(n),
            points_mm=flipped([node.GetNthControlPointPosition(n)]),
        )
        for node in _marked("vtkMRMLMarkupsFiducialNode", _POINTS, scan_node)
        for n in range(node.GetNumberOfControlPoints())
    ]


def doses_on(scan_node: Node) -> Steps[list[Dose]]:
    doses = []
    for node in _marked("vtkMRMLScalarVolumeNode", DOSE, scan_node):
        values = yield from Scan(node).stored()
        doses.append(Dose(**json.loads(node.GetAttribute(DOSE)), values=values.plain()))
    return doses


def add_matches(matches: Sequence[StoredMatch]) -> list[Node]:
    """A transform for each pair of the scene's scans that a REG links. It carries the one scan onto the other."""
    scans, nodes = [(node, identity) for node in scan_nodes() if (identity := Scan(node).identity)], []
    for match in matches:
        named = [
            (n, one)
            for n, one in scans
            if one.frame_uid == match.frame_uid or any(p.names(one) for p in match.placements)
        ]
        for fixed, fixed_identity in named:
            for moving, moving_identity in named:
                ends = match.ends(fixed_identity, moving_identity)
                if not (ends and is_identity(ends[0])) or (fixed_identity.is_cbct and not moving_identity.is_cbct):
                    continue
                node = next((n for n in matches_of(fixed, moving) if n.GetAttribute(_MATCH) == match.uid), None)
                if node is None:
                    node = add_node(
                        transform_node(ends[1]), f"REG {match.label}: {moving.GetName()} to {fixed.GetName()}"
                    )
                    node.SetAttribute(_MATCH, match.uid)
                    node.SetAttribute(_LABEL, match.label)
                    _attached(node, fixed).SetNodeReferenceID(_MOVING, moving.GetID())
                nodes.append(node)
    return nodes


def matches_of(fixed: Node, moving: Node) -> list[Node]:
    return [node for node in _marked("vtkMRMLTransformNode", _MATCH, fixed) if node.GetNodeReference(_MOVING) is moving]


def label_of(match: Node) -> str:
    return str(match.GetAttribute(_LABEL) or "")


def fixed_to_moving(node: Node) -> Rigid | Field:
    """Of a transform that carries the moving scan onto the fixed one."""
    return rigid_of(node) if node.IsLinear() else field_of(node)
