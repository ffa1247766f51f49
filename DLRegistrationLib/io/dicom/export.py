"""What an export holds, and which of its RT objects belong to which scan."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydicom import Dataset, uid

from ...errors import InputError
from ..records import EXPORT_FOLDER, MAKER, Records, StoredMatch, with_unique_names
from .doses import read_dose
from .files import Place, code, parsing, places_in, read_header, read_whole, referenced_uids
from .plans import read_plan
from .registrations import read_match
from .series import Series, volumes_of
from .slices import Slice, is_picture, slices_of
from .structure_sets import read_structures, referenced_frames, references_of

T = TypeVar("T")
_RT_MODALITIES = "RTSTRUCT", "RTPLAN", "RTDOSE", "REG"
_CT_CLASSES = uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage


@dataclass(frozen=True, eq=False)
class RtObject:
    place: Place
    header: Dataset
    modality: str

    @property
    def is_our_result(self) -> bool:
        """It lies in a result folder that was saved within the export."""
        return self.place.path.parent.name == EXPORT_FOLDER and code(self.header, "Manufacturer") == MAKER

    def read(self, reader: Callable[[Dataset], T]) -> T:
        with parsing("It"):
            return reader(read_whole(self.place, self.header) if self.modality == "RTDOSE" else self.header)


class Export:
    """The headers of a folder, a zip or some files. Pixels are read when they are asked for."""

    def __init__(self, *paths: Path) -> None:
        self.path = paths[0]
        self.passed_over: Counter[str] = Counter()
        self.damaged: list[Place] = []
        self._objects: dict[str, RtObject] = {}
        self._slices: dict[str, list[Slice]] = defaultdict(list)
        self._lost: list[tuple[Place, str, str]] = []  # perhaps a CT slice: its series and instance, if they are known
        self._stubs: list[Place] = []  # too short to tell
        for place in (place for path in paths for place in places_in(path)):
            self._take(place)
        self.objects = list(self._objects.values())
        found = [self._checked(series) for slices in self._slices.values() for series in volumes_of(slices)]
        self.series = sorted(found, key=lambda one: (one.is_ours, one["StudyDate"], one["SeriesNumber"].zfill(12)))

    def _take(self, place: Place) -> None:
        header = Dataset()
        try:
            with parsing(place):
                found = read_header(place)
                if found is None:
                    self._stubs += [place] * (place.size < 132)
                    self.passed_over["not DICOM"] += 1
                    return
                header = found[0]
                modality, sop_class = code(header, "Modality"), code(header.file_meta, "MediaStorageSOPClassUID")
                if modality in _RT_MODALITIES:
                    key = code(header, "SOPInstanceUID") or str(place)
                    if key not in self._objects or self._objects[key].place.size < place.size:
                        self._objects[key] = RtObject(place, header, modality)
                elif (
                    sop_class in _CT_CLASSES
                    or (modality == "CT" and not sop_class)
                    or (modality == "CT" and "Rows" in header)
                ):
                    if is_picture(header):
                        self.passed_over["localisers or screenshots"] += 1
                    else:
                        slices = slices_of(place, *found)
                        self._slices[header.SeriesInstanceUID] += slices
                elif modality or sop_class == uid.MediaStorageDirectoryStorage:
                    self.passed_over[f"of the modality {modality}" if modality else "DICOMDIR"] += 1
                elif place.path.suffix.lower() == ".dcm" or header.preamble is not None:
                    raise ValueError("it is cut short")
                else:
                    self.passed_over["not DICOM"] += 1
        except InputError as error:
            if isinstance(error.__cause__, PermissionError):
                raise
            self.damaged.append(place)
            self._lost.append((place, code(header, "SeriesInstanceUID"), code(header, "SOPInstanceUID")))

    def _checked(self, series: Series) -> Series:
        """A damaged file may be a series' first or last slice, whose loss would leave no gap."""
        patterns = {_pattern(one.place) for one in series.slices} if self._stubs else set()
        stubs = [(place, "", "") for place in self._stubs if _pattern(place) in patterns]
        for place, series_uid, instance in self._lost + stubs:
            if series_uid in self._slices:
                is_its = series_uid == series["SeriesInstanceUID"]
            else:
                is_its = any(one.place.path.parent == place.path.parent for one in series.slices)
            if is_its and not any(one.uid == instance for slices in self._slices.values() for one in slices):
                advice = "Export it again, or remove it if it is no slice."
                return replace(series, damage=f"{place} is damaged or incomplete. {advice}")
        return series

    @cached_property
    def scans(self) -> list[Series]:
        return [series for series in self.series if len(series.slices) > 1]

    def word_for(self, scan: Series) -> str:
        """What users choose it by. Series numbers and descriptions can repeat."""
        return f"scan{self.scans.index(scan) + 1}"

    def of_modality(self, modality: str) -> list[RtObject]:
        return [one for one in self.objects if one.modality == modality]

    def scan_of(self, one: RtObject) -> Series | None:
        """The scan that a structure set was drawn on, or that a plan or a dose was made on."""
        return self._owners.get(one)

    @cached_property
    def _owners(self) -> dict[RtObject, Series | None]:
        owners: dict[RtObject, Series | None] = {}
        for modality in _RT_MODALITIES[:3]:
            for one in self.of_modality(modality):
                try:
                    with parsing(one.place):
                        found = (
                            self._drawn_on(one.header) if modality == "RTSTRUCT" else self._made_on(one.header, owners)
                        )
                    owners[one] = found[0] if len(found) == 1 else None
                except InputError:
                    self.damaged.append(one.place)
        return owners

    def _drawn_on(self, header: Dataset) -> list[Series]:
        images, series_uids, frames = references_of(header)
        scans = [scan for scan in self.series if not frames or scan["FrameOfReferenceUID"] in frames]
        found = [scan for scan in scans if scan.image_uids & images]
        if len(found) > 1:  # the phases of one enhanced file
            numbers = referenced_frames(header)
            found = [scan for scan in found if any(one.frame in numbers for one in scan.slices)]
        if found or series_uids or images:
            return found or [scan for scan in scans if scan["SeriesInstanceUID"] in series_uids]
        return [scan for scan in scans if frames and not scan.is_ours]

    def _made_on(self, header: Dataset, owners: dict[RtObject, Series | None]) -> list[Series]:
        frame = code(header, "FrameOfReferenceUID")
        named = referenced_uids(header, "ReferencedStructureSetSequence") | referenced_uids(
            header, "ReferencedRTPlanSequence"
        )
        known = {owners[self._objects[key]] for key in named if self._objects.get(key) in owners}
        if code(header, "SpatialTransformOfDose") in ("", "NONE") and known:
            return [scan for scan in known if scan and frame in ("", scan["FrameOfReferenceUID"])]
        in_frame = [scan for scan in self.series if frame and scan["FrameOfReferenceUID"] == frame and not scan.is_ours]
        return [scan for scan in in_frame if not scan.is_cbct] or in_frame

    def attached(self, scan: Series, modality: str) -> list[RtObject]:
        return [one for one in self.of_modality(modality) if self.scan_of(one) is scan and not one.is_our_result]

    def records(self, scan: Series) -> Records:
        notes: list[str] = []
        named = {
            key
            for plan in self.attached(scan, "RTPLAN")
            for key in referenced_uids(plan.header, "ReferencedStructureSetSequence")
        }
        sets = self.attached(scan, "RTSTRUCT")
        sets = [one for one in sets if code(one.header, "SOPInstanceUID") in named] or sets
        notes += [
            f"{one.place} was left out: the plan uses another structure set."
            for one in self.attached(scan, "RTSTRUCT")
            if one not in sets
        ]
        read = _readable(sets, lambda dataset: read_structures(dataset, scan.identity), notes)
        structures = with_unique_names([structure for found, _ in read for structure in found])
        plans = _readable(self.attached(scan, "RTPLAN"), read_plan, notes)
        doses = _readable(self.attached(scan, "RTDOSE"), read_dose, notes)
        return Records(structures, plans, doses, [*notes, *(note for _, more in read for note in more)])

    def matches(self, notes: list[str]) -> list[StoredMatch]:
        """The oldest first."""
        return sorted(_readable(self.of_modality("REG"), read_match, notes), key=lambda match: match.when)


def _pattern(place: Place) -> Path:
    return place.path.with_name(re.sub(r"\d+", "0", place.path.name))


def _readable(objects: Iterable[RtObject], reader: Callable[[Dataset], T], notes: list[str]) -> list[T]:
    found = []
    for one in objects:
        try:
            found.append(one.read(reader))
        except InputError as error:
            notes.append(f"{one.place} was left out. {error}")
    return found
