"""A pair's result as DICOM, for a planning system."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..geometry import Volume
from ..io.dicom.doses import write_dose
from ..io.dicom.files import quietly
from ..io.dicom.images import write_series
from ..io.dicom.registrations import write_match
from ..io.dicom.structure_sets import write_structures
from ..io.records import EXPORT_FOLDER

if TYPE_CHECKING:
    from .registration import Registration


def why_not_exported(pair: "Registration") -> str:
    if pair.verdict == "failed":
        return "the registration failed"
    for role, scan in {"fixed": pair.fixed, "moving": pair.moving}.items():
        if scan.identity is None:
            return f"the {role} scan is not from DICOM"
        if not (scan.identity.frame_uid and scan.identity["StudyInstanceUID"]):
            return f"the {role} scan has no frame of reference or no study"
        if not scan.identity.lies_at(scan.grid):
            return f"the {role} scan is no longer where its DICOM images put it"
    return ""


@quietly()
def write_pair(pair: "Registration", warped: Volume, parent: Path) -> list[str]:
    """The REG, the warped series, and each scan's structures and doses on the other. Returns what was left out."""
    if why := why_not_exported(pair):
        return [f"No DICOM was written: {why}."]
    fixed, moving, folder = pair.fixed.identity, pair.moving.identity, parent / EXPORT_FOLDER
    assert fixed
    assert moving
    folder.mkdir()
    match = write_match(pair.fixed_to_moving, fixed, moving, folder / "registration.dcm", pair.is_nudged)
    description = f"series {moving['SeriesNumber']} on series {fixed['SeriesNumber']}, {pair.kind}"
    write_series(warped, fixed, description, folder / "warped", [match])
    for role, source, own, target in (("moving", pair.fixed, fixed, moving), ("fixed", pair.moving, moving, fixed)):
        records = source.records
        # Isocentres and other points mark the room, and would be misread if they moved with the anatomy.
        structures = [structure for structure in records.structures if structure.depth]
        if not (structures or records.doses):
            continue
        carrier = pair.to_moving if role == "moving" else pair.to_fixed
        if structures:
            carried = list(map(carrier.structure, structures))
            write_structures(
                carried, target, f"from series {own['SeriesNumber']}", folder / f"structures-on-{role}.dcm"
            )
        for number, dose in enumerate(records.doses, 1):
            how = "RIGID" if pair.kind == "rigid" else "NON_RIGID"
            write_dose(carrier.dose(dose), target, folder / f"dose-{number}-on-{role}.dcm", how, [match])
    return [*pair.fixed.records.notes, *pair.moving.records.notes]
