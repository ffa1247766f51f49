"""What a DICOM export says about a scan, as plain values that can travel to and from Slicer."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import cached_property

import numpy as np

from ..errors import InputError
from ..geometry import Field, Grid, Rigid, Structure, Volume

EXPORT_FOLDER = "dicom-export"  # in a result folder
MAKER = "DLRegistration"  # the Manufacturer of all that we write
PATIENT = "PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex"
STUDY = "StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "StudyDescription", "AccessionNumber"


@dataclass(frozen=True, eq=False)
class Identity:
    """What ties a scan to its patient, its study and its own images."""

    header: dict[str, str] = field(repr=False)  # by DICOM keyword
    images: list[tuple[str, str, int]] = field(repr=False)  # for each slice: class, instance, and frame or 0
    heights_mm: list[float] = field(repr=False)  # of each slice, along the grid's third axis
    grid: Grid = field(repr=False)
    is_cbct: bool

    def __getitem__(self, keyword: str) -> str:
        return self.header.get(keyword, "")

    @property
    def frame_uid(self) -> str:
        return self["FrameOfReferenceUID"]

    @cached_property
    def image_uids(self) -> set[str]:
        return {instance for _, instance, _ in self.images}

    def scanned_at(self) -> datetime:
        for moment in ("Acquisition", "Series", "Content"):
            time = self[f"{moment}Time"].replace(":", "").split(".")[0].ljust(6, "0")
            with suppress(ValueError):
                return datetime.strptime(self[f"{moment}Date"].ljust(8) + time, "%Y%m%d%H%M%S")
        raise InputError(f"Series {self['SeriesNumber']} has no date, so the scans cannot be put in order.")

    def lies_at(self, grid: Grid) -> bool:
        """Whether a grid is still where the images put it, in whatever order it is stored."""
        apart_mm = np.linalg.norm(grid.corners_mm()[:, None] - self.grid.corners_mm(), axis=2)
        return bool(apart_mm.min(1).max() < 0.1)

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=np.ndarray.tolist)

    @classmethod
    def from_json(cls, text: str) -> "Identity":
        values = json.loads(text)
        return cls(**values | {"grid": Grid(**values["grid"]), "images": list(map(tuple, values["images"]))})


@dataclass(frozen=True, eq=False)
class Plan:
    label: str
    isocentres_mm: np.ndarray  # (n, 3), each once
    positions: tuple[str, ...]  # such as HFS, each once
    fractions: int | None
    beam_count: int = 0  # of those that give dose
    uid: str = ""


@dataclass(frozen=True, eq=False)
class Dose:
    name: str
    values: Volume = field(repr=False)
    units: str = "GY"
    kind: str = "PHYSICAL"
    summation: str = "PLAN"
    plans: str = field(default="", repr=False)  # the Referenced RT Plan Sequence, as DICOM JSON
    plan_uid: str = ""
    beams: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Placement:
    """One item of a REG: how the object's own frame maps to some images, or to a whole frame."""

    frame_uid: str
    image_uids: frozenset[str]
    registered_to_source: Rigid | Field

    def names(self, scan: Identity) -> bool:
        return bool(self.image_uids & scan.image_uids) if self.image_uids else self.frame_uid == scan.frame_uid


@dataclass(frozen=True, eq=False)
class StoredMatch:
    """A REG object."""

    label: str
    when: str  # as DICOM writes a date and time
    frame_uid: str
    placements: list[Placement]
    uid: str
    is_ours: bool

    def ends(self, fixed: Identity, moving: Identity) -> tuple[Rigid | Field, Rigid | Field] | None:
        """The transforms from its own frame to each scan, if it links the two. Two rigid ones are joined into one,
        so that the first is the identity wherever the second leads from fixed to moving.
        """
        found = [next((p for p in self.placements if p.names(scan)), None) for scan in (fixed, moving)]
        if found[0] is found[1]:
            return None
        # Scans that share a frame are told apart only by their images.
        is_open = fixed.frame_uid != moving.frame_uid or len(self.placements) == 1
        ends = [
            placement.registered_to_source if placement else Rigid()
            for placement, scan in zip(found, (fixed, moving), strict=True)
            if placement or (is_open and scan.frame_uid == self.frame_uid and not scan.is_cbct)
        ]
        match ends:
            case [Rigid() as to_fixed, Rigid() as to_moving]:
                return Rigid(), to_moving.after(to_fixed.inverse())
            case [to_fixed, to_moving]:
                return to_fixed, to_moving
        return None


@dataclass(frozen=True, eq=False)
class Records:
    """The RT objects that refer to one scan."""

    structures: Sequence[Structure] = ()
    plans: Sequence[Plan] = ()
    doses: Sequence[Dose] = ()
    notes: Sequence[str] = ()  # what was left out, and why
    edits: Sequence[Structure] = ()  # structures that were carried to it, and then changed by hand


@dataclass(frozen=True, eq=False)
class Segment:
    """A structure as Slicer holds it."""

    name: str
    mask: Volume | None  # None if it is empty
    kind: str
    colour: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class SceneScan:
    """A scan on its way to or from Slicer."""

    volume: Volume
    identity: Identity | None
    segments: Sequence[Segment]
    records: Records  # of its structures, only the points
    edits: Sequence[Segment] = ()


def is_identity(transform: Rigid | Field) -> bool:
    return isinstance(transform, Rigid) and np.allclose(transform.matrix, np.eye(4), atol=1e-6)


def with_unique_names(structures: Sequence[Structure]) -> list[Structure]:
    taken: set[str] = set()
    named = []
    for structure in structures:
        name, count = structure.name, 1
        while name.casefold() in taken:
            count += 1
            name = f"{structure.name} ({count})"
        taken.add(name.casefold())
        named.append(replace(structure, name=name))
    return named
