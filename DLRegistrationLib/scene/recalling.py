"""A scan where it was at a run. Users go on to put it under the result's transform, or harden that."""

from typing import Any

from ..errors import InputError
from ..geometry import Grid
from .nodes import Node
from .scans import Scan
from .volumes import SceneVolume


def memory_of(scan: Scan, displayed: Grid) -> dict[str, Any]:
    grid = {key: value.tolist() for key, value in vars(displayed).items()}
    return {"index_value": scan.index_value, "fingerprint": scan.fingerprint(), "grid": grid}


def recalled(node: Node, memory: dict[str, Any]) -> SceneVolume:
    scan, grid = Scan(node, memory["index_value"]), Grid(**memory["grid"])
    if node and scan.fingerprint() == memory["fingerprint"]:
        return SceneVolume.sharing(scan.scalars, grid)
    if node and scan.fingerprint(slice_step=-1) == memory["fingerprint"]:
        # Slicer reverses the slices of a left-handed volume when it reads a saved scene.
        last_mm = grid.index_to_lps((0, 0, grid.size[2] - 1))
        return SceneVolume.sharing(scan.scalars, Grid(grid.size, grid.spacing_mm, last_mm, grid.direction * [1, 1, -1]))
    raise InputError(f"'{memory['name']}' has been removed or changed since the registration.")
