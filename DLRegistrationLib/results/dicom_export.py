"""Results as DICOM, for a planning system."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydicom import dcmread

from ..clinic.carrying import on_slices
from ..geometry import Structure, Volume
from ..io.dicom.doses import write_dose
from ..io.dicom.files import quietly
from ..io.dicom.images import write_series
from ..io.dicom.registrations import write_match
from ..io.dicom.structure_sets import write_structures
from ..io.dicom.writing import reference
from ..io.records import EXPORT_FOLDER, Dose, Identity, Records
from ..io.volumes import LoadedVolume

if TYPE_CHECKING:
    from .breath import Breath
    from .registration import Registration
    from .study import Study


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
def write_pair(pair: "Registration", carried: dict[str, Records], parent: Path) -> list[str]:
    """The REG, the warped series, and each scan's structures and doses on the other. Returns what was left out."""
    if why := why_not_exported(pair):
        return [f"No DICOM was written: {why}."]
    fixed, moving, folder = pair.fixed.identity, pair.moving.identity, parent / EXPORT_FOLDER
    assert fixed
    assert moving
    folder.mkdir()
    match = write_match(pair.fixed_to_moving, fixed, moving, folder / "registration.dcm", pair.is_nudged)
    description = f"series {moving['SeriesNumber']} on series {fixed['SeriesNumber']}, {pair.kind}"
    write_series(pair.warped_volume, fixed, description, folder / "warped", [match])
    for role, records in carried.items():
        own, target = (fixed, moving) if role == "moving" else (moving, fixed)
        _write_structures(
            records.structures, target, f"from series {own['SeriesNumber']}", folder / f"structures-on-{role}.dcm"
        )
        for number, dose in enumerate(records.doses, 1):
            if dose.plan_uid:  # without a plan, it is no valid RTDOSE
                how = "RIGID" if pair.kind == "rigid" else "NON_RIGID"
                write_dose(dose, target, folder / f"dose-{number}-on-{role}.dcm", how, [match])
    return []


@quietly()
def write_study_objects(breath: "Breath", study: "Study", projections: dict[str, Volume], parent: Path) -> None:
    """On the reference phase. The phases' own objects must have been written."""
    scan, folder = breath.fixed.identity, parent / EXPORT_FOLDER
    assert scan
    folder.mkdir()
    for name, volume in projections.items():
        write_series(volume, scan, f"{name} of {len(breath.phases)} phases", folder / name)
    _write_structures([*study.structures, *study.unions], scan, "with their motion", folder / "structures.dcm")
    if study.dose:
        write_summed_dose(study.dose.after, breath.fixed, parent, "NON_RIGID")


@quietly()
def write_summed_dose(dose: Dose, fixed: LoadedVolume, parent: Path, how: str) -> None:
    """It refers to the REG objects in the pairs' folders."""
    if fixed.identity and dose.plan_uid:
        headers = [
            dcmread(path, specific_tags=["SOPClassUID", "SOPInstanceUID"])
            for path in sorted(parent.glob(f"*/{EXPORT_FOLDER}/registration.dcm"))
        ]
        matches = [reference(header.SOPClassUID, header.SOPInstanceUID) for header in headers]
        (parent / EXPORT_FOLDER).mkdir(exist_ok=True)
        write_dose(dose, fixed.identity, parent / EXPORT_FOLDER / "accumulated-dose.dcm", how, matches)


def _write_structures(structures: Sequence[Structure], scan: Identity, description: str, path: Path) -> None:
    if structures:
        write_structures([on_slices(structure, scan.grid) for structure in structures], scan, description, path)
