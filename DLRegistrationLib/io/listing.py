"""What `dlreg inspect` prints: what a folder holds, and what each command would use."""

from collections.abc import Callable, Iterator
from pathlib import Path

from pydicom import Dataset

from ..errors import InputError
from ..geometry import Rigid, Structure
from ..words import printable
from .breaths import find_phases, phases_in
from .dicom.choice import chosen_scan
from .dicom.doses import read_dose
from .dicom.export import Export, RtObject
from .dicom.plans import read_plan
from .dicom.registrations import read_match
from .dicom.series import Series
from .dicom.stacking import grid_of
from .dicom.structure_sets import read_structures
from .limits import volume_files
from .volumes import open_export


def listing(path: Path) -> str:
    """It names no patient. Patients are numbered where there are several."""
    export, files = open_export(path), volume_files(path)
    passed = [f"{count} {what}" for what, count in export.passed_over.items()]
    passed += [f"{place} is a single slice" for s in export.series if not s.slices[1:] for place in [s.slices[0].place]]
    sections = {
        "CT series": [line for scan in export.scans for line in _scan(export, scan)],
        "Volume files": [file.name for file in files],
        "RT objects": [line for one in export.objects for line in _object(export, one)],
        "Damaged": list(map(str, export.damaged)),
        "Passed over": passed,
        "What would be used": [
            f"As a planning CT: {_choice(export, 'planning', '--fixed-series')}",
            f"As a CBCT: {_choice(export, 'cbct', '--moving-series')}",
            f"As a 4DCT: {_or_why(lambda: _phases(export, bool(files)))}",
        ],
    }
    lines = [line for title, rows in sections.items() if rows for line in (title, *(f"  {row}" for row in rows))]
    return "\n".join(map(printable, lines))


def _or_why(find: Callable[[], str]) -> str:
    try:
        return find()
    except InputError as error:
        return f"nothing. {error}"


def _choice(export: Export, role: str, flag: str) -> str:
    return _or_why(lambda: export.word_for(chosen_scan(export, role, flag=flag)))


def _word(export: Export, scan: Series | None) -> str:
    if scan is None:
        return "no scan here"
    return export.word_for(scan) if scan in export.scans else "a single slice"


def _phases(export: Export, has_files: bool) -> str:
    phases = find_phases(export.path) if has_files else phases_in(export)
    left_out = "; ".join(f"{name} ({why})" for name, why in phases.left_out.items())
    return ", ".join(phase.label for phase in phases.ordered) + (f". Left out: {left_out}" if left_out else "")


def _scan(export: Export, scan: Series) -> Iterator[str]:
    patients = list(dict.fromkeys(one["PatientID"] for one in export.scans))
    facts = [
        f"patient {patients.index(scan['PatientID']) + 1}" if patients[1:] else "",
        "CBCT" if scan.is_cbct else "made by DLRegistration" if scan.is_ours else "CT",
        scan.date,
        scan["PatientPosition"],
        "{} x {} x {}".format(*scan.slices[0].size, len(scan.slices)),
        "lossy compression" if scan.is_lossy else "",
    ]
    if not scan.problem:
        grid, reasons = grid_of(scan.slices)
        facts += ["{:.3g} x {:.3g} x {:.3g} mm".format(*grid.spacing_mm), *(f"resampled: {why}" for why in reasons)]
    yield f"{_word(export, scan)}  series {scan.name}"
    yield f"    {', '.join(filter(None, facts))}"
    if scan.problem:
        yield f"    Unusable. {scan.problem}"


def _size(structure: Structure) -> str:
    return f"{structure.volume_ml:.1f} ml" if structure.depth else "point" if len(structure.points_mm) else "empty"


def _object(export: Export, one: RtObject) -> Iterator[str]:
    owner = export.scan_of(one)

    def structures(dataset: Dataset) -> str:
        found, notes = read_structures(dataset, owner.identity if owner and not owner.problem else None)
        names = (f"{structure.name} ({_size(structure)})" for structure in found)
        return " ".join([f"{', '.join(names)}.", *notes])

    def plan(dataset: Dataset) -> str:
        found = read_plan(dataset)
        points = " and ".join("({:.1f}, {:.1f}, {:.1f})".format(*point) for point in found.isocentres_mm)
        positions = " and ".join(found.positions)
        return f"{found.label}: isocentre {points or 'not given'}, position {positions or 'not given'}."

    def dose(dataset: Dataset) -> str:
        found = read_dose(dataset)
        return f"{found.name}: up to {found.values.voxels.max():.4g} {found.units}."

    def match(dataset: Dataset) -> str:
        found, scans = read_match(dataset), [scan for scan in export.scans if not scan.problem]
        pairs = [(a, b) for n, a in enumerate(scans) for b in scans[n + 1 :] if found.ends(a.identity, b.identity)]
        kind = "rigid" if all(isinstance(p.registered_to_source, Rigid) for p in found.placements) else "deformable"
        links = "; ".join(f"{_word(export, a)} and {_word(export, b)}" for a, b in pairs)
        return f"{found.label}: {kind}, links {links or 'no two scans here'}."

    reader = {"RTSTRUCT": structures, "RTPLAN": plan, "RTDOSE": dose, "REG": match}[one.modality]
    name = one.place.path.relative_to(export.path) if export.path != one.place.path else one.place.path.name
    yield f"{one.modality}  {name}" + ("" if one.modality == "REG" else f", of {_word(export, owner)}")
    yield f"    {_or_why(lambda: one.read(reader))}"
