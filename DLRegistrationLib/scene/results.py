"""A run's result in the scene: ordinary nodes, and a hidden record that ties them to the scans."""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import slicer

from ..clinic.cycle import Cycle, cycle_doubts
from ..couch.local_match import LocalMatch
from ..errors import InputError
from ..geometry import Grid, Move
from ..io.phases import labels_of
from ..io.records import Identity
from ..options import VERDICTS
from ..steps import Steps, guarded
from .nodes import Node, add_node, file_under, fill_table, is_present, nodes_of, parent_item, remove
from .recalling import memory_of, recalled
from .scans import Scan
from .segments import segmentations_on
from .space import interpolate_linearly, linear_transform, rigid_of, set_transform
from .summary import failure_mark, summary_row
from .volumes import SceneVolume, add_volume, resampled
from .wording import WINDOWS

FORMAT_VERSION = 1
MADE_HERE = "DLRegistration.Result"  # an attribute of every node that a run adds, with a value for each run
_RECORD = "record"


@dataclass(frozen=True)
class Result:
    """One run: a fixed scan, and a pair for each moving scan. It reads the scene anew each time."""

    node: Node

    @property
    def name(self) -> str:
        return str(self.node.GetName())

    @property
    def kind(self) -> str:
        return str(self.record["pairs"][0]["result"]["kind"])

    @property
    def pairs(self) -> list["Pair"]:
        """In the order of the phases. One whose transform has been deleted is gone."""
        return [pair for n in range(len(self.record["pairs"])) if (pair := Pair(self, n)).transform]

    @property
    def verdict(self) -> str:
        """The worst of its pairs'."""
        return max([*(pair.verdict for pair in self.pairs), "check" if self.doubts else "ok"], key=VERDICTS.index)

    @property
    def cycle(self) -> Cycle | None:
        """Of a 4DCT: the phases that are still there."""
        record = self.record
        if not record.get("lung_ml"):
            return None
        place, numbers = record["fixed_place"], [pair.number for pair in self.pairs]
        names = [entry["moving"]["name"] for entry in record["pairs"]]
        names.insert(place, record["fixed"]["name"])
        kept = sorted([place, *(n + (n >= place) for n in numbers)])
        labels = labels_of(names)
        left_out = [label for n, label in enumerate(labels) if n not in kept] + record.get("left_out", [])
        return Cycle([labels[n] for n in kept], [record["lung_ml"][n] for n in kept], kept.index(place), left_out)

    @property
    def doubts(self) -> list[str]:
        """About a 4DCT as a whole."""
        cycle = self.cycle
        return cycle_doubts(cycle.labels, cycle.lung_ml) if cycle and len(cycle.labels) > 2 else []

    @property
    def is_course(self) -> bool:
        return bool(self.record.get("is_course"))

    @property
    def transforms(self) -> list[Node]:
        return [pair.transform for pair in self.pairs]

    @property
    def roles(self) -> list[str]:
        """One for each scan."""
        return ["fixed", *(f"moving{pair.number}" for pair in self.pairs)]

    def entry(self, role: str) -> dict[str, Any]:
        record = self.record
        return dict(record["fixed"] if role == "fixed" else record["pairs"][int(role.removeprefix("moving"))]["moving"])

    def scan_node(self, role: str) -> Node:
        return self.node.GetNodeReference(role)

    def scan(self, role: str) -> Scan:
        return Scan(self.scan_node(role), self.entry(role)["index_value"])

    def segmentations(self, role: str) -> list[Node]:
        """What was loaded with a scan or drawn on it. On a sequence, only the user can say which phase that was."""
        own = [node for node in segmentations_on(self.scan_node(role)) if not node.GetAttribute(MADE_HERE)]
        return list(dict.fromkeys(filter(None, [*own, self.node.GetNodeReference(f"{role}Drawing")])))

    def check_present(self) -> None:
        if not (is_present(self.node) and self.pairs):
            raise InputError("The result has been removed from the scene.")

    def identity(self, role: str) -> Identity | None:
        text = self.node.GetParameter(f"{role}Identity")
        return Identity.from_json(text) if text else None

    @property
    def table(self) -> Node:
        return self.node.GetNodeReference("table")

    @property
    def record(self) -> dict[str, Any]:
        """Shared, so it must not be changed."""
        return _parsed(self.node.GetParameter(_RECORD))

    def fixed(self) -> SceneVolume:
        return recalled(self.scan_node("fixed"), self.record["fixed"])

    def remove(self) -> None:
        """Take all that the run and its review added out of the scene."""
        hierarchy, roles = slicer.mrmlScene.GetSubjectHierarchyNode(), self.node.GetNumberOfNodeReferenceRoles()
        folders = {parent_item(pair.transform) for pair in self.pairs} - {hierarchy.GetSceneItemID()}
        for role in [self.node.GetNthNodeReferenceRole(n) for n in range(roles)]:
            node = self.node.GetNodeReference(role)
            if node and node.GetAttribute(MADE_HERE) == self.node.GetAttribute(MADE_HERE):
                remove(node)
        for folder in folders:
            if hierarchy.GetItemName(folder) == self.name and not hierarchy.GetNumberOfItemChildren(folder):
                hierarchy.RemoveItem(folder)
        remove(self.node)

    def add(self, role: str, class_name: str, name: str) -> Node:
        """The result's node of a role, made and filed beside the others if there is none."""
        return self.node.GetNodeReference(role) or self.adopt(role, add_node(class_name, name))

    def adopt(self, role: str, node: Node) -> Node:
        if pairs := self.pairs:
            file_under(parent_item(pairs[0].transform), node)
        node.SetAttribute(MADE_HERE, self.node.GetAttribute(MADE_HERE))
        self.node.SetNodeReferenceID(role, node.GetID())
        return node

    def remember(self, role: str, scan: Scan, displayed: SceneVolume) -> dict[str, Any]:
        entry = {"name": scan.name, "under_transform": scan.parent_transform is not None}
        if displayed.image.GetPointData().GetScalars() is not scan.scalars:
            scan = Scan(self.adopt(role, add_volume(displayed, f"{scan.name} as displayed", WINDOWS["all"][1])))
        self.node.SetNodeReferenceID(role, scan.node.GetID())
        return entry | memory_of(scan, displayed.grid)

    def write_record(self, record: dict[str, Any]) -> None:
        self.node.SetParameter(_RECORD, json.dumps(record))

    def update_table(self) -> None:
        rows = [summary_row(pair) for pair in self.pairs]
        if self.table and rows:
            fill_table(self.table, {name: [row.get(name, "") for row in rows] for name in max(rows, key=len)})


@dataclass(frozen=True)
class Pair:
    result: Result
    number: int

    @property
    def transform(self) -> Node:
        """Carries the moving scan, and whatever is drawn on it, onto the fixed scan."""
        return self.result.node.GetNodeReference(f"transform{self.number}")

    @property
    def warped(self) -> Node:
        """The moving scan on the fixed scan's grid."""
        return self.result.node.GetNodeReference(f"warped{self.number}")

    @property
    def name(self) -> str:
        return str(self._entry["moving"]["name"])

    @property
    def record(self) -> dict[str, Any]:
        """What result.json would hold, but for the couch correction."""
        return dict(self._entry["result"])

    @property
    def verdict(self) -> str:
        entry = self._entry
        return "check" if entry.get("couch_doubts") else str(entry["result"]["verdict"])

    @property
    def reasons(self) -> list[str]:
        return [*self.record["reasons"], *self._entry.get("couch_doubts", ())]

    @property
    def local_match(self) -> LocalMatch | None:
        text = self.result.node.GetParameter(f"localMatch{self.number}")
        return LocalMatch.from_json(text) if text else None

    def set_couch_doubts(self, doubts: list[str]) -> None:
        if self._entry.get("couch_doubts", []) != doubts:
            record = copy.deepcopy(self.result.record)
            record["pairs"][self.number]["couch_doubts"] = doubts
            self.result.write_record(record)
            self.result.update_table()

    @property
    def follows_transforms(self) -> bool:
        """Whether a scan was under a transform at the run. The result is then only what that left."""
        return bool(self._entry["moving"]["under_transform"] or self.result.record["fixed"]["under_transform"])

    @property
    def centre_mm(self) -> np.ndarray:
        return np.array(self._entry["centre_mm"])

    @property
    def move(self) -> Move:
        """What a rigid transform, as it stands, does to the moving scan. It is no couch correction."""
        return Move.of(rigid_of(self._rigid_node()).inverse(), self.centre_mm)

    @property
    def automatic_move(self) -> Move:
        self._rigid_node()
        return Move(*self._entry["automatic_move"])

    @property
    def is_nudged(self) -> bool:
        return self.result.kind == "rigid" and not _same(self.move, self.automatic_move)

    def nudge(self, **change: float) -> None:
        """Add to the numbers of `move`. That changes the transform; `catch_up` brings the warped volume after it."""
        self._set_move(self.move.plus(**change))

    def reset(self) -> None:
        self._set_move(self.automatic_move)

    def moving(self) -> SceneVolume:
        return recalled(self.result.scan_node(f"moving{self.number}"), self._entry["moving"])

    def after(self) -> SceneVolume:
        return recalled(self.warped, self._entry["warped"])

    def check_present(self) -> None:
        if not (is_present(self.result.node) and self.transform):
            raise InputError("The result has been removed from the scene.")

    def catch_up(self) -> Steps[None]:
        """Make the warped volume and the table agree with the transform, wherever in Slicer that was edited."""
        self.check_present()
        if self.result.kind != "rigid":
            interpolate_linearly(self.transform)
            return
        move = self.move
        if "warped_move" in self._entry and _same(move, self._entry["warped_move"]):
            return
        self.result.update_table()
        grid = Grid(**self.result.record["fixed"]["grid"])
        steps = resampled(self.moving(), grid, linear_transform(rigid_of(self.transform).matrix))
        warped = yield from guarded(steps, self.check_present)
        self.store_warped(warped, move)

    def store_warped(self, warped: SceneVolume, move: Move | None) -> None:
        result, role = self.result, f"warped{self.number}"
        if self.warped:
            warped.put_in(self.warped)
        else:
            name = f"{self.name} on {result.record['fixed']['name']}{failure_mark(self.verdict)}"
            result.adopt(role, add_volume(warped, name, WINDOWS["all"][1]))
        record = copy.deepcopy(result.record)
        record["pairs"][self.number] |= {
            "warped": result.remember(role, Scan(self.warped), warped),
            "warped_move": move,
        }
        result.write_record(record)

    def _set_move(self, move: Move) -> None:
        set_transform(self.transform, move.rigid(self.centre_mm).inverse())

    def _rigid_node(self) -> Node:
        self.check_present()
        if self.result.kind != "rigid":
            raise InputError("Only a rigid result has six numbers.")
        return self.transform

    @property
    def _entry(self) -> dict[str, Any]:
        return dict(self.result.record["pairs"][self.number])


def results() -> list[Result]:
    """The oldest first. A later version's are passed over; their ordinary nodes still serve."""
    found = (Result(node) for node in nodes_of("vtkMRMLScriptedModuleNode") if node.GetAttribute(MADE_HERE))
    return [result for result in found if result.record["format_version"] <= FORMAT_VERSION and result.pairs]


@lru_cache(16)
def _parsed(record: str) -> dict[str, Any]:
    return dict(json.loads(record))


def _same(a: Sequence[float], b: Sequence[float]) -> bool:
    return bool(np.abs(np.subtract(a, b)).max() < 1e-3)  # a saved matrix is rounded
