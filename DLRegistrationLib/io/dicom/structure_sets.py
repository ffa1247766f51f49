"""RT Structure Set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from ...geometry import Structure
from ...geometry.outlines import keyholed, traced
from ...geometry.structure import depth_of_contours
from ..records import Identity
from .files import code, decimals, items, referenced_uids, text
from .stacking import between_planes
from .writing import PURPOSE, allow_texts, fill, image_references, item, new_object, reference, save, short

_SERIES = "ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence", "RTReferencedSeriesSequence"
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def references_of(dataset: Dataset) -> tuple[frozenset[str], set[str], set[str]]:
    """The images, the series and the frames that it was drawn on."""
    images = referenced_uids(dataset, *_SERIES, "ContourImageSequence") or referenced_uids(
        dataset, "ROIContourSequence", "ContourSequence", "ContourImageSequence"
    )
    series = {code(one, "SeriesInstanceUID") for one in items(dataset, *_SERIES)}
    frames = {code(roi, "ReferencedFrameOfReferenceUID") for roi in items(dataset, "StructureSetROISequence")}
    frames = (frames - {""}) or {code(one, "FrameOfReferenceUID") for one in items(dataset, _SERIES[0])}
    return images, series - {""}, frames - {""}


def referenced_frames(dataset: Dataset) -> set[int]:
    """The frames of an enhanced file that it names."""
    images = items(dataset, *_SERIES, "ContourImageSequence")
    images += items(dataset, "ROIContourSequence", "ContourSequence", "ContourImageSequence")
    return {int(number) for image in images for number in decimals(image, "ReferencedFrameNumber")}


def read_structures(dataset: Dataset, scan: Identity | None) -> tuple[list[Structure], list[str]]:
    """The structures, and notes on those that were left out."""
    if "ROIContourSequence" not in dataset or "RTROIObservationsSequence" not in dataset:
        raise ValueError("it is cut short")
    drawn: dict[int, list[Dataset]] = defaultdict(list)
    for one in items(dataset, "ROIContourSequence"):
        drawn[int(one.ReferencedROINumber)].append(one)
    kinds = {int(o.ReferencedROINumber): code(o, "RTROIInterpretedType") for o in dataset.RTROIObservationsSequence}
    structures, notes = [], []
    for roi in items(dataset, "StructureSetROISequence"):
        number = int(roi.ROINumber)
        name, frame = text(roi, "ROIName") or f"ROI {number}", code(roi, "ReferencedFrameOfReferenceUID")
        by_type: dict[str, dict[bytes, np.ndarray]] = defaultdict(dict)
        for contour in (contour for one in drawn[number] for contour in items(one, "ContourSequence")):
            points_mm = decimals(contour, "ContourData").reshape(-1, 3)
            # A contour stored twice would cancel itself.
            by_type[code(contour, "ContourGeometricType")][points_mm.tobytes()] = points_mm
        closed = [c for kind in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR") for c in by_type[kind].values() if len(c) > 2]
        try:
            if scan and frame and scan.frame_uid and frame != scan.frame_uid:
                raise ValueError("it lies in another frame of reference")
            if not closed and (by_type["OPEN_PLANAR"] or by_type["OPEN_NONPLANAR"]):
                raise ValueError("it is an open line")
            heights_mm = np.array(scan.heights_mm if scan else [])
            depth = depth_of_contours(closed, scan.grid if scan else None, heights_mm) if closed else None
        except ValueError as error:
            notes.append(f"The structure '{name}' was left out: {error}.")
            continue
        colours = [c for one in drawn[number] if len(c := decimals(one, "ROIDisplayColor")) == 3]
        colour = tuple(colours[0].clip(0, 255).astype(int).tolist()) if colours else Structure.colour
        points_mm = np.vstack([np.zeros((0, 3)), *by_type["POINT"].values()])
        structures.append(Structure(name, depth, kinds.get(number, ""), colour, points_mm))
    return structures, notes


def write_structures(structures: Sequence[Structure], scan: Identity, description: str, path: Path) -> None:
    """The structures' boxes must have the axes of the scan's grid."""
    dataset = new_object(scan, uid.RTStructureSetStorage, "RTSTRUCT", description)
    allow_texts(dataset, [structure.name for structure in structures])
    series = item(SeriesInstanceUID=scan["SeriesInstanceUID"], ContourImageSequence=image_references(scan))
    study = reference(_STUDY_CLASS, scan["StudyInstanceUID"])
    study.RTReferencedSeriesSequence = [series]
    numbered = list(enumerate(structures, 1))
    fill(
        dataset,
        OperatorsName=None,
        StructureSetLabel="RESEARCH",
        StructureSetDescription=PURPOSE,
        StructureSetDate=dataset.SeriesDate,
        StructureSetTime=dataset.SeriesTime,
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=scan.frame_uid, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[
            item(
                ROINumber=number,
                ROIName=short(structure.name),
                ReferencedFrameOfReferenceUID=scan.frame_uid,
                ROIGenerationAlgorithm="AUTOMATIC",
            )
            for number, structure in numbered
        ],
        ROIContourSequence=[_drawing(number, structure, scan) for number, structure in numbered],
        RTROIObservationsSequence=[
            item(ObservationNumber=n, ReferencedROINumber=n, RTROIInterpretedType=s.kind, ROIInterpreter=None)
            for n, s in numbered
        ],
    )
    save(dataset, path)


def _drawing(number: int, structure: Structure, scan: Identity) -> Dataset:
    contours = [_contour("POINT", point_mm[None]) for point_mm in structure.points_mm]
    for k, points_mm in _cut(structure, scan):
        contours.append(_contour("CLOSED_PLANAR", points_mm))
        contours[-1].ContourImageSequence = [reference(*scan.images[k])]
    drawing = item(ReferencedROINumber=number, ROIDisplayColor=list(structure.colour))
    if contours:
        drawing.ContourSequence = contours
    return drawing


def _cut(structure: Structure, scan: Identity) -> Iterator[tuple[int, np.ndarray]]:
    """Its contours on the scan's own slices, which may be unevenly spaced."""
    if structure.depth is None:
        return
    grid = structure.depth.grid
    places = (np.array(scan.heights_mm) - grid.origin_mm @ grid.direction[:, 2]) / grid.spacing_mm[2]
    (slices,) = np.nonzero((places > -0.5) & (places < grid.size[2] - 0.5))
    planes = between_planes(structure.depth.voxels, np.arange(grid.size[2]), places[slices])
    for k, plane in zip(slices.tolist(), planes, strict=True):
        for outline in keyholed(traced(plane)):
            yield k, grid.index_to_lps(np.column_stack([outline, np.full(len(outline), places[k])]))


def _contour(kind: str, points_mm: np.ndarray) -> Dataset:
    contour = item(ContourGeometricType=kind, NumberOfContourPoints=len(points_mm))
    numbers = (b"%.3f\\" * points_mm.size % tuple(points_mm.ravel().tolist()))[:-1]
    # As bytes, since an object for each number would take a minute. Implicit VR does not store the type.
    contour.add_new("ContourData", "OB", numbers + b" " * (len(numbers) % 2))
    return contour
