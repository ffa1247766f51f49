"""One CT slice: a file, or a frame of an enhanced file."""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from .files import Place, code, decimals, items


@dataclass(frozen=True, eq=False)
class Slice:
    place: Place
    header: Dataset
    pixels_at: int  # the Pixel Data element's offset in the file
    frame: int  # from 1, or 0 in a file without frames
    position_mm: np.ndarray
    pixel_steps_mm: np.ndarray  # [2, 3]: to the next column, and to the next row
    size: tuple[int, int]
    slope: float
    intercept: float

    @property
    def uid(self) -> str:
        return code(self.header, "SOPInstanceUID")

    def holder(self, sequence: str) -> Dataset:
        return _holder(self.header, self.frame, sequence)


def is_picture(header: Dataset) -> bool:
    """A localiser, a screenshot or a dose report, which have the modality CT too."""
    placed = "ImagePositionPatient" in header or "PerFrameFunctionalGroupsSequence" in header
    is_capture = code(header, "SOPClassUID").startswith("1.2.840.10008.5.1.4.1.1.7")
    return "LOCALIZER" in code(header, "ImageType") or header.get("SamplesPerPixel") == 3 or (is_capture and not placed)


def slices_of(place: Place, header: Dataset, pixels_at: int) -> list[Slice]:
    count = len(items(header, "PerFrameFunctionalGroupsSequence"))
    if int(code(header, "NumberOfFrames") or 1) != max(count, 1):
        raise ValueError("the frames are not placed")
    slices = []
    for frame in range(1, count + 1) or [0]:
        cosines = decimals(_holder(header, frame, "PlaneOrientationSequence"), "ImageOrientationPatient").reshape(2, 3)
        spacing_mm = decimals(_holder(header, frame, "PixelMeasuresSequence"), "PixelSpacing").reshape(2)
        position_mm = decimals(_holder(header, frame, "PlanePositionSequence"), "ImagePositionPatient").reshape(3)
        if np.abs(cosines @ cosines.T - np.eye(2)).max() > 0.01 or spacing_mm.min() <= 0:
            raise ValueError("the geometry is impossible")
        rescale = _holder(header, frame, "PixelValueTransformationSequence")
        slope, intercept = float(code(rescale, "RescaleSlope") or 1), float(code(rescale, "RescaleIntercept") or 0)
        size = int(header.Columns), int(header.Rows)
        steps_mm = cosines * spacing_mm[::-1, None]
        slices.append(Slice(place, header, pixels_at, frame, position_mm, steps_mm, size, slope, intercept))
    return slices


def _holder(header: Dataset, frame: int, sequence: str) -> Dataset:
    """Where a frame keeps a functional group's values: with itself, with all frames, or in the plain header."""
    if frame:
        for group in (
            header.PerFrameFunctionalGroupsSequence[frame - 1],
            *items(header, "SharedFunctionalGroupsSequence"),
        ):
            if group.get(sequence):
                return group[sequence][0]
    return header
