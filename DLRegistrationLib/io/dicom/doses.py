"""RT Dose."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from ...errors import InputError
from ...geometry import Grid, Volume
from ..limits import check_voxel_count
from ..records import Dose, Identity
from .files import code, decimals, items, text
from .stacking import between_planes
from .writing import PURPOSE, decimal_strings, fill, item, new_object, reference, save, stamp_content


def read_dose(dataset: Dataset) -> Dose:
    if "PixelData" not in dataset:
        raise InputError("It holds no dose grid.")
    size = [int(dataset.Columns), int(dataset.Rows), int(code(dataset, "NumberOfFrames") or 1)]
    check_voxel_count(size, "It")
    along, down = decimals(dataset, "ImageOrientationPatient").reshape(2, 3)
    origin_mm, normal = decimals(dataset, "ImagePositionPatient"), np.cross(along, down)
    # The offsets count from the first frame, or are absolute. Either way, the first frame is at the position.
    offsets_mm = decimals(dataset, "GridFrameOffsetVector")[: size[2]] if size[2] > 1 else np.zeros(1)
    offsets_mm -= offsets_mm[0]
    values = (dataset.pixel_array.reshape(size[::-1]) * float(dataset.DoseGridScaling)).astype(np.float32)
    if offsets_mm[-1] < 0:
        values, offsets_mm = values[::-1], offsets_mm[::-1]
    gaps_mm = np.diff(offsets_mm) if size[2] > 1 else np.array([float(code(dataset, "SliceThickness") or 1)])
    if len(offsets_mm) != size[2] or gaps_mm.min() <= 0:
        raise ValueError("the frames are not placed")
    step_mm = gaps_mm.mean()
    if np.abs(offsets_mm - offsets_mm[0] - step_mm * np.arange(size[2])).max() > 0.1:
        size[2] = round(gaps_mm.sum() / gaps_mm.min()) + 1
        check_voxel_count(size, "It")
        step_mm = gaps_mm.sum() / (size[2] - 1)
        values = between_planes(values, offsets_mm, offsets_mm[0] + step_mm * np.arange(size[2]))
    spacing_mm = [*decimals(dataset, "PixelSpacing")[::-1], step_mm]
    grid = Grid(size, spacing_mm, origin_mm + offsets_mm[0] * normal, np.column_stack([along, down, normal]))
    summation, plans = code(dataset, "DoseSummationType"), items(dataset, "ReferencedRTPlanSequence")
    beams = items(dataset, "ReferencedRTPlanSequence", "ReferencedFractionGroupSequence", "ReferencedBeamSequence")
    numbers = [code(beam, "ReferencedBeamNumber") for beam in beams] if summation.startswith("BEAM") else []
    return Dose(
        " ".join([text(dataset, "SeriesDescription") or "Dose", summation.lower(), *numbers]),
        Volume(values, grid),
        code(dataset, "DoseUnits"),
        code(dataset, "DoseType"),
        summation,
        item(ReferencedRTPlanSequence=plans).to_json() if plans else "",
        code(plans[0], "ReferencedSOPInstanceUID") if plans else "",
        numbers,
    )


def write_dose(dose: Dose, scan: Identity, path: Path, transform: str, registrations: Sequence[Dataset]) -> None:
    """A dose in a scan's frame. `transform` is RIGID or NON_RIGID, and `registrations` refer to the REG objects."""
    volume = dose.values.canonical()
    grid, values = volume.grid, np.nan_to_num(volume.voxels.astype(float)).clip(0)
    dataset = new_object(scan, uid.RTDoseStorage, "RTDOSE", dose.name)
    stamp_content(dataset)
    (scaling,) = decimal_strings([(values.max() or 1) / 65000])
    fill(
        dataset,
        OperatorsName=None,
        SliceThickness=None,
        ImagePositionPatient=decimal_strings(grid.origin_mm),
        ImageOrientationPatient=decimal_strings(grid.direction.T[:2]),
        PixelSpacing=decimal_strings(grid.spacing_mm[1::-1]),
        GridFrameOffsetVector=decimal_strings(grid.spacing_mm[2] * np.arange(grid.size[2])),
        FrameIncrementPointer=0x3004000C,
        NumberOfFrames=int(grid.size[2]),
        Rows=int(grid.size[1]),
        Columns=int(grid.size[0]),
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=0,
        DoseUnits=dose.units,
        DoseType=dose.kind,
        DoseSummationType=dose.summation,
        DoseComment=PURPOSE,
        DoseGridScaling=scaling,
        SpatialTransformOfDose=transform,
    )
    if registrations:
        dataset.ReferencedSpatialRegistrationSequence = list(registrations)
    dataset.ReferencedRTPlanSequence = [reference(uid.RTPlanStorage, dose.plan_uid)]
    dataset.update(Dataset.from_json(dose.plans or {}))
    dataset.add_new("PixelData", "OW", (values / float(scaling)).round().astype("<u2").tobytes())
    save(dataset, path)
