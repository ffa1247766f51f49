"""What every object that we write has in common."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.charset import convert_encodings

from ... import __version__
from ..records import MAKER, PATIENT, STUDY, Identity

PURPOSE = "Derived by DLRegistration, for research. Not for clinical use."
_OPTIONAL = {"IssuerOfPatientID", "StudyDescription"}


def fill(dataset: Dataset, /, **values: Any) -> Dataset:
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def item(**values: Any) -> Dataset:
    return fill(Dataset(), **values)


def new_uid() -> str:
    return uid.generate_uid(None)  # from a UUID, which needs no registered root


def short(words: str, most: int = 64) -> str:
    """Users' text as one DICOM value."""
    return " ".join(words.replace("\\", "/").split()).encode()[:most].decode(errors="ignore")


def decimal_strings(values: ArrayLike) -> list[str]:
    """Each within DICOM's 16 characters."""
    return [f"{round(value, 10) + 0.0:.10g}" for value in np.ravel(values).tolist()]


def new_object(scan: Identity, sop_class: str, modality: str, description: str) -> Dataset:
    """A new series in a scan's study and frame."""
    now = datetime.now()
    date, time = f"{now:%Y%m%d}", f"{now:%H%M%S}"
    copied = *PATIENT, *STUDY, "ReferringPhysicianName", "FrameOfReferenceUID", "PositionReferenceIndicator"
    dataset = item(
        **{keyword: scan[keyword] for keyword in copied if scan[keyword] or keyword not in _OPTIONAL},
        SOPClassUID=sop_class,
        SOPInstanceUID=new_uid(),
        InstanceNumber=1,
        Modality=modality,
        SeriesInstanceUID=new_uid(),
        SeriesNumber=9000 + int(float(scan["SeriesNumber"] or 0)) % 1000,
        SeriesDescription=short(f"RESEARCH {description}"),
        Manufacturer=MAKER,
        ManufacturerModelName=MAKER,
        DeviceSerialNumber="0",
        SoftwareVersions=__version__,
        InstanceCreationDate=date,
        InstanceCreationTime=time,
        SeriesDate=date,
        SeriesTime=time,
    )
    if scan["SpecificCharacterSet"]:
        dataset.SpecificCharacterSet = scan["SpecificCharacterSet"].split("\\")
    dataset.file_meta = FileMetaDataset()
    # Explicit VR cannot hold a contour of over 65,534 bytes, and every system reads implicit.
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def stamp_content(dataset: Dataset) -> None:
    dataset.ContentDate, dataset.ContentTime = dataset.SeriesDate, dataset.SeriesTime


def reference(sop_class: str, instance: str, frame: int = 0) -> Dataset:
    frames = {"ReferencedFrameNumber": frame} if frame else {}
    return item(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=instance, **frames)


def image_references(scan: Identity) -> list[Dataset]:
    """One for each file, with the scan's frames in it."""
    frames: dict[tuple[str, str], list[int]] = {}
    for sop_class, instance, frame in scan.images:
        frames.setdefault((sop_class, instance), []).append(frame)
    references = [reference(*image) for image in frames]
    for one, numbers in zip(references, frames.values(), strict=True):
        if numbers[0]:
            one.ReferencedFrameNumber = sorted(numbers)
    return references


def allow_texts(dataset: Dataset, texts: Iterable[str] = ()) -> None:
    """Keep the scan's character set, unless it cannot hold our text."""
    named = dataset.get("SpecificCharacterSet")
    try:
        " ".join([dataset.SeriesDescription, *texts]).encode(convert_encodings(named)[0] if named else "ascii")
    except UnicodeError:
        dataset.SpecificCharacterSet = "ISO_IR 192"


def save(dataset: Dataset, path: Path) -> None:
    allow_texts(dataset)
    dataset.save_as(path, enforce_file_format=True)
