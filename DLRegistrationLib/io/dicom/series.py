"""Slices grouped into volumes. One DICOM series can hold several."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import uid

from ...errors import InputError
from ...geometry import Volume
from ..limits import check_voxel_count
from ..phases import label_in
from ..records import MAKER, PATIENT, STUDY, Identity
from .files import code, parsing, text
from .pixels import read_hu
from .slices import Slice
from .stacking import SAME_MM, axes_of, gap_before, grid_of, heights_mm, restacked

_KEPT = (
    *PATIENT,
    *STUDY,
    *("ReferringPhysicianName", "SpecificCharacterSet", "FrameOfReferenceUID", "PositionReferenceIndicator"),
    *("SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "SeriesDate", "SeriesTime", "PatientPosition"),
    *("AcquisitionDate", "AcquisitionTime", "Manufacturer", "ManufacturerModelName", "ImageType", "ConvolutionKernel"),
    *("ContentDate", "ContentTime", "PatientSupportAngle", "LossyImageCompression"),
)
_CBCT = re.compile(r"cb.?ct|cone.?beam|xvi|elekta|patient verification|on.?board|halcyon|ethos|truebeam", re.IGNORECASE)
_LOSSY = {uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless}


@dataclass(frozen=True, eq=False)
class Series:
    """One volume's slices, from the lowest along their normal."""

    slices: list[Slice]
    phase: str = ""  # its label, where the images say more than the series' description
    part: str = ""  # which of its series' volumes it is
    damage: str = ""

    @cached_property
    def header(self) -> dict[str, str]:
        first = self.slices[0]
        with parsing(first.place):
            return {keyword: text(first.header, keyword) for keyword in _KEPT if keyword in first.header}

    def __getitem__(self, keyword: str) -> str:
        return self.header.get(keyword, "")

    @property
    def title(self) -> str:
        """Its description, with the phase if that does not name it."""
        words = self["SeriesDescription"] or self.slices[0].place.path.parent.name
        return " ".join([*([self.phase] if self.phase and self.phase != label_in(words) else []), *words.split()])

    @property
    def name(self) -> str:
        return f"{self['SeriesNumber'] or '?'}{self.part}: {self.title}"

    @property
    def date(self) -> str:
        return self["AcquisitionDate"] or self["SeriesDate"] or self["StudyDate"]

    @property
    def is_cbct(self) -> bool:
        marks = ("Manufacturer", "ManufacturerModelName", "SeriesDescription", "ImageType")
        return bool(_CBCT.search(" ".join(self[keyword] for keyword in marks)))

    @property
    def is_ours(self) -> bool:
        return self["Manufacturer"] == MAKER

    @property
    def is_lossy(self) -> bool:
        return self["LossyImageCompression"] == "01" or self.slices[0].header.file_meta.TransferSyntaxUID in _LOSSY

    @cached_property
    def image_uids(self) -> frozenset[str]:
        return frozenset(one.uid for one in self.slices)

    @cached_property
    def problem(self) -> str:
        """Why it cannot be read as a scan."""
        where, heights = f"Series {self.name}", heights_mm(self.slices)
        if self.damage:
            return self.damage
        if len(self.slices) == 1:
            return f"{self.slices[0].place} is a single 2D slice. For a 3D scan, give the series' folder."
        if np.diff(heights).min() < SAME_MM:
            return f"{where} has several slices at one position, and nothing says which of them belong together."
        with parsing(where):
            after = gap_before(self.slices)
        if after:
            below, above = self.slices[after - 1 : after + 1]
            return (
                f"{where} is missing slices between z = {below.position_mm[2]:.1f} and {above.position_mm[2]:.1f} mm "
                f"(the files {below.place.path.name} and {above.place.path.name}). Export it again."
            )
        return ""

    @cached_property
    def identity(self) -> Identity:
        if self.problem:
            raise InputError(self.problem)
        images = [(code(one.header, "SOPClassUID"), one.uid, one.frame) for one in self.slices]
        return Identity(self.header, images, heights_mm(self.slices).tolist(), grid_of(self.slices)[0], self.is_cbct)

    def read(self) -> Volume:
        grid = self.identity.grid
        for size in (grid.size.tolist(), [*self.slices[0].size, len(self.slices)]):
            check_voxel_count(size, f"Series {self.name}")
        planes = read_hu(self.slices)
        return Volume(restacked(planes, self.slices, grid) if grid_of(self.slices)[1] else planes, grid)


def volumes_of(slices: Iterable[Slice]) -> list[Series]:
    """Of one DICOM series."""
    stacks: list[list[Slice]] = []
    for one in _without_copies(slices):
        for stack in stacks:
            if stack[0].size == one.size and np.abs(stack[0].pixel_steps_mm - one.pixel_steps_mm).max() < 1e-3:
                stack.append(one)
                break
        else:
            stacks.append([one])
    found = [part for stack in stacks for part in _parts(_sorted(stack))]
    several = sum(len(stack) > 1 for stack, _ in found) > 1
    return [
        Series(stack, phase, f".{n}" if several else "", _odd_one(stack, stacks))
        for n, (stack, phase) in enumerate(found, 1)
    ]


def _odd_one(stack: list[Slice], stacks: list[list[Slice]]) -> str:
    """A lone slice across a series is a reference picture. One that continues it must not be dropped."""
    normal, heights = axes_of(stack[0])[:, 2], heights_mm(stack)
    for one in (other[0] for other in stacks if len(other) == 1 < len(stack)):
        if abs(axes_of(one)[:, 2] @ normal) > 0.99 and np.abs(heights - one.position_mm @ normal).min() > SAME_MM:
            return f"{one.place} is damaged, or differs from its series in size, spacing or orientation."
    return ""


def _without_copies(slices: Iterable[Slice]) -> Iterable[Slice]:
    """Of two copies the longer is kept, since one may be cut short."""
    by_size = sorted(slices, key=lambda one: one.place.size)
    return {(one.uid, one.frame, *one.position_mm.round(2)): one for one in by_size}.values()


def _sorted(slices: Sequence[Slice]) -> list[Slice]:
    return [slices[n] for n in np.argsort(heights_mm(slices), kind="stable")]


def _repeats(slices: list[Slice]) -> bool:
    return bool((np.diff(heights_mm(slices)) < SAME_MM).any())


def _tagged_phase(one: Slice) -> str:
    percent = one.holder("RespiratorySynchronizationSequence").get("NominalPercentageOfRespiratoryPhase")
    return "" if percent is None else f"{percent:g}%"


def _phase(one: Slice) -> str:
    """The standard's tag counts for more than a description, but cannot tell breathing in from breathing out."""
    tagged = _tagged_phase(one)
    written = label_in(text(one.header, "SeriesDescription")) or label_in(text(one.header, "ImageComments"))
    return written if written[-1:].isalpha() or not tagged else tagged


_MOMENTS: tuple[Callable[[Slice], Hashable], ...] = (
    lambda one: one.holder("FrameContentSequence").get("TemporalPositionIndex"),
    lambda one: one.header.get("TemporalPositionIdentifier"),
    lambda one: one.header.get("TriggerTime"),
    lambda one: one.header.get("AcquisitionNumber"),
    lambda one: one.uid if one.frame else None,
)


def _parts(slices: list[Slice]) -> list[tuple[list[Slice], str]]:
    """Repeated positions are several volumes."""
    with parsing(slices[0].place):
        if not _repeats(slices):
            return [(slices, _phase(slices[0]) if _phase(slices[0]) == _phase(slices[-1]) else "")]
        positions = 1 + int((np.diff(heights_mm(slices)) >= SAME_MM).sum())
        ranks = {one: n for n, one in enumerate(sorted(slices, key=_number))}
        keys = _phase, *_MOMENTS, lambda one: ranks[one] // positions if len(set(map(_number, slices[:2]))) > 1 else 0
        for key in keys:
            groups: dict[Hashable, list[Slice]] = defaultdict(list)
            for one in slices:
                groups[key(one)].append(one)
            if all(len(group) > positions / 2 and not _repeats(group) for group in groups.values()):
                order = sorted(groups, key=lambda value: str(value).zfill(20))
                return [(groups[value], str(value) if key is _phase else "") for value in order]
    # A series exported twice has new UIDs, but the same pixels.
    distinct = {
        (round(height, 2), hash(read_hu([one]).tobytes())): one
        for height, one in zip(heights_mm(slices), slices, strict=True)
    }
    return [(list(distinct.values()), "")]


def _number(one: Slice) -> tuple[float, int]:
    return float(code(one.header, "InstanceNumber") or 0), one.frame
