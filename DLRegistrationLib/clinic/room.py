"""Finding how the scans lie in the treatment room. Nothing is guessed: what is not known is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..couch.setup import Setup
from ..couch.shift import Room
from ..geometry import Grid
from ..io.records import Identity, Plan, Records
from ..options import POSITIONS

_FARTHEST_MM = 150.0  # of an isocentre beyond its scan


@dataclass(frozen=True)
class Facts:
    """All that is known of a scan but its voxels."""

    grid: Grid
    identity: Identity | None
    records: Records


@dataclass
class Findings:
    sources: dict[str, str] = field(default_factory=dict)  # each known quantity, with where it came from
    missing: dict[str, str] = field(default_factory=dict)  # why, by the option that would supply it
    doubts: list[str] = field(default_factory=list)

    def source_lines(self) -> list[str]:
        return [f"{name}: {text}." for name, text in self.sources.items()]


def find_room(setup: Setup, ct: Facts, cbct: Facts) -> tuple[Room | None, Findings]:
    found = Findings()
    if setup.is_moved or any(scan.identity and not scan.identity.lies_at(scan.grid) for scan in (ct, cbct)):
        found.missing[""] = "A scan has been moved or put under a transform, so the match is only what that left."
    elif cbct.identity and not _is_straight(cbct.identity["PatientSupportAngle"]):
        found.missing[""] = "The CBCT was taken with the couch turned."
    elif ct.identity and cbct.identity and ct.identity.is_cbct and not cbct.identity.is_cbct:
        found.missing[""] = "The fixed scan is the CBCT, and the moving scan the planning CT. Swap them."
    position = _position(setup, ct.records.plans, cbct.identity, found)
    planned_mm = _plan_isocentre(setup, ct.records.plans, found)
    machine_mm = _machine_isocentre(setup, ct, cbct, planned_mm, found)
    for option, name, scan, point_mm in (
        ("isocenter", "CT", ct, planned_mm),
        ("cbct_isocenter", "CBCT", cbct, machine_mm),
    ):
        if point_mm is not None:
            beyond_mm = (
                np.abs(scan.grid.lps_to_index(point_mm) - (scan.grid.size - 1) / 2) - scan.grid.size / 2
            ) * scan.grid.spacing_mm
            if beyond_mm.max() > _FARTHEST_MM:
                found.missing[option] = f"The isocentre lies far outside the {name}. Is it in LPS millimetres?"
            elif beyond_mm.max() > 0:
                found.doubts.append(f"The isocentre lies outside the {name}.")
    if found.missing or planned_mm is None or machine_mm is None:
        return None, found
    return Room(position, planned_mm, machine_mm), found


def _is_straight(angle: str) -> bool:
    try:
        return abs((float(angle or 0) + 180) % 360 - 180) < 0.5
    except ValueError:
        return False


def _position(setup: Setup, plans: Sequence[Plan], cbct: Identity | None, found: Findings) -> str:
    scanned, planned = cbct["PatientPosition"] if cbct else "", {one for plan in plans for one in plan.positions}
    position = setup.position or scanned
    if setup.position and scanned not in ("", position):
        found.doubts.append(f"The position was given as {position}, but the CBCT says {scanned}.")
    elif setup.position and planned - {position}:
        found.doubts.append(f"The position was given as {position}, but the plan says {' and '.join(sorted(planned))}.")
    if not position:
        found.missing["position"] = "The patient's position at treatment is not known."
    elif position not in POSITIONS:
        found.missing["position"] = f"The patient lies {position}, and only {', '.join(POSITIONS)} are handled."
    elif not setup.position and planned and planned != {position}:
        found.missing["position"] = (
            f"The CBCT was taken {position}, but the plan is for {' and '.join(sorted(planned))}."
        )
    else:
        found.sources["Position"] = f"{position}, {'as given' if setup.position else 'from the CBCT'}"
    return position


def _plan_isocentre(setup: Setup, plans: Sequence[Plan], found: Findings) -> np.ndarray | None:
    points_mm = np.vstack([np.zeros((0, 3)), *(plan.isocentres_mm for plan in plans)])
    if setup.isocenter is not None:
        point_mm, source = np.array(setup.isocenter), "as given"
    elif len(points_mm) and np.ptp(points_mm, axis=0).max() <= 0.1:
        point_mm, source = points_mm[0], "from the plan"
    else:
        several = f"The plans have several isocentres: {'; '.join(dict.fromkeys(map(in_lps, points_mm)))}."
        found.missing["isocenter"] = several if len(points_mm) else "The plan's isocentre is not known."
        return None
    found.sources["Plan's isocentre"] = f"{in_lps(point_mm)}, {source}"
    return point_mm


def _machine_isocentre(
    setup: Setup, ct: Facts, cbct: Facts, planned_mm: np.ndarray | None, found: Findings
) -> np.ndarray | None:
    marks = [point for one in cbct.records.structures if one.kind == "ACQ_ISOCENTER" for point in one.points_mm]
    marked_mm = marks[0] if marks and np.ptp(marks, axis=0).max() <= 0.1 else None
    point_mm, source = {
        "marked": (marked_mm, "its acquisition isocentre"),
        "centre": (cbct.grid.centre_mm, "its centre, as given"),
        "plan": (planned_mm, "the plan's isocentre, as given"),
    }.get(setup.cbct_isocenter or "marked", (np.array(setup.cbct_isocenter), "as given"))
    if point_mm is None:
        if setup.cbct_isocenter != "plan":
            found.missing["cbct_isocenter"] = (
                "It is not known where the machine's isocentre lies in the CBCT, or whether the CBCT is as acquired."
            )
        return None
    if setup.cbct_isocenter is None and (why := _why_not_as_acquired(ct.identity, cbct)):
        found.missing["cbct_isocenter"] = f"The CBCT {why}, so it may have been exported with its match applied."
        return None
    found.sources["Machine's isocentre in the CBCT"] = f"{in_lps(point_mm)}, {source}"
    return point_mm


def _why_not_as_acquired(ct: Identity | None, cbct: Facts) -> str:
    if not (ct and cbct.identity and cbct.identity.frame_uid):
        return "cannot be told from one in the plan's frame"
    if cbct.identity.frame_uid == ct.frame_uid:
        return "shares the planning CT's frame of reference"
    if not cbct.identity["ImageType"].startswith("ORIGINAL"):
        return "is not marked as an original image"
    return "has turned axes" if np.abs(cbct.grid.direction).max(0).min() < 1 - 1e-7 else ""


def in_lps(point_mm: np.ndarray) -> str:
    return "LPS ({:.1f}, {:.1f}, {:.1f}) mm".format(*point_mm)
